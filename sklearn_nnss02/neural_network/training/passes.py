"""Passes over the training data: the buffers, tasks and threads of the compiled loop."""

from contextlib import nullcontext
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from sklearn_nnss02._core.affine import csr_arrays
from sklearn_nnss02._core.jit import readonly
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.products import panel_size
from sklearn_nnss02._core.threads import ThreadTrial, raise_if_cancelled, thread_count, thread_map
from sklearn_nnss02.neural_network.activations import ACTIVATIONS
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.training.backprop import run_steps
from sklearn_nnss02.neural_network.training.job import Model, Noise, Plan, Rows, Rule
from sklearn_nnss02.neural_network.training.noise import PROBE_SIZE

# Work is counted in weights × rows. Updating a weight costs as much as this many rows.
_UPDATE_ROWS = 32
# Threads can gain on steps of about 20 µs and more, and on calls of half a millisecond.
_THREADED_STEP, _THREADED_CALL = 5 * 10**5, 10**7
# They gain on any machine from steps of about 50 µs. Below that, a trial decides.
_SURELY_THREADED_STEP = 3 * 10**6
# About a millisecond, which is less than the time for which a scheduler parks a thread.
_SPINS = 2**21
# A call returns to Python, where Ctrl-C is heard, after about a tenth of a second.
_CALL = 4 * 10**9
# Parts and blocks are whole tiles of the matrix product.
_TILE = 8
# The weights of a block, whose gradient and moments then fit the first-level cache or nearly.
_BLOCK_VALUES = 2**12
# Every block of a sparse first layer scans the whole batch, so there are few of them.
_SPARSE_BLOCKS = 16
# From this density on, dense products of expanded rows are sooner done than sparse ones.
_EXPANDED_DENSITY = 0.1


class Passes:
    """Runs an update rule over the rows of `samples`, changing `network` in place."""

    def __init__(
        self,
        network: Network,
        samples: Samples,
        batch_size: int,
        *,
        alpha: float,
        dropout: float,
        curvature: float,
    ) -> None:
        X, sizes, dtype = samples.X, network.sizes, network.parameters.dtype
        self.model = Model(
            np.array(sizes),
            np.array([0, *accumulate((n_in + 1) * n_out for n_in, n_out in pairwise(sizes))]),
            network.parameters,
            network.mask[:0] if network.mask.all() else network.mask,
            ACTIVATIONS[network.activation],
            network.loss,
            float(alpha),
        )
        probe_sizes = (PROBE_SIZE * _spreads(X) if curvature else np.empty(0)).astype(dtype)
        is_noisy = dropout or curvature
        self.noise = Noise(float(dropout), float(curvature), probe_sizes) if is_noisy else None
        self.rows = _rows(samples, dtype)
        is_thin = sparse.issparse(X) and X.nnz < _EXPANDED_DENSITY * X.shape[0] * X.shape[1]
        self.step_work = len(network.parameters) * (batch_size + _UPDATE_ROWS)
        self.least_shared_rows = (
            _THREADED_CALL * batch_size / self.step_work
            if self.step_work > _THREADED_STEP
            else np.inf
        )
        self.plan = self._plan(sizes, batch_size, 3 if curvature else 1, is_thin and not curvature)
        self.n_tasks = -(-batch_size // self.plan.part_size) + len(self.plan.blocks)
        self.scratch = np.empty(_scratch_size(sizes, self.plan), dtype)
        self.trial = ThreadTrial()

    def _plan(self, sizes: list[int], batch_size: int, n_copies: int, stays_sparse: bool) -> Plan:
        capacity, dtype = n_copies * batch_size, self.model.parameters.dtype
        widths = [0 if stays_sparse else sizes[0], *sizes[1:]]
        *level_starts, size = (0, *accumulate(capacity * width for width in widths))
        require_memory(2 * size * dtype.itemsize, "A batch", "Lower batch_size.")
        # The cut depends on the sizes alone, so that the result is the same on any machine.
        is_shared = len(self.rows.weight) > self.least_shared_rows
        n_parts = max(2, min(batch_size // 48, self.step_work // 10**6)) if is_shared else 1
        part_size = min(_whole_tiles(batch_size / n_parts), 256)
        return Plan(
            batch_size,
            part_size,
            _SPINS + self.step_work // 8,
            n_copies,
            stays_sparse,
            _blocks(sizes, stays_sparse),
            np.array(level_starts),
            np.empty(size, dtype),
            np.empty(size, dtype),
            np.ones(capacity, dtype),
        )

    def run(self, rule: Rule, order: np.ndarray, seed: int, first_step: int) -> float:
        """Make a step for each batch of `order`, and return the total of `run_steps`."""
        batch_size, totals = self.plan.batch_size, np.zeros(self.n_tasks)
        n_steps = max(1, _CALL // self.step_work)
        for start in range(0, len(order), n_steps * batch_size):
            raise_if_cancelled()
            rows, step = order[start : start + n_steps * batch_size], start // batch_size
            is_large = len(rows) > self.least_shared_rows
            n_threads = min(thread_count(), self.n_tasks - len(self.plan.blocks)) if is_large else 1
            counters = np.zeros((3, 16), np.int64)  # a cache line apart
            inputs = (self.model, self.noise, self.rows, self.plan, rule)
            arguments = (*inputs, rows, seed, first_step + step)
            if n_threads == 1:
                run_steps(*arguments, counters, totals, self.scratch)
                continue
            is_sure = self.step_work > _SURELY_THREADED_STEP
            with nullcontext(True) if is_sure else self.trial.timing(len(rows)) as is_threaded:
                scratches = [
                    np.empty_like(self.scratch) for _ in range(n_threads - 1) if is_threaded
                ]
                counters[2] = -len(scratches)
                work = partial(run_steps, *arguments, counters, totals)
                thread_map(work, [self.scratch, *scratches])
        return sum(totals.tolist())


def _rows(samples: Samples, dtype: np.dtype) -> Rows:
    X, target, weight = samples.X, readonly(samples.target), readonly(samples.weight)
    if sparse.issparse(X):
        return Rows(readonly(np.empty((0, 0), dtype)), *csr_arrays(X, dtype), target, weight)
    values, indices, indptr = (readonly((), kind) for kind in (dtype, np.int32, np.int64))
    return Rows(readonly(X), values, indices, indptr, target, weight)


def _spreads(X: Any) -> np.ndarray:
    return np.sqrt(mean_variance_axis(X, 0)[1]) if sparse.issparse(X) else X.std(0, dtype=float)


def _whole_tiles(n_rows: float) -> int:
    return _TILE * int(-(-n_rows // _TILE))


def _blocks(sizes: list[int], stays_sparse: bool) -> np.ndarray:
    blocks = []
    for layer, (n_in, n_out) in enumerate(pairwise(sizes)):
        height = _whole_tiles(_BLOCK_VALUES / n_out)
        if layer == 0 and stays_sparse:
            height = max(height, n_in // _SPARSE_BLOCKS + 1)
        blocks += [(layer, *span) for span in pairwise([*range(0, n_in, height), n_in, n_in + 1])]
    return np.array(blocks)


def _scratch_size(sizes: list[int], plan: Plan) -> int:
    """A task keeps there two copies of a block's gradient, a layer, or a few copies of a level."""
    return max(
        *(2 * (high - low) * sizes[layer + 1] for layer, low, high in plan.blocks.tolist()),
        *(n_in * n_out for n_in, n_out in pairwise(sizes[1:])),
        *(panel_size.py_func(plan.batch_size * plan.n_copies, *layer) for layer in pairwise(sizes)),
        4 * plan.part_size * max(sizes[1:]),
    )
