"""Accept rows as the new normal: move a machine's baselines, or find a model for a new machine."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svdd.inputs.containers import Rows
from svdd.monitor.baseline.model import Inputs
from svdd.monitor.baseline.shifts import best_shifts, find_shifted, measure_shifts
from svdd.monitor.baseline.stretches import quantiles, stretch_means
from svdd.monitor.baseline.training import jitters_of
from svdd.monitor.calibration.scale import unusual_level
from svdd.monitor.calibration.threshold import Threshold
from svdd.monitor.fleet import MIN_MACHINE_ROWS
from svdd.monitor.learning import Recipe, learn_machine
from svdd.monitor.model import Machine, MonitorModel, rows_of
from svdd.monitor.scorer import Numbers, Scorer
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.runtime.messages import warn
from svdd.tables.runs import Runs

MIN_ROWS = 50  # a mean of fewer is too uncertain beside the limits
MIN_READINGS = 10  # of a named column, which may be read seldom
# A large shift hides a sensor from the others' regressions, so a second pass measures it better.
N_PASSES = 2
STILL_ALARMING = 0.2  # of the accepted rows, beyond the rate; more than chance gives on so few
MAX_DONORS = 5  # the nearest known machines, whose models a new one tries
QUIETER = 1.5  # a sensor whose noise is so many times less would be judged too loosely
NOISIER = 1.1
ONE_BURST = 0.05  # of a few hundred rows


class Acceptance(NamedTuple):
    name: str  # of the group; empty for the pooled model
    machine: Machine
    shifts: Floats  # by input column; those of a new machine are from the model that it borrowed
    records: list[list[Any]]  # each holds a group, an input column or -1, a shift and a count


def accept(
    model: MonitorModel, name: str, X: Rows, rows: Indices, columns: Any, recipe: Recipe
) -> Acceptance:
    """The model of one group once its ``rows`` are normal. ``columns`` are the user's."""
    is_new = name != "" and name not in model.machines
    least = MIN_MACHINE_ROWS if is_new else MIN_ROWS
    if len(rows) < least:
        whose = f" of group {name!r}" if name else ""
        what = "a new machine" if is_new else "a new baseline"
        raise ValueError(f"{len(rows)} rows{whose} are too few for {what}. Give at least {least}.")

    before = model.machine(name or None)
    own = rows_of(X, rows, before.scorer.columns) if name else X[rows]
    runs = before.runs(own, None) if recipe.follows_time else None
    named = _named_numbers(before.scorer, before.recorded().names, columns)
    if is_new and named is None:
        before, machine = _new_machine(model, own, runs, recipe)
    else:
        machine = _shifted(before, own, runs, named)
        _warn_if_alarming(machine, own, runs, model.threshold)

    shifts = machine.shifts - before.shifts
    records = [
        [name, column, shifts[column].item(), len(rows)] for column in shifts.nonzero()[0].tolist()
    ]
    if is_new and not records:
        records = [[name, -1, np.nan, len(rows)]]
    return Acceptance(name, machine, shifts * (not is_new or named is not None), records)


def acceptance_table(records: list[list[Any]], names: list[Any]) -> dict[str, Any]:
    return {
        "group": [group or None for group, _, _, _ in records],
        "column": [None if column < 0 else names[column] for _, column, _, _ in records],
        "shift": np.array([shift for _, _, shift, _ in records], float),
        "rows": np.array([n_rows for _, _, _, n_rows in records], int),
    }


def _shifted(machine: Machine, X: Rows, runs: Runs | None, named: Sequence[int] | None) -> Machine:
    """The machine with the ``named`` numbers, or else all that shifted, moved to these rows."""
    scorer: Scorer = machine.scorer
    numbers = scorer.read(X, runs)
    targets = scorer.baseline.targets
    is_movable = _movable(scorer, numbers.values, named)
    scorer = replace(scorer, shifts=_constants_moved(scorer, numbers.values, is_movable))
    if len(targets) == 0:
        return replace(machine, scorer=scorer)

    for _ in range(N_PASSES):
        inputs = _inputs(scorer, numbers, runs)
        is_shifted = is_movable[targets]
        if named is None:
            is_shifted = is_shifted & find_shifted(scorer.baseline, inputs)
        shifts = scorer.shifts.copy()
        shifts[targets] += measure_shifts(scorer.baseline, inputs, is_shifted)
        scorer = replace(scorer, shifts=shifts)
    return replace(machine, scorer=scorer)


def _new_machine(
    model: MonitorModel, X: Rows, runs: Runs | None, recipe: Recipe
) -> tuple[Machine, Machine]:
    """The model that it began from, and its own.

    A known machine has seen more loads than a few hundred rows can show. So its model is borrowed,
    if it suits these rows once its baselines are moved. Only if none does is a new one fitted.
    """
    donors = [*model.machines.values(), model.pooled]
    donors.sort(key=lambda donor: _distance(donor.scorer, X))
    for donor in donors[:MAX_DONORS]:
        machine = _aligned(donor, X, runs)
        if _suits(machine, X, runs, model.threshold):
            return donor, machine

    lesson = learn_machine(X, model.pooled.scorer.columns, np.zeros(X.shape[0], bool), recipe)
    if note := lesson.note():
        warn(note)
    machine = lesson.matched(float(unusual_level(-model.threshold.normal_scores))).machine
    return machine, machine


def _aligned(donor: Machine, X: Rows, runs: Runs | None) -> Machine:
    """The donor with its baselines moved to another machine's rows, in which all may differ."""
    machine = _shifted(donor, X, runs, None)
    scorer: Scorer = machine.scorer
    targets = scorer.baseline.targets
    n_shifted = np.count_nonzero((scorer.shifts != donor.scorer.shifts)[targets])
    if 2 * n_shifted <= len(targets):  # enough are in place to show the load
        return machine

    numbers = scorer.read(X, runs)

    def with_shifts(of_targets: Floats) -> Scorer:
        shifts = scorer.shifts.copy()
        shifts[targets] = of_targets
        return replace(scorer, shifts=shifts)

    [means] = stretch_means(numbers.values[:, targets], 1)
    has_readings = ~np.isnan(numbers.values[:, targets]).all(axis=0)
    at_usual_load = np.where(has_readings, means - scorer.baseline.means, scorer.shifts[targets])
    shifts = best_shifts(
        scorer.baseline, lambda shifts: _inputs(with_shifts(shifts), numbers, runs), at_usual_load
    )
    return replace(machine, scorer=with_shifts(shifts))


def _alarm_share(machine: Machine, X: Rows, runs: Runs | None, threshold: Threshold) -> float:
    return float(np.mean(machine.scorer.scores(X, runs) < threshold.offset))


def _warn_if_alarming(machine: Machine, X: Rows, runs: Runs | None, threshold: Threshold) -> None:
    share = _alarm_share(machine, X, runs, threshold)
    if share > threshold.rate + STILL_ALARMING:
        warn(
            f"{share:.0%} of these rows still raise alarms. Another column may have shifted too. "
            "If a sensor's gain or noise has changed, fit the monitor again on new rows."
        )


def _named_numbers(scorer: Scorer, names: list[Any], columns: Any) -> list[int] | None:
    """The numbers of the sensors that ``columns`` gives by name or position."""
    if columns is None:
        return None
    wanted = [columns] if isinstance(columns, str | int | np.integer) else list(columns)
    sensors = scorer.columns.sensors.tolist()
    judged = [position for position in sensors if position not in scorer.columns.context]
    known = {position: position for position in judged}
    known |= {names[position]: position for position in judged}
    unknown = [column for column in wanted if column not in known]
    if unknown:
        raise ValueError(
            f"columns names {unknown}, but the sensors that have a baseline are "
            f"{[names[position] for position in judged]}."
        )
    return [sensors.index(known[column]) for column in wanted]


def _movable(scorer: Scorer, values: Floats, named: Sequence[int] | None) -> Mask:
    columns = scorer.columns
    has_readings = np.count_nonzero(~np.isnan(values), axis=0) >= MIN_READINGS
    everything = np.arange(len(has_readings))
    if named is None:
        never = np.union1d(columns.context, columns.flags)
        return has_readings & (everything < len(columns.sensors)) & ~np.isin(columns.sources, never)
    for number in named:
        if not has_readings[number]:
            raise ValueError(
                f"Column {columns.sources[number]} of X has fewer than {MIN_READINGS} readings, "
                "which is too few to move its baseline."
            )
    return np.isin(everything, named)


def _constants_moved(scorer: Scorer, values: Floats, is_movable: Mask) -> Floats:
    """The scorer's shifts, with each sensor that was constant moved to what it reads now."""
    is_constant = is_movable.copy()
    is_constant[scorer.baseline.targets] = False
    [medians] = quantiles(values, 0.5)
    return np.where(is_constant, medians - scorer.typical, scorer.shifts)


def _inputs(scorer: Scorer, numbers: Numbers, runs: Runs | None) -> Inputs:
    parts = [batch.prepared.comparison.inputs for batch in scorer.batches(numbers, runs)]
    return Inputs(*map(np.concatenate, zip(*parts, strict=True)))


def _distance(scorer: Scorer, X: Rows) -> float:
    """How far the rows' medians are from the machine's, in its deviations."""
    targets: Indices = scorer.baseline.targets
    [medians] = quantiles(scorer.columns.read(X), 0.5)
    gaps = (medians - scorer.typical - scorer.shifts) / scorer.deviations
    return float(np.nansum(np.abs(gaps[targets])))


def _suits(machine: Machine, X: Rows, runs: Runs | None, threshold: Threshold) -> bool:
    """Whether a borrowed model is neither too loose nor too strict for these rows."""
    scorer: Scorer = machine.scorer
    inputs = _inputs(scorer, scorer.read(X, runs), runs)
    jitters = jitters_of(inputs.observed - scorer.baseline.estimate(inputs).expected)
    usual = scorer.baseline.jitters
    if (QUIETER * jitters < usual).any():
        return False
    # Alarms come in bursts, so a few hundred rows may hold many by chance. If most sensors are
    # noisier, though, those alarms would go on.
    is_noisier = np.sum(jitters > NOISIER * usual) > len(usual) / 2
    by_chance = threshold.rate if is_noisier else max(threshold.rate, ONE_BURST)
    return _alarm_share(machine, X, runs, threshold) <= threshold.rate + by_chance
