"""The warning at a fit: which columns go unwatched, and which may not be read as the user means."""

import numpy as np

from svdd.inputs.containers import Rows, column_names
from svdd.inputs.times import are_dates_in_digits, index_levels
from svdd.tables.cells import Entry
from svdd.tables.roles import are_spreadsheet_dates, are_unclear_times, similar_levels


def unwatched(X: Rows, reasons: dict[int, str]) -> list[str]:
    """``reasons`` say why a guess ignores the column at each position."""
    if not reasons:
        return []
    names = column_names(X)
    listed = "; ".join(f"{names[position]!r} ({why})" for position, why in reasons.items())
    return [
        f"These columns are not watched: {listed}. Use roles to watch a column all the same, or "
        "to confirm that it is ignored."
    ]


def misspelt_modes(X: Rows, levels: dict[int, list[Entry]]) -> list[str]:
    """``levels`` are the values of the mode at each position."""
    names = column_names(X)
    sentences = []
    for position, values in levels.items():
        pair = similar_levels(values)
        if pair:
            sentences.append(
                f"Column {names[position]!r} holds both {pair[0]!r} and {pair[1]!r}, which count "
                "as different modes. Spell them alike, or confirm it with the role 'mode'."
            )
    return sentences


def unread_index(X: Rows) -> list[str]:
    """For a table in which no times were found."""
    for level in index_levels(X):
        values = level.dropna().to_numpy()
        if len(values) == 0:
            continue
        if values.dtype.kind in "iuf":
            is_row_number = values.dtype.kind != "f" and level.name is None
            is_doubtful = not is_row_number and _may_be_dates(values.astype(np.float64))
        else:
            is_doubtful = are_unclear_times(values.tolist())
        if is_doubtful:
            name = "The index" if level.name is None else f"The index {level.name!r}"
            return [
                f"{name} seems to hold times, such as {str(values[0])!r}, but in an unclear form. "
                "Parse them to have them used."
            ]
    return []


def misread_numbers(column: np.ndarray, name: object) -> list[str]:
    """For a column that ``roles`` names as the times. Numbers there count as seconds."""
    if column.dtype.kind not in "iuf":
        return []
    numbers = column[~np.isnan(column)].astype(np.float64)
    if len(numbers) == 0 or not _may_be_dates(numbers):
        return []
    return [
        f"Column {name!r} is read as a count of seconds, but its numbers, such as "
        f"{numbers[0]:.15g}, look like dates. If they are, parse them."
    ]


def _may_be_dates(numbers: np.ndarray) -> bool:
    return are_dates_in_digits(numbers) or are_spreadsheet_dates(numbers)
