"""What the monitors share: their threshold, and what they publish about it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from svdd.base import Estimator
from svdd.inputs.containers import Rows, as_rows
from svdd.inputs.header import Header
from svdd.inputs.numbers import check_shape
from svdd.inputs.validation import check_number
from svdd.monitor.columns import Columns, MissingValues
from svdd.monitor.history import History
from svdd.monitor.model import MonitorModel, Scorer
from svdd.monitor.repeats import were_seen
from svdd.monitor.threshold import Threshold
from svdd.runtime.arrays import Data, Floats, Indices
from svdd.runtime.plain import from_plain, to_plain
from svdd.runtime.threads import threads

TIE = 1e-9  # a row that ties with the threshold, up to rounding, raises no alarm


class Monitor(OutlierMixin, Estimator[MonitorModel[Scorer]]):
    false_alarm_rate: float
    screen: bool
    missing_values: MissingValues
    _memory: Indices  # fingerprints of some training rows

    @property
    def sensitivity_(self) -> Floats:
        """The smallest shift of a typical row that raises an alarm, in each column's own units."""
        return self.model_.sensitivity.copy()

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        check_number("false_alarm_rate", self.false_alarm_rate, 0, 1)
        if not isinstance(self.screen, bool | np.bool_):
            raise ValueError(f"screen must be True or False, but got {self.screen!r}.")
        with self._all_or_nothing(), threads(None):
            yield

    def _publish_history(self, history: History, columns: Columns | None, scores: Floats) -> None:
        Header.of(type(self), history.X).publish(self)
        self._columns, self._memory = to_plain(columns), history.repeats.memory()
        self.set_aside_, self.training_scores_ = history.screened.set_aside, scores

    def _publish_threshold(self, normal_scores: Floats) -> None:
        threshold = Threshold.holding(self.false_alarm_rate, normal_scores)
        self.calibration_scores_, self.offset_, self.false_alarm_rate_ = threshold

    def _calibrate(self, scores: Floats) -> None:
        self._publish_threshold(scores - TIE * (1 + np.abs(scores)))

    def _recalibrate(self, X: Data | None, score: Callable[[History], Floats]) -> None:
        """``score`` gives the scores of the normal rows of a new history."""
        self._check_fitted()
        with self._fitting():
            if X is None:
                self._publish_threshold(self.calibration_scores_)
                return
            rows = checked_rows(self._header, X)
            columns = self._columns_of(rows)
            history = History.of(rows, columns, np.zeros(rows.shape[0], bool), not self.screen)
            if were_seen(self._memory, history.readings[history.normal]):
                raise ValueError(
                    "Most of these rows are training rows, which score too well to set a threshold. "
                    "The rows must be new. To apply another rate, call recalibrate() with no rows."
                )
            self._calibrate(score(history))

    def _columns_of(self, X: Rows) -> Columns | None:
        return from_plain(self._columns)

    @property
    def _threshold(self) -> Threshold:
        return Threshold(self.calibration_scores_, self.offset_, self.false_alarm_rate_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def checked_rows(header: Header | None, X: Data | Rows) -> Rows:
    """Check the shape and the column names. The values are the scorer's to judge."""
    rows = as_rows(X)
    check_shape(rows)
    if header is not None:
        header.check(rows)
    return rows


def refuse_sparse(X: Rows) -> None:
    if hasattr(X, "nnz"):
        raise TypeError(
            "The default monitor would make sparse input dense. Pass X.toarray(), or monitor the "
            "sparse rows as they are: SVDDMonitor(SVDD(sigma='narrow'))."
        )
