"""The max-statistic permutation test (Nichols and Holmes 2002), in Freedman and Lane's form.

The residuals of the model without the tested effect are whitened, shuffled within runs and
coloured again. Then all is fitted anew, the noise model too: with the variances held fixed, the
test would reject too often.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy.linalg import orth
from sklearn.utils.parallel import Parallel, delayed

from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.params import OpenFraction, check_arguments
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02.glm.graph import Graph
from sklearn_nnss02.glm.prior import Prior
from sklearn_nnss02.glm.regression import contrasts, filtering
from sklearn_nnss02.glm.regression.design import Design, WhiteDesign, project_out
from sklearn_nnss02.glm.regression.least_squares import (
    LeastSquares,
    estimate_ar1,
    fit_least_squares,
    for_each_chunk,
)
from sklearn_nnss02.glm.regression.maps import GaussianLoss, solve_maps
from sklearn_nnss02.glm.regression.noise import colour, run_slices
from sklearn_nnss02.objective.penalties import Quadratic

# In standard errors. Observed and shuffled data are solved alike, so this cannot bias the test.
_ERROR, _MAX_ITER = 3e-3, 100


class PermutationResult(NamedTuple):
    """The outcome of a permutation test.

    Attributes
    ----------
    stat : ndarray of shape (n_voxels,)
        The observed statistic, with its sign.
    p_value : ndarray of shape (n_voxels,)
        Each voxel's p value, corrected for the family-wise error over all voxels.
    null_maxima : ndarray of shape (n_permutations,)
        The largest statistic (in absolute value, if two-sided) of each permutation.
    """

    stat: np.ndarray
    p_value: np.ndarray
    null_maxima: np.ndarray

    def threshold(self, level: OpenFraction = 0.05) -> float:
        """Return the value that a statistic must exceed to have a p value of at most `level`."""
        check_arguments(PermutationResult.threshold, level=level)
        n_allowed = int(level * (len(self.null_maxima) + 1) + 1e-9)
        return float(np.sort(self.null_maxima)[-n_allowed]) if n_allowed else np.inf


@dataclass(frozen=True)
class Experiment:
    """All that turns series into a map of statistics. `prior` is convex."""

    design: Design
    prior: Prior
    is_ar1: bool
    grid: Graph | None
    rows: np.ndarray
    stat_type: str

    def fit(self, series: np.ndarray) -> LeastSquares:
        ar1 = estimate_ar1(self.design, series, self.grid) if self.is_ar1 else None
        n_images = filtering.count_noise_images(self.prior, len(series))
        return fit_least_squares(self.design, series, ar1, folds=[], n_images=n_images)

    def statistic(self, fit: LeastSquares, inflation: float = 1.0) -> np.ndarray:
        effects, uncertainty = self.rows @ fit.coef.T, contrasts.uncertainty_of(fit)
        prior = self.prior.without(fit.constant)
        if prior.is_gaussian:
            noise_filter = filtering.measure_filter(fit, prior)
            arguments = effects, self.rows, self.stat_type, uncertainty, noise_filter, prior
            return filtering.filtered_test(*arguments).stat
        variances = inflation * contrasts.standardize(effects, self.rows, "t", uncertainty).variance
        maps = [_regularize(*pair, prior) for pair in zip(effects, variances, strict=True)]
        return maps[0] if self.stat_type == "t" else np.square(maps).mean(axis=0)

    def observe(self, series: np.ndarray) -> tuple[LeastSquares, np.ndarray]:
        """Return the fit and the statistic of the real series.

        Shuffling destroys any extra slowness of their smooth noise. The Gaussian statistic allows
        for it by itself; a nonlinear one borrows that allowance.
        """
        gaussian = replace(self.prior, edge=Quadratic(), sign=None)
        fit = replace(self, prior=gaussian).fit(series)
        if self.prior.is_gaussian:
            return fit, self.statistic(fit)
        noise_filter = filtering.measure_filter(fit, gaussian.without(fit.constant))
        return fit, self.statistic(fit, noise_filter.inflation(self.rows))


def _regularize(effect: np.ndarray, variance: np.ndarray, prior: Prior) -> np.ndarray:
    """Return the most probable map of one contrast, in its median standard error."""
    is_known = variance > 0
    if not is_known.any():
        return np.zeros_like(effect)
    typical = np.median(variance[is_known])
    precision = np.divide(typical, variance, out=np.zeros_like(variance), where=is_known)
    levels = np.zeros(len(effect), dtype=np.uint8)
    loss = GaussianLoss(np.ones((1, 1, 1)), effect[None] / np.sqrt(typical), levels, precision)
    return solve_maps(loss, prior, None, _ERROR, _MAX_ITER).maps[0] * is_known


def permutation_test(
    experiment: Experiment,
    series: np.ndarray,
    seeds: np.ndarray,
    two_sided: bool,
    n_jobs: int | None,
) -> PermutationResult:
    """Run one permutation for each seed, so that the result does not depend on the workers."""
    # The edge-preserving prior keeps lone outliers whole, and so its maximum has no power. The
    # sign prior says nothing about a difference.
    sign = experiment.prior.sign if experiment.rows.min() >= 0 else None
    experiment = replace(experiment, prior=replace(experiment.prior.convex(), sign=sign))
    fit, stat = experiment.observe(series)
    residuals = _null_residuals(fit, series, experiment.rows)
    batches = np.array_split(seeds, min(len(seeds), effective_n_jobs(n_jobs)))
    task = delayed(_null_maxima)
    maxima = np.concatenate(
        Parallel(n_jobs)(
            task(experiment, residuals, fit.designs, fit.levels, batch, two_sided)
            for batch in batches
        )
    )
    n_below = np.searchsorted(np.sort(maxima), np.abs(stat) if two_sided else stat)
    return PermutationResult(stat, (1 + len(maxima) - n_below) / (1 + len(maxima)), maxima)


def _null_residuals(fit: LeastSquares, series: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the whitened residuals of the model in which the contrast is zero.

    That model's own fit is not needed again, because no statistic depends on it.
    """
    dtype = np.result_type(series.dtype, np.float32)
    require_memory(2 * series.size * dtype.itemsize, "The permutation test", "Use a smaller mask.")
    result = np.empty(series.shape, dtype)

    def fill(white: WhiteDesign, voxels: np.ndarray) -> None:
        residuals = white.whitener.whiten(series, voxels)
        coordinates = project_out(white.blocks, residuals)
        directions = rows[rows.any(axis=1)] @ white.inverse
        tested = orth(directions.T / np.linalg.norm(directions, axis=1))
        residuals += white.combine(tested) @ (tested.T @ coordinates)
        result[:, voxels] = residuals * ~fit.constant[voxels]

    for_each_chunk(fill, fit.designs, fit.levels, len(series))
    return result


def _null_maxima(
    experiment: Experiment,
    residuals: np.ndarray,
    designs: list[WhiteDesign],
    levels: np.ndarray,
    seeds: np.ndarray,
    two_sided: bool,
) -> np.ndarray:
    maxima, order = np.empty(len(seeds)), np.empty(len(residuals), dtype=np.intp)
    whiteners = [white.whitener for white in designs]
    series = np.empty_like(residuals, subok=False)
    with serial_blas():
        for index, seed in enumerate(seeds):
            generator = np.random.default_rng(seed)
            for run in run_slices(experiment.design.gaps):
                order[run] = run.start + generator.permutation(run.stop - run.start)
            colour(residuals.take(order, axis=0, out=series, mode="clip"), whiteners, levels)
            stat = experiment.statistic(experiment.fit(series))
            maxima[index] = (np.abs(stat) if two_sided else stat).max()
    return maxima
