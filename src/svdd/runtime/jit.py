"""The decorators with which this package compiles its functions.

Python calls a `compiled` function. That may call a `subroutine`, an `allocator` or a `reduction`,
which are inlined into it. Nothing here changes how numba treats anyone else's code.
"""

from collections.abc import Callable
from typing import NoReturn, cast

import numba
from numba.extending import register_jitable

from svdd.runtime.code_cache import cache_for

OPTIONS = {
    "no_cfunc_wrapper": True,  # nothing calls them from C, and a wrapper takes time to compile
    "error_model": "numpy",  # division by zero gives infinity, and needs no test
    # Fused multiply-adds alone: the other fast-math flags would assume away infinite bounds.
    "fastmath": {"contract"},
}
INLINED = OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
# Without numba's runtime, passing an array costs no atomic count of references.
WITHOUT_RUNTIME = INLINED | {"_nrt": False}


def compiled[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    dispatcher = numba.njit(function, nogil=True, **OPTIONS)
    dispatcher._cache = cache_for(function)  # noqa: SLF001
    return cast(Function, dispatcher)


def subroutine[Function: Callable[..., object]](function: Function) -> Function:
    """Compile a function that only compiled code calls, and that creates no arrays."""
    return cast(Function, numba.njit(function, **WITHOUT_RUNTIME))


def allocator[Function: Callable[..., object]](function: Function) -> Function:
    """A `subroutine` that may create arrays. Python may call it too, and then interprets it."""
    return cast(Function, register_jitable(**INLINED)(function))


def reduction[Function: Callable[..., object]](function: Function) -> Function:
    """A `subroutine` whose sum may be taken in any order, which lets the compiler vectorise it."""
    options = WITHOUT_RUNTIME | {"fastmath": {"contract", "reassoc"}}
    return cast(Function, numba.njit(function, **options))


def _refuse_to_interpret(*arguments: object) -> NoReturn:
    raise RuntimeError(
        "svdd's loops use vector instructions, so they run only when compiled. Unset the "
        "environment variable NUMBA_DISABLE_JIT."
    )
