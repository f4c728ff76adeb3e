"""The last rows of a stream, from which another model can work out its own past."""

import math

import numpy as np

from svdd.monitor.baseline.features import LAG_WEIGHTS
from svdd.monitor.scorer import Numbers, Past
from svdd.runtime.arrays import Floats
from svdd.series.scorer import SeriesScorer
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs

FORGOTTEN = 1e-13  # the weight that a moving average may still give to the rows before these
MAX_ROWS = 2000


class Replay:
    """A ring of a fixed size. Pickled streams name this class here."""

    def __init__(self, scorer: SeriesScorer) -> None:
        slowest = min(
            LAG_WEIGHTS.min(), scorer.scale.weights.min(), scorer.baseline.limits.smoothing
        )
        size = min(math.ceil(math.log(FORGOTTEN) / math.log1p(-slowest)), MAX_ROWS)
        self.values = np.full((size, len(scorer.typical)), np.nan)
        self.clock = np.zeros(size)
        self.starts = np.zeros(size, bool)
        self.n_rows = 0

    def add(self, values: Floats, clock: float, starts_run: bool) -> None:
        place = self.n_rows % len(self.clock)
        self.values[place] = values
        self.clock[place] = clock
        self.starts[place] = starts_run
        self.n_rows += 1

    def into(self, scorer: SeriesScorer, columns: Columns) -> tuple[Replay, Past, bool]:
        """These rows, which ``columns`` read, as ``scorer`` would have had them.

        Return its ring, its past, and whether its next judged row begins a run.
        """
        size = len(self.clock)
        order = np.arange(max(self.n_rows - size, 0), self.n_rows) % size
        replay = Replay(scorer)
        past = scorer.no_past()
        if len(order) == 0:
            return replay, past, True

        values = scorer.columns.read(_cells(self.values[order], columns))
        clock = self.clock[order]
        starts = self.starts[order]
        starts[0] = True
        for row in zip(values, clock, starts, strict=True):
            replay.add(*row)
        runs = Runs(np.arange(len(order)), starts, np.arange(len(order)) == 0)
        scorer.abnormality(Numbers(values, clock), runs, past)
        last_judged = scorer.judged_runs(values, runs).order.max(initial=-1)
        return replay, past, bool(starts[last_judged + 1 :].any())


def _cells(values: Floats, columns: Columns) -> np.ndarray:
    """A table that ``columns`` would read as these numbers."""
    cells = np.full((len(values), columns.n_inputs), np.nan, object)
    cells[:, columns.sensors] = values[:, : len(columns.sensors)]
    all_labels = values[:, columns.is_label].T
    for position, levels, labels in zip(columns.modes, columns.levels, all_labels, strict=True):
        texts = np.array([*levels, "a value that was never seen", np.nan], object)
        cells[:, position] = texts[np.fmax(labels, -1).astype(np.intp)]
    return cells
