"""The support vectors in float32, which halves the time of a prediction, and what that may cost."""

import math
from typing import Any

import numpy as np

from sklearn_nnss02._core.jit import jit, readonly
from sklearn_nnss02._core.threads import READ_COST, pieces, thread_map
from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.svm.expansion import Expansion, group_sums
from sklearn_nnss02.svm.kernels.functions import float32_error

# In squared kernel widths: vectors whose centre is this close to zero can be used as they are.
_NEAR = 2.0


class RoundedExpansion:
    """A dense expansion in float32. A sum is off by less than its row's error times its `mass`.

    No row counts as having less than the `usual_error` of the support vectors.
    """

    def __init__(self, exact: Expansion) -> None:
        kernel, vectors, centre = exact[:3]
        self._exact, is_near = exact, kernel.gamma * (centre @ centre) < _NEAR
        if vectors.dtype == np.float32 and is_near and 1e-9 < kernel.gamma < 1e9:
            self._scale, self._origin = 1.0, centre.astype(np.float32)
            norms = exact.norms.astype(np.float32)
        else:  # centred, and with γ folded in, they keep their digits and stay in range
            self._scale, self._origin = math.sqrt(kernel.gamma), np.zeros(len(centre), np.float32)
            kernel, (vectors, norms) = kernel._replace(gamma=1.0), self._round(vectors)
        weights = exact.weights.astype(np.float32, order="C")
        self._model = exact._replace(kernel=kernel, vectors=vectors, norms=norms, weights=weights)
        errors, size = self._errors(norms)
        self.usual_error = np.sort(errors)[len(errors) // 2]
        magnitudes = np.abs(exact.weights) + 1e-30  # covers underflow

        def total(power: int) -> np.ndarray:
            sizes = size[None] ** power
            return group_sums(lambda part: sizes[:, part], 1, magnitudes**power, exact.bounds)

        # The vectors' own errors add up as a random walk. Summing them adds four roundings of all.
        self.mass = np.sqrt(total(2)) + total(1) * 2.0**-22 / self.usual_error

    def _round(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rounded, norms = np.empty(X.shape, np.float32), np.empty(len(X), np.float32)
        X, centre = readonly(X), readonly(self._exact.centre)
        thread_map(
            lambda rows: _centre_and_scale(
                X[rows], centre, self._scale, rounded[rows], norms[rows]
            ),
            pieces(len(X), 2 * READ_COST * X.size, 8),
            self._exact.n_jobs,
        )
        return rounded, norms

    def _errors(self, norms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        reach = norms + np.vecdot(self._origin, self._origin)
        return float32_error(self._model.kernel, reach, len(self._origin))

    def sums_and_errors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        X, norms = self._round(to_dense(X))
        errors = np.maximum(self._errors(norms)[0], self.usual_error)
        return self._model.dense_sums(X, norms + 2 * (X @ self._origin)), errors


@jit
def _centre_and_scale(
    X: np.ndarray, centre: np.ndarray, scale: float, out: np.ndarray, norms: np.ndarray
) -> None:
    for i in range(len(X)):
        norm = 0.0
        for k in range(len(centre)):
            out[i, k] = value = scale * (X[i, k] - centre[k])
            norm += value * value
        norms[i] = norm
