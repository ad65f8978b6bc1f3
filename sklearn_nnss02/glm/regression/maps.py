"""The most probable maps of the regressor, from the least-squares fit and a prior."""

from functools import cached_property, partial

import numpy as np
from scipy.linalg import solve_triangular

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02.glm.linalg import gram, gram_spectra, median, row_triangle
from sklearn_nnss02.glm.newton import Solution, minimize, reciprocal, rough_step
from sklearn_nnss02.glm.prior import Curvature, Prior
from sklearn_nnss02.glm.regression.design import thin_svd
from sklearn_nnss02.glm.regression.least_squares import LeastSquares
from sklearn_nnss02.optimize.conjugate_gradient import conjugate_gradient

# In standard errors: far finer than the edges that a start has to find.
_START_ERROR = 1e-2
# For larger matrices it pays to sort the voxels by level, and let BLAS multiply.
_MAX_KERNEL_ENTRIES = 300
# Maps that do not interact are solved this many values at a time, which stay in the cache.
_BLOCK_VALUES = 2**14


def standard_errors(fit: LeastSquares, shared: bool) -> np.ndarray:
    """Return the unit of each penalised column: 1/√(its median precision over the voxels).

    A spatial prior compares voxels within a map, so each map has its own unit. The ridge prior
    weighs columns against one another, so they have one `shared` unit.
    """
    varies = ~fit.constant
    if not varies.any():
        return np.ones(fit.roots.shape[2])
    squares = np.einsum("lrk,lrk->kl", fit.roots, fit.roots)
    if len(fit.designs) == 1:
        medians = squares[:, 0] * median(fit.precision[varies])
    else:
        medians = np.median(squares[:, fit.levels[varies]] * fit.precision[varies], axis=1)
    if shared and medians.any():
        medians[:] = median(medians[medians > 0])
    return np.where(medians > 0, medians, 1.0) ** -0.5


class GaussianLoss:
    """Σᵥ precision[v]·(½ wᵥᵀ·grams[levels[v]]·wᵥ − wᵥᵀ·moments[:, v]), for maps w."""

    def __init__(
        self, grams: np.ndarray, moments: np.ndarray, levels: np.ndarray, precision: np.ndarray
    ) -> None:
        self.grams, self.levels, self.precision = grams, levels, precision
        self.pull = moments * precision
        self._spectra: tuple[np.ndarray, np.ndarray] | None = None

    def product(self, maps: np.ndarray) -> np.ndarray:
        result = apply_by_level(self.grams, self.levels, maps)
        result *= self.precision
        return result

    def evaluate(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        gradient = self.product(maps) - self.pull
        return 0.5 * float(np.vdot(maps, gradient) - np.vdot(maps, self.pull)), gradient

    @property
    def spectra(self) -> tuple[np.ndarray, np.ndarray]:
        """Each level's eigenvalues and eigenvectors."""
        if self._spectra is None:  # on Python 3.11, `cached_property` would make folds take turns
            self._spectra = gram_spectra(self.grams)
        return self._spectra

    @cached_property
    def frame(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A typical level's eigenvectors, and in them all Gram matrices and the Hessian's diagonal.

        In this frame the maps hardly interact.
        """
        basis = np.linalg.eigh(self.grams[np.bincount(self.levels).argmax()])[1]
        grams = basis.T @ self.grams @ basis
        diagonals = np.einsum("lkk->kl", grams)
        # The floor keeps a direction that neither data nor prior determine from drifting.
        diagonals = np.maximum(diagonals, 1e-8 * diagonals.max(initial=0.0))
        return basis, grams, diagonals.take(self.levels, axis=1) * self.precision

    def newton_step(self, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        basis, _, diagonal = self.frame
        inverse = reciprocal(diagonal + curvature.diagonal())

        def precondition(maps: np.ndarray) -> np.ndarray:
            return maps * inverse if len(maps) == 1 else basis @ (basis.T @ maps * inverse)

        return rough_step(
            lambda maps: curvature.add_product(maps, self.product(maps)), precondition, gradient
        )

    def smooth_solution(
        self, prior: Prior, start: np.ndarray, gain: float, coupled: bool
    ) -> np.ndarray:
        """Solve in the `frame`, where a Gaussian prior looks the same.

        Unless `coupled`, the little interaction that is left there is ignored, and most of the work
        with it.
        """
        basis, grams, diagonal = self.frame
        curvature = prior.expand(start[:1])[1]
        maps, pull, own = basis.T @ start, basis.T @ self.pull, curvature.diagonal()
        coupled = coupled and len(maps) > 1

        def solve(block: slice) -> None:
            def product(maps: np.ndarray) -> np.ndarray:
                if not coupled:
                    return curvature.add_product(maps, diagonal[block] * maps)
                return curvature.add_product(
                    maps, apply_by_level(grams, self.levels, maps) * self.precision
                )

            part, inverse = maps[block], reciprocal(diagonal[block] + own)
            rhs, floor = pull[block] - product(part), gain * len(part) / len(maps)
            # In exact arithmetic, conjugate gradients need no more steps than there are unknowns.
            part += conjugate_gradient(
                product, partial(np.multiply, inverse), rhs, 100 + 3 * part.size, floor=floor
            )

        height = len(maps) if coupled else _BLOCK_VALUES // maps.shape[1] + 1
        for first in range(0, len(maps), height):
            solve(slice(first, first + height))
        return basis @ maps

    def ridge_solution(self, alpha: float) -> np.ndarray:
        values, vectors = self.spectra
        rotated = apply_by_level(vectors.mT, self.levels, self.pull)
        rotated /= values.T[:, self.levels] * self.precision + alpha
        return apply_by_level(vectors, self.levels, rotated)


class MapProblem:
    """The loss of a least-squares fit, as a function of maps in standard errors.

    Under the ridge prior the maps are coefficients in an orthonormal basis of the design's rows,
    which is `basis`, or `triangle`⁻ᵀ·`basis` where that saves multiplying wide matrices.
    """

    def __init__(self, fit: LeastSquares, units: np.ndarray, is_ridge: bool) -> None:
        self.fit, self.units, self.roots = fit, units, fit.roots * units
        self.basis: np.ndarray | None = None
        self.triangle: np.ndarray | None = None
        if is_ridge:
            self._rotate()
        n_levels, _, n_maps = self.roots.shape
        require_memory(
            8 * n_maps * (3 * n_levels * n_maps + 32 * len(fit.levels)),
            f"Fitting {n_maps:,} maps of {len(fit.levels):,} voxels",
            "Use a smaller mask, or list the columns that need no prior in `nuisance`.",
        )
        self.loss = self.loss_of(self.roots.mT @ self.roots, fit.coordinates)

    def _rotate(self) -> None:
        first = self.roots[0]
        if len(self.roots) == 1 and len(first) < first.shape[1]:
            self.triangle = row_triangle(gram(first.T))
        if self.triangle is None:
            self.basis = thin_svd(first, len(first))[2]
            self.roots = self.roots @ self.basis.T
        else:
            self.basis, self.roots = first, self.triangle.T[None]

    def loss_of(self, grams: np.ndarray, coordinates: np.ndarray) -> GaussianLoss:
        moments = apply_by_level(self.roots.mT, self.fit.levels, coordinates)
        return GaussianLoss(grams, moments, self.fit.levels, self.fit.precision)

    def misfit(self, maps: np.ndarray) -> float:
        """Return the sum of the squared, standardised residuals."""
        excess = apply_by_level(self.roots, self.fit.levels, maps) - self.fit.coordinates
        return float((np.square(excess).sum(axis=0) + self.fit.rss) @ self.fit.precision)

    def weights(self, maps: np.ndarray) -> np.ndarray:
        """Return the coefficients in the data's units, with a row for each voxel."""
        if self.triangle is not None:
            maps = solve_triangular(self.triangle, maps, check_finite=False)
        weights = (maps.T if self.basis is None else maps.T @ self.basis) * self.units
        weights[self.fit.constant] = 0.0
        return weights


def solve_maps(
    loss: GaussianLoss,
    prior: Prior,
    start: np.ndarray | None,
    error: float,
    max_iter: int,
    coupled: bool = True,
) -> Solution:
    """Minimise loss + prior, to about `error` standard errors (root mean square)."""
    if prior.is_ridge:
        return Solution(loss.ridge_solution(prior.alpha), 1, True)
    maps = np.zeros(loss.pull.shape) if start is None else start
    gain = 0.5 * maps.size * error**2
    if not prior.is_gaussian:
        return minimize(loss, prior, maps, gain, max_iter)
    return Solution(loss.smooth_solution(prior, maps, gain, coupled), 1, True)


def fit_maps(loss: GaussianLoss, prior: Prior, tol: float, max_iter: int) -> Solution:
    """Find the maps from scratch. The edge-preserving prior has local minima: Huber starts it."""
    start = None
    if not prior.is_convex:
        start = solve_maps(loss, prior.convex(), None, max(tol, _START_ERROR), max_iter).maps
    return solve_maps(loss, prior, start, tol**2 if prior.is_gaussian else tol, max_iter)


def apply_by_level(matrices: np.ndarray, levels: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the array whose column v is matrices[levels[v]] @ columns[:, v]."""
    if len(matrices) == 1:
        return np.dot(matrices[0], columns)
    result = np.zeros((matrices.shape[1], columns.shape[1]))
    if matrices[0].size > _MAX_KERNEL_ENTRIES:
        for level, matrix in enumerate(matrices):
            voxels = np.flatnonzero(levels == level)
            result[:, voxels] = matrix @ columns.take(voxels, axis=1)
        return result
    table = np.ascontiguousarray(matrices.transpose(1, 2, 0))
    _apply_by_level(table, levels, np.ascontiguousarray(columns), result)
    return result


@jit
def _apply_by_level(
    table: np.ndarray, levels: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    for start in range(0, len(levels), 512):  # a tile that stays in the cache
        tile = slice(start, start + 512)
        level = levels[tile]
        for i in range(table.shape[0]):
            target = out[i, tile]
            for j in range(table.shape[1]):
                entry, source = table[i, j], columns[j, tile]
                for v in range(len(level)):
                    target[v] += entry[level[v]] * source[v]
