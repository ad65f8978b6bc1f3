"""The dual as a quadratic programme for cvxopt, with a KKT solver that knows its structure.

Each side of zero on which βᵢ may lie gets a variable u in [0, 1], a share of the bound on that
side: one for each row of a classifier, and two for each row of a regressor.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_nnss02.svm.dual import Dual
from sklearn_nnss02.svm.qp.hessians import Hessian

_MAX_ITERATIONS = 100
# The gap must be small enough to tell bound variables from free ones; `polish` does the rest.
_OPTIONS = {"show_progress": False, "abstol": 1e-30, "reltol": 1e-13, "refinement": 1}


def solve_qp(hessian: Hessian, dual: Dual, total: float, max_iter: int) -> tuple[np.ndarray, int]:
    """Return β, exactly at its bounds where it should be, and the iterations. Σβ is `total`."""
    from cvxopt import matrix, solvers

    programme = _Programme(hessian, dual)
    m = len(programme.owner)
    equality = {}
    if dual.has_bias:
        equality = {"A": matrix(programme.step[None]), "b": matrix(total / programme.unit)}
    result = solvers.coneqp(
        programme.apply_hessian,
        matrix(programme.linear_term),
        _apply_bounds,
        matrix(np.repeat([0.0, 1.0], m)),
        dims={"l": 2 * m, "q": [], "s": []},
        kktsolver=programme.factor_kkt,
        options={
            **_OPTIONS,
            "feastol": programme.attainable_residual,
            "maxiters": min(max_iter, _MAX_ITERATIONS),
        },
        **equality,
    )
    slack, multiplier = view(result["s"]).reshape(2, m), view(result["z"]).reshape(2, m)
    return programme.snap(slack, multiplier), result["iterations"]


def view(vector: Any) -> np.ndarray:
    return np.asarray(vector).reshape(-1)


def accumulate(y: Any, beta: float, term: np.ndarray) -> None:
    out = view(y)
    out[:] = term + beta * out if beta else term


def _apply_bounds(x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N") -> None:
    """y ← alpha·G·x + beta·y, where G stacks −I on I."""
    u = alpha * view(x)
    half = len(u) // 2
    accumulate(y, beta, np.concatenate([-u, u]) if trans == "N" else u[half:] - u[:half])


class _Programme:
    """β = unit · Σ step·u, summed over the variables of each row, their `owner`."""

    def __init__(self, hessian: Hessian, dual: Dual) -> None:
        self.hessian, self.dual = hessian, dual
        self.history: deque[np.ndarray] = deque(maxlen=2)  # of √(multiplier / slack)
        ends = np.concatenate([dual.upper, dual.lower])
        variables = np.flatnonzero(ends)
        self.owner, self.ends = variables % len(dual.target), ends[variables]
        self.unit = np.abs(self.ends).mean()
        self.step = self.ends / self.unit
        # Dividing the objective by unit · scale makes the linear term about 1.
        scale = np.abs(dual.target).mean() + dual.epsilon or 1.0
        self.gain = self.unit / scale
        self.attainable_residual = 1e-6 + 1e-13 * self.gain * hessian.diagonal.max()
        self.linear_term = (
            dual.epsilon * np.abs(self.step) - dual.target[self.owner] * self.step
        ) / scale

    def _sum_by_row(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values)

    def apply_hessian(self, x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0) -> None:
        product = self.hessian.dot(self._sum_by_row(self.step * view(x)))
        accumulate(y, beta, alpha * self.gain * self.step * product[self.owner])

    def factor_kkt(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        """Reduce the KKT system to one with K plus a diagonal, of the order of the rows."""
        owner, step, m = self.owner, self.step, len(self.owner)
        inverse = view(scaling["di"]).copy()
        self.history.append(inverse)
        barrier = inverse[:m] ** 2 + inverse[m:] ** 2
        give = step**2 / barrier
        row_give = self._sum_by_row(give)
        share = give / row_give[owner]
        solve = self.hessian.solver(1 / (self.gain * row_give))
        towards_sum = solve(np.ones(len(row_give))) if self.dual.has_bias else None

        def solve_kkt(x: Any, y: Any, z: Any) -> None:
            u, bounds = view(x), view(z)
            pull = inverse**2 * bounds
            force = (u - pull[:m] + pull[m:]) / step
            row_force = self._sum_by_row(share * force)
            move = solve(row_force) / self.gain
            if towards_sum is not None:
                excess = (move.sum() - y[0]) / towards_sum.sum()
                move -= excess * towards_sum
                y[0] = excess * self.gain
            u[:] = (give * (force - row_force[owner]) + share * move[owner]) / step
            bounds[:] = inverse * (np.concatenate([-u, u]) - bounds)

        return solve_kkt

    def snap(self, slack: np.ndarray, multiplier: np.ndarray) -> np.ndarray:
        """Put a variable on a bound whose slack is vanishing faster than its multiplier.

        Unlike a threshold, this test of complementarity does not depend on the problem's scale.
        """
        u = slack[0].clip(0, 1)
        at_bound = multiplier > slack * self.history[0].reshape(2, -1) ** 2
        u = np.where(u < 0.5, np.where(at_bound[0], 0, u), np.where(at_bound[1], 1, u))
        return self._sum_by_row(self.ends * u)
