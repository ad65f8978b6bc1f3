"""Linear algebra. Large products go to threads, cut by size alone so that results never vary."""

import ctypes
import math
from typing import Literal

import numpy as np
from numba.extending import get_cython_function_address

from sklearn_nnss02._core.threads import thread_map

# Multiplications in about half a millisecond, below which a thread is not worth waking.
_PIECE_COST = 1.5e7
# Reading a value from memory takes as long as this many multiplications.
_READ_COST = 12
_INTEGER = ctypes.POINTER(ctypes.c_int)
_LAPACK_ROUTINE = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, _INTEGER, ctypes.c_void_p, _INTEGER, _INTEGER
)


def pieces(length: int, cost: float, most: int) -> list[slice]:
    """Cut a range for threads, given the number of multiplications that its work is worth."""
    count = min(2 ** int(math.log2(max(cost / _PIECE_COST, 1))), most)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


def gram(left: np.ndarray, right: np.ndarray | None = None) -> np.ndarray:
    """Return leftᵀ·right, or leftᵀ·left."""
    right = left if right is None else right
    n_rows, width = right.shape
    # Each piece returns a whole result, which must stay small beside the piece itself.
    parts = pieces(n_rows, left.size * (width + _READ_COST), 2 if n_rows < 32 * width else 8)
    if len(parts) == 1:
        return left.T @ right
    total, *others = thread_map(lambda rows: left[rows].T @ right[rows], parts)
    for other in others:
        total += other
    return total


def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return left·right."""
    parts = pieces(
        len(left), left.size * (right.shape[1] + _READ_COST), 2 if len(left) < 4096 else 8
    )
    if len(parts) == 1:
        return left @ right
    result = np.empty((len(left), right.shape[1]))
    thread_map(lambda rows: np.matmul(left[rows], right, out=result[rows]), parts)
    return result


def median(values: np.ndarray) -> float:
    """Return a vector's median, or 1 if it is empty. NumPy's takes as long as a small fit does."""
    middle = np.sort(values)[(len(values) - 1) // 2 : len(values) // 2 + 1]
    return float(middle[0] + middle[-1]) / 2 if len(middle) else 1.0


def lapack_in_place(name: Literal["dpotrf", "dpotri"], matrix: np.ndarray) -> bool:
    """Overwrite the lower half of a C-ordered float64 matrix, and tell whether that succeeded.

    SciPy's wrappers of these routines hold Python's lock, so threads could not share them.
    """
    assert (matrix.dtype, matrix.flags.carray) == (np.float64, True)
    routine = _LAPACK_ROUTINE(get_cython_function_address("scipy.linalg.cython_lapack", name))
    size, info = ctypes.c_int(len(matrix)), ctypes.c_int()
    routine(b"U", size, matrix.ctypes.data, size, info)
    return info.value == 0


def accurate_factor(kernel: np.ndarray, shift: float = 0.0) -> np.ndarray | None:
    """Return U with UᵀU = kernel + shift·I, or None if rows that nearly repeat lost their digits.

    Only the upper triangle of the result is U's.
    """
    lower, diagonal = kernel.copy(), kernel.diagonal() + shift
    np.fill_diagonal(lower, diagonal)
    is_accurate = lapack_in_place("dpotrf", lower) and np.all(
        lower.diagonal() ** 2 > 1e-8 * diagonal
    )
    return lower.T if is_accurate else None


def row_triangle(kernel: np.ndarray) -> np.ndarray | None:
    """Return the whole of the `accurate_factor` U, if there is one.

    The rows of Uᵀ have the inner products of the kernel's rows. To a prior that favours no
    direction they are the same data, in no more columns than rows.
    """
    upper = accurate_factor(kernel)
    return None if upper is None else np.tril(upper.T).T
