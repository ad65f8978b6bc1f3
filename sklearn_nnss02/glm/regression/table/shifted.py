"""Solve (G + decay·I)·w = b for a Gram matrix G, where each column of b has its own decay."""

from functools import partial

import numpy as np

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.linalg import accurate_factor, gram_spectra, multiply, substitute
from sklearn_nnss02.optimize.conjugate_gradient import Operator, conjugate_gradient

# Conjugate gradients take this many steps for each root of the ratio between the decays.
_STEPS = 12
# Prices are in products of G with a vector. Reading G costs this many.
_READ_PRICE = 8
# An eigendecomposition and a factorisation cost this many for each row of G.
_SPECTRUM_PRICE, _FACTOR_PRICE = 4, 0.15
# The multiplications that Python's share of a step or a factorisation is worth.
_OVERHEAD = 1e6


def shifted_solver(
    G: np.ndarray, upper: np.ndarray | None, decay: float, shares: np.ndarray
) -> Operator | None:
    """Return the map from b to w under the decays `decay`·`shares`, if there is an accurate one.

    `upper` is any `accurate_factor` at `decay` itself. Shares lie around 1.
    """
    if len(shares) == 1 or not decay:
        return None if upper is None else partial(substitute, upper)
    size, overhead, decays = len(G), _OVERHEAD / G.size, decay * shares
    n_steps = _STEPS * (shares.max() / shares.min()) ** 0.5
    by_steps = n_steps * (len(shares) + _READ_PRICE + overhead)
    by_factors = len(shares) * (_FACTOR_PRICE * size + overhead)
    if upper is not None and by_steps < min(by_factors, _SPECTRUM_PRICE * size):
        return partial(_iterate, G, upper, decays, 3 * int(n_steps))
    are_few, is_rough = by_factors < _SPECTRUM_PRICE * size, G.dtype == np.float32
    is_accurate = (are_few or is_rough) and accurate_factor(G, decays.min()) is not None
    if is_rough and not is_accurate:
        return None
    if is_accurate and are_few:
        return partial(_factorize_each, G, decays)
    (values,), (vectors,) = gram_spectra(G[None].astype(np.float64))
    return lambda b: vectors @ (vectors.T @ b / (values[:, None] + decays))


def _factorize_each(G: np.ndarray, decays: np.ndarray, b: np.ndarray) -> np.ndarray:
    def solve(column: int) -> np.ndarray:
        upper = accurate_factor(G, decays[column])
        assert upper is not None  # it was accurate under the least decay
        return substitute(upper, b[:, column])

    return np.column_stack(thread_map(solve, range(len(decays))))


def _iterate(
    G: np.ndarray, upper: np.ndarray, decays: np.ndarray, max_iter: int, b: np.ndarray
) -> np.ndarray:
    sizes = np.abs(b).max(axis=0) + 1e-300  # one stopping rule serves all columns
    return sizes * conjugate_gradient(
        lambda w: multiply(G, w.astype(G.dtype, copy=False)) + decays * w,
        partial(substitute, upper),
        b / sizes,
        max_iter,
        reduction=10 * float(np.finfo(G.dtype).eps),
    )
