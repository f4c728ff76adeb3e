"""Refuse a frame that shows its file to have been read with the wrong settings."""

import narwhals.stable.v2 as nw
import numpy as np

from svdd.inputs.containers import Rows
from svdd.tables.cells import Cells, number, raw_columns
from svdd.tables.roles import STATUS

TOP_ROWS = 30  # a header stands in the first third of these


def check_layout(X: Rows) -> None:
    if not isinstance(X, nw.DataFrame):
        return
    names, top = list(map(str, X.columns)), X[:TOP_ROWS]
    if names[0].lower().startswith("sep="):
        raise ValueError(f"The file begins with a line {names[0]!r}. Read it with skiprows=1.")
    n_headings, n_numeric = np.zeros(len(top), int), 0
    for name, raw in zip(names, raw_columns(top, range(len(names))), strict=True):
        if raw.dtype != object and len(names) > 1:
            n_numeric += raw.dtype.kind in "iuf" and not np.isnan(raw[0])
            continue
        cells = Cells.of(raw, where=f"column {name!r}")
        for mark in ";\t|,":
            if mark in name and (
                any(mark in word for word in cells.words) or (len(names) == 1 and mark in ";\t")
            ):
                raise ValueError(
                    f"X has {mark!r} in the name of column {name!r}. The file seems to need "
                    f"sep={mark!r} when it is read."
                )
        is_word = np.array([e == e and number(e) != number(e) for e in cells.entries])
        is_heading = is_word & [not STATUS.fullmatch(str(e)) for e in cells.entries]
        rest = slice(len(top) // 3, None)
        if not is_word[cells.positions[rest]].any() and np.isfinite(cells.numbers()[rest]).any():
            n_headings, n_numeric = n_headings + is_heading[cells.positions], n_numeric + 1
    if len(rows := np.flatnonzero(2 * n_headings > max(n_numeric, 1))):
        raise ValueError(
            f"Row {rows[-1]} of X holds text in most of the numeric columns, such as "
            f"{list(top.row(int(rows[-1])))[:4]}. It seems to be a header or a row of units. Read "
            "the file with skiprows or header, so that only readings remain."
        )
