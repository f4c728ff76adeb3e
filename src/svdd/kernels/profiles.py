"""The last step of every compiled kernel: from squared distances or dot products to values.

The radial kernels are evaluated as ``k - 1``. Coefficients have a fixed sum, so the shift changes
no solution, and it keeps every digit when sigma is so wide that ``k`` itself would round to 1.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from svdd.runtime.arrays import Floats
from svdd.runtime.jit import subroutine
from svdd.runtime.simd import ROUNDER, Vector, full, load, power_of_two, sqrt, store, where

IDENTITY, GAUSSIAN, LAPLACIAN, POLYNOMIAL, SIGMOID = range(5)
WIDTH = 16  # enough independent lanes to hide the latency of Horner's rule
LOWEST_POWER = -900.0  # of two; well clear of subnormal numbers, which are slow
LOG2_E = math.log2(math.e)


class Profile(NamedTuple):
    """A kernel as a function of one measure of two rows."""

    radial: bool  # whether that measure is the squared distance, or else the dot product
    shape: int = IDENTITY
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    shift: float = 1.0  # what is taken off a radial kernel


# (2**r - 1) / r on [-1/2, 1/2] to 2e-15, highest power first.
_series = Chebyshev.interpolate(lambda r: np.expm1(r / LOG2_E) / r, 9, domain=[-0.5, 0.5])
SERIES = tuple(_series.convert(kind=Polynomial).coef[::-1].tolist())


@subroutine
def _exp2(t: Vector, shift: float) -> Vector:
    """2**t - shift for t <= 0, as 2**k (2**r - 1) + (2**k - shift) with k = round(t), r = t - k."""
    t = where(t > LOWEST_POWER, t, LOWEST_POWER)
    rounded = t + ROUNDER
    r = t - (rounded - ROUNDER)
    # Horner's rule on the odd and the even powers apart, which halves the chain of waiting.
    square, odd, even = r * r, full(SERIES[0], WIDTH), full(SERIES[1], WIDTH)
    for power in range(2, len(SERIES), 2):
        odd, even = odd * square + SERIES[power], even * square + SERIES[power + 1]
    scale = power_of_two(rounded)
    return scale * (odd * square + even * r) + (scale - shift)


@subroutine
def apply_profile(profile: Profile, values: Floats, n_values: int) -> None:
    """Turn the first ``n_values`` measures, a multiple of WIDTH, into kernel values in place."""
    gamma, coef0 = profile.gamma, profile.coef0
    if profile.shape == GAUSSIAN:
        rate = -gamma * LOG2_E
        for i in range(0, n_values, WIDTH):
            store(values, i, _exp2(rate * load(values, i, WIDTH), profile.shift))
    elif profile.shape == LAPLACIAN:
        rate = -math.sqrt(gamma) * LOG2_E
        for i in range(0, n_values, WIDTH):
            store(values, i, _exp2(rate * sqrt(load(values, i, WIDTH)), profile.shift))
    elif profile.shape == POLYNOMIAL:
        for i in range(0, n_values, WIDTH):
            base = gamma * load(values, i, WIDTH) + coef0
            power = full(1.0, WIDTH)
            for _ in range(profile.degree):
                power = power * base
            store(values, i, power)
    elif profile.shape == SIGMOID:
        # tanh(u) = -sign(u) e / (2 + e), with e = exp(-2 |u|) - 1
        for i in range(0, n_values, WIDTH):
            u = gamma * load(values, i, WIDTH) + coef0
            minus_sign = where(u < 0.0, 1.0, -1.0)
            e = _exp2(2.0 * LOG2_E * minus_sign * u, 1.0)
            store(values, i, minus_sign * e / (2.0 + e))
