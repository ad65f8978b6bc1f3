"""From an estimator's kernel parameters and data to a kernel matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.jit import readonly
from sklearn_nnss02._core.products import add_rows
from sklearn_nnss02.svm.kernels.functions import KINDS, LINEAR, RBF, Kernel
from sklearn_nnss02.svm.kernels.gram import DenseGram, Gram, SparseGram, squared_distances
from sklearn_nnss02.svm.kernels.sparse_rows import sparse_norms

_WIDE_SPREAD = 1e3  # in kernel widths: outliers may have dragged the mean far from most rows
_FAR_ROW = 1e3  # in mean squared distances: the same for a linear kernel, which has no width
_LARGEST_VALUE = 1e290  # leaves room for sums


@np.errstate(over="ignore", invalid="ignore")
def named_gram(
    X: Any, weight: np.ndarray, name: str, gamma: Any, coef0: float, degree: int, has_bias: bool
) -> tuple[Gram, float]:
    """Return the kernel matrix of X, and γ as a number."""
    share = weight / weight.sum()
    kind = KINDS[name]
    if sparse.issparse(X):
        mean, norms = share @ X, sparse_norms(X)
        spread = share @ norms - mean @ mean
    else:
        X, mean = readonly(X), np.zeros(X.shape[1])
        add_rows(X, np.arange(len(X)), share, mean)
        norms = squared_distances(X, mean)
        spread = share @ norms
    gamma = _resolve_gamma(gamma, spread, mean)
    coef0 = 0.0 if kind == RBF else float(coef0)
    kernel = Kernel() if kind == LINEAR else Kernel(kind, gamma, coef0, int(degree))
    if sparse.issparse(X):
        gram: Gram = SparseGram(kernel, X, norms)
    elif kind == RBF or (kind == LINEAR and has_bias):
        # Moving the origin leaves a Gaussian kernel alone, and a bias absorbs it in a linear one.
        has_outliers = norms.max() > min(_FAR_ROW, len(norms) / 3) * spread
        if gamma * spread > _WIDE_SPREAD if kind == RBF else has_outliers:
            mean = np.median(X[weight > 0].astype(float, copy=False), axis=0, overwrite_input=True)
            norms = squared_distances(X, mean)
        gram = DenseGram(kernel, X, mean, norms)
    else:
        origin = np.zeros_like(mean)
        gram = DenseGram(kernel, X, origin, squared_distances(X, origin))
    if not np.abs(gram.diagonal()).max() + gram.norms.max() * (1 + kernel.gamma) < _LARGEST_VALUE:
        raise ValueError("The kernel overflows on X. Scale the data, or lower gamma or degree.")
    return gram, gamma


def _resolve_gamma(gamma: Any, spread: float, mean: np.ndarray) -> float:
    """`spread` is the mean squared distance of the rows from their `mean`."""
    if gamma != "scale":
        return 1 / len(mean) if gamma == "auto" else float(gamma)
    offsets = mean - mean.sum() / len(mean)
    total_variance = float(spread + offsets @ offsets)
    is_constant = total_variance <= 1e-28 * (mean @ mean)  # but for the mean's rounding
    return 1.0 if is_constant else 1 / total_variance
