"""What a fitted regressor can do: predict, score and test contrasts."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02._core.affine import predict_linear
from sklearn_nnss02._core.params import Jobs, PositiveCount, Seed, check_arguments
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import check_predict_input
from sklearn_nnss02.glm.base import BaseGLM
from sklearn_nnss02.glm.linalg import right_inverse
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.glm.regression import contrasts, filtering, goodness
from sklearn_nnss02.glm.regression.design import Design
from sklearn_nnss02.glm.regression.inputs import check_series, nuisance_columns
from sklearn_nnss02.glm.regression.noise import scan_gaps
from sklearn_nnss02.glm.regression.permutation import (
    Experiment,
    PermutationResult,
    permutation_test,
)
from sklearn_nnss02.objective import Objective

StatType = Literal["t", "F"] | None


class FittedMaps(MultiOutputMixin, RegressorMixin, BaseGLM):
    """The methods that read a regressor's fitted maps and noise model."""

    noise_model: str
    nuisance: Sequence[int | str] | None
    coef_: np.ndarray
    intercept_: np.ndarray
    least_squares_coef_: np.ndarray
    scale_: np.ndarray
    noise_variance_: np.ndarray
    ar1_: np.ndarray
    constant_: np.ndarray
    _uncertainty: dict[str, Any] | None
    _filter: dict[str, Any] | None

    def _design(self, X: np.ndarray, runs: Any, scans: Any) -> Design:
        penalized = ~nuisance_columns(
            self.nuisance, X.shape[1], vars(self).get("feature_names_in_")
        )
        if self.fit_intercept:
            X, penalized = np.column_stack([X, np.ones(len(X))]), np.append(penalized, False)
        return Design(X, penalized, scan_gaps(len(X), runs, scans))

    def _is_ar1(self, runs: Any, scans: Any) -> bool:
        is_series = any(hint is not None for hint in (self.mask, runs, scans))
        return self.noise_model == "ar1" or (self.noise_model == "auto" and is_series)

    def _fitted_prior(self) -> Prior:
        return self._make_prior(len(self.constant_), self.alpha_)[0].without(self.constant_)

    def _fitted_uncertainty(self) -> contrasts.Uncertainty:
        if self._uncertainty is None:
            raise ValueError(contrasts.NO_RESIDUALS)
        stored = self._uncertainty
        if stored["inverses"] is None:  # the fit of a table leaves this to the first contrast
            stored["inverses"] = right_inverse(stored["factor"], stored["lengths"])[None]
        return contrasts.Uncertainty(**stored)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the fitted series, of shape (n_scans, n_voxels), nuisance columns included."""
        is_vector = np.ndim(vars(self).get("coef_", ())) < 2  # before a fit, the next line says so
        return predict_linear(self, X, np.ravel if is_vector else np.asarray)

    def _check_data(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        design = np.ascontiguousarray(check_predict_input(self, X), dtype=np.float64)
        series = check_series(y, len(design))[0]
        if series.shape[1] != len(self.constant_):
            raise ValueError(
                f"y has {series.shape[1]} columns, but the model has {len(self.constant_)} voxels."
            )
        return design, series

    def _all_coefficients(self) -> np.ndarray:
        coef = np.atleast_2d(self.coef_)
        return np.column_stack([coef, self.intercept_]) if self.fit_intercept else coef

    def residuals(self, X: ArrayLike, y: ArrayLike) -> np.ndarray:
        """Return ``y - predict(X)``, in float32 unless y needs more precision."""
        X, series = self._check_data(X, y)
        result = goodness.residuals(self._design(X, None, None), series, self._all_coefficients())
        return result if self.coef_.ndim == 2 else result[:, 0]

    def r2_per_voxel(self, X: ArrayLike, y: ArrayLike, partial: bool = True) -> np.ndarray:
        """Return each voxel's R².

        Parameters
        ----------
        X, y : array-like
            A design and its series.
        partial : bool, default=True
            If the model has `nuisance` columns, whether to fit them to the given data and report
            the explained share of what they leave. Held-out data needs this, because its drift
            cannot be predicted.

        Returns
        -------
        ndarray of shape (n_voxels,)
            R², which is 0 where there is nothing to explain.
        """
        X, series = self._check_data(X, y)
        is_partial = partial and not self.scale_.all()
        return goodness.r2(
            self._design(X, None, None), series, self._all_coefficients(), is_partial
        )

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean R² of the voxels, after removing any `nuisance` columns from the data."""
        check_is_fitted(self)
        if sample_weight is not None and not self.scale_.all():
            raise ValueError("score takes no sample_weight when the model has nuisance columns.")
        if self.scale_.all():
            return float(r2_score(y, self.predict(X), sample_weight=sample_weight))
        return float(self.r2_per_voxel(X, y).mean())

    def objective(
        self,
        X: ArrayLike,
        y: ArrayLike,
        runs: ArrayLike | None = None,
        scans: ArrayLike | None = None,
    ) -> Objective:
        """Return L, R and F at the fitted coefficients, under the fitted noise model.

        L is half the sum of the squared standardised residuals, without the likelihood's constant.
        """
        X, series = self._check_data(X, y)
        coef, design, prior = (
            self._all_coefficients(),
            self._design(X, runs, scans),
            self._fitted_prior(),
        )
        rss = goodness.whitened_rss(design, series, coef, self.ar1_)
        loss = 0.5 * float(np.sum(rss[~self.constant_] / self.noise_variance_[~self.constant_]))
        columns = np.flatnonzero(self.scale_)
        maps = np.ascontiguousarray((coef[:, columns] / self.scale_[columns]).T)
        return Objective(loss, prior.penalty(maps), loss + prior.value(maps))

    def contrast(
        self, weights: ArrayLike, stat_type: StatType = None, regularized: bool = True
    ) -> contrasts.Contrast:
        """Estimate a contrast in every voxel, and test it.

        Parameters
        ----------
        weights : array-like of shape (n_features,) or (n_rows, n_features)
            One weight for each column of X. A contrast that the design cannot estimate is refused.
        stat_type : {"t", "F"}, default=None
            By default t for one row of weights and F for more.
        regularized : bool, default=True
            False gives the least-squares effect and its classical test, under any prior.

        Returns
        -------
        Contrast
            The effect, variance, statistic, p value and z score. Nonlinear priors have the effect
            only: use `permutation_test`.
        """
        check_is_fitted(self)
        check_arguments(type(self).contrast, stat_type=stat_type, regularized=regularized)
        uncertainty = self._fitted_uncertainty()
        rows, kind = contrasts.check_contrast(weights, stat_type, self.n_features_in_, uncertainty)
        own = rows[:, : self.n_features_in_]
        plain = own @ np.atleast_2d(self.least_squares_coef_).T * ~self.constant_
        effect = own @ np.atleast_2d(self.coef_).T * ~self.constant_ if regularized else plain
        test: contrasts.Test | str
        if regularized and self._filter is not None:
            noise_filter = filtering.Filter(**self._filter)
            test = filtering.filtered_test(
                plain, rows, kind, uncertainty, noise_filter, self._fitted_prior()
            )
        elif regularized and not self._fitted_prior().is_gaussian:
            test = contrasts.NOT_LINEAR
        else:
            test = contrasts.standardize(plain, rows, kind, uncertainty)
        return contrasts.Contrast(effect, kind, test)

    def permutation_test(
        self,
        X: ArrayLike,
        y: ArrayLike,
        weights: ArrayLike,
        runs: ArrayLike | None = None,
        scans: ArrayLike | None = None,
        *,
        stat_type: StatType = None,
        n_permutations: PositiveCount = 1000,
        two_sided: bool = True,
        random_state: Seed = None,
        n_jobs: Jobs = None,
    ) -> PermutationResult:
        """Test a contrast in every voxel, controlling the family-wise error, under any prior.

        Under a Gaussian prior the statistic is that of `contrast`. Otherwise it is the contrast's
        most probable map in median standard errors, for F the mean square of such maps, with the
        Huber prior in place of the edge-preserving one. α stays at `alpha_`.

        Parameters
        ----------
        X, y : array-like
            The training data, which the model does not keep.
        weights : array-like of shape (n_features,) or (n_rows, n_features)
            The contrast.
        runs, scans : array-like, default=None
            As in `fit`. Scans are shuffled within their run.
        stat_type : {"t", "F"}, default=None
            By default t for one row of weights and F for more.
        n_permutations : int, default=1000
            The number of refits.
        two_sided : bool, default=True
            Whether negative effects count too.
        random_state : int, RandomState or None, default=None
            Seeds the permutations.
        n_jobs : int or None, default=None
            The number of joblib workers. Neither it nor the backend changes the result.

        Returns
        -------
        PermutationResult
            The statistics, their corrected p values and the null distribution.
        """
        check_arguments(
            type(self).permutation_test,
            stat_type=stat_type,
            n_permutations=n_permutations,
            two_sided=two_sided,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        X, series = self._check_data(X, y)
        seeds = check_random_state(random_state).randint(2**31 - 1, size=n_permutations)
        uncertainty = self._fitted_uncertainty()
        contrast = contrasts.check_contrast(weights, stat_type, self.n_features_in_, uncertainty)
        prior, graph = self._make_prior(series.shape[1], self.alpha_)
        with serial_blas():
            design = self._design(X, runs, scans)
            if not design.dof:
                raise ValueError(contrasts.NO_RESIDUALS)
            experiment = Experiment(design, prior, self._is_ar1(runs, scans), graph, *contrast)
            return permutation_test(experiment, series, seeds, two_sided, n_jobs)
