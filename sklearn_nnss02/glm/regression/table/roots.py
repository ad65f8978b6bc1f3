"""The root of a Gram matrix whose vectors may depend on one another, and their null space."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs, lapack, qr

from sklearn_nnss02.glm.linalg import accurate_factor, multiply, substitute


class Root(NamedTuple):
    """`upper`ᵀ·`upper` is the Gram matrix of the vectors in this `order`, independent ones first.

    `least` is about the least eigenvalue of the independent ones, were they of unit length.
    """

    upper: np.ndarray
    order: np.ndarray | slice
    least: float

    @property
    def rank(self) -> int:
        return len(self.upper)

    @property
    def factor(self) -> np.ndarray:
        """The root with its columns in the vectors' own order."""
        return self._unordered(self.upper.T).T

    def coordinates(self, products: np.ndarray) -> np.ndarray:
        """Return coordinates in an orthonormal basis, given inner products with the vectors."""
        return self._divide(products[self.order][: self.rank], is_transposed=True)

    def weights(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the weights on the independent vectors that add up to these coordinates."""
        weights = np.zeros((self.upper.shape[1], coordinates.shape[1]))
        weights[: self.rank] = self._divide(coordinates)
        return self._unordered(weights)

    def links(self) -> np.ndarray:
        """Return the weights on the independent vectors that make each of the others."""
        return self._divide(self.upper[:, self.rank :])

    def null_vectors(self, mixtures: np.ndarray | None = None) -> np.ndarray:
        """Return weights that take the independent vectors off each other one, or off mixtures."""
        own = np.eye(self.upper.shape[1] - self.rank) if mixtures is None else mixtures
        return self._unordered(np.vstack([-self._divide(self.upper[:, self.rank :] @ own), own]))

    def followed_by(self, rest: "Root") -> "Root":
        """Append the root of what the independent vectors leave of the others."""
        size = self.upper.shape[1]
        moved = np.append(np.arange(self.rank), np.arange(self.rank, size)[rest.order])
        upper = np.zeros((self.rank + rest.rank, size), order="F")
        upper[: self.rank], upper[self.rank :, self.rank :] = self.upper[:, moved], rest.upper
        return Root(upper, np.arange(size)[self.order][moved], min(self.least, rest.least))

    def _unordered(self, rows: np.ndarray) -> np.ndarray:
        return rows if isinstance(self.order, slice) else rows[self.order.argsort()]

    def _divide(self, b: np.ndarray, is_transposed: bool = False) -> np.ndarray:
        solve = get_lapack_funcs("trtrs", [self.upper])
        return solve(self.upper[:, : self.rank], b, trans=is_transposed)[0].astype(np.float64)


class NullSpace:
    """The combinations that vanish, of a root's vectors divided by their `lengths`."""

    def __init__(self, root: Root, lengths: np.ndarray) -> None:
        order = np.arange(len(lengths))[root.order]
        self.kept, self.others = order[: root.rank], order[root.rank :]
        self.links = root.links() * (lengths[self.kept, None] / lengths[self.others])
        # The root of the null vectors' Gram matrix, I + linksᵀ·links.
        upper = accurate_factor(self.links.T @ self.links, 1.0)
        if upper is None:
            upper = qr(np.vstack([np.eye(len(self.others)), self.links]), mode="economic")[1]
            upper *= np.sign(upper.diagonal())[:, None]
        self.upper = upper

    def part_of(self, weights: np.ndarray) -> np.ndarray:
        """Return the projection of `weights` on the null space."""
        part = np.empty(weights.shape)
        own = substitute(self.upper, weights[self.others] - self.links.T @ weights[self.kept])
        part[self.kept], part[self.others] = -self.links @ own, own
        return part

    def fold(self, rows: np.ndarray) -> np.ndarray:
        """Turn the vectors, given as `rows`, into independent rows with the same columns' products.

        This is Andrews' (1968) square root of I + links·linksᵀ.
        """
        weights = lapack.dtrtrs(self.upper + np.eye(len(self.upper)), self.links.T, trans=1)[0]
        folded = multiply(weights.T, rows[self.others])
        folded += rows[self.kept]
        return folded
