"""Gaussian kernel values in float32, which is over twice as fast, with a bound on their error.

Callers use them to find the few rows that matter, and compute those again in float64.

Measure lengths in units of sigma, from the back end's origin. Let a be the length of a row x, and t
its distance from z, so that |z| <= a + t. With the unit roundoff u and chains of c additions, the
computed t**2 is off by at most ``u (2 (c + 2) |x| |z| + 3 (|x| + |z|)**2)``. The kernel's slope is
exp(-t**2), and ``t exp(-t**2) <= 0.43``, ``t**2 exp(-t**2) <= 0.61**2``. So whatever z is, a kernel
value is off by at most

    u (2 (c + 2) a (a + 0.43) + 3 (2 a + 0.61)**2).
"""

from dataclasses import dataclass

import numpy as np

from svdd.kernels.backends.base import Backend, ProfileBackend
from svdd.kernels.origins import trial_rows
from svdd.kernels.profiles import GAUSSIAN
from svdd.runtime.arrays import Floats, Indices

UNIT = 1.1 * 2.0**-24  # with a margin for the terms of second order
LATER_ROUNDINGS = 64  # in the exponential, the weights and their sum
LARGEST_SHIFT = 0.05  # of t**2; beyond it the slope is no guide, and there is no bound
# A typical a**2. Below this range all values are nearly 1, and above it the bound is too loose.
USEFUL_SQUARES = 1e-2, 20.0
USEFUL_GAMMAS = 1e-16, 1e16  # squares then neither overflow nor vanish


@dataclass(frozen=True)
class Float32Backend:
    backend: ProfileBackend
    n_roundings: int

    @classmethod
    def of(
        cls, backend: Backend, own_rows: Indices, loosest: float = USEFUL_SQUARES[1]
    ) -> Float32Backend | None:
        """The float32 twin of a back end, if it has one that is of use for rows like these."""
        if not isinstance(backend, ProfileBackend) or backend.profile.shape != GAUSSIAN:
            return None
        gamma, probed = backend.profile.gamma, own_rows[trial_rows(len(own_rows))]
        if backend.n_roundings is None or not USEFUL_GAMMAS[0] < gamma < USEFUL_GAMMAS[1]:
            return None
        typical = float(np.sort(backend.squared_norms(backend.own, probed))[len(probed) // 2])
        is_useful = USEFUL_SQUARES[0] < gamma * typical < loosest
        return cls(backend.in_float32(), backend.n_roundings) if is_useful else None

    def errors(self, table: object, rows: Indices) -> Floats:
        """For each row, the most that a sum can be off if its weights' sizes add up to 1."""
        backend = self.backend
        a = np.sqrt(backend.squared_norms(table, rows)) * np.sqrt(backend.profile.gamma)
        with np.errstate(over="ignore"):
            shifts = 2 * (self.n_roundings + 2) * a * (a + 0.43) + 3 * (2 * a + 0.61) ** 2
        return np.where(UNIT * shifts < LARGEST_SHIFT, UNIT * (shifts + LATER_ROUNDINGS), np.inf)
