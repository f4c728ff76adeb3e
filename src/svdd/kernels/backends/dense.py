"""The back end for dense rows."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from svdd.kernels.backends import dense_sweep
from svdd.kernels.backends.base import ProfileBackend
from svdd.kernels.backends.costs import PACKING_COST, seconds_per_dense_value
from svdd.kernels.backends.dense_sweep import BAND_ROWS, CHAIN_TERMS
from svdd.kernels.backends.panels import Panels, centred_norms, pack_panels
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.threads import spread


@dataclass(frozen=True)
class DenseBackend(ProfileBackend[Floats, Panels]):
    """Its tables are plain arrays. The sweep measures their rows from the origin as it goes."""

    Z: Floats
    origin: Floats

    @property
    def own(self) -> Floats:
        return self.Z

    @property
    def seconds_per_value(self) -> float:
        return seconds_per_dense_value(self.Z.shape[1])

    @property
    def n_roundings(self) -> int:
        """The additions within a chain, and then those that join the chains."""
        n_features = self.Z.shape[1]
        return min(n_features, CHAIN_TERMS) + n_features // CHAIN_TERMS

    def squared_norms(self, table: Floats, rows: Indices) -> Floats:
        norms = np.empty(len(rows))
        centred_norms(table, read_only(rows), self.origin, norms)
        return norms

    def read(self, X: Matrix) -> Floats:
        return read_only(dense(X))

    def pack(self, columns: Indices, weights: Floats | None = None) -> Panels:
        return pack_panels(self.Z, columns, self.origin, self.precision, weights)

    def block(self, table: Floats, rows: Indices, pack: Panels) -> Floats:
        out = np.empty((len(rows), len(pack.columns)))
        self._run(table, rows, pack, out)
        return out

    def product(self, table: Floats, rows: Indices, pack: Panels) -> Floats:
        out = np.zeros((1, len(rows)))
        self._run(table, rows, pack, out)
        return out[0]

    def _run(self, X: Floats, rows: Indices, panels: Panels, out: Floats) -> None:
        task = partial(dense_sweep.sweep_dense, X, read_only(rows), panels, self.profile, out)
        n_bands = math.ceil(len(rows) / BAND_ROWS)
        seconds = len(rows) * (len(panels.norms) + PACKING_COST) * self.seconds_per_value
        spread(task, n_bands, seconds)
