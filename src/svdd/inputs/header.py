"""The columns that an estimator was fitted on, and the check that new rows have them."""

from dataclasses import dataclass
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from svdd.inputs.containers import Rows, native
from svdd.inputs.numbers import as_matrix
from svdd.runtime.arrays import Matrix


@dataclass(frozen=True)
class Header:
    owner: type[BaseEstimator]  # errors name it
    n_columns: int
    names: list[str] | None

    @classmethod
    def of(cls, owner: type[BaseEstimator], X: Rows) -> Self:
        """The header of training rows. As in scikit-learn, only names that are text count."""
        return cls(owner, X.shape[1], _names(X))

    def check(self, X: Rows) -> None:
        """Refuse other columns, and warn where only one side has names."""
        names = _names(X)
        if len(X.shape) == 2 and X.shape[1] == self.n_columns and names == self.names:
            return
        # scikit-learn words the error or the warning, given an estimator that has this header.
        stand_in = self.owner()
        self.publish(stand_in)
        validate_data(stand_in, native(X), reset=False, skip_check_array=True)
        if names and self.names:  # some versions of scikit-learn miss some libraries' names
            raise ValueError(
                f"X must have the feature names seen in fit, in the same order: {self.names}, "
                f"but has {names}."
            )

    def read(self, X: Rows) -> Matrix:
        """New rows, checked and as float64."""
        if isinstance(X, nw.DataFrame):  # wrong names explain any bad cells, so they come first
            self.check(X)
            return as_matrix(X)
        values = as_matrix(X)
        self.check(values)
        return values

    def publish(self, estimator: BaseEstimator) -> None:
        estimator.n_features_in_ = self.n_columns
        if self.names is not None:
            estimator.feature_names_in_ = np.array(self.names, dtype=object)
        elif hasattr(estimator, "feature_names_in_"):
            del estimator.feature_names_in_


def _names(X: Rows) -> list[str] | None:
    if not isinstance(X, nw.DataFrame):
        return None
    names = X.columns
    n_text = sum(isinstance(name, str) for name in names)
    if 0 < n_text < len(names):
        raise TypeError(
            "Feature names are only supported if all input features have string names. Convert "
            "them with X.columns = X.columns.astype(str)."
        )
    return names if n_text else None
