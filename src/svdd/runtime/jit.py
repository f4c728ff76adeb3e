"""The one way in which this package compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-adds alone: the other fast-math flags would assume away infinite bounds.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk where a folder is writable."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, **OPTIONS))
    except RuntimeError:  # numba's way of saying that it found no writable folder
        return cast(Function, numba.njit(function, nogil=True, **OPTIONS))


def subroutine(function: Function) -> Function:
    """Compile a function that only compiled code calls, without the wrappers for Python."""
    return cast(
        Function, numba.njit(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
    )
