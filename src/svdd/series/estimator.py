"""The monitor for rows that come in time order."""

from collections.abc import Sequence

import numpy as np

from svdd.inputs.containers import Rows
from svdd.inputs.validation import check_number
from svdd.monitor.history.history import History
from svdd.monitor.interface import Monitor
from svdd.monitor.learning import Learned, Recipe
from svdd.monitor.training import MonitorFit
from svdd.runtime.arrays import Indices
from svdd.series.stream import Stream
from svdd.series.training import SeriesParameters, train_series
from svdd.tables.clocks import Period
from svdd.tables.columns import Columns
from svdd.tables.missing import MissingValues
from svdd.tables.roles import Roles

MAX_LAGS = 100  # the time to fit grows with the cube of the lagged columns


class SeriesMonitor(Monitor):
    """A monitor for a live process, which judges each row by that row and the ones before it.

    It compares each sensor with its expected value, and smooths the difference, which shows a
    lasting fault. A sphere around what the recent past fails to predict shows a sudden one. ``X``
    is always in time order. ``groups``, or a long gap in a frame's times, separates runs.

    Parameters
    ----------
    false_alarm_rate : float, default=0.01
        The share of new normal rows that may raise an alarm.
    lags : int, default=2
        The number of earlier rows from which a row is predicted.
    smoothing : float, default=0.2
        The weight of the newest row in the score, in (0, 1]. Less finds smaller faults, but later.
    drift : "auto", list or None, default="auto"
        "auto" lets a column that trends or roams in the history go somewhat further. A list of
        names or positions judges those columns by their recent level alone, and gives the others
        no such room. None gives no column any.
    period : "auto", duration, int or None, default="auto"
        A column that repeats with this period is judged against its usual course over it. "auto"
        tries a day and a week, if there are times. A duration is a timedelta or text such as "8h",
        and an int is a number of rows.
    time_zone : str, optional
        The zone whose clocks the cycles follow, such as "Europe/Berlin", for a log that is kept in
        UTC or as epoch numbers. Times without a zone then count as UTC, and events come in this
        zone. By default, the cycles follow the history's own times.
    window : int, optional
        Keep this many of the last training rows, and offer `partial_fit`.
    screen : bool, default=True
        Whether to set aside sentinels, spikes and bad stretches. False trusts every row.
    missing_values : number, str or a list of them, optional
        Values that mean missing, beside NaN and empty cells.
    outlier_label : object, default=-1
        The value of ``y`` that marks known faults, or None to ignore ``y``.
    roles : dict, optional
        Maps a column's name or position to "sensor", "mode", "context", "time" or "ignore", in
        place of the monitor's guess. `summary` shows the guesses. Context, such as the weather,
        explains other columns, and is never judged or blamed.

    Attributes
    ----------
    drifting_columns_ : list
        The names, or for an array the positions, of the columns that ``drift`` names, or whose
        tolerance is more than their standard deviation.
    set_aside_, ignored_columns_, training_scores_, calibration_scores_, offset_, false_alarm_rate_
        As in `SVDDMonitor`.
    sensitivity_, machines_, n_features_in_, feature_names_in_
        As in `SVDDMonitor`.

    References
    ----------
    W. Ku, R. Storer and C. Georgakis, "Disturbance Detection and Isolation by Dynamic Principal
    Component Analysis", Chemometrics and Intelligent Laboratory Systems 30, 1995, for lagged
    columns.

    S. Roberts, "Control Chart Tests Based on Geometric Moving Averages", Technometrics 1, 1959.

    Examples
    --------
    >>> import numpy as np
    >>> from svdd import SeriesMonitor
    >>> log = np.random.default_rng(0).normal(size=(1300, 3))
    >>> log[1200:, 1] += 6
    >>> monitor = SeriesMonitor().fit(log[:1000])
    >>> bool((monitor.predict(log[1000:])[205:] == -1).all())
    True
    """

    _follows_time = True

    def __init__(
        self,
        *,
        false_alarm_rate: float = 0.01,
        lags: int = 2,
        smoothing: float = 0.2,
        drift: str | Sequence[str | int] | None = "auto",
        period: Period = "auto",
        time_zone: str | None = None,
        window: int | None = None,
        screen: bool = True,
        missing_values: MissingValues = None,
        outlier_label: object = -1,
        roles: Roles = None,
    ) -> None:
        self.false_alarm_rate = false_alarm_rate
        self.lags = lags
        self.smoothing = smoothing
        self.drift = drift
        self.period = period
        self.time_zone = time_zone
        self.window = window
        self.screen = screen
        self.missing_values = missing_values
        self.outlier_label = outlier_label
        self.roles = roles

    def stream(
        self, group: object = None, *, raise_after: int = 5, clear_after: int = 10
    ) -> Stream:
        """Return an object that holds the past of one run, and scores its rows as they come.

        Row by row, its ``push`` gives what the batch methods give.

        Parameters
        ----------
        group : object, optional
            The machine that the rows come from, as ``groups`` named it.
        raise_after : int, optional
            As in `events`.
        clear_after : int, optional
            As in `events`.

        Returns
        -------
        Stream
            It has seen no rows yet.
        """
        self._warn_unless_grouped(group)
        tracker = self.model_.machine(group).tracker(self.n_features_in_, raise_after, clear_after)
        return Stream(self, group, tracker)

    def _recipe(self, X: Rows) -> Recipe:
        check_number("lags", self.lags, 0, MAX_LAGS, "[]", integer=True)
        check_number("smoothing", self.smoothing, 0, 1, "(]")
        if X.shape[0] < self.lags + 2:
            raise ValueError(f"lags={self.lags} needs more rows than n_samples={X.shape[0]}.")
        return Recipe(
            train=self._train,
            train_machine=self._train,
            screen=self.screen,
            follows_time=True,
            time_zone=self.time_zone,
        )

    def _train(
        self, history: History, columns: Columns | None, groups: Indices | None
    ) -> MonitorFit:
        assert columns is not None
        free = self._free_numbers(history.X, columns)
        wanted = SeriesParameters(
            int(self.lags), float(self.smoothing), free, self.period, self.screen
        )
        return train_series(history, columns, groups, wanted)

    def _publish(self, X: Rows, learned: Learned) -> None:
        super()._publish(X, learned)
        fits = [lesson.fit for lesson in learned.machines.values()] or [learned.pooled.fit]
        drifts = np.any([fit.tolerances > fit.scorer.deviations for fit in fits], axis=0)
        columns = learned.pooled.fit.scorer.columns
        self.drifting_columns_ = columns.labels(X, columns.sources[drifts])

    def _free_numbers(self, X: Rows, columns: Columns) -> list[int] | None:
        """Those that ``drift`` names, or None if it is "auto"."""
        if isinstance(self.drift, str):
            if self.drift != "auto":
                raise ValueError(
                    f"drift must be 'auto', a list of columns or None, but got {self.drift!r}."
                )
            return None
        names = columns.labels(X, columns.sensors)
        numbers: dict[object, int] = {
            position: i for i, position in enumerate(columns.sensors.tolist())
        }
        numbers |= {name: i for i, name in enumerate(names)}
        given = [] if self.drift is None else list(self.drift)
        unknown = [column for column in given if column not in numbers]
        if unknown:
            raise ValueError(f"drift names {unknown}, but the numeric columns are {names}.")
        return [numbers[column] for column in given]
