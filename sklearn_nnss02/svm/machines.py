"""What training hands to an estimator."""

from typing import NamedTuple

import numpy as np

from sklearn_nnss02.svm.dual import Iterate, Quality


class Machines(NamedTuple):
    """`coefficients` has a column per training row; the other arrays have an entry per machine."""

    coefficients: np.ndarray
    violation: np.ndarray
    bias: np.ndarray
    squared_norm: np.ndarray
    gap: np.ndarray
    n_iter: np.ndarray
    used_cvxopt: np.ndarray
    weights: dict[int, np.ndarray]  # by machine, of those that were solved for their weights

    @classmethod
    def empty(cls, n_machines: int, height: int, n_rows: int) -> "Machines":
        return cls(
            np.zeros((height, n_rows)),
            np.full(n_machines, np.inf),
            np.zeros(n_machines),
            np.zeros(n_machines),
            np.zeros(n_machines),
            np.zeros(n_machines, np.int64),
            np.zeros(n_machines, bool),
            {},
        )

    def record(self, k: int, point: Iterate, quality: Quality) -> None:
        self.violation[k], self.bias[k], self.squared_norm[k], self.gap[k] = quality
        self.n_iter[k], self.used_cvxopt[k] = point.n_iter, point.solver == "cvxopt"
        if point.weights is not None:
            self.weights[k] = point.weights
