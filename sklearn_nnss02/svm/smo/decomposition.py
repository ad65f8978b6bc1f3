"""SMO over a whole problem, as rounds on working sets.

A round needs the kernel within its working set, and between that set and all other rows. Both come
from a cache of whole rows while it pays. Otherwise only the first is held, which leaves room for a
far larger working set, and the second is computed as it is used.
"""

import math
from collections.abc import Callable

import numpy as np

from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.svm.dual import TINY_ROWS, Dual, Iterate, extremes, slopes
from sklearn_nnss02.svm.kernels.functions import float32_error, typed
from sklearn_nnss02.svm.kernels.gram import DenseGram, Gram
from sklearn_nnss02.svm.smo.compiled_rounds import DenseSource, run_rounds
from sklearn_nnss02.svm.smo.row_cache import RowCache
from sklearn_nnss02.svm.smo.steps import MAX_WORKING_SET, padded
from sklearn_nnss02.svm.smo.working_set import WorkingSet, batch_size, choose_working_set, improve

SLOW_STEPS_PER_ROW = 50  # a well-conditioned problem needs far fewer
# Up to these sizes a round is too short for Python, and too short to share between threads.
_COMPILED_ROWS, _COMPILED_ROW_NANOSECONDS = 2560, 3e4
_MAX_REFINEMENTS = 4
# An entry that costs less than this is quicker to compute again than to put in fresh memory,
_CHEAP_ENTRY_NANOSECONDS = 1.5
# and allocators hand out blocks up to this size without asking the system.
_RECYCLED_BYTES = 30 * 2**20
_RECYCLED_SIDE = math.isqrt(_RECYCLED_BYTES // 4)
_MIN_CACHED_ROWS = 1024


class Decomposition:
    """Runs SMO on `point`, in float32 for as long as checks in float64 bear it out."""

    def __init__(
        self, gram: Gram, dual: Dual, point: Iterate, cache_bytes: float, n_threads: int
    ) -> None:
        self.gram, self.dual, self.point = gram, dual, point
        self.cache_bytes, self.n_threads = cache_bytes, n_threads
        self.nanoseconds = 0.0  # estimated from the work done
        self.n_free = self.n_admitted = 0
        self.rounding = float32_error(gram.kernel, gram.norms, gram.width)
        self.drift = 0.0  # the weight of rounding errors that later steps do not cancel
        self._start(np.float32 if len(gram) > TINY_ROWS and self._suits_float32() else np.float64)

    def run(self, tol: float, max_iter: int, should_stop: Callable[[], bool]) -> bool:
        """Go on until the float64 violation is within `tol`, and tell whether it is.

        Stop early at `max_iter` steps or if `should_stop()` before a round.
        """
        if self.dtype is np.float32:
            for _ in range(_MAX_REFINEMENTS):
                # Aim a little lower, so that the rounding seldom calls for another pass.
                if not self._iterate(0.95 * tol, max_iter, should_stop):
                    break
                if self._correct_doubtful_residuals() <= tol:
                    return True
            if should_stop() or self.point.n_iter >= max_iter:
                return False
            self._start(np.float64)
            self.point.residual = exact_residual(self.gram, self.dual, self.point, self.n_threads)
        return self._iterate(tol, max_iter, should_stop)

    def _suits_float32(self) -> bool:
        """Tell whether float32 has the range, and rounding times C is small beside the target."""
        left, right = self.rounding
        scale = np.abs(self.dual.target).max()
        in_range = all(1e-8 < size < 1e8 for size in (scale, right.max(), self.gram.norms.max()))
        cost = (self.dual.upper - self.dual.lower).max()
        return in_range and cost * left.sum() * right.sum() < 0.01 * scale * len(left) ** 2

    def _start(self, dtype: type) -> None:
        n, itemsize = len(self.gram), np.dtype(dtype).itemsize
        is_cheap = self.gram.entry_nanoseconds < _CHEAP_ENTRY_NANOSECONDS
        n_bytes = min(self.cache_bytes, _RECYCLED_BYTES) if is_cheap else self.cache_bytes
        capacity = int(min(n, n_bytes / itemsize / padded(n)))
        self.dtype = dtype
        self.cache: RowCache | None = None
        self.memory: np.ndarray = np.empty(0, dtype)
        self.at_hand = np.full(n, -1)
        if capacity >= min(n, _MIN_CACHED_ROWS):
            require_memory(capacity * padded(n) * itemsize, "The kernel cache", "Lower cache_size.")
            self.cache = RowCache(self.gram, np.empty(capacity * padded(n), dtype), self.n_threads)
            self.at_hand = self.cache.rows.slot
        self.max_size = int(min(max(64, math.sqrt(self.cache_bytes / itemsize)), MAX_WORKING_SET))

    def _iterate(self, tol: float, max_iter: int, should_stop: Callable[[], bool]) -> bool:
        self._run_compiled_rounds(tol, max_iter)
        while True:
            raise_if_cancelled()
            working = self._choose()
            if working.violation <= tol:
                return True
            if should_stop() or self.point.n_iter >= max_iter:
                return False
            run_round = self._cached_round if self.cache else self._uncached_round
            n_steps, n_changed = run_round(working, tol, max_iter - self.point.n_iter)
            self.point.n_iter += n_steps
            self.nanoseconds += (
                2e4 + 10 * len(self.gram) + n_steps * (50 + len(working.members) / 4)
            )
            if n_changed == 0:
                return False

    def _run_compiled_rounds(self, tol: float, max_iter: int) -> None:
        """Take a small problem as far as a well-conditioned one needs to go."""
        gram, cache, point, n = self.gram, self.cache, self.point, len(self.gram)
        is_small = n <= _COMPILED_ROWS and n * gram.entry_nanoseconds <= _COMPILED_ROW_NANOSECONDS
        source: DenseSource | None = None
        if not (is_small and cache and cache.capacity == n):
            return
        if n <= TINY_ROWS:
            cache.load(np.arange(n))
        elif isinstance(gram, DenseGram) and self.dtype is np.float32:
            source = (typed(gram.kernel), *cache.points, cache.clock)
        else:
            return
        limit = min(max_iter, SLOW_STEPS_PER_ROW * n) - point.n_iter
        n_steps = run_rounds(self.dual, point.beta, point.residual, cache.rows, source, tol, limit)
        point.n_iter += n_steps
        self.nanoseconds += n_steps * (100 + n / 8)

    def _choose(self) -> WorkingSet:
        n = len(self.gram)
        if self.cache and self.cache.capacity < n and self.n_free > 0.6 * self.cache.capacity:
            self.cache = None
        size = min(self.cache.capacity, self.max_size) if self.cache else self.max_size
        n_new = batch_size(self.n_admitted)
        if self.gram.entry_nanoseconds > 2 * _CHEAP_ENTRY_NANOSECONDS:
            n_new = -(-n_new // 64) * 64  # products are quickest in whole tiles
        if not self.cache:  # a round is dearer, but a wasted row is not
            n_new = max(2 * n_new, self.n_free // 4)
        n_new = min(n_new, size // 2)
        working = choose_working_set(
            self.dual, self.point.beta, self.point.residual, self.at_hand, size, n_new
        )
        self.n_free = working.n_free
        self.n_admitted += n_new
        return working

    def _cached_round(self, working: WorkingSet, tol: float, max_steps: int) -> tuple[int, int]:
        assert self.cache
        point, rows, n = self.point, self.cache.rows, len(self.gram)
        n_computed = self.cache.load(working.members)
        n_steps, n_changed = improve(
            self.dual, point.beta, point.residual, rows, working, tol, max_steps
        )
        self.nanoseconds += n * (n_changed / 6 + n_computed * self.gram.entry_nanoseconds)
        return n_steps, n_changed

    def _uncached_round(self, working: WorkingSet, tol: float, max_steps: int) -> tuple[int, int]:
        members, point, n = working.members, self.point, len(self.gram)
        size = len(members)
        if len(self.memory) < size * padded(size):
            side = min(n, self.max_size, _RECYCLED_SIDE if size <= _RECYCLED_SIDE else n)
            self.memory = np.empty(side * padded(side), self.dtype)
        local = RowCache(self.gram.take(members), self.memory, self.n_threads)
        everyone = np.arange(size)
        local.load(everyone)
        beta = point.beta[members]
        n_steps, n_changed = improve(
            self.dual.take(members), beta, point.residual[members], local.rows,
            working._replace(members=everyone), tol, max_steps,
        )  # fmt: skip
        change = np.zeros(n)
        change[members] = beta - point.beta[members]
        point.beta[members] = beta
        point.residual -= self.gram.dot(change, np.arange(n), self.n_threads, self.dtype)
        self.drift += self.rounding[1] @ np.abs(change)
        self.at_hand = np.full(n, -1)
        self.at_hand[members] = 0
        self.nanoseconds += (size**2 + n * n_changed) * self.gram.entry_nanoseconds
        return n_steps, n_changed

    def _correct_doubtful_residuals(self) -> float:
        """Recompute in float64 the residuals that might be violations, and return the violation."""
        dual, beta, residual = self.dual, self.point.beta, self.point.residual
        left, right = self.rounding
        rise, fall = slopes(dual, beta, residual)
        bias = extremes(rise, fall, dual.has_bias)[2]
        error = left * max(right @ np.abs(beta), self.drift)
        doubtful = np.flatnonzero((rise + error >= bias) | (fall - error <= bias))
        residual[doubtful] = dual.target[doubtful] - self.gram.dot(beta, doubtful, self.n_threads)
        high, low, _ = extremes(*slopes(dual, beta, residual), dual.has_bias)
        return high - low


def exact_residual(gram: Gram, dual: Dual, point: Iterate, n_threads: int) -> np.ndarray:
    return dual.target - gram.dot(point.beta, np.arange(len(gram)), n_threads)
