"""Keep some of the caller's rows in a saved model, as arrays that any format can hold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from svdd.inputs.containers import Rows, column_values
from svdd.inputs.numbers import is_absent
from svdd.inputs.times import time_index
from svdd.inputs.zones import zone_name
from svdd.runtime.arrays import Indices, Matrix
from svdd.runtime.plain import Plain


@dataclass(frozen=True)
class KeptColumn(Plain, tag="KeptColumn"):
    """A frame's column or index, with what an array cannot say about its type."""

    values: np.ndarray  # times are in UTC
    categories: list[Any] | None = None
    zone: str | None = None
    extension: str | None = None  # the name of a pandas type that can hold NA

    @classmethod
    def of(cls, series: nw.Series[Any]) -> Self:
        dtype, values = series.dtype, np.array(column_values(series))
        if values.dtype.kind not in "biufmM":
            values = np.array([_plain(cell) for cell in values.tolist()], object)
        if isinstance(dtype, nw.Categorical | nw.Enum):
            known = getattr(getattr(series.to_native(), "dtype", None), "categories", None)
            known = dict.fromkeys(values.tolist()) if known is None else known
            return cls(values, categories=[_plain(c) for c in known if not is_absent(c)])
        if isinstance(dtype, nw.Datetime):
            return cls(values, zone=zone_name(series))
        name = str(series.to_native().dtype) if series.implementation.is_pandas_like() else ""
        is_extension = name in ("string", "boolean") or name.startswith(("Int", "UInt", "Float"))
        return cls(values, extension=name if is_extension else None)

    def followed_by(self, later: Self) -> Self:
        kinds = {self.values.dtype.kind, later.values.dtype.kind}
        dtype = None if len(kinds) == 1 or kinds <= set("biuf") else object
        values = np.concatenate([np.asarray(part.values, dtype) for part in (self, later)])
        categories = None
        if self.categories is not None and later.categories is not None:
            categories = list(dict.fromkeys(self.categories + later.categories))
        extension = later.extension if self.extension == later.extension else None
        return replace(later, values=values, categories=categories, extension=extension)

    def restore(self, name: str, library: nw.Implementation) -> nw.Series[Any]:
        if library.is_pandas_like():
            pandas = library.to_native_namespace()
            dtype = (
                self.extension
                if self.categories is None
                else pandas.CategoricalDtype(self.categories)
            )
            series = nw.from_native(
                pandas.Series(self.values, dtype=dtype, name=name), series_only=True
            )
        else:
            values: Any = self.values
            if values.dtype == object:  # these libraries hold one type in a column
                is_mixed = len({type(cell) for cell in values} - {type(None)}) > 1
                values = [str(cell) if is_mixed and cell is not None else cell for cell in values]
            series = nw.new_series(name, values, backend=library)  # type: ignore[arg-type]
            if self.categories is not None:
                series = series.cast(nw.String).cast(nw.Categorical)
        if self.zone is not None:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        return series


@dataclass(frozen=True)
class Snapshot(Plain, tag="Snapshot"):
    """Either a ``matrix``, or a frame's ``columns``."""

    matrix: np.ndarray | Matrix | None
    columns: list[KeptColumn]
    names: list[str]
    library: str = "pandas"
    times: KeptColumn | None = None  # a pandas index of times, or of row numbers

    @classmethod
    def of(cls, X: Rows) -> Self:
        if not isinstance(X, nw.DataFrame):
            return cls(X.copy() if sparse.issparse(X) else np.array(X), [], [])
        columns, times = [KeptColumn.of(X.get_column(name)) for name in X.columns], _kept_index(X)
        kept_times = None if times is None else KeptColumn.of(times)
        return cls(None, columns, list(X.columns), X.implementation.value, kept_times)

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.matrix is None else self.matrix.shape[0]

    def take(self, rows: slice | Indices) -> Self:
        if self.matrix is not None:
            return replace(self, matrix=self.matrix[rows].copy())
        columns = [replace(column, values=column.values[rows].copy()) for column in self.columns]
        times = self.times and replace(self.times, values=self.times.values[rows].copy())
        return replace(self, columns=columns, times=times)

    def followed_by(self, later: Self) -> Self:
        """Both sets of rows, under the first's names."""
        if self.matrix is not None and later.matrix is not None:
            parts = [self.matrix, later.matrix]
            if any(map(sparse.issparse, parts)):
                return replace(
                    self, matrix=sparse.csr_array(sparse.vstack(list(map(sparse.csr_array, parts))))
                )
            return replace(self, matrix=np.concatenate(parts))
        if self.matrix is not None or later.matrix is not None:
            raise ValueError("Give every batch as a frame, or every batch as an array.")
        columns = [
            old.followed_by(new) for old, new in zip(self.columns, later.columns, strict=True)
        ]
        times = self.times and later.times and self.times.followed_by(later.times)
        return replace(later, columns=columns, times=times)

    def restore(self, library: nw.Implementation | None = None) -> Rows:
        """The rows, in their own library unless another is given."""
        if self.matrix is not None:
            return self.matrix
        library = library or nw.Implementation(self.library)
        named = zip(self.names, self.columns, strict=True)
        series = {name: column.restore(name, library).to_native() for name, column in named}
        frame = nw.from_dict(series, backend=library)  # type: ignore[arg-type]
        if self.times is not None and library.is_pandas_like():
            index = self.times.restore("time", library).to_native()
            frame = nw.from_native(frame.to_native().set_axis(index), eager_only=True)
        return frame


def _kept_index(X: nw.DataFrame[Any]) -> nw.Series[Any] | None:
    times, index = time_index(X), nw.maybe_get_index(X)
    if times is None and index is not None and index.dtype.kind == "i":
        return nw.from_native(index.to_series(), series_only=True)
    return times


def _plain(cell: object) -> object:
    if is_absent(cell):
        return None
    cell = getattr(cell, "start_time", cell)  # of a period
    cell = cell.item() if isinstance(cell, np.generic) else cell
    return cell if isinstance(cell, str | int | float) else str(cell)
