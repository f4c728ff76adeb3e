"""The monitors' whitening, as a step for pipelines. Saved models name this module."""

from typing import Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from svdd.base import Estimator
from svdd.inputs.containers import as_rows
from svdd.inputs.header import Header
from svdd.inputs.numbers import as_matrix
from svdd.inputs.sampling import thin
from svdd.inputs.structure import refuse_sparse
from svdd.monitor.detectors.checks import ROUNDING
from svdd.monitor.detectors.states import States
from svdd.monitor.detectors.transforms import MAX_ROWS, Whitening
from svdd.runtime.arrays import Column, Data, Floats

SPARSE_REMEDY = "Whitening would make sparse input dense. Pass X.toarray()."


class Whitener(OneToOneFeatureMixin, TransformerMixin, Estimator[Whitening]):
    """Standardise the columns and remove their correlations, as a monitor does to see relations.

    No direction is dropped. One in which the training rows never moved is magnified, up to a
    limit: a constant sensor that moves, or a balance that breaks, is what a monitor must see.

    Attributes
    ----------
    mean_, scale_ : ndarray of shape (n_features,)
        What standardising subtracts, and divides by.
    components_ : ndarray of shape (n_components, n_features)
        The principal directions of the standardised rows.
    gains_ : ndarray of shape (n_components,)
        What each of them is multiplied by, beyond ``base_gains_``.
    base_gains_ : ndarray of shape (n_features,)
        What each standardised column is multiplied by.
    """

    def fit(self, X: Data, y: Column = None) -> Self:
        """Learn the means, scales and correlations.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.
        y : object, optional
            Ignored.

        Returns
        -------
        Whitener
            The fitted transformer.
        """
        with self._all_or_nothing():
            rows = as_rows(X)
            values = refuse_sparse(as_matrix(rows), SPARSE_REMEDY)
            states = States.of(values)
            # A constant column may be rounded by a share of its size. At 0, it borrows a size.
            borrowed_size = states.deviations.max() or 1.0
            unit = np.where(values[0] == 0, borrowed_size, np.abs(values[0]))
            dither = np.where(states.varies, states.dither, ROUNDING * unit)
            model = Whitening.learn(thin(values, MAX_ROWS), dither)
            Header.of(type(self), rows).publish(self)
            self.mean_ = model.mean
            self.scale_ = model.scale
            self.components_ = model.components
            self.gains_ = model.gains
            self.base_gains_ = model.base_gains
        return self

    def transform(self, X: Data) -> Floats:
        """Return the whitened rows.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The whitened rows.
        """
        return self.model_.apply(refuse_sparse(self._header.read(as_rows(X)), SPARSE_REMEDY))

    def _build_model(self) -> Whitening:
        return Whitening(self.mean_, self.scale_, self.components_, self.gains_, self.base_gains_)
