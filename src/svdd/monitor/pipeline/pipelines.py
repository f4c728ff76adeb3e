"""Fit and apply a sphere that may stand at the end of a pipeline, or of nested ones."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows, as_rows, native, with_columns
from svdd.inputs.numbers import REAL_KINDS, as_matrix
from svdd.inputs.sampling import thin
from svdd.inputs.snapshots import Snapshot
from svdd.monitor.pipeline.directions import AffineSteps, swapped_contributions
from svdd.runtime.arrays import Data, Floats, Indices, Matrix, dense
from svdd.sphere.detector import OVERFITTED, SphereDetector
from svdd.sphere.exact import SVDD
from svdd.sphere.model import SphereModel
from svdd.sphere.scoring import noisy_batches
from svdd.tables.cells import raw_columns
from svdd.tables.columns import is_code
from svdd.tables.runs import Runs

MAX_SPHERE_ROWS = 10_000  # for an exact sphere, whose time grows with the square of the rows
MIXING_ROWS = 200  # enough to see whether a step mixes rows
MAX_PROBED_COLUMNS = 1000  # of sparse rows, which probing makes dense
FEW_VALUES = 20  # a numeric column with no more may be a category to the pipeline


def split(model: BaseEstimator) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps, in order, and the last step. Frozen ones stay frozen."""
    if isinstance(model, FrozenEstimator) and isinstance(model.estimator, Pipeline):
        steps, last = split(model.estimator)
        return [FrozenEstimator(step) for step in steps], FrozenEstimator(last)
    if not isinstance(model, Pipeline):
        return [], model
    inner, last = split(model.steps[-1][1])
    return [step for _, step in model.steps[:-1] if step not in (None, "passthrough")] + inner, last


def last_step(model: BaseEstimator) -> BaseEstimator:
    last = split(model)[1]
    return last.estimator if isinstance(last, FrozenEstimator) else last


def unwrap(model: BaseEstimator, holder: str) -> tuple[list[BaseEstimator], BaseEstimator]:
    """The preprocessing steps and the last one, looking inside any attribute ``holder``."""
    steps, last = split(model)[0], last_step(model)
    if (held := getattr(last, holder, None)) is None:
        return steps, last
    inner, last = unwrap(held, holder)
    return steps + inner, last


def check_template(template: BaseEstimator) -> SphereDetector:
    """The sphere at the end of the user's estimator."""
    sphere = last_step(template)
    if not isinstance(sphere, SphereDetector):
        raise TypeError(
            "estimator must be an SVDD or a NystroemSVDD, or a Pipeline that ends in one, "
            f"but got {sphere!r}."
        )
    if get_tags(sphere).input_tags.pairwise:
        raise ValueError("SVDDMonitor needs features, so metric='precomputed' cannot be used.")
    return sphere


def outlier_label_of(detector: BaseEstimator) -> object:
    """A monitor that keeps the default takes its estimator's."""
    label, template = getattr(detector, "outlier_label", -1), getattr(detector, "estimator", None)
    is_inherited = template is not None and isinstance(label, int) and label == -1
    return outlier_label_of(last_step(template)) if is_inherited else label


def blank_codes(X: Rows, codes: list[float | str]) -> Rows:
    """``X`` with NaN for the numeric codes that mean missing."""
    if not codes or sparse.issparse(X):
        return X
    columns = enumerate(raw_columns(X, range(X.shape[1])))
    numeric = ((i, column) for i, column in columns if column.dtype.kind in REAL_KINDS)
    marked = ((i, column, is_code(column, codes)) for i, column in numeric)
    return with_columns(
        X, {i: np.where(at, np.nan, column) for i, column, at in marked if at.any()}
    )


def transform(steps: Sequence[BaseEstimator], X: Rows, fitting: bool = False) -> Data:
    """Run the steps on a copy, since one with ``copy=False`` writes to its input."""
    rows = native(X.clone() if isinstance(X, nw.DataFrame) else X.copy()) if steps else native(X)
    for step in steps:
        is_fitted = not fitting or isinstance(step, FrozenEstimator)
        rows = step.transform(rows) if is_fitted else step.fit_transform(rows, None)
    return rows


@dataclass(frozen=True)
class PipelineScorer:
    steps: list[BaseEstimator]
    sphere: SphereModel
    examples: Snapshot  # a typical row, and one that differs from it in every column that varies
    missing: list[float | str]
    n_jobs: int | None = None

    @classmethod
    def of(
        cls, model: BaseEstimator, examples: Snapshot, missing: list[float | str]
    ) -> PipelineScorer:
        sphere = last_step(model)
        return cls(split(model)[0], sphere.model_, examples, missing, sphere.n_jobs)

    def preprocess(self, X: Rows) -> Matrix:
        return as_matrix(as_rows(transform(self.steps, blank_codes(X, self.missing))))

    def scores(self, X: Rows, runs: Runs | None = None) -> Floats:
        width = self.sphere.basis.row_width
        return map_rows(self.sphere.log_similarities, self.preprocess(X), self.n_jobs, width)

    def contributions(self, X: Rows, runs: Runs | None = None) -> Floats:
        X = blank_codes(dense(X) if sparse.issparse(X) and self.steps else X, self.missing)
        Z = self.preprocess(X)
        residuals = map_rows(self.sphere.residuals, Z, self.n_jobs, Z.shape[1])
        if not self.steps:
            return residuals**2
        out, others = np.empty(X.shape), np.arange(X.shape[0])
        if self._affine is not None:
            is_affine = self._affine.explains(X, dense(Z))
            out[is_affine], others = (
                self._affine.contributions(residuals[is_affine]),
                others[~is_affine],
            )
        if len(others):
            out[others] = swapped_contributions(
                X[others], self.preprocess, residuals[others], self.examples
            )
        return out

    def noisy_scores(self, X: Rows, weights: Floats, runs: Runs | None = None) -> Floats:
        """The scores with noise in each column that holds measurements."""
        X = blank_codes(X, self.missing)
        if sparse.issparse(X) or not self.steps:
            plain = replace(self, missing=[])
            return np.concatenate(list(map(plain.scores, noisy_batches(as_matrix(X), weights))))
        columns = dict(enumerate(raw_columns(X, range(X.shape[1]))))
        measured = [
            i
            for i, c in columns.items()
            if c.dtype.kind in "iuf" and len(np.unique(c)) > FEW_VALUES
        ]
        if not measured:  # only categories: move the rows after the encoding
            return replace(self, steps=[]).noisy_scores(self.preprocess(X), weights)
        values = np.column_stack([columns[i] for i in measured]).astype(np.float64)
        noisy = np.concatenate(list(noisy_batches(values, weights)))
        return self.scores(with_columns(X, dict(zip(measured, noisy.T, strict=True))))

    def example(self) -> Rows:
        return self.examples.take(slice(1)).restore()

    def shift_scales(self) -> Floats:
        """The size of a small shift in each column; NaN where a number makes no sense."""
        examples = self.examples.restore()
        if sparse.issparse(examples) and examples.shape[1] > MAX_PROBED_COLUMNS:
            return np.full(examples.shape[1], np.nan)
        columns = raw_columns(
            dense(examples) if sparse.issparse(examples) else examples, range(examples.shape[1])
        )
        pairs = (
            c.astype(np.float64) if c.dtype.kind in "iuf" else np.full(2, np.nan) for c in columns
        )
        return np.array(
            [abs(other - first) or 1e-6 * (abs(first) or 1.0) for first, other in pairs]
        )

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """The scores of the typical row with each of these shifts; NaN for one that is refused."""
        rows = self.examples.take(np.zeros(len(columns), np.intp)).restore()
        rows, moved = dense(rows) if sparse.issparse(rows) else rows, np.unique(columns).tolist()
        shifted = {
            i: c + shifts * (columns == i)
            for i, c in zip(moved, raw_columns(rows, moved), strict=True)
        }
        try:
            return self.scores(with_columns(rows, shifted))
        except ValueError:  # an encoder, or a step with a limited domain
            if len(moved) == 1:
                return np.full(len(columns), np.nan)
        scores = np.empty(len(columns))
        for is_own in (columns == column for column in moved):
            scores[is_own] = self.shifted_scores(columns[is_own], shifts[is_own])
        return scores

    @cached_property
    def _affine(self) -> AffineSteps | None:
        return AffineSteps.probe(self.examples, self.preprocess)


def train_pipeline(
    template: BaseEstimator,
    X: Rows,
    normal: Indices,
    outliers: Indices,
    folds: Sequence[tuple[Indices, Indices]],
) -> tuple[BaseEstimator, list[Floats]]:
    """The fitted estimator, and the scores of each fold's test rows. Folds index ``normal``.

    A narrow sphere's scores shift with its sigma and its number of rows by more than they vary.
    So each fold takes the final sigma, and is measured against the final sphere's level.
    """
    model = clone(template)
    steps, last = split(model)
    preprocessed = transform(steps, X[normal], fitting=True)
    _refuse_mixing(steps, X[normal[:MIXING_ROWS]])
    _fit_sphere(last, preprocessed, transform(steps, X[outliers]) if len(outliers) else None)
    final, held_out = last_step(model), []
    for train, test in folds:
        fold_steps, sphere = split(clone(template))
        if not isinstance(sphere, FrozenEstimator):
            sphere.set_params(sigma=final.sigma_)
        try:
            rows = transform(fold_steps, X[normal[train]], fitting=True)
            others = as_rows(transform(fold_steps, X[np.r_[normal[test], outliers]]))
        except ValueError:  # a category that only the held-out rows have, say
            rows = transform(steps, X[normal[train]])
            others = as_rows(transform(steps, X[np.r_[normal[test], outliers]]))
        _fit_sphere(sphere, rows, others[len(test) :] if len(outliers) else None)
        score = last_step(sphere).model_.at_level(final.model_).log_similarities
        held_out.append(map_rows(score, as_matrix(others[: len(test)]), final.n_jobs))
    return model, held_out


def _fit_sphere(sphere: BaseEstimator, normal: Data, outliers: Data | Rows | None) -> None:
    if isinstance(sphere, FrozenEstimator):
        return
    rows, labels = as_rows(normal), None
    if isinstance(sphere, SVDD):
        rows = rows[thin(np.arange(rows.shape[0]), MAX_SPHERE_ROWS)]
    if outliers is not None:
        n_normal = rows.shape[0]
        rows = Snapshot.of(rows).followed_by(Snapshot.of(as_rows(outliers))).restore()
        labels = np.full(rows.shape[0], sphere.outlier_label, dtype=object)
        labels[:n_normal] = f"not {sphere.outlier_label}"
    with warnings.catch_warnings():  # the monitor sets a threshold of its own
        warnings.filterwarnings("ignore", OVERFITTED)
        sphere.fit(native(rows), labels)


def _refuse_mixing(steps: Sequence[BaseEstimator], X: Rows) -> None:
    """A row's score must not depend on the rows that come with it."""
    if not steps or X.shape[0] < 4:
        return
    some = np.arange(X.shape[0])[::-2]
    whole, part = (as_rows(transform(steps, rows)) for rows in (X, X[some]))
    if whole.shape[0] == X.shape[0] and part.shape[0] == len(some):
        first, second = (
            np.asarray(dense(native(rows)), np.float64) for rows in (whole[some], part)
        )
        if np.allclose(
            first, second, rtol=1e-3, atol=1e-3 * np.nanstd(first, axis=0), equal_nan=True
        ):
            return
    raise ValueError(
        "A step of the pipeline mixes rows, as diff() or rolling() does, so a row's score would "
        "depend on its batch. SeriesMonitor judges each row by its past: use that."
    )
