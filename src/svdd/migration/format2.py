"""Convert a monitor of format 2 into today's detectors. `scoring` has what they cannot express.

The numbers here stood in the source then, and were not saved.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from svdd.migration.format4 import with_replay
from svdd.migration.scoring import DriftingScorer, FadingScorer, PushedSphere, UntimedColumns
from svdd.monitor.baseline.model import Baseline
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.base import Block, Detectors
from svdd.monitor.detectors.checks import Impossible, Ranges
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.transforms import Projection, Transform, Whitening
from svdd.monitor.events.alarms import Burst
from svdd.monitor.events.sensors import SpellLimits
from svdd.monitor.summary import FIGURES, Summary
from svdd.runtime.arrays import Floats
from svdd.runtime.plain import KIND, refusing_damage, to_plain

type Saved = dict[str, Any]


def from_format_2(state: Saved) -> Saved:
    with refusing_damage():
        columns = _columns(state["_columns"])
        scorer = state["_scorer"]
        if isinstance(scorer, dict):  # with an estimator it is a list, which has not changed
            scorer = _row_scorer(scorer) if scorer[KIND] == "ViewScorer" else _series_scorer(scorer)
        needed_hits = state["_habits"]["patience"]
        n_numbers = len(needed_hits) // 2
        limits = SpellLimits(needed_hits, np.zeros(n_numbers), np.ones(n_numbers, np.intp))
    n_inputs = state["n_features_in_"]
    names = list(state.get("feature_names_in_", range(n_inputs)))
    summary = Summary(names, "pandas", np.full((len(FIGURES), n_inputs), np.nan))
    converted = {"_scorer": scorer, "_columns": columns, "_habits": limits, "_summary": summary}
    return state | {name: to_plain(value) for name, value in converted.items()}


def stream_from_format_2(state: Saved) -> Saved:
    """Its tracker counted hits, quiet rows, start, last and open, and had the alarms on track 0."""
    old = vars(state["tracker"])
    machine = state["monitor"].model_.pooled
    tracker = machine.tracker(len(state["names"]), old["patience"][0], old["clear_after"])
    tracker.n_rows = old["n_rows"]
    tracker.sensors.peaks = old["peaks"][1:].copy()
    tracker.sensors.counts = old["counts"][[0, 2, 3, 4], 1:].copy()
    tracker.sensors.previous[0] = old["previous"]
    tracker.sensors.previous[1] = tracker.n_rows - 1

    hits, _, start, last, is_open = old["counts"][:, 0].tolist()
    blame = state.pop("blame")
    if hits or is_open:
        tracker.alarms.outer = Burst(start, blame, last, old["peaks"][0], hits, bool(is_open), last)
        tracker.alarms.last_alarm = last
    del state["long_gap"]
    return with_replay(state | {"tracker": tracker, "begins": tracker.n_rows == 0})


def _fields(saved: Saved) -> Saved:
    return {name: value for name, value in saved.items() if name != KIND}


def _columns(saved: Saved | None) -> Any:
    """A mode was a flag for each of its values, and one for any other."""
    if saved is None:
        return None
    return UntimedColumns(
        **_fields(saved),
        encodings=[np.eye(len(values) + 1) for values in saved["levels"]],
        clocks=np.empty(0, np.intp),
        reasons=["saved by an earlier release"] * saved["n_inputs"],
    )


def _ranges(limits: Saved) -> tuple[Block, float, float]:
    """The detector, its middle and its gain."""
    states = limits["states"]
    edges = np.array([states["lows"], states["highs"]])
    units = np.array([states["units"], states["units"]])
    block = Block(np.arange(edges.shape[2]), [Ranges("ranges", edges, units)])
    return block, 0.9 * limits["limit"], 10 / limits["limit"]


def _imputers(filler: Saved) -> tuple[Imputer, Imputer]:
    """One that takes a donor's values as they are, and one that regresses too."""
    whitening = Whitening(**_fields(filler["whitening"]))
    imputer = Imputer(filler["references"], whitening, farthest=1e6, tie_break=1e-9)
    return replace(imputer, whitening=Whitening.by_column(whitening.mean, whitening.scale)), imputer


def _sphere(saved: Saved, transform: Transform) -> PushedSphere:
    vectors = saved["vectors"]
    weights = saved["weights"]
    is_normal = weights > 0
    is_outlier = weights < 0
    return PushedSphere(
        name="view",
        transform=transform,
        sigma=saved["sigma"],
        vectors=vectors[is_normal],
        weights=weights[is_normal],
        radius=0.0,
        leaves_one_out=bool(saved["is_apart"] and is_normal.sum() > 1),
        outliers=vectors[is_outlier],
        outlier_weights=-weights[is_outlier] / saved["level"],
    )


def _middles_and_gains(views: list[Saved]) -> tuple[list[float], list[float]]:
    return [view["middle"] for view in views], [1 / view["spread"] for view in views]


def _unsmoothed(middles: Floats | list[float], gains: Floats | list[float]) -> Scale:
    zeros = np.zeros(len(gains))
    return Scale(np.ones(len(gains)), zeros, zeros, zeros, np.array(middles), np.array(gains))


def _row_scorer(saved: Saved) -> FadingScorer:
    ranges, middle, gain = _ranges(saved["limits"])
    n = len(ranges.columns)
    no_sentinels = np.empty((0, n))
    empty_row = Impossible(
        "impossible", np.zeros(n), np.full(n, np.inf), no_sentinels, False, 1010.0
    )
    blocks = [Block(ranges.columns, [empty_row]), ranges]
    if saved["filler"] is not None:
        *levels, relations = (_sphere(v, Whitening(**_fields(v["lens"]))) for v in saved["views"])
        by_donor, by_relations = _imputers(saved["filler"])
        blocks.append(Block(saved["varying"], [*levels], by_donor))
        blocks.append(Block(saved["varying"], [relations], by_relations))
    middles, gains = _middles_and_gains(saved["views"])
    return FadingScorer(
        columns=_columns(saved["columns"]),
        detectors=Detectors(blocks),
        scale=_unsmoothed([10.0, middle, *middles], [1.0, gain, *gains]),
        typical=saved["typical"],
        deviations=saved["limits"]["states"]["units"].min(axis=0),
        baseline=Baseline.empty(),
        shifts=np.zeros(n),
    )


def _series_scorer(saved: Saved) -> DriftingScorer:
    """Its detectors read each row's numbers, and then the varying ones beside their past."""
    ranges, middle, gain = _ranges(saved["limits"])
    preparation = saved["preparation"]
    drift = preparation["drift"]
    lags = preparation["lags"]
    n_varying = len(preparation["varying"])
    stacked = len(ranges.columns) + np.arange(n_varying * (lags + 1))

    blocks = [ranges]
    errors = saved["errors"]
    levels = saved["levels"]
    if errors:
        by_donor, by_relations = _imputers(saved["filler"])
        to_errors = Projection(**_fields(errors["lens"]), n_blamed=n_varying)
        blocks.append(Block(stacked, [_sphere(errors, to_errors)], by_relations))
    if levels:
        picks = np.eye(len(stacked))[saved["level_columns"]]
        matrix = picks / levels["lens"]["scale"][:, None]
        to_levels = Projection(levels["lens"]["mean"] @ picks, matrix, n_varying)
        blocks.append(Block(stacked, [_sphere(levels, to_levels)], by_donor))

    middles, gains = _middles_and_gains([view for view in (errors, levels) if view])
    deviations = saved["limits"]["states"]["units"].min(axis=0)
    deviations[drift["columns"]] = drift["steps"] / 8
    return DriftingScorer(
        columns=_columns(saved["columns"]),
        detectors=Detectors(blocks),
        scale=_unsmoothed([middle, *middles], [gain, *gains]),
        typical=saved["typical"],
        deviations=deviations,
        baseline=Baseline.empty(),
        shifts=np.zeros(len(deviations)),
        lags=lags,
        span=0,
        profiles=[],
        skips_empty=False,
        codes=saved["codes"],
        drifting=drift["columns"],
        steps=drift["steps"],
        varying=preparation["varying"],
        bounds=preparation["bounds"].reshape(2, n_varying),
        smoothing=saved["smoothing"],
        smoothed_scale=_unsmoothed(saved["middles"], saved["gains"]),
    )
