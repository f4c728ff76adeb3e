"""A fitted monitor: a model for each machine, a pooled one for any other rows, and a threshold."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.labels import find_groups, group_names
from svdd.inputs.times import find_times
from svdd.monitor.calibration.threshold import Threshold
from svdd.monitor.events.sensors import SpellLimits
from svdd.monitor.events.tracker import Tracker
from svdd.monitor.own_model import OwnModel
from svdd.monitor.scorer import Scorer
from svdd.monitor.summary import Summary
from svdd.runtime.arrays import Column, Floats, Indices
from svdd.runtime.plain import Plain
from svdd.runtime.threads import threads
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs


@dataclass(frozen=True)
class Machine(Plain, tag="machine"):
    """All that is learned from one history."""

    scorer: Any  # a `Scorer`, or an `OwnModel`
    spell_limits: SpellLimits
    summary: Summary | None  # sparse rows have none

    @property
    def columns(self) -> Columns | None:
        return self.scorer.columns

    @property
    def shifts(self) -> Floats:
        """Those that have been accepted, for each input column."""
        assert self.columns is not None
        shifts = np.zeros(self.columns.n_inputs)
        if isinstance(self.scorer, Scorer):
            shifts[self.columns.sensors] = self.scorer.shifts[: len(self.columns.sensors)]
        return shifts

    @property
    def sources(self) -> Indices:
        return np.empty(0, np.intp) if self.columns is None else self.columns.sources

    def runs(self, X: Rows, groups: Column, by_time: bool = True) -> Runs:
        numbers = find_groups(groups, X.shape[0])
        if not by_time:
            return Runs.by_group(X.shape[0], numbers)
        if self.columns is None:
            return Runs.of(X.shape[0], numbers, find_times(X))
        return self.columns.runs(X, numbers)

    def tracker(self, n_inputs: int, raise_after: int, clear_after: int) -> Tracker:
        return Tracker(self.spell_limits, self.sources, n_inputs, raise_after, clear_after)

    def recorded(self) -> Summary:
        if self.summary is None:
            raise ValueError("This monitor kept no record of its columns. Fit it on dense rows.")
        return self.summary


class Share(NamedTuple):
    """The rows of a table that one model judges."""

    machine: Machine
    rows: Indices
    X: Rows
    groups: Column


@dataclass(frozen=True)
class MonitorModel:
    pooled: Machine
    machines: dict[str, Machine]  # by the names of their groups
    threshold: Threshold
    _sensitivities: dict[int, Floats] = field(default_factory=dict)

    @property
    def scorer(self) -> Scorer | OwnModel:
        return self.pooled.scorer

    @property
    def columns(self) -> Columns | None:
        return self.pooled.columns

    @property
    def has_baseline(self) -> bool:
        return self.pooled.scorer.has_baseline

    def machine(self, group: object) -> Machine:
        """That of a group, or the pooled one if it has none."""
        if group is None:
            return self.pooled
        [name] = group_names(np.array([group]), 1)
        return self.machines.get(name, self.pooled)

    def shares(self, X: Rows, groups: Column) -> Iterator[Share]:
        """Deal a table's rows out to the models of their groups."""
        everything = np.arange(X.shape[0])
        if groups is None or not self.machines:
            yield Share(self.pooled, everything, X, groups)
            return
        assert self.columns is not None
        self.columns.read(X)  # so that an error names a row of the whole table
        names = group_names(groups, X.shape[0])
        is_known = np.isin(names, list(self.machines))
        for name, rows in rows_by_group(names).items():
            if name in self.machines:
                yield Share(self.machines[name], rows, rows_of(X, rows, self.columns), None)
        if not is_known.all():
            others = everything[~is_known]
            yield Share(self.pooled, others, rows_of(X, others, self.columns), names[others])

    def sensitivity(self, machine: Machine) -> Floats:
        """It is worked out on first use, since that is slow without a baseline."""
        if id(machine) not in self._sensitivities:
            with threads(None):
                self._sensitivities[id(machine)] = machine.scorer.sensitivity(self.threshold.limit)
        return self._sensitivities[id(machine)]


def rows_by_group(names: np.ndarray) -> dict[str, Indices]:
    distinct, positions, counts = np.unique(names, return_inverse=True, return_counts=True)
    rows = np.split(np.argsort(positions, kind="stable"), np.cumsum(counts)[:-1])
    return dict(zip(distinct.tolist(), rows, strict=True))


def rows_of(X: Rows, rows: Indices, columns: Columns) -> Rows:
    """Some groups' rows. Without times, their cycles count from their first row, not an index."""
    if isinstance(X, nw.DataFrame) and not columns.timing.is_timed:
        return nw.maybe_reset_index(X[rows])
    return X[rows]
