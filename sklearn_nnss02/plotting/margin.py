"""A support vector classifier's boundary, margin and support vectors."""

from collections.abc import Sequence
from copy import copy
from typing import Annotated, Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgba_array
from sklearn.compose import ColumnTransformer
from sklearn.inspection import DecisionBoundaryDisplay

from sklearn_nnss02._core.params import Range, check_arguments
from sklearn_nnss02.plotting.parts import Parts, check_labels, find_pair
from sklearn_nnss02.plotting.style import (
    Display,
    add_legend,
    class_entries,
    color,
    key,
    literal,
    scatter_classes,
)
from sklearn_nnss02.svm import KernelSVC

# With more classes the margins are a tangle, and their pairs take long to compute.
_MAX_CLASSES_WITH_MARGINS = 12
# The grid is evaluated in blocks of this many values.
_BLOCK_VALUES = 2**20
_PADDING = 0.08


class MarginDisplay(Display):
    """Each class's region, the edge of its margin, and the support vectors.

    A class's margin ends where it beats every rival by a decision value of 1. It is drawn for up
    to 12 classes. A model of more than two features is cut through the means of the others, and
    the rows are projected onto that plane, so they need not lie on their own side.

    Parameters
    ----------
    boundary : DecisionBoundaryDisplay
        The grid, with the index of the predicted class as its response.
    leads : ndarray of shape (n_classes, height, width) or None
        Each class's least decision value against a rival, on the grid.
    points : ndarray of shape (n_samples, 2)
        The training rows.
    labels : ndarray of shape (n_samples,)
        Their classes.
    classes : ndarray of shape (n_classes,)
        All the classes.
    support : ndarray of int
        The indices of the support vectors among the rows.

    Attributes
    ----------
    margins_ : list of ContourSet
        The edge of each class's margin, if it crosses the grid.
    scatter_ : list of PathCollection
        The rows of each class.
    support_vectors_ : PathCollection
        The rings around the support vectors.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(
        self,
        *,
        boundary: DecisionBoundaryDisplay,
        leads: np.ndarray | None,
        points: np.ndarray,
        labels: np.ndarray,
        classes: np.ndarray,
        support: np.ndarray,
    ) -> None:
        self.boundary = boundary
        self.leads = leads
        self.points = points
        self.labels = labels
        self.classes = classes
        self.support = support

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        *,
        features: Sequence[int | str] = (0, 1),
        feature_names: Sequence[str] | None = None,
        grid_resolution: Annotated[int, Range(2, 2000, "[]")] = 200,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted classifier over its training data.

        Parameters
        ----------
        estimator : estimator
            A `KernelSVC`, or a pipeline or search that ends in one.
        X, y : array-like
            The data that it was fitted to, in the same order.
        features : pair of int or str, default=(0, 1)
            The columns on the two axes, among those that reach the classifier. Two columns that
            a pipeline expands, as `PolynomialFeatures` does, are drawn themselves.
        feature_names : sequence of str, default=None
            By default the column names seen in `fit`.
        grid_resolution : int, default=200
            The points along each axis at which the classifier is evaluated.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        MarginDisplay
            The drawn display.
        """
        check_arguments(cls.from_estimator, grid_resolution=grid_resolution)
        parts = Parts(estimator, KernelSVC, "a KernelSVC")
        model, labels = parts.model, check_labels(X, y, parts.model.classes_)
        _check_training_data(model, labels)
        if _expands_a_plane(parts, X):
            parts.encoders, parts.scalers = [], parts.encoders + parts.scalers
        rows, names = parts.encode(X), parts.names(feature_names)
        pair = find_pair(features, names)
        xx0, xx1 = np.meshgrid(*(_axis(rows[:, k], grid_resolution) for k in pair))
        winners, leads = _evaluate(parts, rows.mean(axis=0), pair, xx0, xx1)
        note = "\n(other features at their means)" if len(names) > 2 else ""
        boundary = DecisionBoundaryDisplay(
            xx0=xx0,
            xx1=xx1,
            n_classes=2,  # with two, it leaves the colours to `plot`
            response=winners,
            xlabel=literal(names[pair[0]]) + note,
            ylabel=literal(names[pair[1]]),
        )
        return cls(
            boundary=boundary,
            leads=leads,
            points=rows[:, pair],
            labels=labels,
            classes=model.classes_,
            support=model.support_,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        ax, n_classes = self._open(ax), len(self.classes)
        tints = ListedColormap(1 - 0.15 * (1 - to_rgba_array([color(k) for k in range(n_classes)])))
        self.boundary.plot(
            "pcolormesh",
            ax,
            cmap=tints,
            vmin=-0.5,
            vmax=n_classes - 0.5,
            zorder=-1,
            rasterized=True,
        )
        leads: Any = [] if self.leads is None else self.leads
        self._contours(leads, 0, "-")
        self.margins_ = self._contours(leads, 1, "--")
        area = np.clip(4000 / len(self.points), 4, 20)
        self.scatter_ = scatter_classes(
            ax, self.points, self.labels, self.classes, s=area, linewidth=0, zorder=3
        )
        x0, x1 = self.points[self.support].T
        self.support_vectors_ = ax.scatter(
            x0, x1, s=4.5 * area, facecolor="none", edgecolor="black", lw=0.7
        )
        entries = class_entries(self.classes)
        ring = key(color="black", marker="o", fillstyle="none", markersize=9)
        entries.append(("support vector", ring))
        if self.margins_:
            entries.append(("margin", key(color="black", linestyle="--", linewidth=1)))
        add_legend(ax, entries)
        return self

    def _contours(self, leads: Any, level: float, dashes: str) -> list[Any]:
        grid = self.boundary.xx0, self.boundary.xx1
        return [
            self.ax_.contour(*grid, lead, [level], colors="black", linestyles=dashes, linewidths=1)
            for lead in leads
            if lead.min() < level < lead.max()
        ]


def _check_training_data(model: KernelSVC, labels: np.ndarray) -> None:
    if model.kernel == "precomputed" or getattr(model, "n_features_in_", 0) < 2:
        raise ValueError("A margin can only be drawn for a kernel on two or more features.")
    expected = np.repeat(model.classes_, model.n_support_)
    if len(labels) != model.shape_fit_[0] or (labels[model.support_] != expected).any():
        raise ValueError(
            "X and y must be the training data, in order, to find the support vectors."
        )


def _expands_a_plane(parts: Parts, X: Any) -> bool:
    """Tell whether the encoders make more columns of two, whose own plane then shows it all."""
    if not parts.encoders or parts.model.n_features_in_ == 2:
        return False
    takes_arrays = not isinstance(parts.encoders[0], ColumnTransformer)
    return takes_arrays and np.shape(X)[1:] == (2,) and np.asarray(X).dtype.kind == "f"


def _axis(values: np.ndarray, n_points: int) -> np.ndarray:
    padding = _PADDING * np.ptp(values) or 1.0
    return np.linspace(values.min() - padding, values.max() + padding, n_points)


def _evaluate(
    parts: Parts, centre: np.ndarray, pair: list[int], xx0: np.ndarray, xx1: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the index of the predicted class on the grid, and the classes' leads."""
    model = copy(parts.model).set_params(decision_function_shape="ovo")
    n_classes, grid = len(model.classes_), np.column_stack([xx0.ravel(), xx1.ravel()])
    winners, leads = [], []
    for block in np.array_split(grid, min(1 + len(grid) * len(centre) // _BLOCK_VALUES, len(grid))):
        rows = np.tile(centre, (len(block), 1))
        rows[:, pair] = block
        winners.append(model.classes_.searchsorted(parts.call(model.predict, rows)))
        if n_classes <= _MAX_CLASSES_WITH_MARGINS:
            leads.append(_leads(parts.call(model.decision_function, rows), n_classes))
    return (
        np.concatenate(winners).reshape(xx0.shape),
        np.hstack(leads).reshape(n_classes, *xx0.shape) if leads else None,
    )


def _leads(values: np.ndarray, n_classes: int) -> np.ndarray:
    if n_classes == 2:
        return np.array([-values, values])
    first, second = np.triu_indices(n_classes, 1)
    contests = [
        np.hstack([values[:, first == c], -values[:, second == c]]) for c in range(n_classes)
    ]
    return np.min(contests, axis=2)
