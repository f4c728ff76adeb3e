"""Cut a history into folds whose held-out rows are as new as tomorrow's, and no newer.

Folds are contiguous, because neighbours in time resemble each other. Two things would still bend
the threshold. A regime that lies in one fold would look like a fault there, so its rows are dealt
out over all folds. A row that was logged twice would find its own copy, so copies share a fold.

An *assignment* gives each row the number of the fold that holds it out.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from svdd.inputs.sampling import thin
from svdd.monitor.history.neighbours import N_REFERENCES, neighbour_distances, robust_scales
from svdd.monitor.history.screening import MIN_ROWS
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.cells import carried_forward, has_two_values

N_FOLDS = 5  # each fold's model then sees enough rows to resemble the final one


class Fold(NamedTuple):
    train: Indices
    test: Indices


def contiguous_folds(n_rows: int, n_folds: int = N_FOLDS) -> Indices:
    """An assignment of consecutive rows. The first folds take any rows that are left over."""
    size, n_left_over = divmod(n_rows, n_folds)
    numbers = np.arange(n_folds)
    return np.repeat(numbers, size + (numbers < n_left_over))


def grouped_folds(groups: Indices, n_folds: int) -> Indices:
    """An assignment that keeps groups whole and in order."""
    names, positions = np.unique(groups, return_inverse=True)
    return contiguous_folds(len(names), n_folds)[positions]


def folds_of(assignment: Indices) -> list[Fold]:
    """A fold that holds every row trains on the rows that it scores."""
    folds = []
    for number in np.unique(assignment):
        test = np.flatnonzero(assignment == number)
        train = np.flatnonzero(assignment != number)
        folds.append(Fold(train if len(train) else test, test))
    return folds


def assignment_of(folds: list[Fold], n_rows: int) -> Indices | None:
    """None unless each row is held out once, by a fold that trains on all the others."""
    tested = np.concatenate([fold.test for fold in folds])
    if not np.array_equal(np.sort(tested), np.arange(n_rows)):
        return None
    if any(len(fold.train) + len(fold.test) != n_rows for fold in folds):
        return None
    assignment = np.empty(n_rows, np.intp)
    for number, fold in enumerate(folds):
        assignment[fold.test] = number
    return assignment


def restrict_to_normal(splits: Iterable[tuple[Any, Any]], is_normal: Mask) -> list[Fold]:
    """Renumber each split within the normal rows, and drop those that are left with an empty side.

    A side is a list of positions, or a mask.
    """
    position = np.cumsum(is_normal) - 1

    def renumber(rows: Any) -> Indices:
        is_selected = np.zeros_like(is_normal)
        if len(rows):  # an empty list has no type that can index
            is_selected[np.asarray(rows)] = True
        return position[is_selected & is_normal]

    folds = [Fold(renumber(train), renumber(test)) for train, test in splits]
    return [fold for fold in folds if len(fold.train) and len(fold.test)]


def without_copies(fold: Fold, originals: Indices) -> Fold:
    """Take the copies of the test rows out of the training rows, unless none would remain."""
    is_copy = np.isin(originals[fold.train], originals[fold.test])
    return fold if is_copy.all() else Fold(fold.train[~is_copy], fold.test)


LONGEST_DEAL = 0.005  # the share of the history that goes to one fold at a time


def share_regimes(assignment: Indices, values: Floats, is_label: Mask) -> Indices:
    """Deal out the rows of any regime that lies in one fold, in short blocks, over all folds."""
    n_folds = assignment.max() + 1
    longest_block = int(LONGEST_DEAL * len(values))
    stretches, _ = ndimage.label(_is_stranded(assignment, values, is_label))
    assignment = assignment.copy()
    for (stretch,) in ndimage.find_objects(stretches):
        n_rows = stretch.stop - stretch.start
        block_length = max(1, min(n_rows // n_folds, longest_block))
        blocks = np.arange(n_rows) // block_length
        assignment[stretch] = (assignment[stretch.start] + blocks) % n_folds
    return assignment


NEIGHBOURS = 0.01  # the share of the rows that a model needs near a row, to find it ordinary
STRANDED = 3.0  # times the distance within which nine rows in ten find so many


def _is_stranded(assignment: Indices, values: Floats, is_label: Mask) -> Mask:
    """Which rows have no neighbours outside their own fold."""
    scales = robust_scales(values)
    if len(values) < MIN_ROWS or not scales.any():
        return np.zeros(len(values), bool)
    # Any new value of a switch or a mode is news to a model, so any difference in them is far.
    scales[is_label | has_two_values(values)] /= 1000
    varies = scales > 0
    Z = carried_forward(values[:, varies]) / scales[varies]

    sample = thin(np.arange(len(Z)), 5 * N_REFERENCES)
    usual_distance = np.quantile(neighbour_distances(Z[sample], NEIGHBOURS, sample), 0.9)
    return neighbour_distances(Z, NEIGHBOURS, assignment) > STRANDED * usual_distance
