"""Passes over the classifier's rows."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from sklearn_nnss02._core.threads import raise_if_cancelled, thread_map

_TILE_VALUES = 2**17
# Under a millisecond, starting threads costs more than they save.
THREADED_COST = 1e6


class Tiles:
    """Slices of `rows` that stay in the cache between a forward and a backward product.

    `cost` is the rough time of one pass in nanoseconds. Costs choose among routes, and are
    formulas, not measurements, so that the result does not depend on the machine.
    """

    def __init__(self, X: Any, n_outputs: int) -> None:
        n_rows, n_columns = X.shape
        per_value = 2 * n_outputs if sparse.issparse(X) else 0.5 + 0.05 * n_outputs
        self.cost = 3e4 + per_value * X.size + 2 * n_outputs * n_rows
        # Each tile returns a whole gradient, which must stay small beside the tile itself.
        n_values = X.size + 3 * n_outputs * n_rows
        count = 1 + n_values // max(_TILE_VALUES, 16 * n_outputs * n_columns)
        self.rows = [
            slice(*ends) for ends in pairwise(n_rows * i // count for i in range(count + 1))
        ]

    def sum(self, work: Callable[[int], np.ndarray]) -> np.ndarray:
        """Add up `work(tile)`, in an order that does not depend on the number of threads."""

        def add_up(tiles: range) -> np.ndarray:
            total = work(tiles[0]).astype(np.float64, order="C", copy=False)
            for tile in tiles[1:]:
                raise_if_cancelled()
                total += work(tile)
            return total

        tiles = range(len(self.rows))
        if self.cost < THREADED_COST:
            return add_up(tiles)
        return np.sum(thread_map(add_up, [tiles[first::8] for first in tiles[:8]]), axis=0)


def forward(maps: np.ndarray, X: Any) -> np.ndarray:
    """Return maps @ X.T."""
    if sparse.issparse(X):
        return (X @ maps.T).T
    return np.matvec(X, maps) if _is_few(maps, X) else maps @ X.T


def backward(responses: np.ndarray, X: Any) -> np.ndarray:
    """Return responses @ X."""
    return np.vecmat(responses, X) if _is_few(responses, X) else responses @ X


def _is_few(vectors: np.ndarray, X: Any) -> bool:
    """A matrix product first repacks X, which takes as long as four products with vectors."""
    return len(vectors) <= 4 and isinstance(X, np.ndarray)
