"""A cheap stand-in for the inverse Hessian of a large classifier.

It starts as a diagonal, or a sketch if the columns are correlated, and ends as a block for each
class. It improves as one rents skis until that has cost their price: a better form is computed
once the passes since the last one have cost as much.
"""

from functools import partial

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.classification import hessian
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.classification.passes import THREADED_COST
from sklearn_nnss02.glm.classification.sketch import Sketch, sampled_block, total_curvature
from sklearn_nnss02.glm.newton import reciprocal
from sklearn_nnss02.glm.prior import Curvature
from sklearn_nnss02.optimize.conjugate_gradient import Operator

# A block is estimated from this many rows a column, which gives its eigenvalues within ±50%.
_ROWS_PER_COLUMN = 20
# The blocks may take 400 MB, and one of them under a second, which Ctrl-C has to wait for.
_MAX_BLOCK_VALUES, _MAX_BLOCK_WIDTH = 5e7, 2500
# After this many passes the diagonal has proved poor, and the first blocks will repay the most.
_DIAGONAL_PATIENCE = 80
# The first blocks save at least this many passes, and expose columns that repeat others.
_FIRST_CREDIT = 5
# The passes that repay weighting the moments of sparse columns by the curvature.
_MOMENTS_PRICE = 8
# A share of the mean square, which keeps a constant column from amplifying rounding errors.
_LEAST_VARIANCE = 0.01
# Of wide data. Between 0.1 and 0.5, this took the fewest passes on columns of very unequal scales.
_SCALED_COLUMNS_PER_ROW = 0.25
_SKETCH_SIZES = np.geomspace(24, 1500, 24)
# A sketch needs more rows than the data has directions, and is no use with nearly a block's.
_SKETCH_ROWS_PER_DIRECTION, _SKETCH_ROWS_PER_COLUMN = 2, 0.7
# Below this total, too few digits are left to draw rows by their curvature.
_LEAST_CURVATURE = 1e-200


class Preconditioner:
    """Its user must `count` the passes that a better one might have saved."""

    def __init__(
        self, features: Features, weight: np.ndarray, pass_cost: float, is_symmetric: bool
    ) -> None:
        self.features, self.weight, self.pass_cost = features, weight, pass_cost
        self.is_symmetric = is_symmetric
        self.blocks: np.ndarray | None = None
        self.sketches: list[Sketch] = []
        self.due = 0  # the count of passes at which they are made anew
        self._set_moments(features.offsets, features.squares)
        self.settle()

    def count(self, n_passes: int) -> None:
        self.n_passes += n_passes
        self.age_of_moments += n_passes

    def settle(self) -> None:
        """Start counting anew, since few passes are left to save."""
        self.n_passes = self.age_of_moments = 0

    def at(self, expected: np.ndarray, curvature: Curvature) -> Operator:
        """Return the operator for the probabilities `expected` and the prior's `curvature`."""
        by_class = self._by_class(expected, curvature)
        if len(expected) == 1:
            return by_class
        common_inverse = 0.0 if self.is_symmetric else reciprocal(curvature.diagonal())

        def by_contrast(maps: np.ndarray) -> np.ndarray:
            """Only the prior resists what all classes have in common."""
            common = maps.sum(axis=0) / len(maps)
            result = by_class(maps - common)
            result += common * common_inverse - result.sum(axis=0) / len(maps)
            return result

        return by_contrast

    def _by_class(self, expected: np.ndarray, curvature: Curvature) -> Operator:
        self._update_blocks(expected, curvature)
        if self.blocks is not None:
            return partial(_apply_blocks, self.blocks)
        if not sparse.issparse(self.features.matrix):
            self._update_sketches(expected, curvature)
        if sketches := self.sketches:
            return lambda maps: np.array(
                [each(row) for each, row in zip(sketches, maps, strict=True)]
            )
        return self._diagonal(expected, curvature)

    def _diagonal(self, expected: np.ndarray, curvature: Curvature) -> Operator:
        """Return the diagonal that the Hessian would have if the columns were centred."""
        totals = total_curvature(expected, self.weight)[:, None]
        if sparse.issparse(self.features.matrix) and self.age_of_moments >= _MOMENTS_PRICE:
            self._update_moments(
                np.abs(expected * (1 - expected)) * self.weight * reciprocal(totals)
            )
        inverse = reciprocal(totals * self.variances + curvature.diagonal())
        if self.offsets is None:
            return partial(np.multiply, inverse)
        return partial(_centred, inverse, self.offsets)

    def _set_moments(self, offsets: np.ndarray | None, squares: np.ndarray) -> None:
        self.offsets, self.variances = offsets, squares.copy()
        if offsets is not None:
            self.variances = np.maximum(squares - offsets**2, _LEAST_VARIANCE * squares)
        n_rows, n_columns = self.features.matrix.shape
        if self.features.is_isotropic and n_columns > n_rows:
            # Scaling leads the steps out of the rows' span, where only the prior has any curvature.
            # So only the longest columns are told apart.
            own, rank = self.variances[..., :n_columns], int(_SCALED_COLUMNS_PER_ROW * n_rows) + 1
            np.maximum(own, np.partition(own, -rank)[..., -rank, None], out=own)

    def _update_moments(self, shares: np.ndarray) -> None:
        """A long document holds most of a word's squared counts, but soon has no curvature."""
        X, intercept = self.features.matrix, [(0, 0), (0, int(self.features.fit_intercept))]
        squared = sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape)
        squares = np.pad(np.ascontiguousarray(shares @ squared), intercept, constant_values=1)
        means = (
            None if self.offsets is None else np.pad(np.ascontiguousarray(shares @ X), intercept)
        )
        self._set_moments(means, squares)
        self.age_of_moments = 0

    def _update_blocks(self, expected: np.ndarray, curvature: Curvature) -> None:
        n_outputs, width = len(expected), self.features.width
        n_draws = min(len(self.weight), _ROWS_PER_COLUMN * width)
        fits = width <= _MAX_BLOCK_WIDTH and n_outputs * width**2 <= _MAX_BLOCK_VALUES
        price = n_outputs * (hessian.cost(n_draws, width) + 3 * len(self.weight) + 1e5)
        if self.blocks is None and not self.sketches and self.n_passes > _DIAGONAL_PATIENCE:
            price /= 4
        savings = max(self.n_passes + 1, _FIRST_CREDIT if self.blocks is None else 0)
        if fits and savings * self.pass_cost > price:
            priors = np.broadcast_to(curvature.matrices(width), (n_outputs, width, width))
            blocks = thread_map(
                lambda k: hessian.inverse(
                    sampled_block(self.features, expected[k], self.weight, n_draws) + priors[k]
                ),
                range(n_outputs),
                None if price > THREADED_COST else 1,
            )
            self.blocks, self.n_passes = np.array(blocks), 0

    def _update_sketches(self, expected: np.ndarray, curvature: Curvature) -> None:
        """Spend on sketches half of what all passes so far have cost, whenever that has doubled."""
        (n_outputs, n_rows), width = expected.shape, self.features.width
        least = min(_SKETCH_ROWS_PER_DIRECTION * self.features.n_directions, n_rows / 2)
        most = min(_SKETCH_ROWS_PER_COLUMN * width, 2 * n_rows / n_outputs)
        most = min(most, _MAX_BLOCK_VALUES / (2 * n_outputs * width))
        if self.n_passes < self.due or least > most:
            return
        budget = max(self.n_passes, _FIRST_CREDIT) * self.pass_cost / 2 / n_outputs
        sizes = _SKETCH_SIZES[np.clip(_SKETCH_SIZES, least, most) == _SKETCH_SIZES]
        sizes = sizes[Sketch.cost(sizes, width) < budget]
        if not len(sizes):
            return
        totals, prior = total_curvature(expected, self.weight), curvature.diagonal()
        if totals.min() > _LEAST_CURVATURE:
            make = partial(Sketch, self.features, self.weight, int(sizes[-1]), prior)
            self.sketches = list(map(make, expected, totals[:, None] * self.variances + prior))
            self.due = max(2 * self.n_passes, _FIRST_CREDIT)


def _centred(inverse: np.ndarray, offsets: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Multiply by `inverse` in the coordinates of columns from which `offsets` were taken."""
    result = -maps[:, -1:] * offsets
    result += maps
    result *= inverse
    result[:, -1] -= np.vecdot(result, offsets)
    return result


def _apply_blocks(blocks: np.ndarray, maps: np.ndarray) -> np.ndarray:
    if blocks.size < 2 * THREADED_COST:
        return np.matvec(blocks, maps)
    return np.array(thread_map(lambda k: blocks[k] @ maps[k], range(len(maps))))
