"""Work on a tall matrix a few rows at a time, which bounds the memory and stays in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_nnss02._core.threads import serial_blas, thread_map


def map_tiles(
    function: Callable[[Any], np.ndarray],
    X: Any,
    height: int,
    is_long: bool = False,
    n_jobs: int | None = None,
) -> np.ndarray:
    """Apply `function` to tiles of at most `height` rows of X, and join the rows that it returns.

    Work that `is_long` is shared among threads. The tiles are of one size and even in number, so
    that two threads finish together.
    """
    n_rows = X.shape[0]
    if n_rows <= (1 if is_long else height):
        with serial_blas():
            return function(X)
    n_tiles = 2 * -(-n_rows // (2 * height))
    height = -(-n_rows // n_tiles)
    joined: list[np.ndarray] = []

    def fill(start: int) -> None:
        part = function(X[start : start + height])
        if not joined:  # should two threads get here, both use the first array
            joined.append(np.empty((n_rows, *part.shape[1:]), part.dtype))
        joined[0][start : start + height] = part

    thread_map(fill, range(0, n_rows, height), n_jobs if is_long else 1)
    return joined[0]
