"""The last step of every compiled kernel: from squared distances or dot products to values.

A kernel's *profile* is the function f in ``k(x, z) = f(|x - z|**2)`` or ``k(x, z) = f(x . z)``.
Its *argument* is that squared distance or dot product.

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
# GAUSSIAN_APART is zero where gamma * d**2 is below this, so that a row is no neighbour of itself.
SAME_ROW = 1e-9


class Profile(NamedTuple):
    """A function of two rows' squared distance or dot product. By default, the identity."""

    radial: bool  # whether the argument is the squared distance, or else the dot product
    shape: int = IDENTITY
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1
    shift: float = 1.0  # what is taken off a radial kernel


SQUARED_DISTANCE = Profile(radial=True)

LOG2_E = math.log2(math.e)


def _fit_series(degree: int) -> tuple[float, ...]:
    """A polynomial for (2**r - 1) / r on [-1/2, 1/2], highest power first."""
    fitted = Chebyshev.interpolate(lambda r: exprel(r / LOG2_E) / LOG2_E, degree, [-0.5, 0.5])
    lowest_first = fitted.convert(kind=Polynomial).coef
    return tuple(lowest_first[::-1].tolist())


SERIES_32 = _fit_series(4)  # good to 4e-7
SERIES_64 = _fit_series(9)  # good to 2e-15
# The lowest powers of two that are computed: well clear of subnormal numbers, which are slow.
LOWEST_POWER_32 = -60.0
LOWEST_POWER_64 = -900.0


@subroutine
def _exp2(t: Vector, shift: float) -> Vector:
    """``2**t - shift``, for t <= 0.

    With the integer k = round(t) and the rest r = t - k, it is

        2**k (2**r - 1) + (2**k - shift).

    A series gives 2**r - 1 itself, so no digit is lost near t = 0 with a shift of 1.
    """
    lowest = LOWEST_POWER_32 if is_single(t) else LOWEST_POWER_64
    rounder = ROUNDER_32 if is_single(t) else ROUNDER_64
    t = where(t > lowest, t, lowest)
    rounded = t + rounder
    k = rounded - rounder
    r = t - k
    if is_single(t):  # Horner's rule
        series = SERIES_32[0] * r + SERIES_32[1]
        for i in range(2, len(SERIES_32)):
            series = series * r + SERIES_32[i]
    else:  # Horner's rule on the odd and the even powers, which the processor runs side by side
        square = r * r
        odd = SERIES_64[0] * square + SERIES_64[2]
        even = SERIES_64[1] * square + SERIES_64[3]
        for i in range(4, len(SERIES_64), 2):
            odd = odd * square + SERIES_64[i]
            even = even * square + SERIES_64[i + 1]
        series = odd * r + even
    scale = power_of_two(rounded)
    return scale * (series * r) + (scale - shift)


COARSE_SERIES = _fit_series(2)  # good to 2e-4


@subroutine
def coarse_exp2(t: Vector) -> Vector:
    """``2**t`` to four digits, for t <= 0 in float32. It has fewer steps than `_exp2`."""
    t = where(t > LOWEST_POWER_32, t, LOWEST_POWER_32)
    rounded = t + ROUNDER_32
    r = t - (rounded - ROUNDER_32)
    series = (COARSE_SERIES[0] * r + COARSE_SERIES[1]) * r + COARSE_SERIES[2]
    return power_of_two(rounded) * (series * r + 1.0)


# Each step of a series waits for the one before. Four registers at a time fill those waits.
STEP_BYTES = 4 * REGISTER_BYTES


@subroutine
def apply_profile(profile: Profile, values: np.ndarray, n_values: int) -> None:
    """Turn the first ``n_values`` arguments into kernel values, in place.

    It works in whole steps of STEP_BYTES, for which ``values`` must have room.
    """
    gamma = profile.gamma
    coef0 = profile.coef0
    lanes = STEP_BYTES // values.itemsize
    if profile.shape == GAUSSIAN:  # exp(-gamma d**2)
        rate = -gamma * LOG2_E
        for i in range(0, n_values, lanes):
            squares = load(values, i, STEP_BYTES)
            store(values, i, _exp2(rate * squares, profile.shift))
    elif is_single(values):
        return  # only the Gaussian has a bound on its error in float32, so nothing else is compiled
    elif profile.shape == GAUSSIAN_APART:
        for i in range(0, n_values, lanes):
            scaled = gamma * load(values, i, STEP_BYTES)
            exponent = where(scaled < SAME_ROW, LOWEST_POWER_64, -LOG2_E * scaled)
            store(values, i, _exp2(exponent, profile.shift))
    elif profile.shape == LAPLACIAN:  # exp(-sqrt(gamma) d)
        rate = -math.sqrt(gamma) * LOG2_E
        for i in range(0, n_values, lanes):
            distances = sqrt(load(values, i, STEP_BYTES))
            store(values, i, _exp2(rate * distances, profile.shift))
    elif profile.shape == POLYNOMIAL:  # (gamma x.z + coef0) ** degree
        for i in range(0, n_values, lanes):
            base = gamma * load(values, i, STEP_BYTES) + coef0
            power = full(values.dtype.type(1), STEP_BYTES)
            for _ in range(profile.degree):
                power = power * base
            store(values, i, power)
    elif profile.shape == SIGMOID:  # tanh(u) = -sign(u) e / (2 + e), with e = exp(-2 |u|) - 1
        for i in range(0, n_values, lanes):
            u = gamma * load(values, i, STEP_BYTES) + coef0
            minus_sign = where(u < 0.0, 1.0, -1.0)
            e = _exp2(2.0 * LOG2_E * minus_sign * u, 1.0)
            store(values, i, minus_sign * e / (2.0 + e))
