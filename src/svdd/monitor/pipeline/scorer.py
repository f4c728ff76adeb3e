"""Score rows with a fitted pipeline."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from svdd.inputs.batches import map_rows
from svdd.inputs.containers import Rows, as_rows, with_columns
from svdd.inputs.numbers import as_matrix
from svdd.inputs.snapshots import Snapshot
from svdd.monitor.pipeline.contributions import AffineSteps, swapped_contributions
from svdd.monitor.pipeline.steps import all_columns, blank_sentinels, last_step, split, transform
from svdd.runtime.arrays import Floats, Indices, Matrix, dense
from svdd.sphere.model import SphereModel
from svdd.sphere.scoring import noisy_batches
from svdd.tables.cells import raw_columns
from svdd.tables.runs import Runs

MAX_CATEGORIES = 20  # a numeric column with no more values may be a category to the pipeline
MAX_PROBED_COLUMNS = 1000  # of sparse rows, which shifting each column in turn makes dense
CONSTANT_COLUMN_SHIFT = 1e-6  # relative to its value: small, but well above float32's rounding
NUMBER_KINDS = "iuf"  # the dtypes that can take noise or a shift, which booleans cannot


@dataclass(frozen=True)
class PipelineScorer:
    """The user's fitted steps and sphere. Each row stands alone, so ``runs`` are ignored."""

    steps: list[BaseEstimator]
    sphere: SphereModel
    examples: Snapshot  # a typical row, and one that differs from it in every column that varies
    missing: list[float | str]  # the sentinels
    n_jobs: int | None = None

    @classmethod
    def of(
        cls, model: BaseEstimator, examples: Snapshot, missing: list[float | str]
    ) -> PipelineScorer:
        steps, _ = split(model)
        sphere = last_step(model)
        return cls(steps, sphere.model_, examples, missing, sphere.n_jobs)

    def preprocess(self, X: Rows) -> Matrix:
        """The rows as the sphere sees them."""
        transformed = transform(self.steps, blank_sentinels(X, self.missing))
        return as_matrix(as_rows(transformed))

    def scores(self, X: Rows, runs: Runs | None = None) -> Floats:
        """Each row's score, which is lower the more abnormal it is."""
        width = self.sphere.basis.row_width
        return map_rows(self.sphere.log_similarities, self.preprocess(X), self.n_jobs, width)

    def contributions(self, X: Rows, runs: Runs | None = None) -> Floats:
        """How much of each row's squared residual each of the caller's columns explains."""
        if self.steps:
            X = dense(X)
        X = blank_sentinels(X, self.missing)
        Z = self.preprocess(X)
        residuals = map_rows(self.sphere.residuals, Z, self.n_jobs, Z.shape[1])
        if not self.steps:
            return residuals**2
        contributions = np.empty(X.shape)
        rest = np.arange(X.shape[0])
        if self._affine is not None:
            is_affine = self._affine.explains(X, dense(Z))
            contributions[is_affine] = self._affine.contributions(residuals[is_affine])
            rest = rest[~is_affine]
        if len(rest):  # these take a pass through the steps for each column
            contributions[rest] = swapped_contributions(
                X[rest], self.preprocess, residuals[rest], self.examples
            )
        return contributions

    def noisy_scores(self, X: Rows, weights: Floats, runs: Runs | None = None) -> Floats:
        """The scores with noise in each column that holds measurements."""
        X = blank_sentinels(X, self.missing)
        if sparse.issparse(X) or not self.steps:  # then every column does
            without_sentinels = replace(self, missing=[])
            batches = noisy_batches(as_matrix(X), weights)
            return np.concatenate([without_sentinels.scores(batch) for batch in batches])
        measured = {}
        for position, column in enumerate(all_columns(X)):
            if column.dtype.kind in NUMBER_KINDS and len(np.unique(column)) > MAX_CATEGORIES:
                measured[position] = column
        if not measured:  # there are only categories, so the noise comes after their encoding
            sphere_alone = replace(self, steps=[])
            return sphere_alone.noisy_scores(self.preprocess(X), weights)
        values = np.column_stack(list(measured.values())).astype(np.float64)
        noisy = np.concatenate(list(noisy_batches(values, weights)))
        noisy_columns = dict(zip(measured, noisy.T, strict=True))
        return self.scores(with_columns(X, noisy_columns))

    def example(self) -> Rows:
        """The typical row."""
        return self.examples.take(slice(1)).restore()

    def shift_scales(self) -> Floats:
        """The size of a small shift in each column; NaN where a number makes no sense."""
        examples = self.examples.restore()
        scales = np.full(examples.shape[1], np.nan)
        if sparse.issparse(examples) and len(scales) > MAX_PROBED_COLUMNS:
            return scales
        for position, column in enumerate(all_columns(dense(examples))):
            if column.dtype.kind not in NUMBER_KINDS:
                continue
            typical, other = column.astype(np.float64)
            if other != typical:
                scales[position] = abs(other - typical)
            else:
                scales[position] = CONSTANT_COLUMN_SHIFT * (abs(typical) or 1.0)
        return scales

    def shifted_scores(self, columns: Indices, shifts: Floats) -> Floats:
        """For each i, the typical row's score with ``shifts[i]`` added in column ``columns[i]``.

        It is NaN for a column in which a step refuses a shift, as an encoder does.
        """
        copies = self.examples.take(np.zeros(len(columns), np.intp)).restore()
        copies = dense(copies)
        positions = np.unique(columns).tolist()
        shifted = {}
        for position, column in zip(positions, raw_columns(copies, positions), strict=True):
            shifted[position] = column + shifts * (columns == position)
        try:
            return self.scores(with_columns(copies, shifted))
        except ValueError:
            if len(positions) == 1:
                return np.full(len(columns), np.nan)
        # Some column is refused. Try each alone, so that the others keep their scores.
        scores = np.empty(len(columns))
        for position in positions:
            is_own = columns == position
            scores[is_own] = self.shifted_scores(columns[is_own], shifts[is_own])
        return scores

    @cached_property
    def _affine(self) -> AffineSteps | None:
        return AffineSteps.probe(self.examples, self.preprocess)
