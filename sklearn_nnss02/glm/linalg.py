"""Linear algebra. Large products go to threads, cut by size alone so that results never vary."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import get_blas_funcs, get_lapack_funcs, lapack, qr, solve_triangular

from sklearn_nnss02._core.threads import READ_COST, pieces, thread_map
from sklearn_nnss02.glm.newton import reciprocal

# Columns whose lengths differ by this factor leave a Gram matrix's small eigenvalues eight digits.
_MAX_SPREAD = 1e4
_INTEGER = ctypes.POINTER(ctypes.c_int)
_LAPACK_ROUTINE = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, _INTEGER, ctypes.c_void_p, _INTEGER, _INTEGER
)


def gram(left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
    """Return leftᵀ·right, or leftᵀ·left."""
    right = left if right is None else right
    n_rows, width = right.shape
    # Each piece returns a whole result, which must stay small beside the piece itself.
    cost = left.size * width + max(left.size, right.size) * READ_COST
    parts = pieces(n_rows, cost, 2 if n_rows < 32 * width else 8)
    if len(parts) == 1:
        return left.T @ right
    total, *others = thread_map(lambda rows: left[rows].T @ right[rows], parts)
    for other in others:
        total += other
    return total


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left·right."""
    parts = pieces(
        len(left), left.size * (right.shape[1] + READ_COST), 2 if len(left) < 4096 else 8
    )
    if len(parts) == 1:
        return left @ right
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    thread_map(lambda rows: np.matmul(left[rows], right, out=result[rows]), parts)
    return result


def median(values: np.ndarray) -> float:
    """Return a vector's median, or 1 if it is empty. NumPy's takes as long as a small fit does."""
    middle = np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1]
    return float(middle[0] + middle[-1]) / 2 if len(middle) else 1.0


def gram_spectra(grams: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues and eigenvectors of a stack of Gram matrices."""
    lengths = np.sqrt(np.abs(np.einsum("lkk->lk", grams)))[:, None, :]
    if lengths.max(initial=0.0) <= _MAX_SPREAD * lengths.min(initial=np.inf):
        values, vectors = np.linalg.eigh(grams)
        return np.maximum(values, 0.0), vectors
    # Small eigenvalues would drown in the rounding of large ones. A root spans half the range.
    factors = reciprocal(lengths)
    values, vectors = np.linalg.eigh(grams * factors * factors.mT)
    roots = np.sqrt(np.maximum(values, 0.0))[..., None] * vectors.mT * lengths
    _, values, directions = np.linalg.svd(roots)
    return values**2, directions.mT


def lapack_in_place(name: Literal["potrf", "potri"], matrix: np.ndarray) -> bool:
    """Overwrite the lower half of a C-ordered matrix, and tell whether that succeeded.

    SciPy's wrappers of these routines hold Python's lock, so threads could not share them.
    """
    assert matrix.flags.carray
    routine = _lapack_routine({"f": "s", "d": "d"}[matrix.dtype.char] + name)
    size, info = ctypes.c_int(len(matrix)), ctypes.c_int()
    routine(b"U", size, matrix.ctypes.data, size, info)
    return info.value == 0


@cache
def _lapack_routine(name: str) -> Callable[..., None]:
    return _LAPACK_ROUTINE(get_cython_function_address("scipy.linalg.cython_lapack", name))


def accurate_factor(kernel: np.ndarray, shift: float = 0.0) -> np.ndarray | None:
    """Return U with UᵀU = kernel + shift·I, or None if rows that nearly repeat lost their digits.

    Only the upper triangle of the result is U's.
    """
    lower, diagonal = kernel.copy(), kernel.diagonal() + shift
    np.fill_diagonal(lower, diagonal)
    least = np.finfo(kernel.dtype).eps ** 0.5 * diagonal  # half of the digits
    is_accurate = lapack_in_place("potrf", lower) and np.all(lower.diagonal() ** 2 > least)
    return lower.T if is_accurate else None


def pivoted_factor(kernel: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Return U and an order, with UᵀU = kernel[order][:, order] but for pivots up to `least`.

    Each step takes the row that the earlier ones explain least, so U's diagonal falls.
    """
    upper, pivots, rank, _ = lapack.dpstrf(kernel.T, least)
    rank *= upper[0, 0] ** 2 > least  # LAPACK always takes the first
    return np.tril(upper.T[:, :rank]).T, pivots - 1


def subtract(values: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Return the rows of `values` − `origin`, in the precision of the origin."""
    result = np.empty_like(values, origin.dtype)
    parts = pieces(len(values), 3 * READ_COST * values.size, 8)
    thread_map(lambda rows: np.subtract(values[rows], origin, out=result[rows]), parts)
    return result


def substitute(upper: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Solve UᵀU·x = b in the precision of U, and return x in float64."""
    if b.size > len(b):
        solution = get_lapack_funcs("potrs", [upper])(upper, b)[0]
    else:  # which potrs would pack the factor for
        solve = get_blas_funcs("trsv", [upper])
        solution = solve(upper, solve(upper, b.ravel(), trans=1)).reshape(b.shape)
    return solution.astype(np.float64, order="C", copy=False)


def right_inverse(matrix: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the pseudo-inverse of independent rows, with each column measured in its length."""
    basis, upper = qr((matrix / lengths).T, mode="economic")
    return solve_triangular(upper, basis.T).T / lengths[:, None]


def row_triangle(kernel: np.ndarray) -> np.ndarray | None:
    """Return the whole of the `accurate_factor` U, if there is one.

    The rows of Uᵀ have the inner products of the kernel's rows. To a prior that favours no
    direction they are the same data, in no more columns than rows.
    """
    upper = accurate_factor(kernel)
    return None if upper is None else np.tril(upper.T).T
