"""Newton steps for a classifier whose Hessian is too large to factorise.

Conjugate gradients find each step, preconditioned by the Hessian's diagonal at first, and by each
class's block of it once that has become worth its price. The products run in float32, which is
twice as fast and ample for a direction: the gradient alone decides where the descent ends.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.classification import hessian
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.tiles import THREADED_COST, Tiles, backward, forward
from sklearn_nnss02.glm.newton import reciprocal, rough_step
from sklearn_nnss02.glm.prior import Curvature
from sklearn_nnss02.objective import losses
from sklearn_nnss02.optimize.conjugate_gradient import Operator

# A block is estimated from this many rows a column, which gives its eigenvalues within ±50%.
_ROWS_PER_COLUMN = 20
# The blocks may take 400 MB, and one of them under a second, which Ctrl-C has to wait for.
_MAX_BLOCK_VALUES, _MAX_BLOCK_WIDTH = 5e7, 2500
# Smaller probabilities would make slow denormal numbers in float32.
_LEAST_PROBABILITY = 1e-14


class IterativeSteps:
    """Holds a float32 copy of the rows, weighted, and with columns of unit length."""

    def __init__(
        self, features: Features, weight: np.ndarray, tiles: Tiles, is_symmetric: bool
    ) -> None:
        self.features, self.weight, self.tiles, self.is_symmetric = (
            features,
            weight,
            tiles,
            is_symmetric,
        )
        self.lengths = np.sqrt(features.squares * weight.sum())
        row_factor, column_factor = np.sqrt(weight), reciprocal(self.lengths)
        self.copies = thread_map(
            lambda rows: _single(features.matrix[rows], row_factor[rows], column_factor),
            tiles.rows,
            None if tiles.cost > THREADED_COST else 1,
        )
        self.blocks: np.ndarray | None = None
        self.n_products = 0

    def step(self, expected: np.ndarray, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        kind = losses.Loss(losses.MULTINOMIAL if len(expected) > 1 else losses.LOGISTIC)
        probabilities = [
            np.maximum(expected[:, rows], _LEAST_PROBABILITY, dtype=np.float32)
            for rows in self.tiles.rows
        ]

        def product(maps: np.ndarray) -> np.ndarray:
            self.n_products += 1
            scaled = maps * self.lengths
            size = np.abs(scaled).max() or 1.0
            single = (scaled / size).astype(np.float32)

            def through(tile: int) -> np.ndarray:
                X = self.copies[tile]
                return backward(
                    losses.curvature_product(kind, probabilities[tile], forward(single, X)), X
                )

            return curvature.add_product(maps, self.tiles.sum(through) * (size * self.lengths))

        by_class = self._preconditioner(expected, probabilities, curvature)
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

    def _preconditioner(
        self, expected: np.ndarray, probabilities: list[np.ndarray], curvature: Curvature
    ) -> Operator:
        # Like renting skis until that has cost their price: blocks are computed once the products
        # since the last ones have cost as much.
        n_outputs, width = len(expected), len(self.lengths)
        n_draws = min(len(self.weight), _ROWS_PER_COLUMN * width)
        fits = width <= _MAX_BLOCK_WIDTH and n_outputs * width**2 <= _MAX_BLOCK_VALUES
        price = n_outputs * (hessian.cost(n_draws, width) + 10 * len(self.weight))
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
        inverse = reciprocal(self._diagonal(probabilities) * self.lengths**2 + curvature.diagonal())
        return lambda maps: maps * inverse

    def _diagonal(self, probabilities: list[np.ndarray]) -> np.ndarray:
        """Return the diagonal for the copy's columns, which in dense data is nearly constant."""
        by_row = [p * (1 - p) for p in probabilities]
        if sparse.issparse(self.copies[0]):
            return self.tiles.sum(lambda tile: by_row[tile] @ self.copies[tile].power(2))
        return (np.hstack(by_row) @ self.weight / self.weight.sum())[:, None]

    def _sampled_block(self, probability: np.ndarray, n_draws: int) -> np.ndarray:
        """Estimate one class's block from rows drawn evenly along the cumulative curvature."""
        cumulative = np.cumsum(np.abs(probability * (1 - probability)) * self.weight)
        part, width = cumulative[-1] / n_draws, len(self.lengths)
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


def _single(X: Any, row_factor: np.ndarray, column_factor: np.ndarray) -> Any:
    """Return X, with a column of ones if the factors ask for one, scaled and in float32."""
    n_rows, width = len(row_factor), len(column_factor)
    if sparse.issparse(X):
        X = sparse.hstack(
            [X, sparse.csr_array(np.ones((n_rows, width - X.shape[1])))], format="csr"
        )
        X.data *= np.repeat(row_factor, np.diff(X.indptr)) * column_factor[X.indices]
        return sparse.csr_array((X.data.astype(np.float32), X.indices, X.indptr), shape=X.shape)
    result = np.empty((n_rows, width), dtype=np.float32)
    result[:, -1] = row_factor * column_factor[-1]
    _scale(readonly(X), row_factor, column_factor, result)
    return result


@jit
def _scale(
    X: np.ndarray, row_factor: np.ndarray, column_factor: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            out[i, j] = X[i, j] * row_factor[i] * column_factor[j]
