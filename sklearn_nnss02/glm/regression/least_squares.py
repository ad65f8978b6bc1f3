"""Generalised least squares in every voxel: the only code that reads all of the data.

The series are read in chunks that fit the cache, in whatever type they have, and are never
copied as a whole. One pass estimates the noise's autocorrelation, and a second leaves all that
the priors, the cross-validation and the statistics need.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.graph import Graph
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE, Design, WhiteDesign, project_out
from sklearn_nnss02.glm.regression.noise import as_slice, lag_one_products, pooled_ar1

_CHUNK_VALUES = 2**17
# Noise images come in stretches of this many successive scans.
STRETCH = 32
# Projecting a series out of itself leaves rounding errors of about 1e-15 of its size.
ROUNDING = 1e-27
# An exact fit gets this share of its series' variance as noise, so that its weight is finite.
_NOISE_FLOOR = 1e-16


@dataclass
class LeastSquares:
    """The fit. Voxels with the same ρ form a level, and share its entry of `designs`.

    Voxel v's loss is (rss[v] + |coordinates[:, v] − roots[levels[v]]·w|²) / (2·variance[v]), with
    w the weights of the penalised columns and the nuisance columns at their best.
    """

    design: Design
    designs: list[WhiteDesign]
    levels: np.ndarray
    is_ar1: bool
    coef: np.ndarray  # (n_voxels, n_columns)
    coordinates: np.ndarray  # (rank of the penalised columns, n_voxels)
    fold_bases: np.ndarray  # (n_folds, n_levels, n_rows, rank): see `training_basis`
    fold_coordinates: np.ndarray  # (n_folds, rank, n_voxels): the series' products with them
    rss: np.ndarray
    variance: np.ndarray
    constant: np.ndarray  # nothing is left once the nuisance columns are removed
    noise_images: np.ndarray  # (n_voxels, n_images): standardised residuals, in float32

    @cached_property
    def roots(self) -> np.ndarray:
        penalized = as_slice(np.flatnonzero(self.design.penalized))
        roots = np.array([white.factor[white.n_nuisance :, penalized] for white in self.designs])
        left = np.sqrt(sum_of_squares(roots[0]))
        roots[..., left < RANK_TOLERANCE * self.design.lengths[penalized]] = 0.0
        return roots

    @cached_property
    def precision(self) -> np.ndarray:
        return np.where(self.constant, 0.0, 1 / self.variance)

    def log_normalizer(self, n_rows: int) -> float:
        """Return the part of the negative log-likelihood that the coefficients do not change."""
        whitening = np.array([np.log(white.whitener.deviation).sum() for white in self.designs])
        by_voxel = 0.5 * n_rows * np.log(2 * np.pi * self.variance) + whitening[self.levels]
        return float(by_voxel[~self.constant].sum())

    def with_penalized(self, weights: np.ndarray) -> np.ndarray:
        """Return all coefficients, with the nuisance ones refitted to the penalised `weights`."""
        coef, penalized = self.coef.copy(), self.design.penalized
        change = coef[:, penalized] - weights

        def refit(white: WhiteDesign, voxels: np.ndarray) -> None:
            nuisance = slice(white.n_nuisance)
            overlap = change[voxels] @ white.factor[nuisance, penalized].T
            coef[voxels] += overlap @ white.inverse[:, nuisance].T

        for_each_chunk(refit, self.designs, self.levels, coef.shape[1], n_jobs=1)
        coef[:, penalized] = weights
        return coef


def for_each_chunk(
    work: Callable[[WhiteDesign, np.ndarray], None],
    designs: list[WhiteDesign],
    levels: np.ndarray,
    n_rows: int,
    n_jobs: int | None = None,
) -> None:
    """Call `work(design, voxels)` on chunks of voxels that share a level."""
    width = max(_CHUNK_VALUES // n_rows, 64)
    members = [np.flatnonzero(levels == level) for level in range(len(designs))]
    chunks = [
        (white, voxels[start : start + width])
        for white, voxels in zip(designs, members, strict=True)
        for start in range(0, len(voxels), width)
    ]
    # Neighbouring chunks of different levels read the same cache lines.
    chunks.sort(key=lambda chunk: chunk[1][0])
    thread_map(lambda chunk: work(*chunk), chunks, n_jobs if len(levels) > 4 * width else 1)


def split_by_level(design: Design, ar1: np.ndarray) -> tuple[list[WhiteDesign], np.ndarray]:
    """Return the whitened design for each distinct ρ, and each voxel's index into them."""
    distinct = np.unique(ar1)
    levels = np.searchsorted(distinct, ar1).astype(np.uint8)
    return [design.whitened(float(rho)) for rho in distinct], levels


def sum_of_squares(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)


def noise_variance(rss: np.ndarray, total: np.ndarray, dof: int, n_rows: int) -> np.ndarray:
    """Without residuals, the series' own variance stands in for that of the noise."""
    return np.maximum(rss, _NOISE_FLOOR * total) / dof if dof else total / n_rows


def estimate_ar1(design: Design, series: np.ndarray, graph: Graph | None) -> np.ndarray:
    """Return each voxel's AR(1) coefficient."""
    observed = np.full(series.shape[1], np.nan)
    if not design.has_autocorrelation:
        return np.zeros_like(observed)

    def measure(white: WhiteDesign, voxels: np.ndarray) -> None:
        residuals = white.whitener.whiten(series, voxels)
        explained = sum_of_squares(project_out(white.blocks, residuals))
        rss = sum_of_squares(residuals)
        rss[rss <= ROUNDING * explained] = np.nan
        observed[voxels] = lag_one_products(residuals, design.gaps) / rss

    for_each_chunk(measure, *split_by_level(design, np.zeros_like(observed)), len(series))
    return pooled_ar1(observed, design.expected_autocorrelation, design.dof, graph)


def fit_least_squares(
    design: Design,
    series: np.ndarray,
    ar1: np.ndarray | None,
    *,
    folds: list[np.ndarray],
    n_images: int,
) -> LeastSquares:
    """Fit every voxel, with white noise if `ar1` is None.

    `folds` lists each fold's rows, and `n_images` is the number of noise images to keep.
    """
    n_rows, n_voxels = series.shape
    designs, levels = split_by_level(design, np.zeros(n_voxels) if ar1 is None else ar1)
    rank = designs[0].blocks[-1].basis.shape[1]
    require_memory(
        n_voxels * (16 * design.X.shape[1] + 8 * rank * (1 + len(folds)) + 4 * n_images),
        f"Fitting {design.X.shape[1]:,} columns to {n_voxels:,} voxels",
        "Use a smaller mask, or fit fewer runs at a time.",
    )
    fit = LeastSquares(
        design,
        designs,
        levels,
        is_ar1=ar1 is not None,
        coef=np.empty((n_voxels, design.X.shape[1])),
        coordinates=np.empty((rank, n_voxels)),
        fold_bases=_training_bases(designs, folds),
        fold_coordinates=np.empty((len(folds), rank, n_voxels)),
        rss=np.empty(n_voxels),
        variance=np.empty(n_voxels),
        constant=np.empty(n_voxels, dtype=bool),
        noise_images=np.empty((n_voxels, n_images), dtype=np.float32),
    )
    sketch = _sketch(n_images, n_rows) if 0 < n_images < n_rows else None

    def fit_chunk(white: WhiteDesign, voxels: np.ndarray) -> None:
        residuals = white.whitener.whiten(series, voxels)
        nuisance = project_out(white.blocks[:-1], residuals)
        if folds:
            fit.fold_coordinates[..., voxels] = fit.fold_bases[:, levels[voxels[0]]].mT @ residuals
        coordinates = project_out(white.blocks[-1:], residuals)
        rss = sum_of_squares(residuals)
        total = rss + sum_of_squares(coordinates)
        constant = total <= ROUNDING * sum_of_squares(nuisance)
        coordinates[:, constant] = 0.0
        variance = noise_variance(rss, total, design.dof, n_rows)
        variance[constant] = 1.0
        fit.coef[voxels] = np.concatenate([nuisance, coordinates]).T @ white.inverse.T
        fit.coordinates[:, voxels], fit.rss[voxels] = coordinates, rss
        fit.variance[voxels], fit.constant[voxels] = variance, constant
        if n_images:
            images = residuals if sketch is None else sketch @ residuals
            images *= ~constant / np.sqrt(variance)
            fit.noise_images[voxels] = images.T

    with np.errstate(over="ignore", invalid="ignore"):
        for_each_chunk(fit_chunk, designs, levels, n_rows)
    if not np.isfinite(fit.rss + sum_of_squares(fit.coordinates)).all():
        raise ValueError("y holds values whose squares overflow. Scale it.")
    return fit


def _training_bases(designs: list[WhiteDesign], folds: list[np.ndarray]) -> np.ndarray:
    bases = np.empty((len(folds), len(designs), *designs[0].blocks[-1].basis.shape))

    def fill(fold: int) -> None:
        for white, basis in zip(designs, bases[fold], strict=True):
            basis[:] = white.training_basis(folds[fold])

    thread_map(fill, range(len(folds)), None if bases.size > 8 * _CHUNK_VALUES else 1)
    return bases


def _sketch(n_images: int, n_rows: int) -> csr_array:
    """Return orthonormal rows that fold the scans onto `n_images`.

    Each stretch of scans gets a random sign, so white noise stays white and successive images are
    still successive scans.
    """
    rows = np.arange(n_rows)
    image, signs = rows % n_images, np.random.default_rng(0).choice([-1.0, 1.0], n_rows)
    return csr_array((signs[rows // STRETCH] / np.sqrt(np.bincount(image))[image], (image, rows)))
