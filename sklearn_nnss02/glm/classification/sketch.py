"""Stand-ins for one class's block of the Hessian, from rows drawn by their curvature."""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.glm.classification import hessian
from sklearn_nnss02.glm.classification.features import Features
from sklearn_nnss02.glm.linalg import gram, median, substitute
from sklearn_nnss02.glm.newton import reciprocal

# The factor by which a sketch may shrink a direction: in float32, and at all.
_FLOAT32_RANGE, _RANGE = 1e5, 1e10


def sampled_block(
    features: Features, probability: np.ndarray, weight: np.ndarray, n_draws: int
) -> np.ndarray:
    """Estimate the block from many more rows than it has."""
    rows, masses, part = _draw(probability, weight, n_draws)
    block = hessian.weighted_gram(features.matrix, masses, features.width, rows)
    # A rare feature can be missing from the sample, and is then given one typical row.
    typical = part * features.squares
    block.flat[:: features.width + 1] += typical * (block.diagonal() < typical)
    return block


class Sketch:
    """The block's inverse from fewer rows than it has, by Woodbury's identity.

    The rows span the directions of high curvature. All others get a share of the `diagonal`: what
    the rows leave unexplained of one another, or the `prior`'s share if that is more.
    """

    def __init__(
        self,
        features: Features,
        weight: np.ndarray,
        n_draws: int,
        prior: np.ndarray,
        probability: np.ndarray,
        diagonal: np.ndarray,
    ) -> None:
        drawn, masses, _ = _draw(probability, weight, n_draws)
        self.scales = np.sqrt(reciprocal(diagonal))
        rows = hessian.scaled_rows(features.matrix[drawn], np.sqrt(masses), features.width)
        rows *= self.scales
        kernel = gram(rows.T)
        unexplained = median(hessian.cholesky(kernel).diagonal()[-len(kernel) // 4 :] ** 2)
        self.share = max(unexplained, median(prior * self.scales**2), kernel.trace() / _RANGE)
        self.upper = hessian.cholesky(kernel + self.share * np.eye(len(kernel)))
        self.rows = (
            rows.astype(np.float32) if kernel.trace() < _FLOAT32_RANGE * self.share else rows
        )

    @staticmethod
    def cost(n_draws: np.ndarray, width: int) -> np.ndarray:
        """Return the rough time in nanoseconds to make one."""
        return 1.5e5 + n_draws * (width * (3 + 0.015 * n_draws) + 0.02 * n_draws**2)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled, dtype = values * self.scales, self.rows.dtype
        size = np.abs(scaled).max() or 1.0  # keeps the products in float32's range
        weights = substitute(self.upper, self.rows @ (scaled / size).astype(dtype, copy=False))
        scaled -= size * (weights.astype(dtype, copy=False) @ self.rows)
        return scaled * self.scales / self.share


def _draw(
    probability: np.ndarray, weight: np.ndarray, n_draws: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return rows drawn evenly along the cumulative curvature, their masses, and one draw's."""
    part = total_curvature(probability[None], weight)[0] / n_draws
    return *_draw_rows(probability, weight, part, n_draws), part


@jit
def total_curvature(expected: np.ndarray, weight: np.ndarray) -> np.ndarray:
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
