"""The one way in which this package compiles a function."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar, cast

import numba
from numba.core import event

from svdd.runtime.code_cache import CodeCache

Function = TypeVar("Function", bound=Callable[..., object])

# Fused multiply-adds alone: the other fast-math flags would assume away infinite bounds.
OPTIONS = {"no_cfunc_wrapper": True, "error_model": "numpy", "fastmath": {"contract"}}
INLINED = {**OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
# Without numba's runtime, passing an array costs no atomic count of references.
LEAF = {**INLINED, "_nrt": False}
NOTICE = "svdd is compiling its loops for this processor. That takes some seconds, once."


def compiled[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    dispatcher = numba.njit(function, nogil=True, **OPTIONS)
    with suppress(RuntimeError):  # numba's way of saying that it found no writable folder
        dispatcher._cache = CodeCache(function)  # noqa: SLF001
    return cast(Function, dispatcher)


def subroutine[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only compiled code calls, and that creates no arrays."""
    return cast(Function, numba.njit(function, **LEAF))


def allocator[Function: Callable[..., object]](function: Function) -> Function:
    """A `subroutine` that may create arrays."""
    return cast(Function, numba.njit(function, **INLINED))


def reduction[Function: Callable[..., object]](function: Function) -> Function:
    """A `subroutine` whose sum may be taken in any order, which lets the compiler vectorise it."""
    return cast(Function, numba.njit(function, **{**LEAF, "fastmath": {"contract", "reassoc"}}))


class FirstCompilation(event.Listener):
    """Explains the wait, once, where a person is watching."""

    is_due = True

    def on_start(self, started: event.Event) -> None:
        if self.is_due and started.data["dispatcher"].py_func.__module__.startswith("svdd."):
            self.is_due = False
            if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
                print(NOTICE, file=sys.stderr, flush=True)

    def on_end(self, ended: event.Event) -> None:
        """There is nothing more to say."""


event.register("numba:compile", FirstCompilation())


def _refuse_to_interpret(*arguments: object) -> NoReturn:
    raise RuntimeError(
        "svdd's loops use vector instructions, so they run only when compiled. Unset the "
        "environment variable NUMBA_DISABLE_JIT."
    )
