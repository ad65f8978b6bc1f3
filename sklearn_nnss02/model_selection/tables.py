"""Rows of arrays, sparse matrices and pandas or polars frames alike."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class Sample(NamedTuple):
    """A table and its targets."""

    X: Any
    y: Any

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(getattr(self.X, "iloc", self.X)[rows], self.y[rows])

    def resample(self, rng: np.random.Generator) -> "Sample":
        """Draw as many rows with replacement."""
        return self.take(rng.integers(len(self.y), size=len(self.y)))


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns")


def as_table(data: Any) -> Any:
    """Return a frame as it is, and everything else as an array whose rows can be taken."""
    if sparse.issparse(data):
        return data.tocsr()
    return data if is_frame(data) else np.asarray(data)


def stack_rows(tables: list[Any]) -> Any:
    if is_frame(tables[0]):
        library = import_module(type(tables[0]).__module__.partition(".")[0])
        return library.concat(tables)
    return sparse.vstack(tables) if sparse.issparse(tables[0]) else np.concatenate(tables)
