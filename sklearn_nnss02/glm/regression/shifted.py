"""Solve (G + decay·I)·w = b for a Gram matrix G, where each column of b has its own decay."""

from functools import partial

import numpy as np

from sklearn_nnss02.glm.linalg import gram_spectra, multiply, substitute
from sklearn_nnss02.optimize.conjugate_gradient import Operator, conjugate_gradient

# Conjugate gradients take this many steps for each root of the ratio between the decays.
_STEPS = 12
# An eigendecomposition takes as long as this many products of G with itself, and reading G as long
# as a product with this many columns.
_SPECTRUM_PRICE, _READ_COLUMNS = 3, 8


def shifted_solver(
    G: np.ndarray, upper: np.ndarray | None, decay: float, shares: np.ndarray
) -> Operator | None:
    """Return the map from b to w under the decays `decay`·`shares`, if there is an accurate one.

    `upper` is any `accurate_factor` at `decay` itself. Shares lie around 1.
    """
    if len(shares) == 1 or not decay:
        return None if upper is None else partial(substitute, upper)
    n_steps = _STEPS * (shares.max() / shares.min()) ** 0.5
    if upper is not None and n_steps * (len(shares) + _READ_COLUMNS) < _SPECTRUM_PRICE * len(G):
        return partial(_iterate, G, upper, decay * shares, 3 * int(n_steps))
    (values,), (vectors,) = gram_spectra(G[None].astype(np.float64))
    return lambda b: vectors @ (vectors.T @ b / (values[:, None] + decay * shares))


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
