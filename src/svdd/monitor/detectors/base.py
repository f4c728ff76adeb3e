"""What a detector is, and how several read one row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svdd.monitor.calibration.scale import Scaling
from svdd.monitor.detectors.imputer import Imputer
from svdd.runtime.arrays import Floats, Indices
from svdd.runtime.plain import Plain, check_positions


@dataclass(frozen=True)
class Detector(Plain):
    name: str

    @property
    def scaling(self) -> Scaling:
        raise NotImplementedError

    def statistic(self, X: Floats) -> Floats:
        """One number for each row: the higher, the more abnormal."""
        raise NotImplementedError

    def explain(self, X: Floats) -> tuple[Floats, Floats]:
        """The statistic, and each cell's contribution: how much of its square it could remove."""
        raise NotImplementedError


@dataclass(frozen=True)
class Block(Plain, tag="group"):
    """Detectors that read the same columns."""

    columns: Indices
    detectors: list[Detector]
    imputer: Imputer | None = None  # for detectors that need complete rows

    def read(self, rows: Floats) -> Floats:
        X = rows.take(self.columns, axis=1)
        return X if self.imputer is None else self.imputer.fill(X)


class Explanation(NamedTuple):
    columns: Indices
    statistics: Floats
    contributions: Floats


@dataclass(frozen=True)
class Detectors(Plain, tag="model"):
    """All of a monitor's detectors. A fold's and the final ones are made alike."""

    blocks: list[Block]

    def __iter__(self) -> Iterator[Detector]:
        for block in self.blocks:
            yield from block.detectors

    def check(self, width: int) -> None:
        for block in self.blocks:
            check_positions(np.sort(block.columns), width)

    def statistics(self, rows: Floats) -> Floats:
        """A column for each detector."""
        found = []
        for block in self.blocks:
            X = block.read(rows)
            found += [detector.statistic(X) for detector in block.detectors]
        return np.array(found).T.copy()

    def explain(self, rows: Floats) -> Iterator[Explanation]:
        """One for each detector. A gap that was filled contributes nothing."""
        for block in self.blocks:
            X = block.read(rows)
            for detector in block.detectors:
                statistics, contributions = detector.explain(X)
                if block.imputer is not None:
                    contributions[np.isnan(rows.take(block.columns, axis=1))] = 0.0
                yield Explanation(block.columns, statistics, contributions)
