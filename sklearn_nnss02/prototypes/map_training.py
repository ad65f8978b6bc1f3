"""The self-organising map's grid, and its batch training."""

import math

import numpy as np
from scipy.spatial import KDTree

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled
from sklearn_nnss02.prototypes.metrics.distances import (
    closest,
    closest_prototypes,
    map_blocks,
    squared_distances,
)
from sklearn_nnss02.prototypes.metrics.matrices import principal_axes
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.training.seeding import fill_missing

# A wide neighbourhood averages over many units, so that this many rows for each are plenty.
_FIRST_ROWS_PER_UNIT = 10
_ROWS_FOR_AXES = 200
# exp(−200) is no pull at all, and products of smaller numbers would be slow denormals.
_LEAST_EXPONENT = -200
# Units that touch are 1 apart, or √2 at a rectangular grid's corners. The next are √3 apart.
TOUCHING = 1.5
# At this width the exponent of the next unit is already below the least.
_NARROWEST = 0.01
_REFINING_PASSES = 3
# A row pulls at its second unit with a fifth of its weight at most, which costs little error.
_MENDING_PASSES, _MENDING_PULL = 4, 0.05
# With more rows for each unit than this, refining tears little and mending gains as little.
_MOST_ROWS_TO_MEND = 100
# Values between two returns to Python, where Ctrl-C is seen.
_NUMBERS_PER_CALL = 10**7


def grid_positions(shape: tuple[int, int], is_hexagonal: bool) -> np.ndarray:
    """Return each unit's (x, y), row by row, with adjacent units 1 apart."""
    y, x = np.indices(shape).reshape(2, -1).astype(float)
    if is_hexagonal:
        x, y = x + y % 2 / 2, y * math.sqrt(3) / 2
    return np.column_stack([x, y])


def touching_units(positions: np.ndarray) -> np.ndarray:
    """Return the eight units around each one. Where there are fewer, it fills in for them."""
    _, found = KDTree(positions).query(positions, range(2, 10), distance_upper_bound=TOUCHING)
    return np.where(found < len(positions), found, np.arange(len(positions))[:, None])


def u_matrix(prototypes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return each unit's mean distance to the units that share an edge with it."""
    pairs = KDTree(positions).query_pairs(1.01, output_type="ndarray")
    gaps = np.linalg.norm(prototypes[pairs[:, 0]] - prototypes[pairs[:, 1]], axis=1)
    sums = np.bincount(pairs.ravel(), gaps.repeat(2), len(positions))
    return sums / np.maximum(np.bincount(pairs.ravel(), minlength=len(positions)), 1)


def euclidean(prototypes: np.ndarray) -> Codebook:
    """Return a codebook in which each prototype is a class of its own."""
    units = np.arange(len(prototypes))
    return Codebook(prototypes, units, np.ones(prototypes.shape[1]), np.zeros_like(units))


def train_map(batch: Batch, positions: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return the prototypes after one batch step at each neighbourhood width.

    The rows must be centred and in random order: the steps use more and more of them.
    """
    n_rows = len(batch.X)
    prototypes = _spread_on_principal_plane(batch.take(slice(_ROWS_FOR_AXES)), positions)
    fewest = min(n_rows, _FIRST_ROWS_PER_UNIT * len(positions))
    sizes = np.geomspace(n_rows, fewest, len(widths)).round().astype(int)[::-1]
    smoother = _Smoother(positions)
    for width, size in zip(widths, sizes, strict=True):
        raise_if_cancelled()
        X, _, weights = batch.take(slice(size))
        totals = np.zeros((len(prototypes), 2, X.shape[1]))
        _add_to_winners(X, weights, closest_prototypes(X, euclidean(prototypes)), totals)
        totals = smoother(totals, width)
        np.divide(totals[:, 0], totals[:, 1], out=prototypes, where=totals[:, 1] > 0)
    return prototypes


def refine_map(batch: Batch, prototypes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Hand rows to a touching unit wherever that lowers the squared error (Hartigan's rule).

    The batch rule stalls where units have few rows, since each row holds its own unit close.
    Moves between neighbours only keep the map's overall order.
    """
    X, _, weights = batch
    winners = closest_prototypes(X, euclidean(prototypes))
    totals, neighbours = np.zeros((len(prototypes), 2, X.shape[1])), touching_units(positions)
    _add_to_winners(X, weights, winners, totals)
    step = max(_NUMBERS_PER_CALL // X.shape[1], 1)
    for start in [*range(0, len(X), step)] * _REFINING_PASSES:
        raise_if_cancelled()
        rows = slice(start, start + step)
        _hand_over(X[rows], weights[rows], winners[rows], neighbours, totals)
    totals[:] = 0  # summed afresh, without the rounding that the moves left behind
    _add_to_winners(X, weights, winners, totals)
    return np.divide(totals[:, 0], totals[:, 1], out=prototypes.copy(), where=totals[:, 1] > 0)


def mend_map(batch: Batch, prototypes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Let each row whose two closest units do not touch pull at a unit that touches its first.

    The pull grows for as long as the tear lasts. Unlike a wider neighbourhood, it leaves the
    well-ordered parts of the map on their rows.
    """
    X, _, weights = batch
    if len(X) > _MOST_ROWS_TO_MEND * len(positions):
        return prototypes
    neighbours, pulls = touching_units(positions), np.zeros(len(X))
    for _ in range(_MENDING_PASSES):
        raise_if_cancelled()
        winners, partners, is_torn = _find_tears(X, euclidean(prototypes), neighbours)
        pulls += _MENDING_PULL * weights * is_torn
        totals = np.zeros((len(prototypes), 2, X.shape[1]))
        _add_to_winners(X, weights, winners, totals)
        has_rows = totals[:, 1] > 0
        _add_to_winners(X, pulls, partners, totals)
        prototypes = np.divide(totals[:, 0], totals[:, 1], out=prototypes.copy(), where=has_rows)
    return prototypes


def _find_tears(X: np.ndarray, units: Codebook, neighbours: np.ndarray) -> np.ndarray:
    """Return each row's closest unit, the closest that touches it, and 1 if another is closer."""

    def on_block(rows: np.ndarray) -> np.ndarray:
        distances = squared_distances(rows, units)
        first, each = closest(distances), np.arange(distances.shape[1])
        distances[first, each] = np.inf
        partners = neighbours[first, distances[neighbours[first], each[:, None]].argmin(axis=1)]
        return np.column_stack([first, partners, distances.min(axis=0) < distances[partners, each]])

    return map_blocks(on_block, X, units).T.copy()


def _spread_on_principal_plane(batch: Batch, positions: np.ndarray) -> np.ndarray:
    """Lay the grid on the first two principal axes, its longer side along the first."""
    shares = np.sqrt(batch.weights / batch.weights.sum())[:, None]
    axes = principal_axes(shares * fill_missing(batch.X, batch.weights), 2)
    spread = positions.std(axis=0)
    places = (positions - positions.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return places[:, np.argsort(-spread)[: len(axes)]] @ axes


class _Smoother:
    """Gaussian sums over the grid, along x and then y, without a matrix of all pairs of units."""

    def __init__(self, positions: np.ndarray) -> None:
        x, self.columns = np.unique(positions[:, 0], return_inverse=True)
        y, self.rows = np.unique(positions[:, 1], return_inverse=True)
        self.squares = np.subtract.outer(x, x) ** 2, np.subtract.outer(y, y) ** 2

    def __call__(self, values: np.ndarray, width: float) -> np.ndarray:
        along_x, along_y = (
            np.exp(np.maximum(squares / (-2 * max(width, _NARROWEST) ** 2), _LEAST_EXPONENT))
            for squares in self.squares
        )
        lattice = np.zeros((len(along_y), len(along_x), values[0].size))
        lattice[self.rows, self.columns] = values.reshape(len(values), -1)
        smooth = along_y @ (along_x @ lattice).reshape(len(lattice), -1)
        return smooth.reshape(lattice.shape)[self.rows, self.columns].reshape(values.shape)


@jit
def _add_to_winners(
    X: np.ndarray, weights: np.ndarray, winners: np.ndarray, totals: np.ndarray
) -> None:
    """Add each observed value times its weight, and that weight, to its unit's two totals."""
    for i in range(len(X)):
        _add_row(X, i, weights[i], totals, winners[i])


@jit
def _hand_over(
    X: np.ndarray,
    weights: np.ndarray,
    winners: np.ndarray,
    neighbours: np.ndarray,
    totals: np.ndarray,
) -> None:
    for i in range(len(X)):
        home = winners[i]
        least = _error_change(X, i, -weights[i], totals, home)
        for unit in neighbours[home]:
            change = _error_change(X, i, weights[i], totals, unit) if unit != home else np.inf
            if change < least:
                least, winners[i] = change, unit
        if winners[i] != home:
            _add_row(X, i, -weights[i], totals, home)
            _add_row(X, i, weights[i], totals, winners[i])


@jit(forceinline=True)
def _add_row(X: np.ndarray, i: int, weight: float, totals: np.ndarray, unit: int) -> None:
    for k in range(X.shape[1]):
        is_observed = X[i, k] == X[i, k]
        totals[unit, 0, k] += weight * X[i, k] if is_observed else 0.0
        totals[unit, 1, k] += weight if is_observed else 0.0


@jit(forceinline=True)
def _error_change(X: np.ndarray, i: int, weight: float, totals: np.ndarray, unit: int) -> float:
    """Return a unit's change of error, per weight, as the row joins it or (weight < 0) leaves."""
    change = 0.0
    for k in range(X.shape[1]):
        mass = totals[unit, 1, k]
        excess, product = mass * X[i, k] - totals[unit, 0, k], mass * (mass + weight)
        # A unit that is empty before or after has no error.
        counts = (excess == excess) & (product > 1e-9 * weight * weight)
        change += excess * excess / product if counts else 0.0
    return change
