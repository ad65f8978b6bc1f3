"""A linear machine, solved for the weights of the features.

Where C times the squared size of the features is huge, w = Σ βᵢ xᵢ is a small difference of huge
terms, and no β in float64 gives it accurately. The weights themselves are well determined.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import cho_solve

from sklearn_nnss02.svm.dual import Dual, Iterate
from sklearn_nnss02.svm.qp.interior_point import accumulate, view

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
def solve_primal(X: np.ndarray, dual: Dual, hard: bool, max_iter: int) -> Iterate | None:
    """Minimise ½‖w‖² plus the loss, which a `hard` margin forbids. None means that cvxopt fails."""
    from cvxopt import matrix, solvers

    sizes, axes = np.linalg.svd(np.linalg.qr(X, mode="r"), full_matrices=False)[1:]
    rank = int(np.count_nonzero(sizes > _RANK_TOL * sizes[0]))
    if rank == 0:
        return None
    # The unknowns are the bias and w's coordinates in a basis that whitens X.
    basis = axes[:rank].T / sizes[:rank]
    design = np.hstack([X @ basis, np.ones((len(X), int(dual.has_bias)))])
    # A row bounds f(x) from below if its β may be positive, and from above if it may be negative.
    ends = np.concatenate([dual.upper, dual.lower])
    owner, ends = np.flatnonzero(ends) % len(X), ends[ends != 0]
    sign, cost = np.sign(ends), np.empty(0) if hard else np.abs(ends)
    unit = sizes[rank - 1] ** -2 if hard else cost.mean()  # of the objective and of β
    penalty = np.eye(rank, design.shape[1]) / (sizes[:rank, None] * np.sqrt(unit))
    programme = _Programme(penalty, -sign[:, None] * design[owner], len(cost))
    limits = np.append(dual.epsilon - sign * dual.target[owner], np.zeros(len(cost)))
    try:
        result = solvers.coneqp(
            programme.apply_hessian,
            matrix(np.append(np.zeros(design.shape[1]), cost / unit)),
            programme.apply_constraints,
            matrix(limits),
            dims={"l": len(limits), "q": [], "s": []},
            kktsolver=programme.factor_kkt,
            options={**_OPTIONS, "maxiters": min(max_iter, _MAX_ITERATIONS)},
        )
    except (ValueError, ArithmeticError):  # its iterates diverge where no solution exists
        return None
    if result["status"] != "optimal":
        return None
    size = _snap(view(result["s"]), unit * view(result["z"]), cost)
    weights = basis @ view(result["x"])[:rank]
    beta = np.bincount(owner, sign * size)
    return Iterate(beta, dual.target - X @ weights, result["iterations"], "cvxopt", weights)


def _snap(slack: np.ndarray, multiplier: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Return each constraint's |β|, which is 0 off the margin and `cost` where there is a loss."""
    m = len(slack) - len(cost)
    size = multiplier[:m] * (multiplier[:m] > slack[:m] * multiplier[:m].max())
    if len(cost):
        size = np.where(slack[m:] * cost > multiplier[m:], cost, np.minimum(size, cost))
    return size


class _Programme:
    """The constraints are A·z − ξ ≤ limit and ξ ≥ 0. All rows of A have a loss ξ, or none does."""

    def __init__(self, penalty: np.ndarray, A: np.ndarray, n_losses: int) -> None:
        self.penalty, self.A, self.n_losses = penalty, A, n_losses

    def apply_hessian(self, x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0) -> None:
        product = self.penalty @ view(x)[: self.A.shape[1]] @ self.penalty
        accumulate(y, beta, np.append(alpha * product, np.zeros(self.n_losses)))

    def apply_constraints(
        self, x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N"
    ) -> None:
        if trans == "N":
            accumulate(y, beta, alpha * self._constraints(view(x)))
        else:
            margin, positive = np.split(alpha * view(x), [len(self.A)])
            accumulate(y, beta, np.append(margin @ self.A, -margin[: self.n_losses] - positive))

    def _constraints(self, unknowns: np.ndarray) -> np.ndarray:
        z, losses = np.split(unknowns, [self.A.shape[1]])
        margin = self.A @ z
        margin[: self.n_losses] -= losses
        return np.append(margin, -losses)

    def factor_kkt(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        """Eliminate ξ and factor by QR, since normal equations break down on a thin margin."""
        A, k, inverse = self.A, self.n_losses, view(scaling["di"]).copy()
        first, second = np.split(inverse**2, [len(A)])
        total, stiffness = first[:k] + second, first.copy()
        stiffness[:k] *= second / total
        root = np.linalg.qr(np.vstack([np.sqrt(stiffness)[:, None] * A, self.penalty]), mode="r")

        def solve_kkt(x: Any, y: Any, z: Any) -> None:
            (step, losses), bounds = np.split(view(x), [A.shape[1]]), view(z)
            margin, positive = np.split(bounds, [len(A)])
            force = stiffness * margin
            force[:k] += first[:k] / total * losses - stiffness[:k] * positive
            step[:] = cho_solve((root, False), step + force @ A)
            losses[:] = (losses + (first * (A @ step - margin))[:k] - second * positive) / total
            bounds[:] = inverse * (self._constraints(view(x)) - bounds)

        return solve_kkt
