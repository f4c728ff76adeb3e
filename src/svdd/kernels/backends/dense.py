"""The back end for dense rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from svdd.kernels.backends import dense_sweep
from svdd.kernels.backends.base import ProfileBackend
from svdd.kernels.backends.costs import PACKING_COST, SECONDS_PER_TERM, SECONDS_PER_VALUE
from svdd.kernels.backends.dense_sweep import BAND, DEPTH, Panels
from svdd.kernels.backends.tiles import round_up
from svdd.runtime.arrays import Floats, Indices, Matrix, dense, read_only
from svdd.runtime.threads import spread


@dataclass(frozen=True)
class DenseBackend(ProfileBackend[Floats, Panels]):
    Z: Floats
    origin: Floats

    @property
    def own(self) -> Floats:
        return self.Z

    @property
    def seconds_per_value(self) -> float:
        return SECONDS_PER_VALUE + SECONDS_PER_TERM * self.Z.shape[1]

    @property
    def n_roundings(self) -> int:
        return min(self.Z.shape[1], DEPTH) + self.Z.shape[1] // DEPTH

    def squared_norms(self, table: Floats, rows: Indices) -> Floats:
        norms = np.empty(len(rows))
        dense_sweep.centred_norms(table, read_only(rows), self.origin, norms)
        return norms

    def read(self, X: Matrix) -> Floats:
        return read_only(dense(X))

    def pack(self, columns: Indices, weights: Floats | None = None) -> Panels:
        return dense_sweep.pack(self.Z, columns, self.origin, self.precision, weights)

    def block(self, table: Floats, rows: Indices, pack: Panels) -> Floats:
        out = np.empty((len(rows), len(pack.columns)))
        self._sweep(table, rows, pack, out)
        return out

    def product(self, table: Floats, rows: Indices, pack: Panels) -> Floats:
        out = np.zeros((1, len(rows)))
        self._sweep(table, rows, pack, out)
        return out[0]

    def _sweep(self, X: Floats, rows: Indices, panels: Panels, out: Floats) -> None:
        arguments = X, read_only(rows), panels, self.profile, out
        seconds = len(rows) * (len(panels.norms) + PACKING_COST) * self.seconds_per_value
        n_bands = round_up(len(rows), BAND) // BAND
        spread(partial(dense_sweep.sweep_dense, *arguments), n_bands, seconds)
