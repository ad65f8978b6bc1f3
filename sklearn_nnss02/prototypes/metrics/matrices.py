"""The matrix metrics d(x, w) = |Ω(x − w)|², with each Ω of unit Frobenius norm.

`relevances` has the same functions for the diagonal metric.
"""

import math

import numpy as np
from scipy.linalg import lapack

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.prototypes.metrics.relevances import difference
from sklearn_nnss02.prototypes.problem import Codebook

# Keeps the determinant of a collapsed Ω positive. Far below any eigenvalue that matters.
_RIDGE = 1e-12
# Directions that training left alone have equal eigenvalues. Without a nudge, rounding would
# choose the axes among them. It turns the axes only, and so leaves the metric exact.
_TIE_BREAK = 1e-3


def to_free(omegas: np.ndarray) -> np.ndarray:
    """Return unconstrained parameters θ, with Ω = θ/|θ|. Each row of θ is about one long."""
    return omegas * math.sqrt(omegas.shape[1])


def from_free(free: np.ndarray) -> np.ndarray:
    return free / np.sqrt(_inner(free, free))


def free_gradient(free: np.ndarray, omegas: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Turn a gradient by Ω into one by θ."""
    return (gradient - omegas * _inner(gradient, omegas)) / _inner(free, omegas)


def _inner(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a.reshape(len(a), -1), b.reshape(len(a), -1))[:, None, None]


def principal_axes(root: np.ndarray, count: int) -> np.ndarray:
    """Return the leading eigenvectors of rootᵀ·root as rows, each times its eigenvalue's root."""
    if len(root) > root.shape[1]:
        values, vectors = np.linalg.eigh(root.T @ root)
        root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    gram = root @ root.T
    gram += np.diag(np.linspace(_TIE_BREAK * np.median(gram.diagonal()), 0, len(gram)))
    axes = np.linalg.eigh(gram).eigenvectors.T[::-1][:count] @ root
    return axes * np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1), None])


def penalty(omegas: np.ndarray) -> tuple[float, np.ndarray]:
    """Return R = −mean ln(rank·λ), over the eigenvalues λ of each ΩΩᵀ, and its gradient."""
    n_matrices, rank, _ = omegas.shape
    inverses, diagonals = omegas @ omegas.mT + _RIDGE * np.eye(rank), np.empty((n_matrices, rank))
    for gram, diagonal in zip(inverses, diagonals, strict=True):
        factor = lapack.dpotrf(gram.T, overwrite_a=True)[0]
        diagonal[:] = factor.diagonal()
        half = lapack.dtrtri(factor)[0]
        np.matmul(half, half.T, out=gram)
    inverses *= -2 / (n_matrices * rank)
    return -2 * np.log(diagonals).sum() / diagonals.size - math.log(rank), inverses @ omegas


def relax(omegas: np.ndarray, step: float) -> np.ndarray:
    """Take an implicit step down R, which is stable at any length and lifts zeros."""
    left, values, right = np.linalg.svd(omegas, full_matrices=False)
    step = 2 * step / len(omegas)
    relaxed = values + np.sqrt(values * values + 4 * step * (1 + step) / omegas.shape[1])
    return from_free(left * relaxed[:, None] @ right)


@jit
def fill_distances(X: np.ndarray, codebook: Codebook, distances: np.ndarray) -> None:
    """Write the (n_prototypes, n_rows) distances over the observed features."""
    prototypes, omegas = codebook.prototypes, codebook.metric
    deltas, images = np.empty(X.shape), np.empty((len(X), omegas.shape[1]))
    for p in range(len(prototypes)):
        for i in range(len(X)):
            for k in range(X.shape[1]):
                deltas[i, k] = difference(X[i, k], prototypes[p, k])
        np.dot(deltas, omegas[codebook.owners[p]].T, images)
        for i in range(len(X)):
            total = 0.0
            for k in range(images.shape[1]):
                total += images[i, k] ** 2
            distances[p, i] = total


@jit
def add_gradient(
    X: np.ndarray,
    codebook: Codebook,
    winners: np.ndarray,
    slopes: np.ndarray,
    by_prototypes: np.ndarray,
    by_metric: np.ndarray,
) -> None:
    """Add the gradient of Σ slopes[j, i]·d(X[i], prototypes[winners[j, i]])."""
    for m in range(len(codebook.metric)):
        pairs, deltas = _pairs_of_matrix(m, X, codebook, winners, slopes)
        if len(pairs) == 0:
            continue
        images = np.dot(deltas, codebook.metric[m].T)
        for n in range(len(pairs)):
            factor = 2 * slopes[pairs[n, 0], pairs[n, 1]]
            for r in range(images.shape[1]):
                images[n, r] *= factor
        outer, pulls = np.dot(images.T, deltas), np.dot(images, codebook.metric[m])
        for r in range(len(outer)):
            for k in range(X.shape[1]):
                by_metric[m, r, k] += outer[r, k]
        for n in range(len(pairs)):
            i, p = pairs[n, 1], winners[pairs[n, 0], pairs[n, 1]]
            for k in range(X.shape[1]):
                by_prototypes[p, k] -= pulls[n, k] if X[i, k] == X[i, k] else 0.0


@jit
def _pairs_of_matrix(
    m: int, X: np.ndarray, codebook: Codebook, winners: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places in `winners` that pull at matrix m, and their differences x − w."""
    pairs, count = np.empty((winners.size, 2), np.intp), 0
    for j in range(len(winners)):
        for i in range(len(X)):
            pairs[count, 0], pairs[count, 1] = j, i
            count += (codebook.owners[winners[j, i]] == m) & (slopes[j, i] != 0)
    deltas = np.empty((count, X.shape[1]))
    for n in range(count):
        i, p = pairs[n, 1], winners[pairs[n, 0], pairs[n, 1]]
        for k in range(X.shape[1]):
            deltas[n, k] = difference(X[i, k], codebook.prototypes[p, k])
    return pairs[:count], deltas


@jit
def normalise(omega: np.ndarray) -> None:
    """Give one flattened Ω unit norm, in place."""
    total = 0.0
    for k in range(len(omega)):
        total += omega[k] ** 2
    factor = 1 / math.sqrt(total)
    for k in range(len(omega)):
        omega[k] *= factor
