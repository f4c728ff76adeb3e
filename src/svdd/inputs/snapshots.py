"""Keep some of the caller's rows in a saved model, as arrays that any format can hold."""

from dataclasses import dataclass, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from svdd.inputs.containers import Frame, Rows, column_values, without_time_categories
from svdd.inputs.numbers import REAL_KINDS, is_absent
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
        series = without_time_categories(series)
        values = np.array(column_values(series))
        if values.dtype.kind not in REAL_KINDS + "mM":
            values = _plain_cells(values.tolist())
        if isinstance(series.dtype, nw.Datetime):
            return cls(values, zone=zone_name(series))

        native_dtype = getattr(series.to_native(), "dtype", None)
        if isinstance(series.dtype, nw.Categorical | nw.Enum):
            # pandas also knows the categories that no row has, and their order.
            known = getattr(native_dtype, "categories", dict.fromkeys(values.tolist()))
            return cls(values, categories=[_plain(cell) for cell in known if not is_absent(cell)])

        name = str(native_dtype) if series.implementation.is_pandas_like() else ""
        is_extension = name in ("string", "boolean") or name.startswith(("Int", "UInt", "Float"))
        return cls(values, extension=name if is_extension else None)

    def take(self, rows: slice | Indices) -> Self:
        return replace(self, values=self.values[rows].copy())

    def followed_by(self, later: Self, name: str, library: nw.Implementation) -> Self:
        """Both columns' values, in a type that holds them all."""
        kinds = {self.values.dtype.kind, later.values.dtype.kind}
        if kinds == {"M"}:
            values = np.concatenate([self.values, later.values])
            return type(self)(values, zone=self._common_zone(later, name))
        if len(kinds) == 1 or kinds <= set(REAL_KINDS):
            values = np.concatenate([self.values, later.values])
        else:
            values = np.concatenate([self._as_objects(library), later._as_objects(library)])

        categories = None
        if self.categories is not None and later.categories is not None:
            categories = list(dict.fromkeys(self.categories + later.categories))
        extension = self.extension if self.extension == later.extension else None
        return type(self)(values, categories, extension=extension)

    def _common_zone(self, later: Self, name: str) -> str | None:
        """The first zone stays, since the cycles follow it."""
        zones = {self.zone, later.zone}
        if None in zones and not zones <= {None, "UTC"}:
            raise ValueError(
                f"The times in {name} have the zone {self.zone or later.zone} in one batch, and "
                "none in another. Give every batch's times a zone, or give none."
            )
        return self.zone

    def _as_objects(self, library: nw.Implementation) -> np.ndarray:
        """Times become text, with the offset of their zone."""
        if self.values.dtype.kind == "M":
            return _plain_cells(self.restore("time", library).to_list())
        return self.values.astype(object)

    def restore(self, name: str, library: nw.Implementation) -> nw.Series[Any]:
        if library.is_pandas_like():
            series = self._as_pandas(name, library.to_native_namespace())
        else:
            series = nw.new_series(name, _of_one_type(self.values), backend=library)  # type: ignore[arg-type]
            if self.categories is not None:
                series = series.cast(nw.String).cast(nw.Categorical)
        if self.zone is not None:
            series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)
        return series

    def _as_pandas(self, name: str, pandas: Any) -> nw.Series[Any]:
        dtype = self.extension
        if self.categories is not None:
            dtype = pandas.CategoricalDtype(self.categories)
        return nw.from_native(pandas.Series(self.values, dtype=dtype, name=name), series_only=True)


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
        columns = [KeptColumn.of(X.get_column(name)) for name in X.columns]
        return cls(None, columns, list(X.columns), X.implementation.value, _kept_index(X))

    def __len__(self) -> int:
        return len(self.columns[0].values) if self.matrix is None else self.matrix.shape[0]

    def take(self, rows: slice | Indices) -> Self:
        if self.matrix is not None:
            return replace(self, matrix=self.matrix[rows].copy())
        columns = [column.take(rows) for column in self.columns]
        times = None if self.times is None else self.times.take(rows)
        return replace(self, columns=columns, times=times)

    def followed_by(self, later: Self) -> Self:
        """Both sets of rows, in the later ones' library."""
        if self.matrix is not None and later.matrix is not None:
            return replace(self, matrix=_stacked(self.matrix, later.matrix))
        if self.matrix is not None or later.matrix is not None:
            raise ValueError("Give every batch as a frame, or every batch as an array.")

        library = nw.Implementation(later.library)
        columns = [
            old.followed_by(new, f"column {name!r}", library)
            for name, old, new in zip(later.names, self.columns, later.columns, strict=True)
        ]
        times = None
        if self.times is not None and later.times is not None:
            times = self.times.followed_by(later.times, "the index", library)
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


def _kept_index(X: Frame) -> KeptColumn | None:
    """Row numbers matter too, since a cycle that has no times goes by them."""
    times = time_index(X)
    if times is not None:
        return KeptColumn.of(times)
    index = nw.maybe_get_index(X)
    if index is not None and index.dtype.kind == "i":
        return KeptColumn.of(nw.from_native(index.to_series(), series_only=True))
    return None


def _stacked(first: np.ndarray | Matrix, second: np.ndarray | Matrix) -> np.ndarray | Matrix:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.concatenate([first, second])
    return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")


def _of_one_type(values: np.ndarray) -> np.ndarray | list[Any]:
    """polars and pyarrow hold one type in a column, so mixed cells become text."""
    if values.dtype != object:
        return values
    types = {type(cell) for cell in values if cell is not None}
    if len(types) <= 1:
        return values.tolist()
    return [None if cell is None else str(cell) for cell in values]


def _plain_cells(cells: list[Any]) -> np.ndarray:
    return np.array([_plain(cell) for cell in cells], object)


def _plain(cell: object) -> object:
    """A cell as None, a number or text."""
    if is_absent(cell):
        return None
    cell = getattr(cell, "start_time", cell)  # of a period
    if isinstance(cell, np.generic):
        cell = cell.item()
    return cell if isinstance(cell, str | int | float) else str(cell)
