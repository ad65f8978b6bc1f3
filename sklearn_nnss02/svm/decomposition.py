"""SMO over a whole problem: rounds on working sets, fed by a cache of kernel rows."""

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map
from sklearn_nnss02.svm.dual import Dual, Iterate, extremes, slopes
from sklearn_nnss02.svm.gram import THREADED_NANOSECONDS, TILE_ENTRIES, Gram
from sklearn_nnss02.svm.kernels import apply_kernel
from sklearn_nnss02.svm.smo import KernelRows
from sklearn_nnss02.svm.working_set import choose_working_set, improve

_MIN_BATCH, _MAX_BATCH = 32, 256
_GROW = 3
_WS = 1024
_WHOLE_MATRIX_NANOSECONDS = 2.5e5  # a matrix this cheap is not worth computing in batches
_MAX_REFINEMENTS = 4


class RowCache:
    """Rows of the kernel matrix in `dtype`, within `n_bytes`."""

    def __init__(self, gram: Gram, dtype: type, n_bytes: float, n_threads: int) -> None:
        n = len(gram)
        self.gram, self.n_threads = gram, n_threads
        self.points = gram.points(dtype=dtype)
        self.capacity = int(min(n, max(16, n_bytes / (n * np.dtype(dtype).itemsize))))
        values: np.ndarray = np.empty((self.capacity, n), dtype)
        self.rows = KernelRows(values, np.full(n, -1), gram.diagonal())
        self.owner = np.full(self.capacity, -1)
        self.hand = 0
        self.n_computed = 0

    def quotas(self) -> tuple[int, int]:
        """Return how many cached and how many new rows a working set may have.

        Early choices are poor guesses, so batches start small.
        """
        size = min(self.capacity, _WS)
        n_new = min(max(_MIN_BATCH, self.n_computed // _GROW), _MAX_BATCH, max(2, size // 2))
        return (size if size == len(self.gram) else size - n_new), n_new

    def load(self, members: np.ndarray) -> int:
        """Compute the missing rows of `members`, and return their number."""
        missing, slots, self.hand = _assign_slots(members, self.rows.slot, self.owner, self.hand)
        if len(missing) == 0:
            return 0
        gram, batch = self.gram, self.points.take(missing)
        width = max(256, TILE_ENTRIES * 2 // len(missing) // 64 * 64)

        def fill(start: int) -> None:
            columns = self.points.take(slice(start, start + width))
            products = gram.products(batch.values, columns.values)
            products = products.astype(batch.norms.dtype, copy=False)
            apply_kernel(
                gram.kernel, products, batch.norms, columns.norms, self.rows.values, slots, start
            )

        is_long = len(missing) * len(gram) * gram.entry_nanoseconds > THREADED_NANOSECONDS
        thread_map(fill, range(0, len(gram), width), self.n_threads if is_long else 1)
        self.n_computed += len(missing)
        return len(missing)


@jit
def _assign_slots(
    members: np.ndarray, slot: np.ndarray, owner: np.ndarray, hand: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Give each member that lacks a slot the next one, round the clock, that no member holds."""
    pinned = np.empty(len(owner), np.bool_)
    for k in range(len(owner)):
        pinned[k] = False
    for row in members:
        if slot[row] >= 0:
            pinned[slot[row]] = True
    missing, slots = np.empty(len(members), np.intp), np.empty(len(members), np.intp)
    count = 0
    for row in members:
        if slot[row] < 0:
            while pinned[hand]:
                hand = (hand + 1) % len(owner)
            if owner[hand] >= 0:
                slot[owner[hand]] = -1
            owner[hand], slot[row], pinned[hand] = row, hand, True
            missing[count], slots[count] = row, hand
            count += 1
    return missing[:count], slots[:count], hand


class Decomposition:
    """Runs SMO on `point`, in float32 while checks in float64 bear it out."""

    def __init__(
        self, gram: Gram, dual: Dual, point: Iterate, cache_bytes: float, n_threads: int
    ) -> None:
        self.gram, self.dual, self.point = gram, dual, point
        self.cache_bytes, self.n_threads = cache_bytes, n_threads
        self.nanoseconds = 0.0
        self.rounding = gram.rounding()
        self.cache = self._new_cache(np.float32 if self._suits_float32() else np.float64)

    def run(self, tol: float, max_iter: int, budget: float) -> bool:
        """Go on until the float64 violation is within `tol`, and tell whether it is.

        Stop early at `max_iter` steps or `budget` estimated nanoseconds in all.
        """
        if self.cache.rows.values.dtype == np.float32:
            for _ in range(_MAX_REFINEMENTS):
                # Aim a little lower, so that the rounding seldom calls for another pass.
                if not self._iterate(0.95 * tol, max_iter, budget):
                    return False
                if self._correct_doubtful_residuals() <= tol:
                    return True
            del self.cache
            self.cache = self._new_cache(np.float64)
            self.point.residual = exact_residual(self.gram, self.dual, self.point, self.n_threads)
        return self._iterate(tol, max_iter, budget)

    def _new_cache(self, dtype: type) -> RowCache:
        return RowCache(self.gram, dtype, self.cache_bytes, self.n_threads)

    def _suits_float32(self) -> bool:
        """Tell whether float32 has the range, and rounding times C is small beside the target."""
        left, right = self.rounding
        cost = float(np.max(self.dual.upper - self.dual.lower))
        scale = float(np.abs(self.dual.target).max())
        in_range = (
            1e-6 < right.max() < 1e6 and 1e-6 < scale < 1e6 and 1e-12 < self.gram.norms.max() < 1e12
        )
        return in_range and cost * left.mean() * right.mean() < 0.01 * scale

    def _iterate(self, tol: float, max_iter: int, budget: float) -> bool:
        dual, point, cache, n = self.dual, self.point, self.cache, len(self.gram)
        while True:
            raise_if_cancelled()
            working = choose_working_set(
                dual, point.beta, point.residual, cache.rows.slot, *cache.quotas()
            )
            if working.violation <= tol:
                return True
            if point.n_iter >= max_iter or self.nanoseconds >= budget:
                return False
            n_computed = cache.load(working.members)
            n_steps, n_changed = improve(
                dual, point.beta, point.residual, cache.rows, working, tol, max_iter - point.n_iter
            )
            if n_changed == 0:
                return False
            point.n_iter += n_steps
            self.nanoseconds += (
                1e4
                + n_steps * (50 + 0.2 * len(working.members))
                + n * (10 + 0.15 * n_changed + n_computed * self.gram.entry_nanoseconds)
            )

    def _correct_doubtful_residuals(self) -> float:
        """Recompute in float64 the residuals that might be violations, and return the violation."""
        dual, beta, residual = self.dual, self.point.beta, self.point.residual
        left, right = self.rounding
        rise, fall = slopes(dual, beta, residual)
        bias = extremes(rise, fall, dual.has_bias)[2]
        error = left * (right @ np.abs(beta))
        doubtful = np.flatnonzero((rise + error >= bias) | (fall - error <= bias))
        residual[doubtful] = dual.target[doubtful] - self.gram.dot(beta, doubtful, self.n_threads)
        high, low, _ = extremes(*slopes(dual, beta, residual), dual.has_bias)
        return high - low


def exact_residual(gram: Gram, dual: Dual, point: Iterate, n_threads: int) -> np.ndarray:
    return dual.target - gram.dot(point.beta, np.arange(len(gram)), n_threads)
