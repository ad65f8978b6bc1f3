"""Valid statistics under a Gaussian prior, which acts on a map as a linear filter.

A regularised effect over its usual standard error is not t-distributed, for three reasons.

* Smoothing lowers the noise by an amount that depends on its spatial correlation. So the variance
  is measured on residual images that went through the same filter.
* The noise that survives is often slower than a single voxel's. So its autocorrelation is measured
  on the same images.
* A prior on correlated regressors leaks one map into another. So the statistic filters the
  least-squares contrast, as if all else in the design were nuisance. With one penalised column,
  that is the fitted map itself.
"""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.glm.regression.contrasts import Test, Uncertainty, standardize
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE
from sklearn_nnss02.glm.regression.least_squares import STRETCH, LeastSquares
from sklearn_nnss02.glm.regression.maps import standard_errors
from sklearn_nnss02.glm.regression.noise import Whitener, unbiased_ar1
from sklearn_nnss02.glm.regression.smoothing import Smoother

# Each costs one smoothing. With this many degrees of freedom, t is already close to normal.
_MAX_NOISE_IMAGES = 4 * STRETCH


class Filter(NamedTuple):
    """The filter (D + α·Laplacian + α·decay)⁻¹·D, with D = diag(precision).

    It multiplies each voxel's variance by `gain`, which is known with `dof` degrees of freedom.
    `roots` is None, or holds a root of the coefficients' covariance under the filtered noise's own
    autocorrelation, and one under the fitted autocorrelation.
    """

    precision: np.ndarray
    gain: np.ndarray
    dof: float
    roots: np.ndarray | None

    def inflation(self, rows: np.ndarray) -> float:
        """Return the factor that slower noise puts on a contrast's variance, averaged over rows."""
        if self.roots is None:
            return 1.0
        slow, fitted = rows[rows.any(axis=1)] @ self.roots
        lengths = np.linalg.norm(fitted, axis=1, keepdims=True)
        ratio, _, rank, _ = np.linalg.lstsq(fitted / lengths, slow / lengths, rcond=RANK_TOLERANCE)
        return float(np.square(ratio).sum() / rank)


def count_noise_images(prior: Prior, n_rows: int) -> int:
    """Return how many residual images `measure_filter` needs."""
    return min(n_rows, _MAX_NOISE_IMAGES) if prior.is_gaussian and prior.graph else 0


def ridge_filter(precision: np.ndarray, alpha: float, dof: float) -> Filter:
    return Filter(precision, (precision / (precision + alpha)) ** 2, dof, None)


def measure_filter(fit: LeastSquares, prior: Prior) -> Filter:
    """Find out what the prior does to the noise."""
    by_level = np.square(fit.roots * standard_errors(fit, False)).sum(axis=(1, 2))
    precision = by_level[fit.levels] * fit.precision / max(int(fit.roots[0].any(axis=0).sum()), 1)
    precision[precision == 0] = 1.0
    if prior.graph is None:
        return ridge_filter(precision, prior.alpha, fit.design.dof)
    own, dof = precision + prior.alpha * prior.decay, fit.design.dof
    smoother = Smoother(prior.graph, own, prior.alpha)
    n_rows, n_images = len(fit.design.X), fit.noise_images.shape[1]

    def moments(first: int) -> list[np.ndarray]:
        images = fit.noise_images[:, first : first + STRETCH]
        return [*_lag_sums(images), *_lag_sums(smoother.solve(images, np.sqrt(precision)))]

    stretches = range(0, n_images, STRETCH)
    sums = np.sum(
        thread_map(moments, stretches, None if len(own) > 2000 else 1), axis=0, dtype=float
    )
    # Satterthwaite's degrees of freedom for a random subspace of the residuals.
    image_dof = 1 / (1 / n_images + 1 / dof - 1 / n_rows)
    gain = precision * sums[2] * n_rows / (n_images * dof)
    return Filter(precision, gain, image_dof, _slow_roots(fit, sums))


def _lag_sums(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.vecdot(images, images), np.vecdot(images[:, 1:], images[:, :-1])


def _slow_roots(fit: LeastSquares, sums: np.ndarray) -> np.ndarray | None:
    """Return `Filter.roots`, from the sums at lags 0 and 1 before and after filtering."""
    sums = sums[:, (sums[0] > 0) & (sums[2] > 0)]
    if not (fit.is_ar1 and sums.size and fit.design.has_autocorrelation):
        return None
    before, after = (
        unbiased_ar1(np.mean(lagged / power), fit.design.expected_autocorrelation)
        for power, lagged in (sums[:2], sums[2:])
    )
    if after <= before:
        return None
    white = fit.designs[np.bincount(fit.levels).argmax()]
    basis = white.combine(np.eye(len(white.factor)))
    covariance = basis.T @ Whitener(fit.design.gaps, min(after - before, 0.9)).correlate(basis)
    # The design absorbs more than its share of slow noise, which the residuals then lack.
    covariance *= fit.design.dof / (len(basis) - np.trace(covariance))
    return np.array([white.inverse @ np.linalg.cholesky(covariance), white.inverse])


def apply_filter(maps: np.ndarray, precision: np.ndarray, prior: Prior) -> np.ndarray:
    own = precision + prior.alpha * prior.decay
    if prior.graph is None:
        return maps * (precision / own)
    # The smoother works in float32, whose range the data's units may exceed.
    size = np.abs(maps).max(axis=1, keepdims=True) + np.finfo(float).tiny
    return Smoother(prior.graph, own, prior.alpha).solve((maps / size).T, precision).T * size


def filtered_test(
    effects: np.ndarray,
    rows: np.ndarray,
    stat_type: str,
    uncertainty: Uncertainty,
    noise_filter: Filter,
    prior: Prior,
) -> Test:
    """Test least-squares `effects` after passing them through the prior's filter."""
    filtered = apply_filter(effects, noise_filter.precision, prior)
    variance = uncertainty.variance * noise_filter.gain * noise_filter.inflation(rows)
    return standardize(
        filtered, rows, stat_type, uncertainty._replace(variance=variance, dof=noise_filter.dof)
    )
