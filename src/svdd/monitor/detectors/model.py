"""A model is a list of parts, in groups that read the same columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svdd.monitor.calibration.scale import Gauge
from svdd.monitor.detectors.imputer import Imputer
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.plain import Plain, check_positions


@dataclass(frozen=True)
class Part(Plain):
    name: str

    @property
    def gauge(self) -> Gauge:
        raise NotImplementedError

    def measure(self, X: Floats) -> Floats:
        """One number for each row: the higher, the more abnormal."""
        raise NotImplementedError

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        """The measure, and each cell's *blame*: how much of its square that cell could remove."""
        raise NotImplementedError


@dataclass(frozen=True)
class Group(Plain, tag="group"):
    columns: Indices
    parts: list[Part]
    imputer: Imputer | None = None  # for parts that need complete rows

    def read(self, rows: Floats) -> Floats:
        X = rows.take(self.columns, axis=1)
        return X if self.imputer is None else self.imputer.fill(X)


@dataclass(frozen=True)
class Model(Plain, tag="model"):
    """All that is learned from some rows. A fold's model and the final one are made alike."""

    groups: list[Group]

    @property
    def parts(self) -> list[Part]:
        return [part for group in self.groups for part in group.parts]

    def check(self, width: int) -> None:
        for group in self.groups:
            check_positions(group.columns, width)

    def measures(self, rows: Floats) -> Floats:
        """A column for each part."""
        return np.array([part.measure(X) for part, X, _ in self._inputs(rows)]).T.copy()

    def explain(self, rows: Floats) -> Iterator[tuple[Indices, Floats, Floats]]:
        """Each part's columns, measure and blame. A gap that was filled gets none."""
        for part, X, group in self._inputs(rows):
            measure, blame = part.explain(X)
            if group.imputer is not None:
                blame[np.isnan(rows.take(group.columns, axis=1))] = 0.0
            yield group.columns, measure, blame

    def _inputs(self, rows: Floats) -> Iterator[tuple[Part, Floats, Group]]:
        for group in self.groups:
            X = group.read(rows)
            yield from ((part, X, group) for part in group.parts)
