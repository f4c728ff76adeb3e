"""Spread compiled work over threads that live no longer than one ``fit`` or ``predict``.

No thread outlives a call, so forking is safe. Callers say about how long their work takes, which
decides how it is cut into pieces, and never changes a result.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, cached_property
from itertools import pairwise

import joblib
import numpy as np

from svdd.runtime.arrays import Indices, Matrix, is_numeric
from svdd.runtime.blas import thread_limits

# Does the items from a first one up to, but not including, a stop.
type Task = Callable[[int, int], None]

_cpu_count = cache(joblib.cpu_count)  # it reads the container's limits from files


class Team:
    """The calling thread and its helpers, which start when there is first work to share."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs
        self.pool: ThreadPoolExecutor | None = None

    @cached_property
    def size(self) -> int:
        """The number of threads. As in joblib, -1 asks for all cores, and -2 for all but one."""
        if self.n_jobs is None:
            return min([_cpu_count(), *thread_limits()])
        if self.n_jobs < 0:
            return max(_cpu_count() + 1 + self.n_jobs, 1)
        return self.n_jobs

    def run(self, task: Task, pieces: list[tuple[int, int]]) -> None:
        """Call ``task`` on each piece. Each thread takes the next one as soon as it is free."""
        queue = deque(pieces)
        n_helpers = min(self.size, len(pieces)) - 1
        helpers = []
        try:
            for _ in range(n_helpers):
                self.pool = self.pool or ThreadPoolExecutor(self.size - 1, "svdd")
                # A helper runs in our context, which holds NumPy's error state, for one.
                helpers.append(self.pool.submit(copy_context().run, _work_through, queue, task))
            _work_through(queue, task)
        finally:
            queue.clear()  # after Ctrl-C, the helpers stop at the end of their piece
        for helper in helpers:
            has_started = not helper.cancel()
            if has_started:
                helper.result()


def _work_through(queue: deque[tuple[int, int]], task: Task) -> None:
    with threads(1):  # every thread is busy already, so a task does not share its own work
        while True:
            try:
                first, stop = queue.popleft()
            except IndexError:  # a test beforehand could be overtaken by another thread
                return
            task(first, stop)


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


SHORTEST_SHARED_SECONDS = 1e-4  # waking a thread costs about half of this
LONGEST_PIECE_SECONDS = 1e-2  # Ctrl-C is seen between pieces


def spread(task: Task, n_items: int, seconds: float) -> None:
    """Call ``task(first, stop)`` on pieces of ``range(n_items)``, about ``seconds`` of work."""
    if seconds < SHORTEST_SHARED_SECONDS:
        task(0, n_items)
        return
    team = _team.get() or Team(1)
    pieces_per_thread = math.ceil(seconds / team.size / LONGEST_PIECE_SECONDS)
    n_pieces = min(team.size * pieces_per_thread, n_items)
    team.run(task, _cut_evenly(n_items, n_pieces))


def in_parts(
    function: Callable[[slice], np.ndarray], n_items: int, seconds_each: float, size: int
) -> np.ndarray:
    """The results of ``function`` on slices of at most ``size`` items, joined in their order.

    The threads share the slices, which are the same for any number of threads.
    """
    if n_items <= size:  # then the function may share out its own work
        return function(slice(0, n_items))
    n_parts = 2 * math.ceil(n_items / size / 2)  # even, so that two threads end together
    parts = _cut_evenly(n_items, min(n_parts, n_items))
    results = {}

    def task(first: int, stop: int) -> None:
        for part in parts[first:stop]:
            results[part] = function(slice(*part))

    spread(task, len(parts), n_items * seconds_each)
    return np.concatenate([results[part] for part in parts])


def _cut_evenly(n_items: int, n_pieces: int) -> list[tuple[int, int]]:
    """The first item and the stop of each piece."""
    edges = [n_items * piece // n_pieces for piece in range(n_pieces + 1)]
    return list(pairwise(edges))


SECONDS_PER_SCANNED_VALUE = 1e-9  # in a plain pass over an array that is too large for the caches


def take_rows(X: Matrix, rows: Indices) -> Matrix:
    """``X[rows]``, with the threads sharing the wait for memory."""
    if not (isinstance(X, np.ndarray) and is_numeric(X)):
        return X[rows]
    out = np.empty((len(rows), X.shape[1]))

    def task(first: int, stop: int) -> None:
        # The rows are in range. In its default mode, `take` would write to a buffer first.
        X.take(rows[first:stop], axis=0, out=out[first:stop], mode="clip")

    n_scanned = 2 * out.size  # each value is read and written
    spread(task, len(rows), n_scanned * SECONDS_PER_SCANNED_VALUE)
    return out
