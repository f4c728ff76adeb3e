"""Find the *gross outliers* in a history: rows that are far from the rest, and do not recur.

A row is *far* when its neighbours, outside its own stretch of time, lie at a distance that no
natural tail explains. So a state that lasts is a regime, and stays. So does one that recurs.
"""

import numpy as np
from scipy import ndimage

from svdd.inputs.batches import batches
from svdd.inputs.sampling import thin
from svdd.kernels.distances import Distances
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.history.neighbours import N_REFERENCES, neighbour_distances, robust_scales
from svdd.monitor.history.sentinels import MAX_SET_ASIDE
from svdd.runtime.arrays import Floats, Mask

OWN_STRETCH = 0.025  # the share of the history, on each side of a row, that cannot vouch for it
NEIGHBOURS = 0.02  # the share of the rows, outside that stretch, that makes a state normal
NEVER_FAR = 4.5  # standard deviations; two switches that move at once come to less


def find_gross_outliers(values: Floats) -> Mask:
    Z = _standardised(values)
    if Z.shape[1] == 0:
        return np.zeros(len(values), bool)
    Z = _filled_and_whitened(Z)

    distances = neighbour_distances(Z, NEIGHBOURS, np.arange(len(Z)), int(OWN_STRETCH * len(Z)))
    limit = _end_of_tail(distances)
    is_far = distances > limit
    if is_far.any():
        # The farther out a state lies, the more loosely its episodes may resemble each other.
        radii = np.maximum(limit, distances[is_far] / 3)
        is_far[is_far] = ~_recurs(Z, is_far, radii)

    # A stretch takes its edges with it, for as long as they stay unusual.
    is_unusual = distances > np.quantile(distances[~is_far], 0.9)
    return is_far | ndimage.binary_propagation(in_stretch(is_far), mask=is_unusual)


def in_stretch(is_marked: Mask) -> Mask:
    """The marked rows that come three or more together. Fewer are a spike."""
    return ndimage.binary_opening(is_marked, np.ones(3, bool))


SWITCH_NOISE = 0.02  # a reading that is always this close to 0 or 1 is a switch's
HEAVY_TAIL = 3.0  # a column's ninth decile of deviations over their median; 2.4 if Gaussian


def _standardised(values: Floats) -> Floats:
    """The columns that vary, in robust standard deviations, with heavy tails drawn in."""
    nearest_bit = values > 0.5
    is_switch = ~(np.abs(values - nearest_bit) > SWITCH_NOISE).any(axis=0)
    is_switch &= ~np.isnan(values).all(axis=0)  # one machine of a fleet may lack a sensor
    # A switch's unit is its whole step, however seldom it moves.
    scales = np.maximum(robust_scales(values), is_switch)
    varying = values[:, scales > 0]
    if varying.shape[1] == 0:
        return varying
    Z = (varying - np.nanmedian(varying, axis=0)) / scales[scales > 0]
    median, ninth_decile = np.nanquantile(np.abs(Z), [0.5, 0.9], axis=0)
    return np.where(ninth_decile > HEAVY_TAIL * median, np.arcsinh(Z), Z)


def _filled_and_whitened(Z: Floats) -> Floats:
    """The rows without gaps, and stretched along the directions in which they hardly vary."""
    # Clipped, the outliers cannot hide a relation between columns.
    clipped = np.clip(Z, -NEVER_FAR, NEVER_FAR)
    # Noise of at least a tenth of a deviation leaves small breaches of a relation to the threshold.
    noise = np.sqrt(np.fmax(1 - np.nanvar(clipped, axis=0), 0.1**2))
    imputer, _ = Imputer.learn(clipped, noise)
    filled = np.where(np.isnan(Z), imputer.fill(clipped), Z)
    return imputer.whitening.magnifying().apply(filled)


TAIL_BAND = 1.5  # the ratio of a band's ends; a tail as heavy as Cauchy's then just passes


def _end_of_tail(distances: Floats) -> float:
    """The distance beyond which rows are no tail of the others.

    However heavy, a natural tail thins out: the band just below any distance holds at least half as
    many rows as lie beyond it. Gross outliers pile up beyond a nearly empty band.
    """
    levels, n_nearer = np.unique(np.sort(distances), return_index=True)
    n_beyond = len(distances) - n_nearer
    band_starts = np.searchsorted(levels, levels / TAIL_BAND)
    n_in_band = n_nearer - n_nearer[band_starts]

    is_past_tail = (n_in_band < n_beyond / 2) & (levels > NEVER_FAR)
    follows_tail = ~np.append(False, is_past_tail[:-1])
    is_few = n_beyond <= MAX_SET_ASIDE * len(distances)
    firsts = np.flatnonzero(is_past_tail & follows_tail & is_few)
    return float(levels[firsts[0] - 1]) if len(firsts) else np.inf


MIN_EPISODES = 3  # twice may be bad luck
PAUSE = 10  # far rows that are at most so many rows apart belong to one episode


def _recurs(Z: Floats, is_far: Mask, radii: Floats) -> Mask:
    """Which far rows have another within their radius in each of `MIN_EPISODES` episodes."""
    rows = np.flatnonzero(is_far)
    begins_episode = np.diff(rows, prepend=-len(Z)) > PAUSE
    beginnings = np.maximum.accumulate(np.where(begins_episode, rows, 0))
    # Episodes that begin in one stretch of time count as one.
    episodes = beginnings // (OWN_STRETCH * len(Z))

    references = thin(np.arange(len(rows)), N_REFERENCES)
    episode_starts = np.flatnonzero(np.diff(episodes[references], prepend=-1))
    distances = Distances(Z, rows[references])
    recurs = np.empty(len(rows), bool)
    for batch in batches(Z[: len(rows)], len(references)):
        squares = distances.of(Z[rows[batch]])
        nearest_in_episode = np.minimum.reduceat(squares, episode_starts, axis=1)
        n_episodes = (nearest_in_episode <= radii[batch, None] ** 2).sum(axis=1)
        recurs[batch] = n_episodes >= MIN_EPISODES
    return recurs
