"""Rounds of SMO in one compiled call, for problems whose whole kernel matrix fits the cache.

Their rounds are so short that Python's overhead, and its lock between threads, would dominate.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.svm.dual import Dual
from sklearn_nnss02.svm.kernels.functions import TypedKernel, apply_kernel
from sklearn_nnss02.svm.smo.row_cache import Clock, assign_slots, store_block
from sklearn_nnss02.svm.smo.steps import KernelRows
from sklearn_nnss02.svm.smo.working_set import batch_size, choose_working_set, improve

DenseSource = tuple[TypedKernel, np.ndarray, np.ndarray, Clock]  # with the points and their norms


@jit
def run_rounds(
    dual: Dual,
    beta: np.ndarray,
    residual: np.ndarray,
    rows: KernelRows,
    source: DenseSource | None,
    tol: float,
    max_steps: int,
) -> int:
    """Optimise in place and return the steps taken. Without a `source`, `rows` must be complete."""
    n_steps = n_admitted = 0
    while n_steps < max_steps:
        n_new = batch_size(n_admitted)
        working = choose_working_set(dual, beta, residual, rows.slot, len(beta), n_new)
        if working.violation <= tol:
            break
        if source is not None:
            _load(source, rows, working.members)
        taken, n_changed = improve(dual, beta, residual, rows, working, tol, max_steps - n_steps)
        n_steps, n_admitted = n_steps + taken, n_admitted + n_new
        if n_changed == 0:
            break
    return n_steps


@jit(inline="always")
def _load(source: DenseSource, rows: KernelRows, members: np.ndarray) -> None:
    kernel, points, norms, clock = source
    missing, slots = assign_slots(members, rows.slot, clock)
    if len(missing) == 0:
        return
    batch = np.empty((len(missing), points.shape[1]), points.dtype)
    batch_norms = np.empty(len(missing), points.dtype)
    for i in range(len(missing)):
        point, batch_norms[i] = points[missing[i]], norms[missing[i]]
        for k in range(len(point)):
            batch[i, k] = point[k]
    block = np.empty((len(missing), len(points)), points.dtype)
    np.dot(batch, points.T, block)
    apply_kernel(kernel, block, batch_norms, norms)
    store_block(block, rows.values, slots, np.intp(0), len(points))
