"""Kohonen's self-organising map."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.memory import require_memory
from sklearn_nnss02._core.params import Positive, PositiveCount, Seed, with_parameters
from sklearn_nnss02._core.threads import serial_blas
from sklearn_nnss02._core.validation import check_predict_input, check_sample_weight
from sklearn_nnss02.prototypes.inputs import INPUT_RULES
from sklearn_nnss02.prototypes.map_training import (
    TOUCHING,
    euclidean,
    grid_positions,
    mend_map,
    refine_map,
    train_map,
    u_matrix,
)
from sklearn_nnss02.prototypes.metrics.distances import closest, map_blocks, squared_distances
from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.scaling import column_moments, dense_rows, standardized


@with_parameters()
class SelfOrganizingMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A grid of prototypes in which neighbours are alike, trained by the batch rule.

    Each step finds every row's closest unit b(x), and sets each unit u to the mean of the rows,
    weighted by exp(−\\|u − b(x)\\|²/(2σ²)), with distances measured on the grid. σ shrinks from
    step to step. Distances between rows are Euclidean, so scale the features first.

    Parameters
    ----------
    grid_shape : pair of int, default=(10, 10)
        The numbers of rows and columns of units.
    topology : {"rectangular", "hexagonal"}, default="rectangular"
        In a hexagonal grid, the odd rows are shifted right by half a unit.
    sigma : float or None, default=None
        σ in the first step. None means a quarter of the grid's longer side.
    final_sigma : float, default=0.4
        σ in the last step.
    max_iter : int, default=10
        The number of steps.
    refine : bool, default=True
        Whether to finish by handing rows to a touching unit wherever that lowers the squared
        error, and then letting rows whose two closest units do not touch pull a touching one
        closer. False and a ``final_sigma`` of 1 give a smoother map that fits less closely.
    random_state : int, RandomState or None, default=None
        Seeds the choice of rows for the early steps, which do not need them all.

    Attributes
    ----------
    prototypes_ : ndarray of shape (n_units, n_features)
        The units, row by row: unit ``i * grid_shape[1] + j`` is in row i and column j.
    positions_ : ndarray of shape (n_units, 2)
        Each unit's (x, y) in the plane of the grid. Units that share an edge are 1 apart.
    u_matrix_ : ndarray of shape grid_shape
        Each unit's mean distance to the prototypes of the units that share an edge with it.
    n_iter_, n_features_in_ : int
        The numbers of steps and of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    References
    ----------
    T. Kohonen, "Essentials of the self-organizing map", Neural Networks 37, 2013.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_nnss02 import SelfOrganizingMap
    >>> X = load_iris().data
    >>> som = SelfOrganizingMap((4, 6), topology="hexagonal").fit(X)
    >>> som.transform(X).shape, som.u_matrix_.shape
    ((150, 2), (4, 6))
    >>> som.quantization_error(X) < 0.4
    True
    """

    grid_shape: Sequence[PositiveCount] = (10, 10)
    _: KW_ONLY
    topology: Literal["rectangular", "hexagonal"] = "rectangular"
    sigma: Positive | None = None
    final_sigma: Positive = 0.4
    max_iter: PositiveCount = 10
    refine: bool = True
    random_state: Seed = None

    @fit_method
    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the map from the rows X, in which NaN marks a missing value. y is ignored."""
        rows = dense_rows(validate_data(self, X, **INPUT_RULES))
        weights = check_sample_weight(sample_weight, len(rows))
        self.positions_ = self._grid()
        order = check_random_state(self.random_state).permutation(np.flatnonzero(weights))
        rows, weights = dense_rows(rows[order]), weights[order] / weights.max()
        _, mean, deviation = column_moments(rows, weights)
        # One scale for all columns changes no winner, and keeps the squares in range.
        self._origin, self._unit = mean, float(deviation.max()) or 1.0
        first = self.sigma or max(max(self.grid_shape) / 4, self.final_sigma)
        widths = np.geomspace(self.final_sigma, first, self.max_iter)[::-1]
        batch = Batch(self._centre(rows), order, weights)
        with serial_blas():
            prototypes = train_map(batch, self.positions_, widths)
            if self.refine:
                prototypes = refine_map(batch, prototypes, self.positions_)
                prototypes = mend_map(batch, prototypes, self.positions_)
        self.prototypes_ = prototypes * self._unit + mean
        self.u_matrix_ = self._unit * u_matrix(prototypes, self.positions_).reshape(self.grid_shape)
        self.n_iter_, self._n_features_out = self.max_iter, 2
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the number of each row's closest unit."""
        return self._map(X, lambda rows, units: closest(squared_distances(rows, units)))

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the position on the grid of each row's closest unit, (n_samples, 2)."""
        winners = self.predict(X)
        return self.positions_[winners]

    def prototype_distances(self, X: ArrayLike) -> np.ndarray:
        """Return the squared distances to all units, (n_samples, n_units)."""
        return self._map(X, lambda rows, units: self._unit**2 * squared_distances(rows, units).T)

    def quantization_error(self, X: ArrayLike) -> float:
        """Return the mean distance from a row to its closest unit."""
        least = self._map(X, lambda rows, units: squared_distances(rows, units).min(axis=0))
        return float(self._unit * np.sqrt(least).mean())

    def topographic_error(self, X: ArrayLike) -> float:
        """Return the share of rows whose two closest units do not touch, even at a corner."""

        def is_torn(rows: np.ndarray, units: Codebook) -> np.ndarray:
            distances = squared_distances(rows, units)
            first = closest(distances)
            second = closest(distances, apart_from=first)
            return np.hypot(*(self.positions_[first] - self.positions_[second]).T) > TOUCHING

        return float(self._map(X, is_torn).mean())

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """Return the quantisation error with its sign changed, so that higher is better."""
        return -self.quantization_error(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _grid(self) -> np.ndarray:
        if len(self.grid_shape) != 2:
            raise ValueError(f"grid_shape must be (rows, columns). Got {self.grid_shape!r}.")
        n_rows, n_columns = map(int, self.grid_shape)
        # Smoothing holds about twenty copies of the prototypes, and a few of each side squared.
        numbers = 20 * n_rows * n_columns * self.n_features_in_ + 12 * (n_rows**2 + n_columns**2)
        require_memory(8.0 * numbers, f"A map of {n_rows} × {n_columns} units", "Use fewer units.")
        return grid_positions((n_rows, n_columns), self.topology == "hexagonal")

    def _centre(self, rows: Any) -> np.ndarray:
        return standardized(rows, self._origin, np.full(len(self._origin), self._unit))

    def _map(
        self, X: ArrayLike, function: Callable[[np.ndarray, Codebook], np.ndarray]
    ) -> np.ndarray:
        """Apply `function` to centred blocks of X, so that memory stays bounded."""
        data = check_predict_input(self, X, **INPUT_RULES)
        units = euclidean(self._centre(self.prototypes_))
        return map_blocks(lambda rows: function(self._centre(rows), units), data, units)
