"""Passes over the classifier's rows: their parts, buffers and threads."""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import readonly
from sklearn_nnss02._core.simd import VECTOR_BYTES
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map
from sklearn_nnss02.glm.classification.crew import CURVATURE, EXACT_LOSS, LOSS, Crew
from sklearn_nnss02.glm.classification.kernels import (
    MOST_TILE_ROWS,
    Job,
    curvature_pass,
    loss_pass,
    sparse_rows,
)
from sklearn_nnss02.glm.classification.rounding import in_float32, in_int16

# A tile stays in the second-level cache, and has enough rows to repay adding up its gradient.
_TILE_VALUES, _LEAST_TILE_ROWS = 2**15, 16
# In nanoseconds: less does not repay waking a thread, and more would keep Ctrl-C waiting.
THREADED_COST, _LONGEST_CALL = 5e5, 1e8
# Passes between these costs gain from threads that stay awake.
_LEAST_CREW_COST, _MOST_CREW_COST = 7e4, 1e7
_MAX_THREADS = 8
# From here on, float32 rows come from memory, or nearly so, and int16 ones repay their copy.
_UNCACHED_VALUES = 4e6


class Passes:
    """Runs kernels over the rows of X, in parts whose results are added up in a fixed order.

    `expected` has the probabilities at the last loss. `cost` is the rough time of one pass in
    float32, in nanoseconds. Costs choose among routes, and are formulas, not measurements, so that
    the result does not depend on the machine.
    """

    def __init__(self, X: Any, labels: np.ndarray, weight: np.ndarray, n_outputs: int) -> None:
        n_rows, self.n_columns = X.shape
        self.is_sparse = sparse.issparse(X)
        self.expected, self.mean_weight = np.empty((n_outputs, n_rows)), float(weight.mean())
        per_value = 1.5 + 0.15 * n_outputs if self.is_sparse else 0.15 + 0.025 * n_outputs
        self.cost = 3e4 + per_value * X.size + 3 * n_outputs * n_rows
        height = _TILE_VALUES // (n_outputs + (0 if self.is_sparse else self.n_columns)) // 16 * 16
        height = min(max(height, _LEAST_TILE_ROWS), MOST_TILE_ROWS)
        self._by_row = labels, weight / self.mean_weight, self.expected, height
        self._units: np.ndarray | None = None  # of the columns, if X is in integers
        self._crew: Crew | None = None
        self._job = self._plan(sparse_rows(X) if self.is_sparse else readonly(X), np.float64)

    @property
    def dtype(self) -> np.dtype:
        """The precision of the arithmetic."""
        return self._job.weights.dtype

    def _plan(self, X: Any, dtype: type) -> Job:
        (n_outputs, n_rows), width = self.expected.shape, self.n_columns + 1
        # Each part returns a whole gradient, which must stay small beside the part itself.
        wanted = max(2 * (self.cost / THREADED_COST) ** 0.5, 2 * (self.cost > _LEAST_CREW_COST))
        worthwhile = min(wanted, self.cost / (n_outputs * width))
        count = 2 ** int(np.log2(np.clip(worthwhile, 1, _MAX_THREADS)))
        count = min(max(count, int(self.cost / _LONGEST_CALL)), n_rows)
        bounds = n_rows * np.arange(count + 1) // count
        weights = np.zeros((width, n_outputs), dtype)
        # With the room that `scatter_row` needs.
        results = np.empty((count, weights.size + VECTOR_BYTES), dtype)
        return Job(X, *self._by_row, bounds, weights, np.zeros(count), results)

    def rough(self, squares: np.ndarray) -> "Passes":
        """Return the same passes in float32, over a rounded X. They share `expected`.

        `squares` are the mean squares of the columns.
        """
        twin, X = copy(self), self._job.X
        may_count = len(self.expected) == 1 and not self.is_sparse and X.size > _UNCACHED_VALUES
        if may_count and (counted := in_int16(X, squares[: self.n_columns])):
            X, twin._units = counted[0], np.append(counted[1], 1.0)[: len(squares)]
        else:
            X = in_float32(X)
        twin._job = self._plan(X, np.float32)
        if _LEAST_CREW_COST < self.cost < _MOST_CREW_COST:
            twin._crew = self._crew = Crew(twin._job, self._job, self.cost)
        return twin

    def loss(self, maps: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the summed log-loss and its gradient."""
        gradient = self._run(True, maps, self.mean_weight)
        return self.mean_weight * sum(self._job.values.tolist()), gradient

    def curvature(self, maps: np.ndarray) -> np.ndarray:
        """Return the product of `maps` with the Hessian at the last loss."""
        size = np.abs(maps).max() or 1.0  # keeps the logits in float32's range
        return self._run(False, maps / size, size * self.mean_weight)

    def _run(self, is_loss: bool, maps: np.ndarray, factor: float) -> np.ndarray:
        job, width = self._job, maps.shape[1]
        job.weights[:width] = maps.T if self._units is None else (maps * self._units).T

        def run(part: int) -> None:
            raise_if_cancelled()
            (loss_pass if is_loss else curvature_pass)(job, part)

        if self._crew and self.dtype == np.float32:
            self._crew.run(LOSS if is_loss else CURVATURE)
        elif self._crew and is_loss:
            self._crew.run(EXACT_LOSS)
        elif 2 * self.cost > THREADED_COST:  # as it is in float64
            thread_map(run, range(len(job.results)))
        else:
            for part in range(len(job.results)):
                run(part)
        total = job.results[0, : job.weights.size]
        for part in range(1, len(job.results)):
            total += job.results[part, : len(total)]
        by_output = total.reshape((len(maps), -1), order="F" if self.is_sparse else "C")
        scale = factor if self._units is None else factor * self._units
        return np.multiply(by_output[:, :width], scale, dtype=np.float64, order="C")
