"""Two reasons to move a solved sphere's radius."""

import numpy as np

from svdd.runtime.arrays import Floats
from svdd.sphere.model import SphereModel

# With few columns, a tuned sigma leaves the inside of the sphere flat, and ripples in it would
# reject the densest rows. Both figures are shares of how far the level could move at most.
FLAT_DEPTH, RIPPLE_MARGIN = 0.25, 0.015


def ripple_margin(model: SphereModel, median_squared_distance: float) -> float:
    """What to add to the squared radius, if the median target lies hardly below it."""
    room = 2 * min(model.level, (model.squared_radius - model.centre.constant) / 2)
    is_flat = model.squared_radius - median_squared_distance < FLAT_DEPTH * room
    return RIPPLE_MARGIN * room if is_flat else 0.0


def squared_radius_rejecting(share: float, squared_distances: Floats, weights: Floats) -> float:
    """Halfway between the farthest rows that hold at most this share, and the next one."""
    order = np.argsort(-squared_distances)
    outside = np.cumsum(weights[order])
    n_outside = int(np.searchsorted(outside, share * outside[-1] * (1 + 1e-12), side="right"))
    inside = float(squared_distances[order[n_outside]])
    # Rows that tie with the first one inside must stay inside, however their sums round.
    least = inside * (1 + 1e-10)
    return max((inside + float(squared_distances[order[max(n_outside - 1, 0)]])) / 2, least)
