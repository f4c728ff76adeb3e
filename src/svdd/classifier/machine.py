"""What every SVM shares, be it a classifier, a regressor or a one-class machine."""

from collections.abc import Callable
from functools import partial

import numpy as np

from svdd.base import KernelMachine, KernelModel
from svdd.inputs.batches import map_rows
from svdd.inputs.containers import DaskCollection, Rows, as_rows, example_row
from svdd.inputs.header import Header
from svdd.runtime.arrays import Data, Matrix, Results, is_numeric


class SupportVectorMachine[Model: KernelModel](KernelMachine[Model]):
    """A machine that gives integer rows to a callable kernel as integers, as scikit-learn does.

    Such a kernel may use them as indices into a stored matrix, or as packed bits.
    """

    def _read_training_rows(self, X: Data) -> Matrix:
        values = super()._read_training_rows(X)
        if callable(self.kernel) and is_numeric(values):
            return _integers_if_given(as_rows(X), values)
        return values

    def _map_rows(self, score: Callable[[Matrix], np.ndarray], X: Data, width: int = 1) -> Results:
        was_fitted_on_integers = self.model_.basis.vectors.dtype.kind in "iu"
        if not (was_fitted_on_integers and hasattr(self, "n_features_in_")):
            return super()._map_rows(score, X, width)
        function = partial(_score_integers, self._header, score)
        return map_rows(function, X, self.n_jobs, width, _example_integers)


def _integers_if_given(rows: Rows, values: Matrix) -> Matrix:
    """``rows`` as 64-bit integers if they are integers, and otherwise their float ``values``."""
    given = np.asarray(rows)
    if given.dtype.kind not in "iu":
        return values
    # Narrow integers are widened, since arithmetic on them would overflow in silence.
    return given if given.dtype == np.uint64 else given.astype(np.int64)


def _score_integers(
    header: Header, score: Callable[[Matrix], np.ndarray], rows: Rows
) -> np.ndarray:
    return score(_integers_if_given(rows, header.read(rows)))


def _example_integers(X: DaskCollection) -> Data:
    return example_row(X).astype(np.int64)  # type: ignore[union-attr]
