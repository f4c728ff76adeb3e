"""Checks on parameters, weights and precomputed matrices, with errors that name the cause."""

import math
from collections.abc import Collection
from functools import partial
from numbers import Integral, Real

import numpy as np
from sklearn.utils import check_array

from svdd.inputs.numbers import LARGEST_VALUE
from svdd.runtime.arrays import Column, Floats, Matrix, read_only
from svdd.runtime.jit import compiled
from svdd.runtime.threads import SECONDS_PER_SCANNED_VALUE, spread

FLOAT32_NOISE = 1e-5  # relative; a precomputed matrix may have been computed in float32
STRIP = 16  # rows compared with their mirror image at once, which fills two cache lines


def check_precomputed(X: Matrix, *, distances: bool, training: bool) -> None:
    """Refuse what cannot be a matrix of distances, or of kernel values."""
    name = "distance" if distances else "kernel"
    if not isinstance(X, np.ndarray):
        raise TypeError(f"Sparse precomputed {name} matrices cannot be used: pass X.toarray().")
    if training and X.shape[0] != X.shape[1]:
        raise ValueError(
            f"A precomputed {name} matrix must be square at fit, but has shape {X.shape}."
        )
    if distances and X.min() < 0:
        raise ValueError("Negative values in data passed as precomputed distances.")
    if not training:
        return
    n_strips = math.ceil(len(X) / STRIP)
    largest = np.zeros(n_strips)
    asymmetry = np.zeros(n_strips)
    task = partial(_compare_with_transpose, read_only(X), largest, asymmetry)
    spread(task, n_strips, X.size * SECONDS_PER_SCANNED_VALUE)
    noise = FLOAT32_NOISE * largest.max()
    if asymmetry.max() > noise:
        raise ValueError(f"A precomputed {name} matrix must be symmetric: try (X + X.T) / 2.")
    # A square root turns the noise in a squared distance of zero into much more.
    if distances and X.diagonal().max() > 100 * noise:
        raise ValueError(
            "Precomputed distances must be zero on the diagonal. Is this a kernel matrix? "
            "Pass the distances between the rows, not squared."
        )


@compiled
def _compare_with_transpose(
    X: Floats, largest: Floats, gaps: Floats, first: int, stop: int
) -> None:
    """For each strip of rows, the largest size of an entry, and of its gap to its mirror image."""
    for strip in range(first, stop):
        top = strip * STRIP
        size = 0.0
        gap = 0.0
        # Half way round from the diagonal, so that all strips are equal work.
        for step in range(min(len(X) // 2 + STRIP + 1, len(X))):
            j = np.uintp((top + step) % len(X))  # unsigned, to skip the test for negative indices
            for i in range(np.uintp(top), np.uintp(min(top + STRIP, len(X)))):
                size = max(size, abs(X[j, i]))
                gap = max(gap, abs(X[j, i] - X[i, j]))
        largest[strip] = size
        gaps[strip] = gap


def validate_weights(sample_weight: Column, n_rows: int, *, partial: bool = False) -> Floats:
    """Return one finite, non-negative weight for each row. A ``partial`` set may be all zero."""
    if sample_weight is None:
        return np.ones(n_rows)
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0 or weights.max() > LARGEST_VALUE:
        raise ValueError(f"sample_weight must not be negative, nor above {LARGEST_VALUE:g}.")
    if not (weights.any() or partial):
        raise ValueError("No sample_weight is above zero, but at least one row needs some weight.")
    return weights


def check_number(
    name: str,
    value: object,
    low: float = 0,
    high: float = math.inf,
    ends: str = "()",
    *,
    integer: bool = False,
) -> None:
    """Refuse all but a number in the interval. Unlike ``check_scalar``, this refuses NaN too.

    ``ends`` are the interval's brackets: "[)" includes ``low`` and excludes ``high``.
    """
    number = math.nan
    if isinstance(value, Real) and (isinstance(value, Integral) or not integer):
        number = float(value)
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        kind = "an integer" if integer else "a number"
        raise ValueError(
            f"{name} must be {kind} in {ends[0]}{low:g}, {high:g}{ends[1]}, but got {value!r}."
        )


def check_option(name: str, value: object, options: Collection[str], also: str = "") -> None:
    """Refuse all but one of ``options``. ``also`` names what the caller has already let through."""
    if not (isinstance(value, str) and value in options):
        listed = ", ".join(map(repr, options))
        if also:
            listed += f", or {also}"
        raise ValueError(f"{name} must be one of {listed}, but got {value!r}.")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_ | Integral) or value not in (0, 1):
        raise ValueError(f"{name} must be True or False, but got {value!r}.")
