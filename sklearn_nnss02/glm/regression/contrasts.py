"""Contrasts, and their t and F statistics."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sklearn_nnss02.glm.newton import reciprocal
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE
from sklearn_nnss02.glm.regression.least_squares import LeastSquares
from sklearn_nnss02.glm.regression.maps import apply_by_level

NO_RESIDUALS = (
    "The design has no fewer columns than rows, so no residuals are left for a test. If its rows "
    "repeat or depend on one another, fit it with alpha=0."
)
NOT_LINEAR = (
    "The Huber, edge-preserving and sign priors have no valid parametric statistics. Use "
    "permutation_test, the smooth prior, or the unregularised contrast."
)


class Contrast:
    """A contrast's effect in every voxel, and its test.

    Under the Huber, edge-preserving and sign priors only `effect` exists: the other attributes
    raise ``ValueError``.

    Attributes
    ----------
    effect : ndarray of shape (n_voxels,) for t, or (n_rows, n_voxels) for F
        The weights times the coefficients.
    variance : ndarray, shaped like `effect`
        The sampling variance of the estimate that is tested.
    stat_type : {"t", "F"}
        The kind of test.
    stat : ndarray of shape (n_voxels,)
        The statistic; 0 in constant voxels.
    dof : float
        The residual degrees of freedom.
    p_value : ndarray of shape (n_voxels,)
        The probability of a larger statistic, not corrected for the number of voxels.
    z_score : ndarray of shape (n_voxels,)
        The standard normal value with the same upper tail.
    """

    def __init__(self, effect: np.ndarray, stat_type: str, test: "Test | str") -> None:
        self.effect, self.stat_type = effect[0] if stat_type == "t" else effect, stat_type
        self._outcome = test

    @property
    def _test(self) -> "Test":
        if isinstance(self._outcome, str):
            raise ValueError(self._outcome)
        return self._outcome

    @property
    def variance(self) -> np.ndarray:
        return self._test.variance.reshape(self.effect.shape)

    @property
    def stat(self) -> np.ndarray:
        return self._test.stat

    @property
    def dof(self) -> float:
        return self._test.dof

    @property
    def p_value(self) -> np.ndarray:
        if self.stat_type == "t":
            return special.stdtr(self.dof, -self.stat)
        return special.fdtrc(self._test.rank, self.dof, self.stat)

    @property
    def z_score(self) -> np.ndarray:
        # Each tail is taken from its own side, where it has not been rounded to 1.
        tiny = np.finfo(float).tiny
        if self.stat_type == "t":
            tail = special.stdtr(self.dof, -np.abs(self.stat))
            return np.copysign(special.ndtri(np.maximum(tail, tiny)), self.stat)
        upper = self.p_value
        z = -special.ndtri(np.maximum(upper, tiny))
        is_low = upper > 0.999
        lower = special.fdtr(self._test.rank, self.dof, self.stat[is_low])
        z[is_low] = np.where(self.stat[is_low] > 0, special.ndtri(np.maximum(lower, tiny)), 0.0)
        return z


class Test(NamedTuple):
    """`white` is the effect, decorrelated so that each of its rows has the variance `noise`."""

    stat: np.ndarray
    variance: np.ndarray
    rank: int
    dof: float
    white: np.ndarray
    noise: np.ndarray


class Uncertainty(NamedTuple):
    """Voxel v's least-squares coefficients have the covariance variance[v]·A·Aᵀ.

    A is inverses[levels[v]]. Only contrasts in the row space of the design's `factor` are
    estimable; `lengths` are the design's column norms.
    """

    inverses: np.ndarray
    factor: np.ndarray
    lengths: np.ndarray
    levels: np.ndarray
    variance: np.ndarray
    dof: float


def uncertainty_of(fit: LeastSquares) -> Uncertainty:
    inverses = np.array([white.inverse.T for white in fit.designs]).mT
    variance = np.where(fit.constant, 0.0, fit.variance)
    design = fit.design
    return Uncertainty(
        inverses, fit.designs[0].factor, design.lengths, fit.levels, variance, design.dof
    )


def check_contrast(
    weights: Any, stat_type: str | None, n_columns: int, uncertainty: Uncertainty
) -> tuple[np.ndarray, str]:
    """Return the weights as a matrix over the design's columns, and the kind of test."""
    rows = np.atleast_2d(np.asarray(weights, dtype=float))
    if rows.ndim != 2 or rows.shape[1] != n_columns:
        raise ValueError(
            f"A contrast needs one weight for each of the {n_columns} columns of X. "
            f"Got the shape {np.shape(weights)}."
        )
    if not (np.isfinite(rows).all() and rows.any()):
        raise ValueError("A contrast's weights must be finite and not all zero.")
    if stat_type == "t" and len(rows) > 1:
        raise ValueError(f"A t contrast has one row of weights, not {len(rows)}. Use an F test.")
    rows = np.pad(rows, ((0, 0), (0, len(uncertainty.lengths) - n_columns)))
    missed = rows - rows @ uncertainty.inverses[0] @ uncertainty.factor
    size, error = (np.abs(part / uncertainty.lengths).max(axis=1) for part in (rows, missed))
    if np.any(error > 1e-4 * size):
        raise ValueError(
            "The contrast is not estimable: it weighs columns that are zero, or that the design "
            "cannot tell apart from other columns."
        )
    return rows, stat_type or ("t" if len(rows) == 1 else "F")


def standardize(
    effects: np.ndarray, rows: np.ndarray, stat_type: str, uncertainty: Uncertainty
) -> Test:
    """Return the t or F statistic of `effects`, which have the covariance of rows·coefficients."""
    roots, levels, noise = rows @ uncertainty.inverses, uncertainty.levels, uncertainty.variance
    spread = np.linalg.norm(roots, axis=2, keepdims=True)
    variance = spread[levels, :, 0].T ** 2 * noise
    # The rank is judged with rows of unit length, which makes it independent of their units.
    rank = int(np.linalg.matrix_rank(roots[0] * reciprocal(spread[0]), tol=RANK_TOLERANCE))
    vectors, values, _ = np.linalg.svd(roots, full_matrices=False)
    vectors, values = vectors[..., :rank], values[:, None, :rank]
    white = apply_by_level((vectors / values) @ vectors.mT, levels, effects)
    return Test(
        _statistic(white, noise, rank, stat_type), variance, rank, uncertainty.dof, white, noise
    )


def _statistic(white: np.ndarray, noise: np.ndarray, rank: int, stat_type: str) -> np.ndarray:
    scores = white * np.sqrt(reciprocal(noise))
    return scores[0] if stat_type == "t" else np.square(scores).sum(axis=0) / max(rank, 1)


def fixed_effects(contrasts: Sequence[Contrast]) -> Contrast:
    """Average one contrast over independent fits, such as separate runs, as nilearn does.

    Parameters
    ----------
    contrasts : sequence of Contrast
        The same contrast in the same voxels, from each fit.

    Returns
    -------
    Contrast
        The mean effect, tested with the sum of the degrees of freedom.
    """
    tests = [contrast._test for contrast in contrasts]
    if len({(c.stat_type, c.effect.shape, c._test.rank) for c in contrasts}) != 1:
        raise ValueError("fixed_effects needs one or more contrasts of the same kind and shape.")
    stat_type, rank = contrasts[0].stat_type, tests[0].rank
    effect = np.atleast_2d(np.mean([contrast.effect for contrast in contrasts], axis=0))
    variance = np.sum([test.variance for test in tests], axis=0) / len(tests) ** 2
    white, noise = effect, variance[0]
    if stat_type == "F":
        white = np.sum([test.white for test in tests], axis=0)
        noise = np.sum([test.noise for test in tests], axis=0)
    stat, dof = _statistic(white, noise, rank, stat_type), sum(test.dof for test in tests)
    return Contrast(effect, stat_type, Test(stat, variance, rank, dof, white, noise))
