"""Read rows as float64, with errors that name the column, the first row and the remedy."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from svdd.inputs.containers import Frame, Rows
from svdd.inputs.structure import canonical
from svdd.runtime.arrays import Floats, Matrix

LARGEST_VALUE = 1e100  # sums of squares stay finite
REAL_KINDS = "biuf"  # NumPy's kinds for booleans, integers and floats


class CellError(ValueError):
    """A cell that cannot be used. Its arguments are the fault, the row and the remedy."""

    def __str__(self) -> str:
        fault, row, remedy = self.args
        return f"{fault}, first in row {row}. {remedy}"


@contextmanager
def counting_from(first_row: int) -> Iterator[None]:
    """Make an error in a batch name the row of the whole input."""
    try:
        yield
    except CellError as error:
        fault, row, remedy = error.args
        error.args = fault, first_row + row, remedy
        raise


def as_matrix(X: Rows) -> Matrix:
    """Finite float64 rows, which are copied only if they must be."""
    if isinstance(X, nw.DataFrame):
        names = X.columns
        values = _frame_values(X)
    else:
        names = None
        values = X
    check_shape(values)
    if not isinstance(values, np.ndarray):
        values = canonical(values)
    elif values.dtype.kind in REAL_KINDS:
        values = np.require(values, np.float64, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
    else:
        values = _parse(np.asarray(values), names)
    entries = values if isinstance(values, np.ndarray) else values.data
    # NaN fails both comparisons.
    if entries.size and not (entries.min() >= -LARGEST_VALUE and entries.max() <= LARGEST_VALUE):
        _refuse_first_bad_number(values, names)
    return values


def check_shape(X: Rows) -> None:
    """Refuse all but a real matrix with some rows and columns, in scikit-learn's own words."""
    if isinstance(X, nw.DataFrame):
        X = np.broadcast_to(0.0, X.shape)
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c" or isinstance(X, np.matrix):
        check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False, input_name="X")


def describe(column: int, names: Sequence[object] | None) -> str:
    name = column if names is None else names[column]
    return f"column {name!r}"


def separator_advice(name: object, cell: object) -> str | None:
    """The remedy for text that shows a file to have been read with the wrong settings."""
    text = str(cell)
    if re.fullmatch(r"\s*[-+]?[\d.,]*\d,\d+(\.\d+)?\s*", text):
        return "Read the file with decimal=',' or with thousands=',', whichever its comma marks."
    for mark in ";\t|,":
        if mark in text and mark in str(name):
            return f"The file seems to need sep={mark!r} when it is read."
    return None


def _frame_values(frame: Frame) -> np.ndarray | Matrix:
    if 0 in frame.shape:
        return np.empty(frame.shape)
    if frame.implementation.is_pandas_like():
        table = frame.to_native()
        begins_sparse = hasattr(table.dtypes.array[0], "fill_value")
        if begins_sparse:
            with suppress(AttributeError, ValueError):  # unless every column is sparse around zero
                return table.sparse.to_coo().tocsr()
        values = table.to_numpy()
        if values.dtype.kind in REAL_KINDS:
            return values
    schema = frame.schema
    for name, dtype in schema.items():
        if dtype.is_temporal():
            raise CellError(
                f"Input X holds times, such as {frame[name][0]}, in column {name!r}",
                0,
                "Drop the column, or turn it into numbers.",
            )
    if all(dtype.is_integer() or dtype.is_float() for dtype in schema.values()):
        return frame.select(nw.all().cast(nw.Float64)).to_numpy()
    return np.column_stack([column.to_numpy().astype(object) for column in frame.iter_columns()])


def _parse(cells: np.ndarray, names: Sequence[object] | None) -> Floats:
    """Numbers that are held as objects or as text."""
    if cells.dtype.kind in "mM":
        raise ValueError("Input X holds times, not numbers. Turn them into numbers.")
    with suppress(ValueError, TypeError):
        return cells.astype(np.float64, order="C")
    values = np.empty(cells.shape)
    for (row, column), cell in np.ndenumerate(cells):
        try:
            values[row, column] = np.nan if is_absent(cell) else float(cell)
        except (ValueError, TypeError) as error:
            where = describe(column, names)
            if isinstance(error, TypeError) and isinstance(cell, dict | list | set | tuple):
                raise TypeError(f"In {where} of X, row {row}: {error}") from None
            advice = separator_advice(where, cell)
            remedy = advice or "Mend the cells, or encode or drop the column."
            kind = "string" if isinstance(cell, str) else type(cell).__name__
            fault = f"Input X holds the {kind} {str(cell)!r}, which is no number, in {where}"
            raise CellError(fault, row, remedy) from None
    return values


def is_absent(cell: object) -> bool:
    """Whether a cell is None, NaN, NaT or pandas' NA, which alone are not equal to themselves."""
    # A comparison with NA gives NA, which has no truth value, so the answer is read as text.
    return cell is None or str(cell != cell) in ("True", "<NA>")


def _refuse_first_bad_number(X: Matrix, names: Sequence[object] | None) -> NoReturn:
    if isinstance(X, np.ndarray):
        row, column = np.argwhere(~(np.abs(X) <= LARGEST_VALUE))[0].tolist()
    else:
        entry = np.argmin(np.abs(X.data) <= LARGEST_VALUE)
        row = int(np.searchsorted(X.indptr, entry, "right")) - 1
        column = int(X.indices[entry])
    refuse_number(X[row, column], row, describe(column, names))


def refuse_number(value: float, row: int, where: str) -> NoReturn:
    """Say why a value that is NaN or out of range cannot be used."""
    if np.isnan(value):
        fault = "NaN, an empty cell,"
        remedy = (
            "Drop such rows or fill them with SimpleImputer. SVDDMonitor takes them as they are."
        )
    elif np.isinf(value):
        fault = "infinity"
        remedy = "Drop such rows, or mend the step that produced them."
    else:
        fault = f"a value beyond {LARGEST_VALUE:g} in size, whose square would overflow,"
        remedy = "Rescale the column, or drop such rows."
    raise CellError(f"Input X contains {fault} in {where}", row, remedy)
