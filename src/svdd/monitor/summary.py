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
        ends = np.fmin.reduce(history.values), np.fmax.reduce(history.values)
        figures = np.full((len(FIGURES), columns.n_inputs), np.nan)
        figures[:4, columns.sensors] = np.array(np.broadcast_arrays(*ends, tolerances, periods))[
            :, : len(columns.sensors)
        ]
        figures[4:, columns.sources] = history.n_missing, history.culprits.sum(axis=0)
        names = [name if isinstance(name, int) else str(name) for name in column_names(history.X)]
        return cls(names, library_of(history.X).value, figures)

    def frame(self, columns: Columns, sensitivity: Floats) -> Results:
        low, high, tolerance, period, missing, set_aside = self.figures
        table: dict[str, Any] = {
            "column": self.names,
            "role": columns.roles,
            "reason": columns.reasons,
        }
        table |= {"low": low, "high": high, "tolerance": tolerance, "period": period}
        table |= {"sensitivity": sensitivity, "missing": missing, "set_aside": set_aside}
        frame = nw.from_dict(table, backend=nw.Implementation(self.library))  # type: ignore[arg-type]
        return nw.maybe_set_index(frame, "column").to_native()
