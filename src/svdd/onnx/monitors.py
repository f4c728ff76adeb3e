"""The default monitor's score as ONNX nodes, gaps included."""

import numpy as np

from svdd.monitor.columns import numeric_codes
from svdd.monitor.gaps import FARTHEST, Filler
from svdd.monitor.scorer import NO_READING, STEEPNESS, ViewScorer
from svdd.monitor.views import View
from svdd.monitor.whitening import Whitening
from svdd.onnx.formulas import mixture_logs, whiten
from svdd.onnx.graph import BOOL, DOUBLE, INT64, Tensor
from svdd.qp.kkt import TINY

STEPS_PER_GAP = 4  # conjugate gradients need one in exact arithmetic


def monitor_scores(scorer: ViewScorer, x: Tensor) -> Tensor:
    """As `ViewScorer.scores`."""
    if len(scorer.columns.modes):
        raise ValueError(
            f"The columns at positions {scorer.columns.modes.tolist()} are modes, and only numeric "
            "columns can be exported. Encode them as numbers before fitting, or use joblib."
        )
    x = x.columns(scorer.columns.sensors)
    is_gap = x.then("IsNaN")
    for code in numeric_codes(scorer.columns.missing):
        is_gap = is_gap.then("Or", x.then("Equal", code))
    states = scorer.limits.states
    excesses = [
        (low - x).at_least(x - high) / unit
        for low, high, unit in zip(states.lows, states.highs, states.units, strict=True)
    ]
    excess = is_gap.where(0.0, excesses[0].then("Min", *excesses[1:]).at_least(0.0))
    worst = 1.0 + STEEPNESS * (excess.reduce("Max") / scorer.limits.limit - 1.0)
    if scorer.filler is not None:
        filled = _fill(scorer.filler, x.columns(scorer.varying), is_gap.columns(scorer.varying))
        for view in scorer.views:
            worst = _abnormality(view, filled[view is scorer.views[-1]]).at_least(worst)
    return 0.0 - (is_gap.cast().reduce("Min") > 0.0).where(NO_READING, worst)


def _abnormality(view: View, x: Tensor) -> Tensor:
    """As `View.abnormality`."""
    normal, outliers = view.part(+1), view.part(-1)
    assert isinstance(view.lens, Whitening)
    assert normal is not None
    z = whiten(view.lens, x)
    logs = mixture_logs(normal, z)
    if outliers is not None:
        logs = logs - (mixture_logs(outliers, z).then("Exp") / view.level + 1.0).then("Log")
    return (view.sigma * (0.0 - logs).at_least(0.0).then("Sqrt") - view.middle) / view.spread


def _fill(filler: Filler, x: Tensor, is_gap: Tensor) -> tuple[Tensor, Tensor]:
    """As `Filler.fill`."""
    mean, scale, gaps = filler.whitening.mean, filler.whitening.scale, is_gap.cast()
    standard = is_gap.where(0.0, ((x - mean) / scale).clip(FARTHEST))
    ranks = standard.beside(1.0 - gaps).in_chunks(
        lambda chunk: (chunk @ filler.donor_terms.T).then("ArgMin", axis=1).cast(),
        128,
        (2 * len(mean), 1),
    )
    donors = x.graph.apply("Gather", filler.references, ranks.cast(INT64).then("Reshape", [-1]))
    by_donor = is_gap.where(donors, x)
    pulls = (by_donor - donors) @ (filler.precision / scale[:, None])
    return by_donor, by_donor - _solve_in_gaps(
        filler.precision, is_gap.where(pulls, 0.0), gaps
    ) * scale


def _solve_in_gaps(P: np.ndarray, sides: Tensor, gaps: Tensor) -> Tensor:
    """Each row's ``inv(P[m, m]) @ side[m]`` for its gaps m. ONNX has no solver, so it iterates."""

    def step(
        _: Tensor, going: Tensor, x: Tensor, r: Tensor, p: Tensor, mask: Tensor
    ) -> list[Tensor]:
        bent, before = (mask > 0.0).where(p @ P, 0.0), (r * r).reduce("Sum")
        length = before / (p * bent).reduce("Sum").at_least(TINY)
        r = r - length * bent
        return [
            going,
            x + length * p,
            r,
            r + (r * r).reduce("Sum") / before.at_least(TINY) * p,
            mask,
        ]

    graph = sides.graph
    most_gaps = (
        gaps.reduce("Sum", keep=False).then("Concat", [0.0], axis=0).reduce("Max", keep=False)
    )
    body = graph.body(step, [INT64, BOOL, *[DOUBLE] * 4], [BOOL, *[DOUBLE] * 4])
    start = (most_gaps.cast(INT64) * STEPS_PER_GAP, True, gaps - gaps, sides, sides, gaps)
    return graph.add("Loop", start, 4, body=body)[0]
