"""Newton steps for a classifier whose Hessian is too large to factorise.

Conjugate gradients find each step, preconditioned by the Hessian's diagonal at first, and by each
class's block of it once that has become worth its price. Dense products run in float32, which is
twice as fast and ample for a direction: the gradient alone decides where the descent ends.
"""

from functools import partial

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.classification import hessian
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.tiles import (
    THREADED_COST,
    Tiles,
    backward,
    column_squares,
    forward,
)
from sklearn_nnss02.glm.newton import reciprocal, rough_step
from sklearn_nnss02.glm.prior import Curvature
from sklearn_nnss02.objective import losses
from sklearn_nnss02.optimize.conjugate_gradient import Operator

# A block is estimated from this many rows a column, which gives its eigenvalues within ±50%.
_ROWS_PER_COLUMN = 20
# The blocks may take 400 MB, and one of them under a second, which Ctrl-C has to wait for.
_MAX_BLOCK_VALUES, _MAX_BLOCK_WIDTH = 5e7, 2500
# After this many products the diagonal has proved poor, and the first blocks will repay the most.
_DIAGONAL_PATIENCE = 80
# Smaller probabilities would make slow denormal numbers in float32.
_LEAST_PROBABILITY = 1e-14


class IterativeSteps:
    """Holds `copies` of the tiles: in float32 and in `units` if dense, unchanged if sparse."""

    def __init__(
        self, features: Features, weight: np.ndarray, tiles: Tiles, is_symmetric: bool
    ) -> None:
        self.features, self.weight, self.tiles = features, weight, tiles
        self.is_symmetric = is_symmetric
        self.copies, self.units = tiles.parts, np.ones(features.width)
        if not sparse.issparse(features.matrix):
            self.units = np.sqrt(features.squares)
            factor = reciprocal(self.units)
            n_jobs = None if tiles.cost > THREADED_COST else 1
            self.copies = thread_map(lambda X: _single(X, factor), tiles.parts, n_jobs)
        self.mean_weight = weight.mean()
        self.shares = (weight / self.mean_weight).astype(self.copies[0].dtype)
        self.blocks: np.ndarray | None = None
        self.n_products = 0

    def step(self, expected: np.ndarray, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        kind = losses.Loss(losses.MULTINOMIAL if len(expected) > 1 else losses.LOGISTIC)
        probabilities = [
            np.maximum(expected[:, rows], _LEAST_PROBABILITY, dtype=self.shares.dtype)
            for rows in self.tiles.rows
        ]

        def product(maps: np.ndarray) -> np.ndarray:
            self.n_products += 1
            scaled = maps * self.units
            size = np.abs(scaled).max() or 1.0
            scaled = (scaled / size).astype(self.shares.dtype, copy=False)

            def through(tile: int) -> np.ndarray:
                X = self.copies[tile]
                responses = losses.curvature_product(kind, probabilities[tile], forward(scaled, X))
                responses *= self.shares[self.tiles.rows[tile]]
                return backward(responses, X, maps.shape[1])

            result = self.tiles.sum(through)
            result *= size * self.mean_weight * self.units
            return curvature.add_product(maps, result)

        by_class = self._preconditioner(expected, curvature)
        common_inverse = 0.0 if self.is_symmetric else reciprocal(curvature.diagonal())

        def by_contrast(maps: np.ndarray) -> np.ndarray:
            """Only the prior resists what all classes have in common."""
            common = maps.sum(axis=0) / len(maps)
            result = by_class(maps - common)
            result += common * common_inverse - result.sum(axis=0) / len(maps)
            return result

        # No preconditioner would save these.
        self.n_products = max(self.n_products, 0) - 1
        return rough_step(product, by_contrast if len(expected) > 1 else by_class, gradient)

    def _preconditioner(self, expected: np.ndarray, curvature: Curvature) -> Operator:
        # Like renting skis until that has cost their price: blocks are computed once the products
        # since the last ones have cost as much.
        n_outputs, width = len(expected), len(self.units)
        n_draws = min(len(self.weight), _ROWS_PER_COLUMN * width)
        fits = width <= _MAX_BLOCK_WIDTH and n_outputs * width**2 <= _MAX_BLOCK_VALUES
        price = n_outputs * (hessian.cost(n_draws, width) + 10 * len(self.weight))
        if self.blocks is None and self.n_products > _DIAGONAL_PATIENCE:
            price /= 4
        if fits and (self.n_products + 1) * self.tiles.cost > price:
            priors = np.broadcast_to(curvature.matrices(width), (n_outputs, width, width))
            blocks = thread_map(
                lambda k: hessian.inverse(self._sampled_block(expected[k], n_draws) + priors[k]),
                range(n_outputs),
                None if price > 2 * THREADED_COST else 1,
            )
            self.blocks, self.n_products = np.array(blocks), 0
        if self.blocks is not None:
            return partial(_apply_blocks, self.blocks)
        inverse = reciprocal(self._diagonal(expected) + curvature.diagonal())
        return lambda maps: maps * inverse

    def _diagonal(self, expected: np.ndarray) -> np.ndarray:
        """Return the Hessian's diagonal, which in dense data follows the columns' mean squares."""
        X, by_row = self.features.matrix, np.abs(expected * (1 - expected)) * self.weight
        diagonal = by_row.sum(axis=1, keepdims=True) * self.features.squares
        if sparse.issparse(X):
            diagonal[:, : X.shape[1]] = column_squares(by_row, X)
        return diagonal

    def _sampled_block(self, probability: np.ndarray, n_draws: int) -> np.ndarray:
        """Estimate one class's block from rows drawn evenly along the cumulative curvature."""
        cumulative = np.cumsum(np.abs(probability * (1 - probability)) * self.weight)
        part, width = cumulative[-1] / n_draws, len(self.units)
        rows, counts = np.unique(
            cumulative.searchsorted((np.arange(n_draws) + 0.5) * part), return_counts=True
        )
        block = hessian.weighted_gram(self.features.matrix, counts * part, width, rows)
        # A rare feature can be missing from the sample, and is then given one typical row.
        typical = part * self.features.squares
        block.flat[:: width + 1] += typical * (block.diagonal() < typical)
        return block


def _apply_blocks(blocks: np.ndarray, maps: np.ndarray) -> np.ndarray:
    if blocks.size < THREADED_COST:
        return np.matvec(blocks, maps)
    return np.array(thread_map(lambda k: blocks[k] @ maps[k], range(len(maps))))


def _single(X: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Return X·factor in float32, with a column of ones if `factor` has an entry for it."""
    result = np.empty((len(X), len(factor)), dtype=np.float32)
    result[:, -1] = 1.0
    _scale(readonly(X), factor, result)
    return result


@jit
def _scale(X: np.ndarray, factor: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            out[i, j] = X[i, j] * factor[j]
