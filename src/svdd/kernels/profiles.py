"""The last step of every compiled kernel: from squared distances or dot products to values.

The radial kernels are evaluated as ``k - 1``. Coefficients have a fixed sum, so the shift changes
no solution, and it keeps every digit when sigma is so wide that ``k`` itself would round to 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import exprel

from svdd.runtime.jit import subroutine
from svdd.runtime.simd import (
    REGISTER_BYTES,
    ROUNDER_32,
    ROUNDER_64,
    Vector,
    full,
    is_single,
    load,
    power_of_two,
    sqrt,
    store,
    where,
)

IDENTITY, GAUSSIAN, LAPLACIAN, POLYNOMIAL, SIGMOID, GAUSSIAN_APART = range(6)
# GAUSSIAN_APART is nil where gamma * d**2 is below this, so that a row is no neighbour of itself.
SAME_ROW = 1e-9
BYTES = 2 * REGISTER_BYTES  # of one vector; two registers hide each other's latency
PAIR_BYTES = 2 * BYTES  # a series is one long chain of waiting, so it takes two vectors
# The lowest powers of two, well clear of subnormal numbers, which are slow.
LOWEST_POWER_32, LOWEST_POWER_64 = -60.0, -900.0
LOG2_E = math.log2(math.e)


class Profile(NamedTuple):
    """A function of one measure of two rows. By default, the measure itself."""

    radial: bool  # whether that measure is the squared distance, or else the dot product
    shape: int = IDENTITY
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    shift: float = 1.0  # what is taken off a radial kernel


SQUARED_DISTANCE = Profile(radial=True)


def _series(degree: int) -> tuple[float, ...]:
    """A polynomial for (2**r - 1) / r on [-1/2, 1/2], highest power first."""
    fitted = Chebyshev.interpolate(lambda r: exprel(r / LOG2_E) / LOG2_E, degree, [-0.5, 0.5])
    return tuple(fitted.convert(kind=Polynomial).coef[::-1].tolist())


SERIES_32, SERIES_64 = _series(4), _series(9)  # good to 4e-7 and 2e-15


@subroutine
def _exp2(t: Vector, shift: float) -> Vector:
    """2**t - shift for t <= 0, as 2**k (2**r - 1) + (2**k - shift) with k = round(t), r = t - k."""
    lowest = LOWEST_POWER_32 if is_single(t) else LOWEST_POWER_64
    rounder = ROUNDER_32 if is_single(t) else ROUNDER_64
    t = where(t > lowest, t, lowest)
    rounded = t + rounder
    r = t - (rounded - rounder)
    if is_single(t):
        series = SERIES_32[0] * r + SERIES_32[1]
        for power in range(2, len(SERIES_32)):
            series = series * r + SERIES_32[power]
    else:  # the odd and the even powers apart, which halves the chain of waiting
        square = r * r
        odd, even = SERIES_64[0] * square + SERIES_64[2], SERIES_64[1] * square + SERIES_64[3]
        for power in range(4, len(SERIES_64), 2):
            odd, even = odd * square + SERIES_64[power], even * square + SERIES_64[power + 1]
        series = odd * r + even
    scale = power_of_two(rounded)
    return scale * (series * r) + (scale - shift)


@subroutine
def apply_profile(profile: Profile, values: np.ndarray, n_values: int) -> None:
    """Turn the first ``n_values`` measures, whole pairs of vectors, into kernel values."""
    gamma, coef0, lanes = profile.gamma, profile.coef0, PAIR_BYTES // values.itemsize
    if profile.shape == GAUSSIAN:
        rate = -gamma * LOG2_E
        for i in range(0, n_values, lanes):
            store(values, i, _exp2(rate * load(values, i, PAIR_BYTES), profile.shift))
    elif is_single(values):
        return  # only the Gaussian has a bound on its error in float32
    elif profile.shape == GAUSSIAN_APART:
        for i in range(0, n_values, lanes):
            scaled = gamma * load(values, i, PAIR_BYTES)
            power = where(scaled < SAME_ROW, LOWEST_POWER_64, -LOG2_E * scaled)
            store(values, i, _exp2(power, profile.shift))
    elif profile.shape == LAPLACIAN:
        rate = -math.sqrt(gamma) * LOG2_E
        for i in range(0, n_values, lanes):
            store(values, i, _exp2(rate * sqrt(load(values, i, PAIR_BYTES)), profile.shift))
    elif profile.shape == POLYNOMIAL:
        for i in range(0, n_values, lanes):
            base = gamma * load(values, i, PAIR_BYTES) + coef0
            power = full(values.dtype.type(1), PAIR_BYTES)
            for _ in range(profile.degree):
                power = power * base
            store(values, i, power)
    elif profile.shape == SIGMOID:
        # tanh(u) = -sign(u) e / (2 + e), with e = exp(-2 |u|) - 1
        for i in range(0, n_values, lanes):
            u = gamma * load(values, i, PAIR_BYTES) + coef0
            minus_sign = where(u < 0.0, 1.0, -1.0)
            e = _exp2(2.0 * LOG2_E * minus_sign * u, 1.0)
            store(values, i, minus_sign * e / (2.0 + e))
