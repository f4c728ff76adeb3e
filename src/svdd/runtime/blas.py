"""Read the thread limits of the native libraries, and keep BLAS to one thread for a while.

BLAS threads spin for some time after each call, which would halve the speed of our own. Its limit
belongs to the whole process, so the first caller in sets it and the last one out restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


class _SerialSections:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.count = 0
        self.limiter: Any = None
        self.limits_outside: list[int] = []

    def reset_in_child(self) -> None:
        """The threads that were inside a section do not exist after a fork."""
        if self.count:
            self.limiter.restore_original_limits()
        self.lock, self.count = threading.Lock(), 0


_sections = _SerialSections()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_sections.reset_in_child)


def _current_limits() -> list[int]:
    return [library.num_threads for library in _libraries().lib_controllers if library.num_threads]


def thread_limits() -> list[int]:
    """What threadpoolctl, ``OMP_NUM_THREADS`` or a joblib worker allows each native library."""
    with _sections.lock:
        return _sections.limits_outside if _sections.count else _current_limits()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Run BLAS and LAPACK on the calling thread alone inside this block."""
    with _sections.lock:
        if _sections.count == 0:
            _sections.limits_outside = _current_limits()
            _sections.limiter = _libraries().select(user_api="blas").limit(limits=1)
        _sections.count += 1
    try:
        yield
    finally:
        with _sections.lock:
            _sections.count -= 1
            if _sections.count == 0:
                _sections.limiter.restore_original_limits()
