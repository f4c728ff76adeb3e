"""The baseline of an `SVDDMonitor` as ONNX nodes. Each function names its original."""

import numpy as np

from svdd.monitor.baseline.context import DOUBT, FARTHEST, Context
from svdd.monitor.baseline.features import Features
from svdd.monitor.baseline.model import DISAGREEMENT, Baseline
from svdd.monitor.baseline.regression import Regressions
from svdd.monitor.baseline.spread import GAP_WEIGHT, Spread
from svdd.onnx.gaps import solve_in_gaps
from svdd.onnx.graph import INT64, Tensor

CHUNK_VALUES = 2**18  # of the predictors that are gathered at once


def departures_and_levels(baseline: Baseline, x: Tensor, n_numbers: int) -> tuple[Tensor, Tensor]:
    """`Baseline.compare` and `Baseline.levels`, each with a column for every number."""
    targets = baseline.targets
    if len(targets) == 0:
        return x, x  # no detector reads these departures
    within = levels = x
    doubts: Tensor | float = 0.0
    if baseline.context is not None:
        within, beyond, levels = _context(baseline.context, x, n_numbers)
        doubts = (beyond.columns(targets) * (DOUBT / baseline.scales)).then("Abs")

    features, n_features = _features(baseline.features, within)
    means, disagreements, gap_errors = _predictions(baseline.regressions, features, n_features)
    spreads = _spreads(baseline.spread, means, gap_errors)
    allowances = disagreements * DISAGREEMENT + doubts
    differences = (within.columns(targets) - baseline.means) / baseline.scales - means
    residuals = (differences - _clip(differences, 0.0 - allowances, allowances)) / spreads
    limits = (residuals < 0.0).where(baseline.limits.low, baseline.limits.high)
    departures = _zero_in_gaps(residuals / limits)
    # The other numbers get any column, since no detector reads them.
    places = np.minimum(np.searchsorted(targets, np.arange(n_numbers)), len(targets) - 1)
    return departures.columns(places), levels


def _context(context: Context, x: Tensor, n_numbers: int) -> tuple[Tensor, Tensor, Tensor]:
    """`Context.brought_within` and `Context.levels`, of the rows without their failures."""
    low, high = context.ends
    readings = x.columns(context.numbers)
    excess = (readings - _clip(readings, low, high)).then("Abs")
    readings = (excess > FARTHEST * (high - low)).where(np.nan, readings)
    nearest = _clip(readings, low, high)

    def features(values: Tensor) -> Tensor:
        lower, upper = context.bends
        below = _clip(values - lower, -np.inf, 0.0)
        between = _clip(values, lower, upper) - lower
        above = (values - upper).at_least(0.0)
        return below.beside(between, above) / np.tile(high - low, 3)

    beyond = _zero_in_gaps(features(readings) - features(nearest)) @ context.slopes
    places = np.arange(n_numbers)
    places[context.numbers] = n_numbers + np.arange(len(context.numbers))
    within = (x - beyond).beside(nearest).columns(places)

    levels = x - _zero_in_gaps(features(readings) - context.centre) @ context.slopes
    doubts = beyond.then("Abs") * DOUBT
    levels = levels - _clip(levels - context.means, 0.0 - doubts, doubts)
    has_gap = readings.then("IsNaN").cast().reduce("Max", 1)
    is_unknown = has_gap * context.slopes.any(axis=0).astype(float) > 0.0
    return within, beyond, is_unknown.where(np.nan, levels)


def _features(features: Features, x: Tensor) -> tuple[Tensor, int]:
    """`Features.of`, and how many there are. An exported monitor has no lags, modes or cycles."""
    standard = (x.columns(features.sensors) - features.means) / features.scales
    is_far = (standard < features.trusted[0]).then("Or", standard > features.trusted[1])
    standard = is_far.where(np.nan, standard)
    within = _clip(standard, *features.ends)
    ones = x.columns([0]).then("IsNaN").cast() * 0.0 + 1.0
    blocks = [standard, *((within - knots).then("Abs") / 2.0 for knots in features.knots)]
    if features.factors.size:
        first, second = features.factors
        blocks.append(within.columns(first) * within.columns(second) / 2.0)
    return ones.beside(*blocks), features.n_own


def _predictions(
    regressions: Regressions, features: Tensor, n_features: int
) -> tuple[Tensor, Tensor, Tensor]:
    """`Regressions.predict`. Eliminating all the gaps m at once gives, with f = 0 in them:

    u = inv(P[m, m]) @ w[m];  prediction = w . f - u . (P @ f)[m];  extra variance = u . w[m]
    """
    n_targets, n_members, size = regressions.predictors.shape
    n_regressions = n_targets * n_members
    predictors = regressions.predictors.reshape(n_regressions, size)
    weights = regressions.weights.reshape(n_regressions, 1, size)
    precisions = regressions.precisions.reshape(n_regressions, size, size)

    def stacked(flat: Tensor) -> Tensor:
        return flat.then("Reshape", [n_regressions, -1, size])

    def flat(stack: Tensor) -> Tensor:
        return stack.then("Reshape", [-1, size])

    def by_member(terms: Tensor) -> Tensor:
        """Each regression's sum, indexed by target, member and row."""
        return terms.reduce("Sum").then("Reshape", [n_targets, n_members, -1])

    def mean_of_members(values: Tensor) -> Tensor:
        return values.reduce("Sum", 1) / float(n_members)

    def predict(chunk: Tensor) -> Tensor:
        gathered = chunk.columns(predictors).then("Transpose", perm=[1, 0, 2])
        gaps = gathered.then("IsNaN").cast()
        known = _zero_in_gaps(gathered)
        sides = gaps * weights
        solved = solve_in_gaps(
            lambda rows: flat(stacked(rows) @ precisions), flat(sides), flat(gaps)
        )
        solved = stacked(solved)
        totals = by_member(known * weights - solved * (known @ precisions))
        means = mean_of_members(totals)
        variances = mean_of_members((totals - means) * (totals - means))
        gap_variances = mean_of_members(by_member(solved * sides)).at_least(0.0)
        fields = means.then("Concat", variances.then("Sqrt"), gap_variances.then("Sqrt"), axis=0)
        return fields.then("Reshape", [3 * n_targets, -1]).then("Transpose")

    n_rows = max(CHUNK_VALUES // predictors.size, 1)
    found = features.in_chunks(predict, n_rows, (n_features, 3 * n_targets))
    means, disagreements, gap_errors = np.arange(3 * n_targets).reshape(3, n_targets)
    return found.columns(means), found.columns(disagreements), found.columns(gap_errors)


def _spreads(spread: Spread, means: Tensor, gap_errors: Tensor) -> Tensor:
    """`Spread.around`."""
    n_targets, n_levels = spread.deviations.shape
    levels = _clip((means - spread.lowest) / spread.level_widths, 0.0, n_levels - 1.0).cast(INT64)
    places = levels + n_levels * np.arange(n_targets)
    usual = means.graph.apply("Gather", spread.deviations.ravel(), places)
    added = gap_errors * GAP_WEIGHT
    return (usual * usual + added * added).then("Sqrt")


def _clip(x: Tensor, low: Tensor | np.ndarray | float, high: Tensor | np.ndarray | float) -> Tensor:
    """A gap stays one."""
    return (x > high).where(high, x.at_least(low))


def _zero_in_gaps(x: Tensor) -> Tensor:
    return x.then("IsNaN").where(0.0, x)
