"""The kernel matrix as an interior-point method needs it: dense, or as a low-rank product."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack

from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.svm.kernels.functions import LINEAR, POLY
from sklearn_nnss02.svm.kernels.gram import Gram

Solve = Callable[[np.ndarray], np.ndarray]
_EPS = np.finfo(float).eps
_TILE_ROWS = 2048


class IndefiniteKernelError(ValueError):
    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The kernel matrix is not positive semidefinite, which solver='cvxopt' needs. "
            "Use solver='smo' or 'auto', or another kernel."
        )


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Factor a symmetric matrix in place. cvxopt takes the ArithmeticError as a sign to stop."""
    raise_if_cancelled()
    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise ArithmeticError
    return factor


def cholesky_solver(matrix: np.ndarray) -> Solve:
    factor = _cholesky(matrix)
    return lambda b: blas.dtrsv(factor, blas.dtrsv(factor, b, lower=True), lower=True, trans=1)


class DenseHessian:
    def __init__(self, K: np.ndarray) -> None:
        self.K, self._work = K, np.empty_like(K)
        self.diagonal = K.diagonal()
        self._floor = 16 * _EPS * math.sqrt(len(K)) * np.abs(self.diagonal)

    def dot(self, vector: np.ndarray) -> np.ndarray:
        return blas.dsymv(1.0, self.K.T, vector)

    def block(self, rows: np.ndarray) -> np.ndarray:
        return self.K[np.ix_(rows, rows)]

    def solver(self, diagonal: np.ndarray) -> Solve:
        """Return a solver for K + diag(`diagonal`), which is good until the next is made."""
        np.copyto(self._work, self.K)
        self._work.flat[:: len(self.K) + 1] += diagonal + self._floor
        return cholesky_solver(self._work)

    def make_semidefinite(self) -> None:
        """Lift a matrix that is indefinite by rounding, as from float32, and refuse a worse one."""
        n, size = len(self.K), np.abs(self.K).max() + np.finfo(float).tiny
        for shift in size * math.sqrt(n) * np.array([1e-14, 1e-11, 1e-9, 2e-7]):
            try:
                self.solver(np.full(n, shift))
            except ArithmeticError:
                continue
            self.K.flat[:: n + 1] += shift
            return
        raise IndefiniteKernelError


class LowRankHessian:
    """K = F·Fᵀ."""

    def __init__(self, F: np.ndarray) -> None:
        self.F = F
        self.diagonal = np.vecdot(F, F)

    def dot(self, vector: np.ndarray) -> np.ndarray:
        return self.F @ (vector @ self.F)

    def block(self, rows: np.ndarray) -> np.ndarray:
        part = self.F[rows]
        return part @ part.T

    def solver(self, diagonal: np.ndarray) -> Solve:
        """Return a solver for K + diag(`diagonal`).

        Woodbury's identity loses digits on rows whose diagonal is tiny, as that of the few free
        variables becomes. Those rows are solved for directly, through their Schur complement.
        """
        F, rank = self.F, self.F.shape[1]
        diagonal = diagonal + 16 * _EPS * self.diagonal
        n_direct = min(2 * rank + 64, len(F) - 1)
        direct = np.argpartition(-self.diagonal / diagonal, n_direct)[:n_direct]
        inverse = 1 / diagonal
        inverse[direct] = 0
        core, roots = np.eye(rank), np.sqrt(inverse)[:, None]
        for start in range(0, len(F), _TILE_ROWS):
            part = F[start : start + _TILE_ROWS] * roots[start : start + _TILE_ROWS]
            core += part.T @ part
        root = _cholesky(core)
        whitened = blas.dtrsm(1.0, root, F[direct].T, lower=True)
        solve_direct = cholesky_solver(whitened.T @ whitened + np.diag(diagonal[direct]))

        def solve(b: np.ndarray) -> np.ndarray:
            partial = blas.dtrsv(root, (inverse * b) @ F, lower=True)
            x_direct = solve_direct(b[direct] - partial @ whitened)
            weights = blas.dtrsv(root, partial + whitened @ x_direct, lower=True, trans=1)
            x = inverse * (b - F @ weights)
            x[direct] = x_direct
            return x

        return solve


Hessian = DenseHessian | LowRankHessian


def rank_bound(gram: Gram) -> float:
    """Return the dimension of the kernel's feature space, or infinity if it is unknown."""
    kind, _, coef0, degree = gram.kernel
    if not gram.is_semidefinite or kind not in (LINEAR, POLY):
        return math.inf
    return math.comb(gram.n_features + degree - (coef0 == 0), degree)


def low_rank_factor(gram: Gram, max_rank: int) -> np.ndarray | None:
    """Return F with K = F·Fᵀ to rounding, or None if that is not sure to fit `max_rank` columns."""
    rank = rank_bound(gram)
    if rank > max_rank:
        return None
    if gram.is_linear:
        return gram.dense_rows()
    points = gram.points()
    # Pivoted Cholesky: each column accounts for the row that is worst explained so far.
    columns, diagonal = np.zeros((int(rank), len(gram))), gram.diagonal()
    unexplained = diagonal.copy()
    for k in range(len(columns)):
        raise_if_cancelled()
        unexplained[unexplained <= 4 * (k + 1) * _EPS * diagonal] = 0
        pivot = int(unexplained.argmax())
        if unexplained[pivot] == 0:
            return columns[: max(k, 1)].T
        row = gram.block(points.take(slice(pivot, pivot + 1)), points)[0]
        columns[k] = (row - columns[:k, pivot] @ columns[:k]) / math.sqrt(unexplained[pivot])
        unexplained -= columns[k] ** 2
    return columns.T
