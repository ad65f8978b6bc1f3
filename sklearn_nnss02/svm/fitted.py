"""What a fitted machine does with new rows."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.tiles import map_tiles
from sklearn_nnss02._core.validation import check_predict_input, require_finite, to_dense
from sklearn_nnss02.objective import Objective
from sklearn_nnss02.svm.base import KernelMachine
from sklearn_nnss02.svm.expansion import Expansion, group_sums, is_split_by_vectors
from sklearn_nnss02.svm.kernels.functions import Kernel
from sklearn_nnss02.svm.kernels.gram import THREADED_NANOSECONDS
from sklearn_nnss02.svm.rounded import RoundedExpansion

_TILE_ROWS = 256
_FLOAT32_ROWS, _FLOAT32_NANOSECONDS = 40, 3e5  # the least work that repays rounding the model
# The bound on float32's error is at least this many times the error itself.
_SLACK = 2

# Maps the machines' values, a column for each, to what a method returns.
Finish = Callable[[np.ndarray], np.ndarray]
# Maps float32's sums, and their errors by row and by machine, to the same, or to NaN if in doubt.
Judge = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class FittedMachine(KernelMachine):
    """Base class of `KernelSVC` and `KernelSVR`."""

    def _check_new_data(self, X: Any) -> Any:
        if callable(self.kernel) and not hasattr(self, "n_features_in_"):
            check_is_fitted(self)
            return X
        # Under a named kernel `_decide` looks for NaN and infinity, which float32 leaves in doubt.
        is_given = vars(self).get("_kernel_parameters") is None
        return check_predict_input(self, X, ensure_all_finite=is_given, **self._sparse_option())

    def _decide(self, X: Any, finish: Finish) -> np.ndarray:
        """Return `finish` of the machines' values on checked X, which have a column per machine."""
        if self._kernel_parameters is not None:
            require_finite(self, X)
        if self._coef is not None:
            return self._map_tiles(
                lambda rows: finish(_finite(to_dense(rows @ self._coef.T) + self.intercept_)), X
            )
        sums: Callable[[Any], np.ndarray]
        if self._kernel_parameters is None:
            X, sums = self._given_kernel(X), self._given_sums
        else:
            sums = self._expansion().sums
        return self._map_tiles(
            lambda rows: finish(_finite(self._join(sums(rows)) + self.intercept_)), X
        )

    def _decide_within_tol(self, X: Any, finish: Finish) -> np.ndarray:
        """Do `_decide`, but for float32 rows in float32 as far as that stays within `tol`."""
        if not (self._repays_float32(X) and X.dtype == np.float32):
            return self._decide(X, finish)
        model, limit = self._rounded_expansion(), _SLACK * self.tol
        if not model.usual_error * self._join(model.mass).max() < limit:
            return self._decide(X, finish)

        def judge(sums: np.ndarray, row_error: np.ndarray, machine_error: np.ndarray) -> np.ndarray:
            result = finish(self._join(sums) + self.intercept_)
            is_close = row_error * machine_error.max() < limit
            result[~(is_close & self._is_clear(sums, row_error, machine_error))] = np.nan
            return result

        return self._try_float32(X, model, judge, finish)

    def _try_float32(
        self, X: Any, model: RoundedExpansion, judge: Judge, finish: Finish
    ) -> np.ndarray:
        """Return what `judge` makes of the rounded model's sums, and `_decide` where it doubts."""
        machine_error = self._join(model.mass)[0]
        result = self._map_tiles(lambda rows: judge(*model.sums_and_errors(rows), machine_error), X)
        doubtful = np.flatnonzero(~np.isfinite(result.reshape(len(result), -1)[:, 0]))
        if len(doubtful):
            result[doubtful] = self._decide(X[doubtful], finish)
        return result

    def _is_clear(self, sums: np.ndarray, row_error: np.ndarray, machine_error: np.ndarray) -> Any:
        """Tell which rows' predictions such errors cannot overturn."""
        return True

    def _repays_float32(self, X: Any) -> bool:
        is_dense_kernel = self._coef is None and len(self._centre) > 0 and len(self.support_) > 0
        return (
            is_dense_kernel
            and 1e-40 < self.gamma_ < 1e40
            and (X.shape[0] >= _FLOAT32_ROWS or self.support_vectors_.dtype == np.float32)
            and X.shape[0] * self._row_nanoseconds > _FLOAT32_NANOSECONDS
        )

    def _rounded_expansion(self) -> RoundedExpansion:
        with np.errstate(over="ignore", invalid="ignore"), serial_blas():  # leaves rows in doubt
            return RoundedExpansion(self._expansion())

    def _expansion(self) -> Expansion:
        return Expansion(
            Kernel(*self._kernel_parameters), self.support_vectors_, self._centre,
            self._support_norms, self.dual_coef_.T, self._support_bounds, self.n_jobs,
        )  # fmt: skip

    def _given_sums(self, K: np.ndarray) -> np.ndarray:
        return group_sums(lambda part: K[:, part], len(K), self.dual_coef_.T, self._support_bounds)

    @property
    def _support_bounds(self) -> np.ndarray:
        return np.array([0, *accumulate(self.n_support_.tolist())])

    @property
    def _row_nanoseconds(self) -> float:
        """Return the rough cost of deciding one row."""
        if self._coef is not None:
            return 0.1 * self._coef.size + len(self.intercept_)
        n_products = self.dual_coef_.size + self.support_vectors_.size
        return 0.5 * len(self.support_) + 0.02 * n_products + len(self.intercept_)

    def _map_tiles(self, function: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        """Apply `function` to X a few rows at a time, and join the results."""
        n_rows, cost = X.shape[0], self._row_nanoseconds
        height = min(max(_TILE_ROWS, int(1e5 / (1 + cost))), 2**20 // len(self.intercept_) or 1)
        is_long = n_rows * cost > THREADED_NANOSECONDS
        if is_long and self._coef is None:
            is_long = not is_split_by_vectors(n_rows, self.support_vectors_, len(self.dual_coef_))

        def quietly(rows: Any) -> np.ndarray:
            with np.errstate(over="ignore", invalid="ignore"):  # callers check the result
                return function(rows)

        return map_tiles(quietly, X, height, is_long, self.n_jobs)

    def _given_kernel(self, X: Any) -> np.ndarray:
        """Return the kernel between X and the support vectors."""
        if self._callable_rows is None:
            return X.take(self.support_, axis=1)
        shape = (X.shape[0] if hasattr(X, "shape") else len(X), len(self.support_))
        return self._call_kernel(X, self._callable_rows, shape) if shape[1] else np.empty(shape)

    def _join(self, sums: np.ndarray) -> np.ndarray:
        """Turn the sums over each group of support vectors into w·φ(x) for each machine."""
        return sums[0]

    def _objective(self, loss: float) -> Objective:
        # The solver's own figure rests partly on float32, but needs no kernel values.
        is_given = self._kernel_parameters is None or len(self.support_) == 0
        penalty = (self._squared_norm if is_given else self._exact_squared_norm()) / 2
        return Objective(float(loss), penalty, float(loss) + penalty / self._cost)

    def _exact_squared_norm(self) -> float:
        if self._coef is not None:
            return float((to_dense(self._coef) ** 2).sum())
        values = self._decide(self.support_vectors_, np.asarray) - self.intercept_
        return float(np.vdot(self._own_machines(values), self.dual_coef_.T))

    def _own_machines(self, values: np.ndarray) -> np.ndarray:
        """Keep, of each support vector's values, those of the machines that it is part of."""
        return values


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError("The kernel overflows on X. Scale it as the training data was scaled.")
    return values
