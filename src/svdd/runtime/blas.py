"""Read the thread limits of the native libraries, and keep BLAS to one thread for a while.

BLAS threads spin for some time after each call, which would halve the speed of our own. Its limit
belongs to the whole process, and threadpoolctl lets only the thread that set it restore it. So
threads take turns.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)
_turn = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child must inherit neither a held lock nor the limit
    os.register_at_fork(
        before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn.release
    )


def thread_limits() -> list[int]:
    """What threadpoolctl, ``OMP_NUM_THREADS`` or a joblib worker allows each native library."""
    with _turn:
        return list(filter(None, (library.num_threads for library in _libraries().lib_controllers)))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run BLAS and LAPACK on the calling thread alone inside this block, which must not nest."""
    with _turn, _libraries().select(user_api="blas").limit(limits=1):
        yield
