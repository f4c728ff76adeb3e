"""From a table to all that a monitor keeps: its pooled model, and one for each machine."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.labels import find_groups
from svdd.monitor.events.sensors import SpellLimits
from svdd.monitor.fleet import MIN_MACHINE_ROWS, are_machines, matched
from svdd.monitor.history.history import History
from svdd.monitor.model import Machine, rows_by_group, rows_of
from svdd.monitor.summary import Summary
from svdd.monitor.training import MonitorFit
from svdd.runtime.arrays import Floats, Indices, Mask
from svdd.tables.columns import Columns
from svdd.tables.runs import Runs

MAX_NOTES = 3  # on machines, in one warning


# From a screened history, its columns and its rows' groups.
type Training = Callable[[History, Columns | None, Indices | None], MonitorFit]


class Recipe(NamedTuple):
    """How one kind of monitor learns. It is all that differs between the kinds in a fit."""

    train: Training
    train_machine: Training
    screen: bool
    follows_time: bool = False
    is_default: bool = True  # False with the user's own model
    time_zone: str | None = None


class Lesson(NamedTuple):
    """What was learned from one history."""

    history: History
    fit: MonitorFit
    spell_limits: SpellLimits
    summary: Summary | None

    @property
    def machine(self) -> Machine:
        return Machine(self.fit.scorer, self.spell_limits, self.summary)

    @property
    def set_aside(self) -> Mask:
        is_set_aside = self.history.screened.set_aside.copy()
        is_set_aside[self.fit.unexpected] = True
        return is_set_aside

    def note(self) -> str | None:
        """What was set aside, if anything."""
        sentences = [self.history.message(self.fit.scorer.columns)]
        if len(self.fit.unexpected):
            sentences.append(
                f"{len(self.fit.unexpected)} rows were set aside as a stretch far from its "
                f"expected values (the first is row {self.fit.unexpected.min()}). They do not set "
                "the threshold, and their like will raise alarms."
            )
        return " ".join(filter(None, sentences)) or None

    def matched(self, level: float) -> Lesson:
        return self._replace(fit=matched(self.fit, level))


class Learned(NamedTuple):
    pooled: Lesson
    machines: dict[str, Lesson]
    pooled_groups: list[str]  # those that are large enough for a model, and need none
    set_aside: Mask  # these two have an entry for each row
    row_scores: Floats
    normal_scores: Floats
    note: str | None


def learn(
    X: Rows,
    columns: Columns | None,
    is_outlier: Mask,
    names: np.ndarray,
    recipe: Recipe,
    recalled: Mapping[int, Floats],
) -> Learned:
    """``names`` are the rows' groups, and ``recalled`` the readings of sensors that fell silent."""
    groups = group_numbers(names)
    history = History.of(X, columns, is_outlier, not recipe.screen, recalled)
    pooled = _lesson(history, columns, groups, recipe.train)
    fit = pooled.fit
    by_group = _large_groups(history, names) if recipe.is_default else {}
    if len(by_group) < 2 or not _differ(pooled, names, by_group, recipe.follows_time):
        scores = fit.row_scores, fit.normal_scores
        return Learned(pooled, {}, list(by_group), pooled.set_aside, *scores, pooled.note())

    pooled = pooled.matched(1.0)
    set_aside = pooled.set_aside
    row_scores = pooled.fit.row_scores.copy()
    is_pooled = np.ones(len(names), bool)
    machines = {}
    for name, rows in by_group.items():
        with suppress(ValueError):  # too few of its rows are normal, so it stays in the pool
            own = rows_of(X, rows, fit.scorer.columns)
            lesson = learn_machine(own, fit.scorer.columns, is_outlier[rows], recipe).matched(1.0)
            machines[name] = lesson
            set_aside[rows] = lesson.set_aside
            row_scores[rows] = lesson.fit.row_scores
            is_pooled[rows] = False

    normal_scores = row_scores[~(set_aside | is_outlier | np.isnan(row_scores))]
    notes = [pooled.note()] if (set_aside & is_pooled).any() else []
    notes += [
        f"Counting within group {name!r}: {lesson.note()}"
        for name, lesson in machines.items()
        if lesson.note()
    ]
    note = " ".join(filter(None, notes[:MAX_NOTES])) or None
    return Learned(pooled, machines, [], set_aside, row_scores, normal_scores, note)


def learn_machine(X: Rows, columns: Columns, is_outlier: Mask, recipe: Recipe) -> Lesson:
    history = History.of(X, columns, is_outlier, not recipe.screen)
    return _lesson(history, columns, None, recipe.train_machine)


def group_numbers(names: np.ndarray) -> Indices | None:
    """None if the rows came with no groups."""
    return find_groups(names if (names != "").any() else None, len(names))


def _lesson(
    history: History,
    columns: Columns | None,
    groups: Indices | None,
    train: Training,
) -> Lesson:
    if columns is None:
        return Lesson(history, train(history, None, groups), SpellLimits.none(), None)
    columns = replace(columns, missing=[*columns.missing, *history.screened.frequent_sentinels])
    fit = train(history, columns, groups)
    order = Runs.by_group(len(history.is_outlier), groups).order
    is_followed = history.is_normal | history.is_skipped
    values = history.screened.values[order[is_followed[order]]]
    is_judged = ~np.isin(columns.sources, columns.context)
    limits = SpellLimits.learn(values, history.is_label, is_judged)
    return Lesson(history, fit, limits, Summary.of(history, columns, fit.tolerances, fit.periods))


def _large_groups(history: History, names: np.ndarray) -> dict[str, Indices]:
    """The rows of each group that has enough for a model of its own.

    The pooled screening may have taken a whole machine for an outlier, so its verdict is ignored.
    """
    if (names == "").all():
        return {}
    is_usable = ~(history.is_outlier | history.screened.is_empty) & (names != "")
    by_group = rows_by_group(names).items()
    return {name: rows for name, rows in by_group if is_usable[rows].sum() >= MIN_MACHINE_ROWS}


def _differ(
    pooled: Lesson, names: np.ndarray, by_group: dict[str, Indices], follows_time: bool
) -> bool:
    history = pooled.history
    scorer = pooled.fit.scorer
    columns = scorer.columns
    runs = columns.runs(history.X, group_numbers(names)) if follows_time else None
    judged = np.flatnonzero(~np.isin(columns.sensors, columns.context))
    expected = scorer.expected(history.X, runs)[:, columns.sensors[judged]]
    groups = [rows[~history.is_outlier[rows]] for rows in by_group.values()]
    return are_machines(history.screened.values[:, judged], expected, groups)
