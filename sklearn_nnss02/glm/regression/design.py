"""A design matrix as a sequence of orthonormal blocks.

The blocks are each run's own nuisance columns, then the nuisance columns that runs share, then
the penalised columns. A run's block touches only its rows, so the work grows linearly with the
number of runs.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02.glm.linalg import gram, multiply
from sklearn_nnss02.glm.regression.noise import (
    Whitener,
    as_slice,
    expected_autocorrelation,
    run_slices,
)

# With columns of unit length, what is left of a redundant one is rounding, far below this.
RANK_TOLERANCE = 1e-11
# Up to this squared condition number, the fast route through XᵀX still keeps twelve digits.
_MAX_GRAM_CONDITION = 1e4


class Block(NamedTuple):
    rows: slice
    basis: np.ndarray


class WhiteDesign(NamedTuple):
    """The design under one ρ: whitened X = basis·`factor`, and `factor`·`inverse` = I."""

    whitener: Whitener
    blocks: list[Block]
    factor: np.ndarray
    inverse: np.ndarray

    @property
    def n_nuisance(self) -> int:
        """The rank of the nuisance columns, whose coordinates come first."""
        return len(self.factor) - self.blocks[-1].basis.shape[1]

    def training_basis(self, held_out: np.ndarray) -> np.ndarray:
        """Return the penalised block without these rows, and free of the nuisance in the others.

        A run's own block is held out whole or not at all, and needs no attention.
        """
        n_rows = len(self.blocks[-1].basis)
        is_kept = np.isin(np.arange(n_rows), held_out, invert=True)[:, None]
        *shared, basis = (basis * is_kept for _, basis in self.blocks if len(basis) == n_rows)
        if shared:
            directions, values, _ = np.linalg.svd(np.hstack(shared), full_matrices=False)
            directions = directions[:, values > RANK_TOLERANCE]
            basis -= directions @ (directions.T @ basis)
        return basis

    def combine(self, coordinates: np.ndarray) -> np.ndarray:
        """Return basis·coordinates."""
        result, done = np.zeros((len(self.blocks[-1].basis), coordinates.shape[1])), 0
        for rows, basis in self.blocks:
            result[rows] += basis @ coordinates[done : done + basis.shape[1]]
            done += basis.shape[1]
        return result


class Design:
    """X, which of its columns are `penalized`, and the `gaps` between its rows."""

    def __init__(self, X: np.ndarray, penalized: np.ndarray, gaps: np.ndarray) -> None:
        self.X, self.penalized, self.gaps = X, penalized, gaps
        self.lengths = np.sqrt(np.einsum("ij,ij->j", X, X))
        if not np.isfinite(self.lengths).all():
            raise ValueError("X holds values whose squares overflow. Scale it.")
        self.lengths[self.lengths == 0] = 1.0
        self.groups = _column_groups(X, penalized, run_slices(gaps))
        self._whitened = {0.0: self._factorize(0.0, [None] * len(self.groups))}
        self.dof = len(X) - len(self.whitened(0.0).factor)

    def whitened(self, rho: float) -> WhiteDesign:
        if rho not in self._whitened:
            ranks = [block.basis.shape[1] for block in self._whitened[0.0].blocks]
            self._whitened[rho] = self._factorize(rho, ranks)
        return self._whitened[rho]

    @property
    def has_autocorrelation(self) -> bool:
        """Whether there are enough residuals, and successive ones, to measure it."""
        return self.dof >= 4 and bool(np.any(self.gaps == 1))

    @cached_property
    def expected_autocorrelation(self) -> np.ndarray:
        plain = self.whitened(0.0)
        return expected_autocorrelation(plain.combine(np.eye(len(plain.factor))), self.gaps)

    def _factorize(self, rho: float, ranks: list) -> WhiteDesign:
        """Orthonormalise block by block. A rank of None is found from the singular values."""
        whitener = Whitener(self.gaps, rho)
        blocks: list[Block] = []
        size = (min(self.X.shape), self.X.shape[1])
        factor, inverse, done = np.zeros(size), np.zeros(size), 0
        for (rows, columns), rank in zip(self.groups, ranks, strict=True):
            part = whitener.whiten(self.X, columns)[rows]
            part /= self.lengths[columns]
            is_shared = len(part) == len(self.X)
            overlap = project_out(blocks, part) if is_shared else np.zeros((done, len(columns)))
            basis, values, directions = thin_svd(part, min(*part.shape, len(factor) - done))
            rank = int(np.sum(values > RANK_TOLERANCE)) if rank is None else rank
            values, directions = values[:rank, None], directions[:rank]
            new, own = slice(done, done + rank), as_slice(columns)
            own_inverse = directions / values
            directions *= values
            factor[:done, own], factor[new, own] = overlap, directions
            if is_shared and done:
                np.dot(-own_inverse @ overlap.T, inverse[:done], out=inverse[new])
            inverse[new, own] = own_inverse
            blocks.append(Block(rows, np.ascontiguousarray(basis[:, :rank])))
            done += rank
        factor *= self.lengths
        inverse /= self.lengths
        return WhiteDesign(whitener, blocks, factor[:done], inverse[:done].T)


def project_out(blocks: list[Block], series: np.ndarray) -> np.ndarray:
    """Leave the residuals in `series`, and return its coordinates in the blocks' bases."""
    coordinates = [np.empty((0, series.shape[1]))]
    for rows, basis in blocks:
        coordinates.append(basis.T @ series[rows])
        if basis.shape[1] == 1:
            _subtract_outer(series[rows], basis.ravel(), coordinates[-1].ravel())
        elif basis.size:
            series[rows] -= np.dot(basis, coordinates[-1])
    return np.concatenate(coordinates)


@jit
def _subtract_outer(target: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Remove one column, such as the intercept, in a single pass."""
    for i in range(len(left)):
        factor = left[i]
        for j in range(len(right)):
            target[i, j] -= factor * right[j]


def _column_groups(
    X: np.ndarray, penalized: np.ndarray, runs: list[slice]
) -> list[tuple[slice, np.ndarray]]:
    nuisance, everywhere = np.flatnonzero(~penalized), slice(0, len(X))
    is_active = np.logical_or.reduceat(X[:, nuisance] != 0, [run.start for run in runs])
    is_local = is_active.sum(axis=0) == 1
    groups = [
        (run, nuisance[is_local & active]) for run, active in zip(runs, is_active, strict=True)
    ]
    groups.append((everywhere, nuisance[~is_local]))
    return [group for group in groups if len(group[1])] + [(everywhere, np.flatnonzero(penalized))]


def thin_svd(matrix: np.ndarray, rank: int) -> tuple[np.ndarray, ...]:
    """Return U, s and Vᵀ for the `rank` largest singular values."""
    is_wide = len(matrix) < matrix.shape[1]
    tall = matrix.T if is_wide else matrix
    squares, vectors = np.linalg.eigh(gram(tall))
    squares, vectors = squares[::-1][:rank], vectors[:, ::-1][:, :rank].copy()
    if rank and squares[-1] > max(squares[0] / _MAX_GRAM_CONDITION, RANK_TOLERANCE):
        values = np.sqrt(squares)
        if is_wide:
            return vectors, values, multiply((vectors / values).T, matrix)
        return multiply(matrix, vectors / values), values, vectors.T
    left, values, right = np.linalg.svd(tall, full_matrices=False)
    left, right = (right.T, left.T) if is_wide else (left, right)
    return np.ascontiguousarray(left[:, :rank]), values[:rank], right[:rank]
