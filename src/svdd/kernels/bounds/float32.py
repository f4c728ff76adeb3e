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

UNIT_ROUNDOFF = 1.1 * 2.0**-24  # with a margin for the terms of second order
LATER_ROUNDINGS = 64  # in the exponential, the weights and their sum
LARGEST_SHIFT = 0.05  # of t**2; beyond it the slope is no guide, and there is no bound

# Float32 is of use if a typical row's a**2 lies between these.
SMALLEST_SQUARE = 1e-2  # below it all kernel values are nearly 1, and differ in their last digits
LARGEST_SQUARE = 20.0  # above it the bound is too loose to settle many rows
LARGEST_GAMMA = 1e16  # within it and its inverse, squares neither overflow nor vanish in float32


@dataclass(frozen=True)
class Float32Backend:
    """A back end in float32, and what the bound on its error needs."""

    backend: ProfileBackend
    n_roundings: int  # c

    @classmethod
    def of(
        cls, backend: Backend, own_rows: Indices, largest_square: float = LARGEST_SQUARE
    ) -> Float32Backend | None:
        """The float32 twin of a back end, if it has one that is of use for rows like these."""
        if not isinstance(backend, ProfileBackend) or backend.profile.shape != GAUSSIAN:
            return None
        gamma = backend.profile.gamma
        if backend.n_roundings is None or not 1 / LARGEST_GAMMA < gamma < LARGEST_GAMMA:
            return None
        trial = own_rows[trial_rows(len(own_rows))]
        norms = np.sort(backend.squared_norms(backend.own, trial))
        typical_square = gamma * float(norms[len(norms) // 2])
        if not SMALLEST_SQUARE < typical_square < largest_square:
            return None
        return cls(backend.in_float32(), backend.n_roundings)

    def errors(self, table: object, rows: Indices) -> Floats:
        """For each row, the most that a sum can be off if its weights' sizes add up to 1."""
        norms = self.backend.squared_norms(table, rows)
        a = np.sqrt(norms) * np.sqrt(self.backend.profile.gamma)
        with np.errstate(over="ignore"):
            from_dot_product = 2 * (self.n_roundings + 2) * a * (a + 0.43)
            from_norms = 3 * (2 * a + 0.61) ** 2
            roundings = from_dot_product + from_norms
        has_bound = UNIT_ROUNDOFF * roundings < LARGEST_SHIFT
        return np.where(has_bound, UNIT_ROUNDOFF * (roundings + LATER_ROUNDINGS), np.inf)
