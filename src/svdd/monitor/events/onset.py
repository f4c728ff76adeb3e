"""Whether an event began suddenly or gradually."""

import numpy as np

from svdd.runtime.arrays import Floats

SUDDEN = "sudden"
GRADUAL = "gradual"
LOOK_BACK = 40  # rows; it is well over the time that a smoothed residual takes to follow a step
MIN_ROWS = 10
CLEARLY = 3.0  # times the noise's variance, by which a step must fit better than a ramp


def onset(observed: Floats, expected: Floats) -> str:
    """From the blamed sensor's last rows, up to the one that raised the event.

    It is sudden if a step fits them better than a ramp does, and makes up most of the difference
    from the expected value. What is there from the first rows on, or has no readings, is sudden.
    """
    has_expected = not np.isnan(expected).all()
    differences = observed - expected if has_expected else observed
    differences = differences[~np.isnan(differences)]
    n_rows = len(differences)
    if n_rows < MIN_ROWS or np.ptp(differences) == 0:
        return SUDDEN

    size = np.abs(differences).max()
    differences = differences / size  # so that no square overflows
    since_change = np.arange(n_rows) - np.arange(n_rows - 1)[:, None]  # a row for each change point
    jump, step_error = _best_fit(since_change > 0, differences)
    _, ramp_error = _best_fit(np.maximum(since_change, 0), differences)
    variance = step_error / n_rows
    is_step = ramp_error - step_error > CLEARLY * variance
    least_jump = 2 * np.sqrt(variance)
    if has_expected:
        least_jump = max(least_jump, abs(np.median(differences[-3:])) / 2)
    return SUDDEN if is_step and abs(jump) > least_jump else GRADUAL


def _best_fit(shapes: np.ndarray, values: Floats) -> tuple[float, float]:
    """The slope on the shape that explains the values best, and the squared error that is left."""
    shapes = shapes - shapes.mean(axis=1, keepdims=True)
    centred = values - values.mean()
    products = shapes @ centred
    slopes = products / np.sum(shapes**2, axis=1)
    best = np.argmax(slopes * products)
    return slopes[best], max(centred @ centred - slopes[best] * products[best], 0.0)
