"""Spread compiled work over threads that live no longer than one ``fit`` or ``predict``.

No thread outlives a call, so forking is safe.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import joblib
import numpy as np

from svdd.runtime.arrays import Indices, Matrix, is_numeric
from svdd.runtime.blas import thread_limits

SHORTEST_SHARED_SECONDS = 1e-4  # waking a thread costs about half of this
LONGEST_PIECE_SECONDS = 1e-2  # Ctrl-C is seen between pieces
SECONDS_PER_SCANNED_VALUE = 1e-9  # of a plain pass over a large array

_cpu_count = cache(joblib.cpu_count)


class Team:
    """The calling thread and its helpers, which start when there is first work to share."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs
        self.pool: ThreadPoolExecutor | None = None

    @cached_property
    def size(self) -> int:
        if self.n_jobs is None:
            return min([_cpu_count(), *thread_limits()])
        return self.n_jobs if self.n_jobs > 0 else max(1, _cpu_count() + 1 + self.n_jobs)

    def run(self, task: Callable[[int, int], None], pieces: deque[tuple[int, int]]) -> None:
        def work() -> None:
            with threads(1):  # every thread is busy already, so a task does not share its work
                while (piece := _take(pieces)) is not None:
                    task(*piece)

        n_helpers = min(self.size, len(pieces)) - 1
        helpers = []
        try:
            if n_helpers:
                self.pool = self.pool or ThreadPoolExecutor(self.size - 1, "svdd")
                helpers = [self.pool.submit(copy_context().run, work) for _ in range(n_helpers)]
            work()
        finally:
            pieces.clear()  # after Ctrl-C, the helpers stop at the end of their piece
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def _take(pieces: deque[tuple[int, int]]) -> tuple[int, int] | None:
    with suppress(IndexError):
        return pieces.popleft()
    return None


_team: ContextVar[Team | None] = ContextVar("team", default=None)


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let `spread` use ``n_jobs`` threads inside this block. None keeps an outer choice."""
    if n_jobs is None and _team.get() is not None:
        yield
        return
    team = Team(n_jobs)
    token = _team.set(team)
    try:
        yield
    finally:
        _team.reset(token)
        if team.pool is not None:
            team.pool.shutdown()


def in_parts(
    function: Callable[[slice], np.ndarray], n_items: int, seconds_each: float, size: int
) -> np.ndarray:
    """The results of ``function`` on slices of at most ``size``, which the threads share."""
    if n_items <= size:  # it may share out its own work
        return function(slice(0, n_items))
    n_parts = min(2 * math.ceil(n_items / size / 2), n_items)
    edges = [n_items * part // n_parts for part in range(n_parts + 1)]
    results: list[Any] = [slice(*ends) for ends in pairwise(edges)]

    def task(first: int, stop: int) -> None:
        results[first:stop] = map(function, results[first:stop])

    spread(task, len(results), n_items * seconds_each)
    return np.concatenate(results)


def take_rows(X: Matrix, rows: Indices) -> Matrix:
    """``X[rows]``, with the threads sharing the wait for memory."""
    if not (isinstance(X, np.ndarray) and is_numeric(X)):
        return X[rows]
    out = np.empty((len(rows), X.shape[1]))

    def task(first: int, stop: int) -> None:
        X.take(rows[first:stop], axis=0, out=out[first:stop], mode="clip")  # which needs no buffer

    spread(task, len(rows), 2 * out.size * SECONDS_PER_SCANNED_VALUE)
    return out


def spread(task: Callable[[int, int], None], n_items: int, seconds: float) -> None:
    """Call ``task(start, stop)`` on pieces of ``range(n_items)``, about ``seconds`` of work."""
    if seconds < SHORTEST_SHARED_SECONDS:
        task(0, n_items)
        return
    team = _team.get() or Team(1)
    n_pieces = min(n_items, team.size * math.ceil(seconds / team.size / LONGEST_PIECE_SECONDS))
    edges = [n_items * piece // n_pieces for piece in range(n_pieces + 1)]
    team.run(task, deque(pairwise(edges)))
