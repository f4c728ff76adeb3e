"""The training rows that stand in for unseen ones, when a level is set for novelties.

A row stands in for an unseen one once it is left out of the sphere. Two things would spoil that.

- Copies vouch for each other, so a row is left out with its exact and near copies. The exception
  is a state that *recurs*, such as an idle machine's, since new rows will have copies there too.
- Very uneven weights would let a few rows set the level. So a row's *vote* is its weight up to a
  cap, unless the whole weights tell a different story beyond doubt.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import spearmanr

from svdd.inputs.merging import MergedRows
from svdd.inputs.sampling import cut, systematic_sample, weighted_quantile
from svdd.runtime.arrays import Floats, Indices, Mask, Matrix
from svdd.sphere.neighbours import Neighbours

# With this many rows below the level, the standard error of its rate is 6% of that rate. Weights
# are capped so that they leave it no worse than 18%.
ROWS_BELOW_LEVEL = 250
FEWEST_BELOW_LEVEL = 30
# No cap reaches the lightest rows, which hold this share of the weight together.
FADING_SHARE = 0.002
# A vote that exceeds its row's weight holds at most this part of the share to be rejected.
LARGEST_RAISED_VOTE = 0.1
# The weights overrule the votes if the two rates differ by this many standard errors.
BEYOND_DOUBT = 3


@dataclass(frozen=True)
class CalibrationRows:
    """A sample of the distinct targets, with what it takes to leave each of them out."""

    share: float  # of unseen rows that is to be rejected
    rows: Indices  # positions among the distinct rows
    neighbours: Neighbours
    is_left_out: Mask  # which of its neighbours go with each row
    recurs: Mask
    n_copies: Floats  # each row's exact copies, itself included
    votes: Floats
    weights: Floats

    @classmethod
    def of(cls, X: Matrix, merged: MergedRows, share: float, precomputed: bool) -> CalibrationRows:
        """Enough of the targets to set the level for ``share``."""
        n_targets = np.count_nonzero(merged.labels == 0)
        least_share = max(share, 1 / n_targets)
        size = math.ceil(ROWS_BELOW_LEVEL / least_share)
        rows, stands_for = _sample(merged.weights[:n_targets], size)
        neighbours = Neighbours.find(X, merged.index[:n_targets], rows, precomputed)

        counts = _count_copies(merged)
        n_copies = counts[rows]
        is_left_out = neighbours.is_copy
        group_sizes = np.sum(counts[neighbours.positions], axis=1, where=is_left_out)
        loneliness = neighbours.squares.mean(axis=1)
        recurs, is_certain = _find_recurring(n_copies, group_sizes, loneliness)
        is_left_out[recurs, 1:] = False

        weights = merged.weights[rows]
        n_wanted = FEWEST_BELOW_LEVEL / least_share
        capped = capped_weights(weights[~recurs], stands_for[~recurs], n_wanted)
        votes = _votes(stands_for * n_copies, capped, recurs, is_certain)
        weights = stands_for * weights
        # Among few distinct rows, even votes would let a few light, far ones set a blind level.
        most = np.maximum(weights / weights.sum(), LARGEST_RAISED_VOTE * least_share)
        votes /= votes.sum()
        votes[~recurs] = np.minimum(votes, most)[~recurs]
        return cls(share, rows, neighbours, is_left_out, recurs, n_copies, votes, weights)

    @property
    def has_copies_that_stay(self) -> Mask:
        """The rows that recur exactly, of which only one copy is left out."""
        return self.recurs & (self.n_copies > 1)

    def weights_for(self, scores: Floats) -> Floats:
        """The votes; or the weights, if by them the votes' level would reject another share."""
        _, first_inside = cut(self.share, scores, self.votes)
        is_outside = scores < scores[first_inside]
        rate = np.average(is_outside, weights=self.votes)
        shares = self.weights / self.weights.sum()
        deviations = shares * (is_outside - rate)
        # The first estimate is too small where the heavy rows happen to be inside, and the second
        # where one of them happens to be outside.
        variance = max(np.sum(deviations**2), rate * (1 - rate) * np.sum(shares**2))
        if abs(deviations.sum()) > BEYOND_DOUBT * math.sqrt(variance):
            return self.weights
        return self.votes


def _count_copies(merged: MergedRows) -> Floats:
    """How often each distinct row was seen. Weights count as copies if all are whole numbers."""
    if np.all(merged.copy_weights == np.rint(merged.copy_weights)):
        return merged.weights
    return np.diff(merged.starts).astype(np.float64)


def _sample(weights: Floats, size: int) -> tuple[Indices, Floats]:
    """An even sample that misses no heavy row, and how many rows each of it stands for."""
    chances = np.maximum(weights / weights.mean(), 1.0)
    rows, totals = systematic_sample(chances, size)
    return rows, totals / chances[rows]


# Counts whose ranks correlate this well with the rows' density are frequencies on a grid of values.
FOLLOWS_DENSITY = 0.4


def _find_recurring(n_copies: Floats, group_sizes: Floats, loneliness: Floats) -> tuple[Mask, bool]:
    """The rows with more copies than accidents explain, and whether that is beyond doubt.

    Resampling, joins and weights make copies by accident. Chance makes none where the rows are
    sparsest, so the loneliest tenth show how many those are. ``group_sizes`` count near copies
    too, and ``n_copies`` only exact ones.
    """
    is_lonely = loneliness >= np.quantile(loneliness, 0.9, method="lower")

    def median_and_high(counts: Floats) -> Floats:
        return np.quantile(counts[is_lonely], [0.5, 0.9], method="lower")

    median, high = median_and_high(group_sizes)
    if _follow_density(n_copies, loneliness):
        return group_sizes > high, True
    # This fence is nearly four standard deviations above the median, on a logarithmic scale.
    fence = high * (high / median) ** 2
    are_counts_even = np.ptp(median_and_high(n_copies)) == 0
    return group_sizes > fence, bool(are_counts_even)


def _follow_density(n_copies: Floats, loneliness: Floats) -> bool:
    if np.ptp(n_copies) == 0 or np.ptp(loneliness) == 0:
        return False
    return bool(spearmanr(n_copies, -loneliness).statistic > FOLLOWS_DENSITY)


# Rows that may merely be heavy get this many votes for each of the others', at most. If they do
# not recur after all, the rate is too high by no more than that share of itself.
DOUBTFUL_VOTES = 0.4


def _votes(counts: Floats, capped: Floats, recurs: Mask, is_certain: bool) -> Floats:
    """A vote for each copy of a state that recurs. The others share theirs by ``capped`` weight."""
    votes = counts.copy()
    other_votes = counts[~recurs].sum()
    votes[~recurs] = other_votes * capped / capped.sum()
    if recurs.any() and not is_certain:
        votes[recurs] *= min(DOUBTFUL_VOTES * other_votes / counts[recurs].sum(), 1.0)
    return votes


def capped_weights(weights: Floats, stands_for: Floats, n_wanted: float) -> Floats:
    """The weights under the highest cap that leaves them worth ``n_wanted`` equal rows.

    Weights w are worth ``sum(w)**2 / sum(w**2)`` rows. Each row of a sample is multiplied by the
    number that it ``stands_for``.
    """
    # Try each weight as the cap. Rows up to it keep their weights, and those above get the cap.
    order = np.argsort(weights)
    caps = weights[order] / weights.max()
    counts = stands_for[order]
    counts_above = counts.sum() - np.cumsum(counts)
    squares_above = np.sum(counts**2) - np.cumsum(counts**2)
    totals = np.cumsum(counts * caps) + counts_above * caps
    total_squares = np.cumsum((counts * caps) ** 2) + squares_above * caps**2
    is_enough = totals**2 > n_wanted * total_squares

    # Rows that weigh next to nothing hardly shape the sphere, and must not get a full vote.
    fading = weighted_quantile(weights, stands_for * weights, FADING_SHARE)
    cap = weights[order].max(initial=fading, where=is_enough)
    return stands_for * np.minimum(weights / cap, 1.0)
