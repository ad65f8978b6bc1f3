"""Newton steps for a classifier whose Hessian is too large to factorise.

Conjugate gradients find each step, preconditioned by the Hessian's diagonal at first, and by each
class's block of it once that has become worth its price. Products run in float32, which is
twice as fast and ample for a direction: the gradient alone decides where the descent ends.
"""

from functools import partial

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.classification import hessian
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.passes import THREADED_COST, Passes
from sklearn_nnss02.glm.newton import ROUGH, reciprocal, rough_step
from sklearn_nnss02.glm.prior import Curvature
from sklearn_nnss02.optimize.conjugate_gradient import Operator

# A block is estimated from this many rows a column, which gives its eigenvalues within ±50%.
_ROWS_PER_COLUMN = 20
# The blocks may take 400 MB, and one of them under a second, which Ctrl-C has to wait for.
_MAX_BLOCK_VALUES, _MAX_BLOCK_WIDTH = 5e7, 2500
# After this many products the diagonal has proved poor, and the first blocks will repay the most.
_DIAGONAL_PATIENCE = 80
# The first blocks save at least this many products, and expose columns that repeat others.
_FIRST_CREDIT = 5
# What a careful step leaves of its residual.
_CLOSE = 1e-3


class IterativeSteps:
    """Its own `passes` go over the columns in float32, and in `units`."""

    def __init__(
        self, features: Features, weight: np.ndarray, passes: Passes, is_symmetric: bool
    ) -> None:
        self.features, self.weight, self.is_symmetric = features, weight, is_symmetric
        self.units = np.sqrt(features.squares)
        self.passes = passes.in_float32(reciprocal(self.units))
        self.mean_weight = weight.mean()
        self.shares = weight / self.mean_weight
        self.blocks: np.ndarray | None = None
        self.n_products, self.reduction = 0, ROUGH

    def take_care(self, passes: Passes) -> None:
        """Solve closely from now on, by these float64 passes."""
        self.passes, self.units, self.reduction = passes, np.ones(len(self.units)), _CLOSE

    def step(self, expected: np.ndarray, gradient: np.ndarray, curvature: Curvature) -> np.ndarray:
        def product(maps: np.ndarray) -> np.ndarray:
            self.n_products += 1
            scaled = maps * self.units
            size = np.abs(scaled).max() or 1.0
            result = self.passes.curvature(scaled / size, self.shares, expected)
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
        return rough_step(
            product, by_contrast if len(expected) > 1 else by_class, gradient, self.reduction
        )

    def _preconditioner(self, expected: np.ndarray, curvature: Curvature) -> Operator:
        # Like renting skis until that has cost their price: blocks are computed once the products
        # since the last ones have cost as much.
        n_outputs, width = len(expected), len(self.units)
        n_draws = min(len(self.weight), _ROWS_PER_COLUMN * width)
        fits = width <= _MAX_BLOCK_WIDTH and n_outputs * width**2 <= _MAX_BLOCK_VALUES
        price = n_outputs * (hessian.cost(n_draws, width) + 3 * len(self.weight) + 1e5)
        if self.blocks is None and self.n_products > _DIAGONAL_PATIENCE:
            price /= 4
        savings = max(self.n_products + 1, _FIRST_CREDIT if self.blocks is None else 0)
        if fits and savings * self.passes.cost > price:
            priors = np.broadcast_to(curvature.matrices(width), (n_outputs, width, width))
            blocks = thread_map(
                lambda k: hessian.inverse(self._sampled_block(expected[k], n_draws) + priors[k]),
                range(n_outputs),
                None if price > 2 * THREADED_COST else 1,
            )
            self.blocks, self.n_products = np.array(blocks), 0
        if self.blocks is not None:
            return partial(_apply_blocks, self.blocks)
        diagonal = _total_curvature(expected, self.weight)[:, None] * self.features.squares
        inverse = reciprocal(diagonal + curvature.diagonal())
        return lambda maps: maps * inverse

    def _sampled_block(self, probability: np.ndarray, n_draws: int) -> np.ndarray:
        """Estimate one class's block from rows drawn evenly along the cumulative curvature."""
        part = _total_curvature(probability[None], self.weight)[0] / n_draws
        rows, masses = _draw_rows(probability, self.weight, part, n_draws)
        width = len(self.units)
        block = hessian.weighted_gram(self.features.matrix, masses, width, rows)
        # A rare feature can be missing from the sample, and is then given one typical row.
        typical = part * self.features.squares
        block.flat[:: width + 1] += typical * (block.diagonal() < typical)
        return block


def _apply_blocks(blocks: np.ndarray, maps: np.ndarray) -> np.ndarray:
    if blocks.size < 5 * THREADED_COST:
        return np.matvec(blocks, maps)
    return np.array(thread_map(lambda k: blocks[k] @ maps[k], range(len(maps))))


@jit
def _total_curvature(expected: np.ndarray, weight: np.ndarray) -> np.ndarray:
    totals = np.empty(len(expected))
    for k in range(len(expected)):
        total = 0.0
        for i in range(len(weight)):
            total += weight[i] * abs(expected[k, i] * (1 - expected[k, i]))
        totals[k] = total
    return totals


@jit
def _draw_rows(
    probability: np.ndarray, weight: np.ndarray, part: float, n_draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a row for each `part` of the curvature. Return the rows and what each stands for."""
    rows, masses = np.empty(n_draws, np.intp), np.empty(n_draws)
    count, owed = 0, part / 2
    for i in range(len(weight)):
        owed += weight[i] * abs(probability[i] * (1 - probability[i]))
        if owed >= part > 0 and count < n_draws:
            rows[count], masses[count] = i, np.floor(owed / part) * part
            owed -= masses[count]
            count += 1
    return rows[:count], masses[:count]
