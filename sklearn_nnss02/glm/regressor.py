"""The regularised general linear model."""

import warnings
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from sklearn_nnss02._core.fitting import fit_method, forget_fit
from sklearn_nnss02._core.params import Jobs, NonNegative, PositiveCount, Range, with_parameters
from sklearn_nnss02._core.threads import default_jobs, serial_blas
from sklearn_nnss02._core.validation import check_design, require_finite
from sklearn_nnss02.glm.fitted import FittedMaps
from sklearn_nnss02.glm.linalg import median
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.glm.regression import contrasts, filtering
from sklearn_nnss02.glm.regression.cross_validation import Search, cross_validate, make_folds
from sklearn_nnss02.glm.regression.inputs import check_series
from sklearn_nnss02.glm.regression.least_squares import (
    LeastSquares,
    estimate_ar1,
    fit_least_squares,
)
from sklearn_nnss02.glm.regression.maps import MapProblem, fit_maps, standard_errors
from sklearn_nnss02.glm.regression.marginal import maximize_map_evidence
from sklearn_nnss02.glm.regression.noise import scan_gaps
from sklearn_nnss02.glm.regression.table.fit import fit_table
from sklearn_nnss02.glm.regression.table.outcome import TableFit

# Beyond this, the series are read in chunks and never copied.
_MAX_COPIED_VALUES = 2**21


@with_parameters()
class RegularizedGLMRegressor(FittedMaps):
    r"""Linear regression of many series on one design, with a prior on the coefficient maps.

    Each voxel's series is :math:`y_v = X w_v + \text{noise}`, with a variance and an AR(1)
    coefficient of its own. With :math:`u` the penalised coefficients in median standard errors
    (``coef_ / scale_``), the fit minimises

    .. math::

        F = \sum_v \frac{|\text{whitened}(y_v - X w_v)|^2}{2 \sigma_v^2}
          + \alpha \Big(\sum_\text{edges} \rho(\Delta u) + \frac{r}{2} |u|^2\Big)
          + \sum \ln(1 + e^{-u / \sigma_s}).

    See the :doc:`guide </guide/glm>` for the priors and the statistics.

    Parameters
    ----------
    alpha : float, "cv" or "evidence", default=1.0
        The prior's weight. 0 is least squares; at 1 the ridge prior halves a typical coefficient.
        ``"cv"`` chooses it by cross-validation over runs, or over contiguous blocks of a single
        run. ``"evidence"`` maximises the marginal likelihood, under a Gaussian prior.
    prior : {"auto", "ridge", "smooth", "huber", "edge_preserving"}, default="auto"
        Weight decay, or the penalty ρ on differences between neighbouring voxels: quadratic,
        linear for large differences, or bounded. ``"auto"`` is ``"smooth"`` with a mask and
        ``"ridge"`` without.
    ridge_ratio : float, default=0.0
        The share r of weight decay that is added to a spatial prior.
    edge_scale : float, default=0.5
        The difference, in standard errors, at which the Huber and edge-preserving priors begin
        to treat it as an edge.
    sign_scale : float or None, default=None
        The scale σₛ, in standard errors, of a prior against negative coefficients. None is off.
    mask : array of bool with one to three dimensions, default=None
        Its true cells, in C order, are the columns of y. Without one, a spatial prior treats the
        columns as a chain.
    voxel_size : float or sequence of float, default=None
        The spacing along each of the mask's axes. Only the ratios matter.
    fit_intercept : bool, default=True
        Whether to add one unpenalised constant. Give each run its own among the `nuisance` columns.
    noise_model : {"auto", "ols", "ar1"}, default="auto"
        Independent rows, or AR(1) noise that restarts at each run. ``"auto"`` is AR(1) with a mask,
        `runs` or `scans`.
    nuisance : sequence of int or str, default=None
        Indices or names of the columns of X that get no prior, such as drift and motion.
    cv : int, default=5
        The largest number of folds for ``alpha="cv"``.
    tol : float, default=1e-4
        The accuracy of the maps, in standard errors. Gaussian priors are solved to its square.
    max_iter : int, default=500
        The largest number of Newton steps under a nonlinear prior.
    n_jobs : int or None, default=None
        The number of threads. None uses as many as BLAS does. It does not change the result.

    Attributes
    ----------
    coef_ : ndarray of shape (n_voxels, n_features)
        The coefficients, nuisance columns included. For 1-D y, the first axis is dropped.
    intercept_ : ndarray of shape (n_voxels,), or float
        The constant.
    least_squares_coef_ : ndarray, shaped like `coef_`
        The coefficients without the prior.
    alpha_ : float
        The α that was used.
    scale_ : ndarray of shape (n_features,)
        The standard error in which the prior measures each column; 0 for nuisance columns.
    noise_variance_ : ndarray of shape (n_voxels,)
        The variance of the noise.
    ar1_ : ndarray of shape (n_voxels,)
        Its correlation between successive scans.
    constant_ : ndarray of bool, of shape (n_voxels,)
        The voxels that were left out, because the nuisance columns explain them completely.
    alphas_, cv_errors_ : ndarray
        With ``alpha="cv"``: the values tried, and their held-out errors in noise variances.
    log_evidence_, n_effective_params_ : float
        With ``alpha="evidence"``: the log marginal likelihood, and the number of penalised
        coefficients that the data determine.
    n_iter_ : int
        The number of Newton steps.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.

    References
    ----------
    Geman and Reynolds (1992), Constrained restoration and the recovery of discontinuities.
    Worsley et al. (2002), A general statistical analysis for fMRI data.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_nnss02 import RegularizedGLMRegressor
    >>> X = (np.arange(80) // 10 % 2.0)[:, None]
    >>> truth = np.zeros((12, 12))
    >>> truth[3:9, 3:9] = 1
    >>> y = X * truth.ravel() + np.random.default_rng(0).normal(size=(80, 144))
    >>> model = RegularizedGLMRegressor(mask=np.ones((12, 12), bool)).fit(X, y)
    >>> bool(model.contrast([1]).z_score.reshape(12, 12)[4:8, 4:8].min() > 5)
    True
    """

    _voxels_are = "columns in y"

    alpha: NonNegative | Literal["cv", "evidence"] = 1.0
    _: KW_ONLY
    noise_model: Literal["auto", "ols", "ar1"] = "auto"
    nuisance: Sequence[int | str] | None = None
    cv: Annotated[int, Range(2)] = 5
    max_iter: PositiveCount = 500
    n_jobs: Jobs = None

    @fit_method
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        runs: ArrayLike | None = None,
        scans: ArrayLike | None = None,
    ) -> Self:
        """Fit the maps.

        Parameters
        ----------
        X : array-like of shape (n_scans, n_features)
            The design, in the order of acquisition.
        y : array-like of shape (n_scans, n_voxels) or (n_scans,)
            The series. Large integer and float32 arrays are read as they are, without a copy.
        runs : array-like of shape (n_scans,), default=None
            Each row's run. A run starts wherever the label changes.
        scans : array-like of int, of shape (n_scans,), default=None
            Each row's scan number, if some scans were dropped.

        Returns
        -------
        self
        """
        forget_fit(self)
        matrix = check_design(self, X)
        series, is_vector = check_series(y, len(matrix))
        voxels, is_ar1 = 0 if is_vector else slice(None), self._is_ar1(runs, scans)
        with serial_blas(), default_jobs(self.n_jobs):
            prior, graph = self._make_prior(series.shape[1], self.alpha)
            is_plain = prior.is_ridge and self.nuisance is None and runs is None and scans is None
            if is_plain and not is_ar1 and (table := self._fit_table(matrix, series)):
                self._store_table(table, voxels)
                return self
            require_finite(self, matrix)
            design = self._design(np.ascontiguousarray(matrix, np.float64), runs, scans)
            ar1 = estimate_ar1(design, series, graph) if is_ar1 else None
            self.ar1_ = np.zeros(series.shape[1]) if ar1 is None else ar1
            folds = make_folds(design.gaps, self.cv) if self.alpha == "cv" else []
            n_images = filtering.count_noise_images(prior, len(series))
            fit = fit_least_squares(design, series, ar1, folds=folds, n_images=n_images)
            coef = self._regularize(fit, prior.without(fit.constant))
        self.constant_, self.noise_variance_ = fit.constant, fit.variance * ~fit.constant
        self._store(coef, fit.coef, contrasts.uncertainty_of(fit) if design.dof else None, voxels)
        return self

    def _fit_table(self, X: np.ndarray, series: np.ndarray) -> TableFit | None:
        lacks_rows = self.alpha == "cv" and len(X) < 2 * self.cv
        if lacks_rows or series.size > max(X.size, _MAX_COPIED_VALUES):
            return None
        alpha = (
            make_folds(scan_gaps(len(X), None, None), self.cv) if self.alpha == "cv" else self.alpha
        )
        return fit_table(X, series.astype(np.float64, copy=False), alpha, bool(self.fit_intercept))

    def _store_table(self, table: TableFit, voxels: int | slice) -> None:
        if isinstance(table.choice, Search):
            self.alpha_, self.alphas_, self.cv_errors_ = table.choice
        elif table.choice:
            self._store_evidence(table.choice)
        else:
            self.alpha_ = float(self.alpha)
        self.n_iter_, self._filter = 1, None
        self.scale_ = np.full(self.n_features_in_, table.unit)
        self.noise_variance_, self.ar1_ = table.variance, np.zeros(len(table.variance))
        self.constant_ = table.variance == 0
        if self.alpha_ and table.uncertainty:
            precision = 1 / np.where(self.constant_, 1.0, table.variance)
            precision /= median(precision[~self.constant_])
            shrinkage = filtering.ridge_filter(precision, self.alpha_, table.uncertainty.dof)
            self._filter = shrinkage._asdict()
        self._store(table.coef, table.least_squares, table.uncertainty, voxels)

    def _regularize(self, fit: LeastSquares, prior: Prior) -> np.ndarray:
        """Choose α, measure what the prior does to noise, and return all coefficients."""
        units = standard_errors(fit, shared=self._prior_name == "ridge")
        self.scale_ = np.zeros(self.n_features_in_)
        self.scale_[np.flatnonzero(fit.design.penalized)] = units
        self.alpha_, self.n_iter_, self._filter = prior.alpha, 1, None
        if (self.alpha == 0 and prior.is_gaussian) or not fit.coordinates.size:
            return fit.with_penalized(fit.coef[:, fit.design.penalized] * ~fit.constant[:, None])
        problem = MapProblem(fit, units, prior.is_ridge)
        if self.alpha == "cv":
            search = cross_validate(problem, prior, self.max_iter)
            self.alpha_, self.alphas_, self.cv_errors_ = search
        elif self.alpha == "evidence":
            # As in BayesianRidge, the intercept takes no degree of freedom from the noise.
            n_rows = len(fit.design.X) - fit.designs[0].n_nuisance + self.fit_intercept
            self._store_evidence(maximize_map_evidence(problem, prior, n_rows))
        prior = replace(prior, alpha=self.alpha_)
        if prior.is_gaussian and fit.design.dof:
            self._filter = filtering.measure_filter(fit, prior)._asdict()
        solution = fit_maps(problem.loss, prior, self.tol, self.max_iter)
        self._store_progress(solution)
        return fit.with_penalized(problem.weights(solution.maps))

    def _store(
        self,
        coef: np.ndarray,
        least_squares: np.ndarray,
        uncertainty: contrasts.Uncertainty | None,
        voxels: int | slice,
    ) -> None:
        own = voxels, slice(self.n_features_in_)
        self.coef_, self.least_squares_coef_ = coef[own], least_squares[own]
        self.intercept_ = (coef[:, -1] if self.fit_intercept else np.zeros(len(coef)))[voxels]
        self._uncertainty = None if uncertainty is None else uncertainty._asdict()
        if self.mask is not None and self.constant_.any():
            warnings.warn(
                f"{self.constant_.sum()} of {len(coef)} voxels are constant and were left out.",
                stacklevel=4,
            )
