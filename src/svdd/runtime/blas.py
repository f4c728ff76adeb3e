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

_libraries = cache(ThreadpoolController)  # finding the loaded libraries takes milliseconds
_turn = threading.RLock()
# Inside `serial_blas`, the limits that held before it. Elsewhere, None.
_limits_outside: ContextVar[list[int] | None] = ContextVar("limits_outside", default=None)

# A fork waits for its turn, so that the child inherits neither a held lock nor the limit.
if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )


def thread_limits() -> list[int]:
    """What threadpoolctl, ``OMP_NUM_THREADS`` or a joblib worker allows each native library.

    `serial_blas` does not count, and nor does a library that was built without threads.
    """
    limits_outside = _limits_outside.get()
    if limits_outside is not None:
        return limits_outside
    limits = []
    with _turn:
        for library in _libraries().lib_controllers:
            is_serial = getattr(library, "threading_layer", None) in ("disabled", "sequential")
            limit = library.num_threads
            if limit and not is_serial:
                limits.append(limit)
    return limits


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
