"""Convert a monitor of format 2 into today's parts. `scoring` has what they cannot express.

The numbers here stood in the source then, and were not saved.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from svdd.migration.scoring import DriftingScorer, FadingScorer, PushedView, UntimedColumns
from svdd.monitor.calibration.scale import Scale
from svdd.monitor.detectors.checks import Impossible, Ranges
from svdd.monitor.detectors.imputer import Imputer
from svdd.monitor.detectors.lenses import Lens, Projection, Whitening
from svdd.monitor.detectors.model import Group, Model
from svdd.monitor.events.alarms import Burst
from svdd.monitor.events.sensors import Habits
from svdd.monitor.events.tracker import Tracker
from svdd.monitor.summary import FIGURES, Summary
from svdd.runtime.arrays import Floats
from svdd.runtime.plain import KIND, refusing_damage, to_plain

type Saved = dict[str, Any]


def from_format_2(state: Saved) -> Saved:
    with refusing_damage():
        columns, scorer = _columns(state["_columns"]), state["_scorer"]
        if isinstance(scorer, dict):  # with an estimator it is a list, which has not changed
            scorer = (_rows if scorer[KIND] == "ViewScorer" else _series)(scorer)
        patience, n = state["_habits"]["patience"], state["n_features_in_"]
        strides = np.ones(len(patience) // 2, np.intp)
        habits = Habits(patience, np.zeros(len(strides)), strides)
    names = list(state.get("feature_names_in_", range(n)))
    summary = Summary(names, "pandas", np.full((len(FIGURES), n), np.nan))
    converted = to_plain([scorer, columns, habits, summary])
    return state | dict(zip(["_scorer", "_columns", "_habits", "_summary"], converted, strict=True))


def stream_from_format_2(state: Saved) -> Saved:
    """Its tracker counted hits, quiet rows, start, last and open, and had the alarms on track 0."""
    old, model = vars(state.pop("tracker")), state["monitor"].model_
    settings = len(state["names"]), old["patience"][0], old["clear_after"]
    tracker, n_rows = Tracker(model.habits, model.columns.sources, *settings), old["n_rows"]
    tracker.n_rows, tracker.sensors.peaks = n_rows, old["peaks"][1:].copy()
    tracker.sensors.counts = old["counts"][[0, 2, 3, 4], 1:].copy()
    tracker.sensors.previous[0], tracker.sensors.previous[1] = old["previous"], n_rows - 1
    (hits, _, start, last, is_open), blame = old["counts"][:, 0].tolist(), state.pop("blame")
    if hits or is_open:
        tracker.alarms.current = Burst(start, blame, last, old["peaks"][0], hits, bool(is_open))
        tracker.alarms.last = last
    del state["long_gap"]
    return state | {"tracker": tracker, "begins": not n_rows}


def _fields(saved: Saved) -> Saved:
    return {name: value for name, value in saved.items() if name != KIND}


def _columns(saved: Saved | None) -> Any:
    """A mode was a flag for each of its values, and one for any other."""
    if saved is None:
        return None
    encodings = [np.eye(len(values) + 1) for values in saved["levels"]]
    reasons, clocks = ["saved by an earlier release"] * saved["n_inputs"], np.empty(0, np.intp)
    return UntimedColumns(**_fields(saved), encodings=encodings, clocks=clocks, reasons=reasons)


def _ranges(limits: Saved) -> tuple[Group, float, float]:
    """The part, its middle and its gain."""
    states, limit = limits["states"], limits["limit"]
    edges, units = np.array([states["lows"], states["highs"]]), np.array([states["units"]] * 2)
    return (
        Group(np.arange(edges.shape[2]), [Ranges("ranges", edges, units)]),
        0.9 * limit,
        10 / limit,
    )


def _imputers(filler: Saved) -> tuple[Imputer, Imputer]:
    """One that takes a donor's values as they are, and one that regresses too."""
    whitening = Whitening(**_fields(filler["whitening"]))
    imputer = Imputer(filler["references"], whitening, farthest=1e6, tie_break=1e-9)
    return replace(imputer, whitening=Whitening.by_column(whitening.mean, whitening.scale)), imputer


def _view(saved: Saved, lens: Lens) -> PushedView:
    Z, b = saved["vectors"], saved["weights"]
    is_apart = bool(saved["is_apart"] and (b > 0).sum() > 1)
    outliers = Z[b < 0], -b[b < 0] / saved["level"]
    return PushedView("view", lens, saved["sigma"], Z[b > 0], b[b > 0], 0.0, is_apart, *outliers)


def _limits(views: list[Saved]) -> tuple[list[float], list[float]]:
    return [view["middle"] for view in views], [1 / view["spread"] for view in views]


def _unsmoothed(middles: Floats | list[float], gains: Floats | list[float]) -> Scale:
    ones = np.ones(len(gains))
    return Scale(ones, 0 * ones, 0 * ones, 0 * ones, np.array(middles), np.array(gains))


def _rows(saved: Saved) -> FadingScorer:
    ranges, middle, gain = _ranges(saved["limits"])
    n = len(ranges.columns)
    empty_row = Impossible(
        "impossible", np.zeros(n), np.full(n, np.inf), np.empty((0, n)), False, 1010.0
    )
    groups = [Group(ranges.columns, [empty_row]), ranges]
    if saved["filler"] is not None:
        *levels, relations = (_view(v, Whitening(**_fields(v["lens"]))) for v in saved["views"])
        by_donor, by_relations = _imputers(saved["filler"])
        groups.append(Group(saved["varying"], [*levels], by_donor))
        groups.append(Group(saved["varying"], [relations], by_relations))
    middles, gains = _limits(saved["views"])
    scale = _unsmoothed([10.0, middle, *middles], [1.0, gain, *gains])
    units = saved["limits"]["states"]["units"].min(axis=0)
    return FadingScorer(_columns(saved["columns"]), Model(groups), scale, saved["typical"], units)


def _series(saved: Saved) -> DriftingScorer:
    """Its model reads each row's numbers, and then the varying ones beside their past."""
    ranges, middle, gain = _ranges(saved["limits"])
    preparation, drift = saved["preparation"], saved["preparation"]["drift"]
    n_varying, lags = len(preparation["varying"]), preparation["lags"]
    stacked, groups = len(ranges.columns) + np.arange(n_varying * (lags + 1)), [ranges]
    if errors := saved["errors"]:
        by_donor, by_relations = _imputers(saved["filler"])
        lens = Projection(**_fields(errors["lens"]), n_blamed=n_varying)
        groups.append(Group(stacked, [_view(errors, lens)], by_relations))
    if levels := saved["levels"]:
        standard, picks = levels["lens"], np.eye(len(stacked))[saved["level_columns"]]
        matrix = picks / standard["scale"][:, None]
        lens = Projection(standard["mean"] @ picks, matrix, n_varying)
        groups.append(Group(stacked, [_view(levels, lens)], by_donor))
    middles, gains = _limits([view for view in (errors, levels) if view])
    units = saved["limits"]["states"]["units"].min(axis=0)
    units[drift["columns"]] = drift["steps"] / 8
    return DriftingScorer(
        _columns(saved["columns"]),
        Model(groups),
        _unsmoothed([middle, *middles], [gain, *gains]),
        saved["typical"],
        units,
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
