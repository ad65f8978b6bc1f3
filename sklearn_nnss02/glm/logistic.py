"""The classifier's loss: summed log-loss of a linear model, with its Newton system."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dpotrf, dpotri

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.newton import reciprocal
from sklearn_nnss02.glm.prior import Curvature
from sklearn_nnss02.objective import losses
from sklearn_nnss02.optimize.conjugate_gradient import Operator

# Rows are handled in tiles that stay in the cache between the forward and the backward product.
_TILE_VALUES = 2**16
# Below this many multiply-adds, starting threads costs more than they save.
_THREADED_WORK = 2e7
# The blocks of the preconditioner may take 400 MB.
_MAX_BLOCK_VALUES = 5e7
# A row with less than this share of the mean curvature is left out of the preconditioner.
_NEGLIGIBLE = 0.1


class Tile(NamedTuple):
    features: Any  # (n_rows, n_columns), dense or sparse
    target: np.ndarray  # (n_outputs, n_rows)
    weight: np.ndarray
    expected: np.ndarray  # the probabilities at the point last evaluated


def indicators(labels: np.ndarray, n_outputs: int) -> np.ndarray:
    """Return 0/1 targets: a row for each class, or for class 1 alone if there is one output."""
    outputs = np.arange(n_outputs) if n_outputs > 1 else np.array([1])
    return (labels == outputs[:, None]).astype(float)


def log_loss(raw: np.ndarray, target: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the summed loss and its derivative by `raw`."""
    kernel = losses.multinomial_loss if len(raw) > 1 else losses.logistic_loss
    slope = np.empty(raw.shape)
    return kernel(0.0, np.ascontiguousarray(raw), target, weight, slope), slope


class LogisticLoss:
    """The loss of maps of shape (n_outputs, n_columns). All weights are positive.

    Adding one map to every class changes no probability. If the prior `is_symmetric`, the optimum
    has no such part, and the steps are kept clear of it.
    """

    def __init__(
        self,
        features: Any,
        labels: np.ndarray,
        weight: np.ndarray,
        n_outputs: int,
        is_symmetric: bool,
    ) -> None:
        self.features, self.weight, self.is_symmetric = features, weight, is_symmetric
        self.kind = losses.Loss(losses.MULTINOMIAL if n_outputs > 1 else losses.LOGISTIC)
        n_rows, n_columns = features.shape
        # Each tile returns a whole gradient, which must stay small beside the tile itself.
        n_tiles = max(
            1,
            min(
                (features.size + 4 * n_rows * n_outputs) // _TILE_VALUES,
                features.size // (16 * n_columns * n_outputs),
            ),
        )
        ends = np.linspace(0, n_rows, n_tiles + 1).astype(int)
        self.tiles = [
            Tile(
                features[a:b],
                indicators(labels[a:b], n_outputs),
                weight[a:b],
                np.empty((n_outputs, b - a)),
            )
            for a, b in pairwise(ends)
        ]
        self.work = n_outputs * (features.size + 20 * n_rows)
        self.n_jobs = None if self.work > _THREADED_WORK else 1
        self.inverses: np.ndarray | None = None
        self.spent = 0.0
        self.block_cost = _block_cost(features, n_outputs)

    def _sum_over_tiles(self, work: Callable[[Tile], np.ndarray]) -> np.ndarray:
        def add_up(tiles: list[Tile]) -> np.ndarray:
            total = work(tiles[0])
            for tile in tiles[1:]:
                total += work(tile)
            return total

        if self.n_jobs == 1:
            return add_up(self.tiles)
        # A fixed number of groups keeps the sum's order independent of the number of threads.
        groups = [self.tiles[first::8] for first in range(min(8, len(self.tiles)))]
        return np.sum(thread_map(add_up, groups), axis=0)

    def evaluate(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        def measure(tile: Tile) -> np.ndarray:
            value, slope = log_loss(maps @ tile.features.T, tile.target, tile.weight)
            np.divide(slope, tile.weight, out=tile.expected)
            np.add(tile.expected, tile.target, out=tile.expected)
            return np.append(slope @ tile.features, value)

        total = self._sum_over_tiles(measure)
        return total[-1], total[:-1].reshape(maps.shape)

    def curvatures(self, tile: Tile) -> np.ndarray:
        return losses.curvature_diagonal(self.kind, tile.expected) * tile.weight

    def newton_system(self, curvature: Curvature) -> tuple[Operator, Operator]:
        def product(maps: np.ndarray) -> np.ndarray:
            def through(tile: Tile) -> np.ndarray:
                change = losses.curvature_product(self.kind, tile.expected, maps @ tile.features.T)
                change *= tile.weight
                return change @ tile.features

            self.spent += self.work + 2e5
            return curvature.add_product(maps, np.ascontiguousarray(self._sum_over_tiles(through)))

        # Like renting skis until that has cost their price: blocks are computed once the products
        # since the last ones have cost as much.
        if self.spent + 2 * (self.work + 2e5) >= self.block_cost:
            self.inverses, self.spent = self._invert_blocks(curvature), 0.0
        own = curvature.diagonal()
        if self.inverses is None:
            diagonal = (
                self._sum_over_tiles(lambda tile: self.curvatures(tile) @ tile.features**2) + own
            )
            inverse = reciprocal(diagonal)
        blocks = self.inverses

        def by_class(maps: np.ndarray) -> np.ndarray:
            return maps * inverse if blocks is None else np.matvec(blocks, maps)

        def by_contrast(maps: np.ndarray) -> np.ndarray:
            common = maps.sum(axis=0) / len(maps)
            result = by_class(maps - common)
            result -= result.sum(axis=0) / len(maps)
            return result if self.is_symmetric else result + common * reciprocal(own)

        return product, by_contrast if self.kind.kind == losses.MULTINOMIAL else by_class

    def _invert_blocks(self, curvature: Curvature) -> np.ndarray:
        """Return the inverse of each class's own block of the Hessian."""
        prior = curvature.matrix(self.features.shape[1])
        curvatures = np.hstack([self.curvatures(tile) for tile in self.tiles])

        def invert(weight: np.ndarray) -> np.ndarray:
            block = weighted_gram(self.features, weight, _NEGLIGIBLE * weight.mean()) + prior
            scale = np.sqrt(reciprocal(block.diagonal()))
            block *= scale * scale[:, None]
            block.flat[:: len(block) + 1] = 1 + 1e-10
            upper = dpotri(dpotrf(block.T, overwrite_a=True)[0], overwrite_c=True)[0]
            inverse = upper + upper.T
            inverse.flat[:: len(block) + 1] /= 2
            return inverse * scale * scale[:, None]

        return np.array(
            thread_map(invert, curvatures, None if self.block_cost > _THREADED_WORK else 1)
        )


def weighted_gram(features: Any, weight: np.ndarray, least: float = 0.0) -> np.ndarray:
    """Return Σ weight·x·xᵀ over the rows whose weight exceeds `least`."""
    rows = np.flatnonzero(weight > least)
    gram = np.zeros((features.shape[1],) * 2)
    for start in range(0, len(rows), 2048):
        part = rows[start : start + 2048]
        scaled = features[part]
        scaled = scaled.toarray() if sparse.issparse(scaled) else scaled
        scaled *= np.sqrt(weight[part])[:, None]
        gram += scaled.T @ scaled
    return gram


def _block_cost(features: Any, n_outputs: int) -> float:
    """Return the time for the blocks, in the units of `LogisticLoss.work`."""
    n_rows, n_columns = features.shape
    if n_outputs * n_columns**2 > _MAX_BLOCK_VALUES:
        return np.inf
    share = max(0.2, 1 / n_outputs)
    speed = 4 if n_outputs > 3 else 12
    return n_outputs * (
        n_columns * (share * n_rows * (n_columns / 2 + 20) + n_columns**2 + 100 * n_columns) / speed
        + 1e5
    )
