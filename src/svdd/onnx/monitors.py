"""The default monitor's score as ONNX nodes, gaps included."""

from functools import singledispatch

import numpy as np

from svdd.migration.scoring import PushedView
from svdd.monitor.detectors.checks import Constants, Impossible, Modes, Ranges
from svdd.monitor.detectors.faults import KnownFaults
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.lenses import Lens, Whitening
from svdd.monitor.detectors.model import Part
from svdd.monitor.detectors.views import View
from svdd.monitor.scorer import Scorer
from svdd.onnx.formulas import kernel_sums, mixture_logs, whiten
from svdd.onnx.graph import BOOL, DOUBLE, INT64, Tensor
from svdd.qp.kkt import TINY
from svdd.tables.missing import numeric_sentinels

STEPS_PER_GAP = 4  # conjugate gradients need one in exact arithmetic


def monitor_scores(scorer: Scorer, x: Tensor) -> Tensor:
    """As `Scorer.scores`."""
    if any(scorer.columns.levels):
        raise ValueError(
            f"The columns at positions {scorer.columns.modes.tolist()} are modes, and only numeric "
            "columns can be exported. Encode them as numbers before fitting, or use joblib."
        )
    x, measures = x.columns(scorer.columns.sources), []
    for code in numeric_sentinels(scorer.columns.missing):
        x = x.then("Equal", code).where(np.nan, x)
    for group in scorer.model.groups:
        own = x.columns(group.columns)
        own = own if group.imputer is None else _fill(group.imputer, own)
        measures += [_measure(part, own) for part in group.parts]
    scores = (measures[0].beside(*measures[1:]) - scorer.scale.middles) * scorer.scale.gains
    return 0.0 - scores.reduce("Max", 1)


@singledispatch
def _measure(part: Part, x: Tensor) -> Tensor:
    """As the part's own ``measure``. A comparison with a gap is false."""
    raise NotImplementedError


@_measure.register
def _(part: Ranges, x: Tensor) -> Tensor:
    first, *others = (
        ((low - x) / below).at_least((x - high) / above)
        for low, high, below, above in zip(*part.edges, *part.units, strict=True)
    )
    least = first.then("Min", *others)
    return x.then("IsNaN").where(0.0, least.at_least(0.0)).reduce("Max", 1)


@_measure.register
def _(part: Constants, x: Tensor) -> Tensor:
    low, high = ((x - c).then("Abs") - s for c, s in zip(part.values, part.slack, strict=True))
    changes = (low < high).where(low, high)
    return (changes > 0.0).where(1.0 + changes / (changes + part.large), 0.0).reduce("Max", 1)


@_measure.register
def _(part: Modes, x: Tensor) -> Tensor:
    """Only columns that were always empty come here."""
    return 1.0 - x.then("IsNaN").cast().reduce("Min", 1)


@_measure.register
def _(part: Impossible, x: Tensor) -> Tensor:
    sizes = (x - part.middles).then("Abs") / part.reaches
    is_impossible = x.then("IsNaN").cast().reduce("Min", 1) > float(part.may_be_empty)
    for codes in part.codes:
        is_impossible = is_impossible.then("Or", x.then("Equal", codes))
    near = is_impossible.where(part.least, 0.0)
    return (sizes > 1.0).where(sizes + (part.least - 1), near).reduce("Max", 1)


@_measure.register
def _(part: View, x: Tensor) -> Tensor:
    z = _through(part.lens, x)
    logs = mixture_logs(part.mixture, z)
    if isinstance(part, PushedView) and len(part.outliers):
        logs = logs - (mixture_logs(part.pushes, z).then("Exp") + 1.0).then("Log")
    return part.sigma * (0.0 - logs).at_least(0.0).then("Sqrt") - part.radius


@_measure.register
def _(part: KnownFaults, x: Tensor) -> Tensor:
    return kernel_sums(part.expansion, _through(part.lens, x)) - part.offset


def _through(lens: Lens, x: Tensor) -> Tensor:
    assert isinstance(lens, Whitening)  # only a series has others
    return whiten(lens, x)


def _fill(imputer: Imputer, x: Tensor) -> Tensor:
    """As `Imputer.fill`."""
    whitening, is_gap = imputer.whitening, x.then("IsNaN")
    mean = whitening.mean
    scale = whitening.scale
    precision = whitening.precision
    gaps = is_gap.cast()
    standard = is_gap.where(0.0, ((x - mean) / scale).clip(imputer.farthest))
    ranks = standard.beside(1.0 - gaps).in_chunks(
        lambda chunk: (chunk @ imputer.donor_terms.T).then("ArgMin", axis=1).cast(),
        128,
        (2 * len(mean), 1),
    )
    donors = x.graph.apply("Gather", imputer.references, ranks.cast(INT64).then("Reshape", [-1]))
    by_donor = is_gap.where(donors, x)
    pulls = is_gap.where((by_donor - donors) @ (precision / scale[:, None]), 0.0)
    return by_donor - _solve_in_gaps(precision, pulls, gaps) * scale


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
