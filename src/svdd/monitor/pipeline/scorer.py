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
from svdd.monitor.pipeline.steps import blank_codes, last_step, split, transform
from svdd.runtime.arrays import Floats, Indices, Matrix, dense
from svdd.sphere.model import SphereModel
from svdd.sphere.scoring import noisy_batches
from svdd.tables.cells import raw_columns
from svdd.tables.runs import Runs

MAX_PROBED_COLUMNS = 1000  # of sparse rows, which probing makes dense

FEW_VALUES = 20  # a numeric column with no more may be a category to the pipeline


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
