"""Find the root of a Gram matrix.

A Gram matrix blurs a vector that the others nearly explain. What they leave of such a *weak*
vector is therefore measured in the table itself, as in Gram and Schmidt's method. Shares are of a
vector's squared length.
"""

from collections.abc import Callable
from enum import IntEnum
from operator import call
from typing import Any, NamedTuple

import numpy as np

from sklearn_nnss02._core.threads import thread_map
from sklearn_nnss02.glm.linalg import (
    accurate_factor,
    gram,
    lapack_in_place,
    pivoted_factor,
    substitute,
)
from sklearn_nnss02.glm.regression.design import RANK_TOLERANCE
from sklearn_nnss02.glm.regression.least_squares import sum_of_squares
from sklearn_nnss02.glm.regression.table.roots import Root

# A vector that the others explain but for this share still keeps ten digits.
LEAST_SHARE = 1e-6
# About what LinearRegression counts as redundant, and not far above float32's own rounding.
NEGLIGIBLE_SHARE = 1e-11
# Pivots lie up to this factor above the least eigenvalue, as a rule.
_PIVOT_EXCESS = 20
# Measuring this many weak vectors costs little more than reading the table.
_FEW = 32
# This many mixtures stand in for any number of vectors that seem redundant.
_MIXTURES = 2
# Below this error in a null vector, contrasts that are estimable are found to be so.
_NULL_ERROR = 3e-5
# Factorising a matrix of more rows repays waking a thread.
_THREADED_ROWS = 250


class Cutoff(IntEnum):
    """Which weak vectors count as redundant, beside those below the general route's tolerance."""

    ALL_NEGLIGIBLE = 0
    MANY_NEGLIGIBLE = 1
    NONE = 2


class Vectors(NamedTuple):
    """A table's columns or rows, by their inner `products`, whose rounding depends on `lengths`.

    `measure` maps weights V to products·V and Vᵀ·products·V, both by way of the table. In float32,
    the vectors of unit length must have no eigenvalue below `rough_share`.
    """

    products: np.ndarray
    lengths: np.ndarray
    measure: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    cutoff: Callable[[], Cutoff]
    rough_share: float

    @property
    def is_rough(self) -> bool:
        return self.products.dtype == np.float32


def factorize(vectors: Vectors, decay: float) -> tuple[Root | None, np.ndarray | None]:
    """Return the root, and the `accurate_factor` under any decay, or None where digits are lost."""
    if not np.isfinite(vectors.products.diagonal()).all():
        return None, None
    jobs: list[Any] = [
        lambda: _plain_root(vectors),
        lambda: accurate_factor(vectors.products, decay) if decay else None,
    ]
    is_long = len(vectors.products) > _THREADED_ROWS
    root, upper = thread_map(call, jobs) if is_long else map(call, jobs)
    return root or (_rough_root if vectors.is_rough else _fine_root)(vectors), upper


def has_many_weak(columns: np.ndarray, rough_share: float) -> bool:
    """Tell whether float32 would leave many of these columns weak, but not redundant."""
    lengths = np.sqrt(sum_of_squares(columns)) + 1e-300
    pivots = pivoted_factor(gram(columns / lengths), NEGLIGIBLE_SHARE)[0].diagonal() ** 2
    return 4 * int(np.sum(pivots < 3 * rough_share)) > len(lengths)


def _plain_root(vectors: Vectors) -> Root | None:
    """Return the root if no vector is weak."""
    lower = np.tril(vectors.products)
    needed = vectors.rough_share if vectors.is_rough else LEAST_SHARE
    if not lapack_in_place("potrf", lower):
        return None
    least = _least_eigenvalue(lower.T, vectors.lengths)
    return Root(lower.T, slice(None), least) if least > needed else None


def _fine_root(vectors: Vectors) -> Root | None:
    root, cutoff = _pivoted(vectors.products, vectors.lengths, NEGLIGIBLE_SHARE), vectors.cutoff()
    shares = (root.upper.diagonal() / vectors.lengths[root.order][: root.rank]) ** 2
    n_strong = np.count_nonzero(shares > LEAST_SHARE)
    if not n_strong:
        return None
    is_many = len(vectors.products) - n_strong > _FEW
    if cutoff == Cutoff.ALL_NEGLIGIBLE or (is_many and cutoff == Cutoff.MANY_NEGLIGIBLE):
        return root
    if root.rank == n_strong and _is_complete(root, vectors, RANK_TOLERANCE**2):
        return root
    strong = Root(
        np.asfortranarray(root.upper[:n_strong]), root.order, shares[n_strong - 1] / n_strong
    )
    return _with_weak(strong, vectors, RANK_TOLERANCE**2)


def _rough_root(vectors: Vectors) -> Root | None:
    if vectors.cutoff() == Cutoff.NONE:
        return None
    root = _pivoted(vectors.products, vectors.lengths, _PIVOT_EXCESS * vectors.rough_share)
    if not root.rank:
        return None
    lengths, n_weak = vectors.lengths[root.order][: root.rank], len(vectors.lengths) - root.rank
    root = root._replace(least=_least_eigenvalue(root.upper[:, : root.rank], lengths))
    if not root.least > vectors.rough_share:
        return None
    if _is_complete(root, vectors, NEGLIGIBLE_SHARE):
        return root
    is_cheap = 3 * n_weak < len(vectors.lengths)  # beside a new Gram matrix in float64
    return _with_weak(root, vectors, NEGLIGIBLE_SHARE) if is_cheap else None


def _pivoted(products: np.ndarray, lengths: np.ndarray, share: float) -> Root:
    """Take the vector that is least explained, for as long as one keeps this `share`."""
    upper, order = pivoted_factor(products / np.outer(lengths, lengths), share)
    least = upper.diagonal().min(initial=1.0) ** 2 / max(len(upper), 1)
    return Root(upper * lengths[order], order, least)


def _with_weak(root: Root, vectors: Vectors, tolerance: float) -> Root:
    """Add the vectors that keep the share `tolerance`. Each round resolves six more digits."""
    while root.rank < len(vectors.lengths):
        crossed, left = vectors.measure(root.null_vectors())
        missed, lengths = root.coordinates(crossed), vectors.lengths[root.order][root.rank :]
        root.upper[:, root.rank :] += missed
        left = left - missed.T @ missed
        largest = (left.diagonal() / lengths**2).max()
        rest = _pivoted(left, lengths, max(tolerance, LEAST_SHARE * largest))
        if not rest.rank:
            break
        root = root.followed_by(rest)
    return root


def _is_complete(root: Root, vectors: Vectors, tolerance: float) -> bool:
    """Tell from mixtures whether all other vectors are redundant, as one-hot columns make some."""
    lengths = vectors.lengths[root.order][root.rank :, None]
    if not len(lengths):
        return True
    mixtures = _unrelated(_MIXTURES * len(lengths)).reshape(-1, _MIXTURES) / lengths
    left = vectors.measure(root.null_vectors(mixtures))[1].diagonal().max()
    return bool(left < len(lengths) / 2 * min(tolerance, _NULL_ERROR**2 * root.least))


def _least_eigenvalue(upper: np.ndarray, lengths: np.ndarray) -> float:
    """Estimate it for vectors of unit length, by inverse iteration. LAPACK's `pocon` is slower."""
    vector = _unrelated(len(upper))
    for _ in range(3):
        vector = lengths * substitute(upper, lengths * vector * (vector @ vector) ** -0.5)
    return float(vector @ vector) ** -0.5


def _unrelated(size: int) -> np.ndarray:
    """Return fixed values that are unrelated to any data."""
    return np.cos(np.arange(1.0, size + 1) ** 2)
