"""A self-organising map's U-matrix."""

from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from sklearn_nnss02.plotting.parts import Parts, check_labels
from sklearn_nnss02.plotting.style import Display, add_legend, class_entries, scatter_classes
from sklearn_nnss02.prototypes import SelfOrganizingMap

_SIDES = {"rectangular": 4, "hexagonal": 6}


class UMatrixDisplay(Display):
    """Each unit of a map, shaded by its distance to its neighbours. Dark ridges part the clusters.

    Parameters
    ----------
    u_matrix : ndarray of shape (n_rows, n_columns)
        The distances.
    positions : ndarray of shape (n_units, 2)
        The units' places in the plane, row by row.
    topology : {"rectangular", "hexagonal"}
        The shape of the cells.
    hits : ndarray of shape (n_units, n_classes), default=None
        How many rows of each class are closest to each unit.
    classes : ndarray of shape (n_classes,), default=None
        The labels.

    Attributes
    ----------
    cells_ : PolyCollection
        The units.
    colorbar_ : Colorbar
        The scale of their shades.
    scatter_ : list of PathCollection
        For each class, the units where it is the commonest. Empty without data.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(
        self,
        *,
        u_matrix: np.ndarray,
        positions: np.ndarray,
        topology: Literal["rectangular", "hexagonal"],
        hits: np.ndarray | None = None,
        classes: np.ndarray | None = None,
    ) -> None:
        self.u_matrix = u_matrix
        self.positions = positions
        self.topology = topology
        self.hits = hits
        self.classes = classes

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None
    ) -> Self:
        """Draw a fitted map.

        Parameters
        ----------
        estimator : estimator
            A `SelfOrganizingMap`, or a pipeline or search that ends in one.
        X, y : array-like, default=None
            Rows and their classes. Each unit is marked with the commonest class of its rows.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        UMatrixDisplay
            The drawn display.
        """
        parts = Parts(estimator, SelfOrganizingMap, "a SelfOrganizingMap")
        som, hits, classes = parts.model, None, None
        if X is not None or y is not None:
            classes, labels = np.unique(check_labels(X, y), return_inverse=True)
            hits = np.zeros((len(som.positions_), len(classes)), dtype=int)
            np.add.at(hits, (estimator.predict(X), labels), 1)
        return cls(
            u_matrix=som.u_matrix_,
            positions=som.positions_,
            topology=som.topology,
            hits=hits,
            classes=classes,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        ax = self._open(ax)
        corners = self.positions[:, None] + _cell(_SIDES[self.topology])
        self.cells_ = PolyCollection(
            list(corners), array=self.u_matrix.ravel(), cmap="Greys", edgecolor="0.7", linewidth=0.3
        )
        ax.add_collection(self.cells_)
        self.colorbar_ = ax.figure.colorbar(
            self.cells_, cax=ax.inset_axes((1.03, 0, 0.04, 1)), label="distance to neighbours"
        )
        self.scatter_: list[PathCollection] = []
        if self.hits is not None and self.classes is not None:
            self._mark_classes(self.hits, self.classes)
        (left, top), (right, bottom) = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
        ax.set(
            xlim=(left, right), ylim=(bottom, top), aspect="equal", xlabel="column", ylabel="row"
        )
        n_rows, n_columns = self.u_matrix.shape
        rows = _whole_ticks(n_rows)
        ax.set_yticks(self.positions[rows * n_columns, 1], map(str, rows))
        ax.set_xticks(_whole_ticks(n_columns))
        return self

    def _mark_classes(self, hits: np.ndarray, classes: np.ndarray) -> None:
        is_hit = hits.any(axis=1)
        self.scatter_ = scatter_classes(
            self.ax_,
            self.positions[is_hit],
            classes[hits[is_hit].argmax(axis=1)],
            classes,
            s=min(110 / max(self.u_matrix.shape), 12) ** 2,
            edgecolor="white",
            linewidth=0.6,
        )
        add_legend(
            self.ax_,
            class_entries(classes),
            loc="upper center",
            bbox_to_anchor=(0.5, -0.14),
            ncols=5,
        )


def _cell(n_sides: int) -> np.ndarray:
    """Return the corners of a regular polygon that touches its like one unit to the right."""
    angles = np.pi * (2 * np.arange(n_sides) + 1) / n_sides
    return np.column_stack([np.cos(angles), np.sin(angles)]) / (2 * np.cos(np.pi / n_sides))


def _whole_ticks(n: int) -> np.ndarray:
    ticks = np.asarray(MaxNLocator(integer=True).tick_values(0, max(n - 1, 1)), dtype=int)
    return ticks[(ticks >= 0) & (ticks < n)]
