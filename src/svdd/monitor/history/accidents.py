"""Find the *accidents* in a history: rows that are far from the rest, and do not recur.

A row is *far* when it has no company outside its own stretch of time, at a distance that no natural
tail explains. So a state that lasts is a regime, and stays. So is one that comes in three episodes.
"""

import numpy as np
from scipy import ndimage

from svdd.inputs.batches import batches
from svdd.inputs.sampling import thin
from svdd.kernels.distances import Distances
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.history.codes import MAX_SET_ASIDE
from svdd.monitor.history.neighbours import N_REFERENCES, company_distances, robust_scales
from svdd.runtime.arrays import Floats, Mask

OWN_STRETCH = 0.025  # of the history, on each side of a row
COMPANY = 0.02  # the share of the rows, outside that stretch, that makes a state normal
NEVER_FAR = 4.5  # standard deviations; two switches that move at once come to less
TAIL_BAND = 1.5
STRETCH = np.ones(3, bool)  # fewer rows together are spikes
PAUSE = 10  # the rows between two episodes
HEAVY_TAIL = 3.0  # a column's ninth decile of deviations over their median; 2.4 if Gaussian


def find_accidents(values: Floats) -> Mask:
    # A reading that is always all but 0 or 1 is a switch's, however seldom it moves.
    is_switch = ~(np.abs(values - (values > 0.5)) > 0.02).any(axis=0)
    scales = np.maximum(robust_scales(values), is_switch)
    values, scales = values[:, scales > 0], scales[scales > 0]
    if len(scales) == 0:
        return np.zeros(len(values), bool)
    Z = (values - np.nanmedian(values, axis=0)) / scales
    middle, decile = np.nanquantile(np.abs(Z), [0.5, 0.9], axis=0)
    Z = np.where(decile > HEAVY_TAIL * middle, np.arcsinh(Z), Z)
    # Cut off, accidents cannot hide a relation. Smaller breaches of one are left to the threshold.
    cut_off = np.clip(Z, -NEVER_FAR, NEVER_FAR)
    dither = np.sqrt(np.fmax(1 - np.nanvar(cut_off, axis=0), 0.01))
    imputer = Imputer.learn(cut_off, dither)[0]
    Z = np.where(np.isnan(Z), imputer.fill(cut_off), Z)
    return _accidents(imputer.whitening.magnifying().apply(Z))


def _accidents(Z: Floats) -> Mask:
    distances = company_distances(Z, COMPANY, np.arange(len(Z)), int(OWN_STRETCH * len(Z)))
    limit = _end_of_tail(distances)
    is_far = distances > limit
    if is_far.any():
        is_far[is_far] = ~_recur(Z, is_far, np.maximum(limit, distances[is_far] / 3))
    # A stretch takes its edges with it, for as long as they stay unusual.
    is_unusual = distances > np.quantile(distances[~is_far], 0.9)
    stretches = ndimage.binary_opening(is_far, STRETCH)
    return is_far | ndimage.binary_propagation(stretches, mask=is_unusual)


def _end_of_tail(distances: Floats) -> float:
    """The distance beyond which rows are no tail of the others.

    However heavy, a natural tail thins out: the band just below any distance holds at least half as
    many rows as lie beyond it. Accidents pile up beyond a nearly empty band.
    """
    ordered, n_nearer = np.unique(np.sort(distances), return_index=True)
    n_beyond = len(distances) - n_nearer
    n_in_band = n_nearer - n_nearer[np.searchsorted(ordered, ordered / TAIL_BAND)]
    is_past = (2 * n_in_band < n_beyond) & (ordered > NEVER_FAR)
    is_end = (
        is_past & ~np.append(False, is_past[:-1]) & (n_beyond <= MAX_SET_ASIDE * len(distances))
    )
    return float(ordered[is_end.argmax() - 1]) if is_end.any() else np.inf


def _recur(Z: Floats, is_far: Mask, reach: Floats) -> Mask:
    """Which far rows have company within ``reach`` in three episodes, each of its own stretch."""
    rows = np.flatnonzero(is_far)
    beginnings = np.maximum.accumulate(np.where(np.diff(rows, prepend=-len(Z)) > PAUSE, rows, 0))
    episodes = beginnings // (OWN_STRETCH * len(Z))
    references = thin(np.arange(len(rows)), N_REFERENCES)
    firsts = np.flatnonzero(np.diff(episodes[references], prepend=-1))
    distances, found = Distances(Z, rows[references]), np.empty(len(rows), bool)
    for some in batches(Z[: len(rows)], len(references)):
        nearest = np.minimum.reduceat(distances.of(Z[rows[some]]), firsts, axis=1)
        found[some] = (nearest <= reach[some, None] ** 2).sum(axis=1) >= 3
    return found
