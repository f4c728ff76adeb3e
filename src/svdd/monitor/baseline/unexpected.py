"""The stretches of a history that its own baseline rejects, such as a holiday in a weekly load.

Screening cannot see them, since each reading is an ordinary one. If they set the threshold, the
monitor would be blind to their like.
"""

import numpy as np
from scipy import ndimage

from svdd.inputs.batches import batches
from svdd.monitor.baseline.model import Baseline
from svdd.monitor.baseline.training import NormalRows
from svdd.monitor.history.outliers import in_stretch
from svdd.monitor.history.screening import MIN_ROWS
from svdd.runtime.arrays import Floats, Mask

UNEXPECTED = 2.0  # times the limit
MOST_UNEXPECTED = 0.05  # of the rows; more are part of normal operation
MARGIN_ROWS = 8  # on each side, since smoothing shows a stretch late, and its end is a change too


def find_unexpected(baseline: Baseline, rows: NormalRows, held_out: Floats) -> Mask:
    """``held_out`` are the rows' departures under the regressions that did not see them."""
    is_far = _in_far_stretch(held_out)
    if is_far.any():  # a load that only one fold had is far too, but the whole ensemble knows it
        is_far &= _in_far_stretch(_departures(baseline, rows))
    is_far = ndimage.binary_dilation(is_far, iterations=MARGIN_ROWS)
    is_rare = is_far.mean() <= MOST_UNEXPECTED and len(is_far) >= MIN_ROWS
    return is_far & is_rare


def _in_far_stretch(departures: Floats) -> Mask:
    return in_stretch(departures.max(axis=1, initial=0.0) > UNEXPECTED)


def _departures(baseline: Baseline, rows: NormalRows) -> Floats:
    past = baseline.no_past()
    parts = []
    for batch in batches(rows.values, baseline.features.n_own):
        own = rows.values[batch], rows.cycles[batch], rows.starts[batch]
        parts.append(baseline.compare(*own, past).departures)
    return np.concatenate(parts)
