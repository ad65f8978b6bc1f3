"""Preconditioned conjugate gradients, on arrays of any shape."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy

from sklearn_nnss02._core.threads import raise_if_cancelled

Operator = Callable[[np.ndarray], np.ndarray]


def conjugate_gradient(
    product: Operator,
    precondition: Operator,
    rhs: np.ndarray,
    max_iter: int,
    *,
    reduction: float = 1e-15,
    floor: float = 0.0,
    has_doubts: Callable[[np.ndarray, np.ndarray], bool] = lambda x, r: False,
) -> np.ndarray:
    """Solve A·x = rhs from x = 0, for a positive semi-definite A that is given as a `product`.

    Both operators return new C-ordered float64 arrays. With r the residual and M the
    preconditioner, ½·rᵀMr estimates how far ½·xᵀAx − xᵀ·rhs is above its minimum. The iteration
    stops once that is below `floor`, or its root has shrunk by the factor `reduction`. SciPy's
    `cg` measures the plain norm of r, which depends on the units of the unknowns.

    The estimate overlooks directions whose curvature M overrates. While the caller `has_doubts`
    about x and r, the iteration therefore goes on, for up to three more digits.
    """
    solution, residual = np.zeros(rhs.shape), np.array(rhs, dtype=float, order="C")
    direction = precondition(residual)
    size = np.vdot(residual, direction)
    goal = max(size * reduction**2, 2 * floor)
    for _ in range(max_iter):
        raise_if_cancelled()
        image = product(direction)
        curvature = np.vdot(direction, image)
        if curvature <= 0:
            break
        _add_multiple(solution, size / curvature, direction)
        _add_multiple(residual, -size / curvature, image)
        downhill = precondition(residual)
        size, previous_size = np.vdot(residual, downhill), size
        if size <= goal * 1e-6 or (size <= goal and not has_doubts(solution, residual)):
            break
        _add_multiple(downhill, size / previous_size, direction)
        direction = downhill
    return solution


def _add_multiple(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    daxpy(source.reshape(-1), target.reshape(-1, copy=False), a=factor)
