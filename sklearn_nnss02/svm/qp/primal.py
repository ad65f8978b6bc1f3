"""A linear hard margin, solved for the weights of the features.

With features of very different sizes, w = Σ βᵢ xᵢ is a small difference of huge terms, and no β in
float64 gives it accurately. The weights themselves are well determined.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import cho_solve

from sklearn_nnss02.svm.dual import Dual, Iterate

_MAX_ITERATIONS = 100
_OPTIONS = {
    "show_progress": False,
    "abstol": 1e-30,
    "reltol": 1e-11,
    "feastol": 1e-7,
    "refinement": 1,
}
_RANK_TOL = 1e-13  # of the largest singular value: a smaller one is rounding


@np.errstate(all="ignore")
def solve_primal(X: np.ndarray, dual: Dual, max_iter: int) -> Iterate | None:
    """Minimise ½‖w‖² with no loss on any row, or return None if cvxopt finds no minimum."""
    from cvxopt import matrix, solvers

    sizes, axes = np.linalg.svd(np.linalg.qr(X, mode="r"))[1:]
    rank = int(np.count_nonzero(sizes > _RANK_TOL * sizes[0]))
    if rank == 0:
        return None
    # The unknowns are the bias and w's coordinates in a basis that whitens X.
    basis = axes[:rank].T / sizes[:rank]
    design = np.hstack([X @ basis, np.ones((len(X), int(dual.has_bias)))])
    penalty = np.eye(rank, design.shape[1]) * sizes[rank - 1] / sizes[:rank, None]
    # A row bounds f(x) from below if its β may be positive, and from above if it may be negative.
    below, above = np.flatnonzero(dual.upper), np.flatnonzero(dual.lower)
    owner, sign = np.concatenate([below, above]), np.repeat([1.0, -1.0], [len(below), len(above)])
    constraints = -sign[:, None] * design[owner]
    try:
        result = solvers.qp(
            matrix(penalty.T @ penalty),
            matrix(np.zeros(design.shape[1])),
            matrix(constraints),
            matrix(dual.epsilon - sign * dual.target[owner]),
            kktsolver=partial(_factor_kkt, penalty, constraints),
            options={**_OPTIONS, "maxiters": min(max_iter, _MAX_ITERATIONS)},
        )
    except (ValueError, ArithmeticError):  # its iterates diverge where no solution exists
        return None
    if result["status"] != "optimal":
        return None
    solution, slack, multiplier = (np.ravel(result[name]) for name in "xsz")
    is_support = multiplier > slack * multiplier.max()
    beta = np.bincount(owner, sign * multiplier * is_support) / sizes[rank - 1] ** 2
    weights = basis @ solution[:rank]
    return Iterate(beta, dual.target - X @ weights, result["iterations"], "cvxopt", weights)


def _factor_kkt(
    penalty: np.ndarray, constraints: np.ndarray, scaling: dict[str, Any]
) -> Callable[[Any, Any, Any], None]:
    """Factor by QR, since cvxopt's own normal equations break down on a thin margin."""
    inverse = np.ravel(scaling["di"]).copy()
    scaled = inverse[:, None] * constraints
    root = np.linalg.qr(np.vstack([scaled, penalty]), mode="r")

    def solve_kkt(x: Any, y: Any, z: Any) -> None:
        step, bounds = np.ravel(x), np.ravel(z)
        step[:] = cho_solve((root, False), step + (inverse * bounds) @ scaled)
        bounds[:] = scaled @ step - inverse * bounds

    return solve_kkt
