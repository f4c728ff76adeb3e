"""The default monitor's score as ONNX nodes, gaps included."""

from functools import singledispatch

import numpy as np

from svdd.migration.scoring import PushedSphere
from svdd.monitor.detectors.base import Detector
from svdd.monitor.detectors.checks import Constants, Departures, Impossible, Modes, Ranges, Zeros
from svdd.monitor.detectors.faults import KnownFaults
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.sphere import Sphere
from svdd.monitor.detectors.transforms import Transform, Whitening
from svdd.monitor.scorer import Scorer
from svdd.onnx.baseline import departures_and_levels
from svdd.onnx.formulas import kernel_sums, mixture_logs, whiten
from svdd.onnx.gaps import solve_in_gaps
from svdd.onnx.graph import INT64, Tensor
from svdd.tables.missing import numeric_sentinels

DONOR_CHUNK_ROWS = 128  # that are compared with all the donors at once


def monitor_scores(scorer: Scorer, x: Tensor) -> Tensor:
    """As `Scorer.scores`."""
    if any(scorer.columns.levels):
        raise ValueError(
            f"The columns at positions {scorer.columns.modes.tolist()} are modes, and only numeric "
            "columns can be exported. Encode them as numbers before fitting, or use joblib."
        )
    x = x.columns(scorer.columns.sources)
    for sentinel in numeric_sentinels(scorer.columns.missing):
        x = x.then("Equal", sentinel).where(np.nan, x)
    x = x - scorer.shifts
    rows = x.beside(*departures_and_levels(scorer.baseline, x, len(scorer.shifts)))

    statistics = []
    for block in scorer.detectors.blocks:
        own = rows.columns(block.columns)
        if block.imputer is not None:
            own = _fill(block.imputer, own)
        statistics += [_statistic(detector, own) for detector in block.detectors]
    scores = (statistics[0].beside(*statistics[1:]) - scorer.scale.middles) * scorer.scale.gains
    return 0.0 - scores.reduce("Max", 1)


@singledispatch
def _statistic(detector: Detector, x: Tensor) -> Tensor:
    """As the detector's own ``statistic``. A comparison with a gap is false."""
    raise NotImplementedError


@_statistic.register
def _(detector: Departures, x: Tensor) -> Tensor:
    return x.reduce("Max", 1)


@_statistic.register
def _(detector: Ranges, x: Tensor) -> Tensor:
    first, *others = (
        ((low - x) / unit_below).at_least((x - high) / unit_above)
        for low, high, unit_below, unit_above in zip(*detector.edges, *detector.units, strict=True)
    )
    least = first.then("Min", *others)
    return x.then("IsNaN").where(0.0, least.at_least(0.0)).reduce("Max", 1)


@_statistic.register
def _(detector: Constants, x: Tensor) -> Tensor:
    from_low, from_high = (
        (x - value).then("Abs") - slack
        for value, slack in zip(detector.values, detector.slack, strict=True)
    )
    changes = (from_low < from_high).where(from_low, from_high)
    from_one_to_two = 1.0 + changes / (changes + detector.large)
    return (changes > 0.0).where(from_one_to_two, 0.0).reduce("Max", 1)


@_statistic.register
def _(detector: Zeros, x: Tensor) -> Tensor:
    return x.then("Equal", 0.0).cast().reduce("Max", 1)


@_statistic.register
def _(detector: Modes, x: Tensor) -> Tensor:
    """Only columns that were always empty come here."""
    return 1.0 - x.then("IsNaN").cast().reduce("Min", 1)


@_statistic.register
def _(detector: Impossible, x: Tensor) -> Tensor:
    is_empty = x.then("IsNaN").cast().reduce("Min", 1)
    is_impossible = is_empty > float(detector.may_be_empty)
    for sentinels in detector.sentinels:
        is_impossible = is_impossible.then("Or", x.then("Equal", sentinels))
    if_near = is_impossible.where(detector.least, 0.0)
    sizes = (x - detector.middles).then("Abs") / detector.reaches
    return (sizes > 1.0).where(sizes + (detector.least - 1), if_near).reduce("Max", 1)


@_statistic.register
def _(detector: Sphere, x: Tensor) -> Tensor:
    z = _transformed(detector.transform, x)
    logs = mixture_logs(detector.mixture, z)
    if isinstance(detector, PushedSphere) and len(detector.outliers):
        logs = logs - (mixture_logs(detector.pushes, z).then("Exp") + 1.0).then("Log")
    return detector.sigma * (0.0 - logs).at_least(0.0).then("Sqrt") - detector.radius


@_statistic.register
def _(detector: KnownFaults, x: Tensor) -> Tensor:
    return kernel_sums(detector.expansion, _transformed(detector.transform, x)) - detector.offset


def _transformed(transform: Transform, x: Tensor) -> Tensor:
    assert isinstance(transform, Whitening)  # only a series has others
    return whiten(transform, x)


def _fill(imputer: Imputer, x: Tensor) -> Tensor:
    """As `Imputer.fill`."""
    mean = imputer.whitening.mean
    scale = imputer.whitening.scale
    precision = imputer.whitening.precision
    is_gap = x.then("IsNaN")
    gaps = is_gap.cast()
    standard = is_gap.where(0.0, ((x - mean) / scale).clip(imputer.farthest))

    def nearest_donor(chunk: Tensor) -> Tensor:
        return (chunk @ imputer.donor_terms.T).then("ArgMin", axis=1).cast()

    widths = (2 * len(mean), 1)
    places = standard.beside(1.0 - gaps).in_chunks(nearest_donor, DONOR_CHUNK_ROWS, widths)
    donors = x.graph.apply("Gather", imputer.references, places.cast(INT64).then("Reshape", [-1]))
    by_donor = is_gap.where(donors, x)
    sides = is_gap.where((by_donor - donors) @ (precision / scale[:, None]), 0.0)
    return by_donor - solve_in_gaps(lambda rows: rows @ precision, sides, gaps) * scale
