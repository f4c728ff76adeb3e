"""Read the thread limits of the native libraries, and keep BLAS to one thread for a while.

BLAS threads spin for some time after each call, which would halve the speed of our own. Its limit
belongs to the whole process, and threadpoolctl lets only the thread that set it restore it. So
threads take turns.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_turn = threading.RLock()
_limits_outside: ContextVar[list[int] | None] = ContextVar("limits_outside", default=None)
if hasattr(os, "register_at_fork"):  # a child must inherit neither a held lock nor the limit
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )


def thread_limits() -> list[int]:
    """What threadpoolctl, ``OMP_NUM_THREADS`` or a joblib worker allows each native library.

    `serial_blas` does not count, and nor does a library that was built without threads.
    """
    if (limits := _limits_outside.get()) is not None:
        return limits
    with _turn:
        return [
            limit
            for library in _libraries().lib_controllers
            if getattr(library, "threading_layer", None) not in ("disabled", "sequential")
            and (limit := library.num_threads)
        ]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run BLAS and LAPACK on the calling thread alone inside this block. Blocks may nest."""
    if _limits_outside.get() is not None:
        yield
        return
    with _turn:
        token = _limits_outside.set(thread_limits())
        try:
            with _libraries().select(user_api="blas").limit(limits=1):
                yield
        finally:
            _limits_outside.reset(token)
