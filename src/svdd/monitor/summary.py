"""What a monitor made of each column of its history."""

from dataclasses import dataclass
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import column_names, library_of
from svdd.monitor.history.history import History
from svdd.runtime.arrays import Floats, Results
from svdd.runtime.plain import Plain
from svdd.tables.columns import Columns

FIGURES = "low", "high", "tolerance", "period", "missing", "set_aside"


@dataclass(frozen=True)
class Summary(Plain, tag="summary"):
    names: list[Any]
    library: str
    figures: Floats  # a row for each of `FIGURES`, and NaN where one does not apply

    @classmethod
    def of(
        cls, history: History, columns: Columns, tolerances: Floats | float, periods: Floats | float
    ) -> Self:
        """``tolerances`` and ``periods`` have an entry for each number."""
        lows = np.fmin.reduce(history.values)
        highs = np.fmax.reduce(history.values)
        of_numbers = np.array(np.broadcast_arrays(lows, highs, tolerances, periods))
        figures = np.full((len(FIGURES), columns.n_inputs), np.nan)
        figures[:4, columns.sensors] = of_numbers[:, : len(columns.sensors)]
        figures[4, columns.sources] = history.n_missing
        figures[5, columns.sources] = history.culprits.sum(axis=0)
        names = [name if isinstance(name, int) else str(name) for name in column_names(history.X)]
        return cls(names, library_of(history.X).value, figures)

    @property
    def ends(self) -> Floats:
        """Each column's lowest and highest normal reading."""
        return self.figures[:2]

    def frame(self, columns: Columns, sensitivity: Floats, shifts: Floats) -> Results:
        """``shifts`` have been accepted since the history, and move its range."""
        low, high, tolerance, period, missing, set_aside = self.figures
        table = {
            "column": self.names,
            "role": columns.roles,
            "reason": columns.reasons,
            "low": low + shifts,
            "high": high + shifts,
            "tolerance": tolerance,
            "period": period,
            "sensitivity": sensitivity,
            "missing": missing,
            "set_aside": set_aside,
        }
        return nw.maybe_set_index(self.as_frame(table), "column").to_native()

    def as_frame(self, table: dict[str, Any]) -> nw.DataFrame[Any]:
        """In the library of the history."""
        return nw.from_dict(table, backend=nw.Implementation(self.library))  # type: ignore[arg-type]
