"""Cut a history into folds whose held-out rows are as new as tomorrow's, and no newer.

Folds are contiguous, because neighbours in time resemble each other. Two things would still bend
the threshold. A regime that lies in one fold would look like a fault there, so its rows are dealt
out over all folds. A row that was logged twice would find its own copy, so copies share a fold.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from svdd.inputs.sampling import thin
from svdd.monitor.history.neighbours import N_REFERENCES, company_distances, robust_scales
from svdd.monitor.history.screening import MIN_ROWS
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.cells import carried_forward, has_two_values

N_FOLDS = 5
COMPANY = 0.01  # of the rows
STRANDED = 3.0  # times the distance within which nine rows in ten find company
LONGEST_DEAL = 0.005  # the share of the history that goes to one fold at a time


class Fold(NamedTuple):
    train: Indices
    test: Indices


def contiguous_folds(n_rows: int, n_folds: int = N_FOLDS) -> Indices:
    """Each row's fold."""
    sizes = [len(part) for part in np.array_split(np.empty((n_rows, 0)), n_folds)]
    return np.repeat(np.arange(n_folds), sizes)


def grouped_folds(groups: Indices, n_folds: int) -> Indices:
    """Each row's fold, with groups kept whole and in order."""
    names, positions = np.unique(groups, return_inverse=True)
    return contiguous_folds(len(names), n_folds)[positions]


def share_regimes(folds: Indices, values: Floats, is_label: Mask) -> Indices:
    """Deal out the rows that have company in their own fold, and none in any other."""
    everything, n_folds, scales = np.arange(len(values)), folds.max() + 1, robust_scales(values)
    if len(values) < MIN_ROWS or not scales.any():
        return folds
    # Any new value of a switch or a mode is news to a model, so any difference in them is far.
    scales[is_label | has_two_values(values)] /= 1000
    Z = carried_forward(values[:, scales > 0]) / scales[scales > 0]
    some = thin(everything, 5 * N_REFERENCES)
    near = company_distances(Z[some], COMPANY, some)
    is_stranded = company_distances(Z, COMPANY, folds) > STRANDED * np.quantile(near, 0.9)
    folds = folds.copy()
    for (run,) in ndimage.find_objects(ndimage.label(is_stranded)[0]):
        length = max(1, min((run.stop - run.start) // n_folds, int(LONGEST_DEAL * len(Z))))
        folds[run] = (folds[run.start] + np.arange(run.stop - run.start) // length) % n_folds
    return folds


def folds_of(numbers: Indices) -> list[Fold]:
    """The folds that these numbers name. A single one trains on the rows that it scores."""
    tests: list[Mask] = [numbers == number for number in np.unique(numbers)]
    return [Fold(np.flatnonzero(~test | test.all()), np.flatnonzero(test)) for test in tests]
