"""An LVQ model's prototypes among the data."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from sklearn_nnss02.plotting.parts import Parts, check_labels, find_pair
from sklearn_nnss02.plotting.style import (
    Display,
    add_legend,
    class_entries,
    key,
    literal,
    scatter_classes,
)
from sklearn_nnss02.prototypes import GLVQ, GMLVQ, GRLVQ, LVQ, RLVQ, DynamicLVQ

LVQ_MODELS = (LVQ, DynamicLVQ, RLVQ, GLVQ, GRLVQ, GMLVQ)


class PrototypeDisplay(Display):
    """The prototypes in a plane, and optionally the data behind them.

    Parameters
    ----------
    prototypes : ndarray of shape (n_prototypes, 2)
        Their coordinates.
    prototype_labels : ndarray of shape (n_prototypes,)
        Their classes.
    classes : ndarray of shape (n_classes,)
        All the classes.
    axis_names : pair of str
        The labels of the axes.
    points : ndarray of shape (n_samples, 2), default=None
        The coordinates of the data.
    labels : ndarray of shape (n_samples,), default=None
        Their classes.

    Attributes
    ----------
    prototypes_ : list of PathCollection
        The prototypes of each class.
    scatter_ : list of PathCollection
        The rows of each class. Empty without data.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(
        self,
        *,
        prototypes: np.ndarray,
        prototype_labels: np.ndarray,
        classes: np.ndarray,
        axis_names: Sequence[str],
        points: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> None:
        self.prototypes = prototypes
        self.prototype_labels = prototype_labels
        self.classes = classes
        self.axis_names = axis_names
        self.points = points
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any = None,
        y: Any = None,
        *,
        features: Sequence[int | str] | None = None,
        feature_names: Sequence[str] | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model's prototypes.

        Parameters
        ----------
        estimator : estimator
            An LVQ classifier, or a pipeline or search that ends in one.
        X, y : array-like, default=None
            Rows and their classes, to draw behind the prototypes.
        features : pair of int or str, default=None
            The columns on the two axes, among those that reach the model. None means the two
            leading components of a matrix model, and otherwise the two most relevant features.
            A single feature is drawn against the index of the class.
        feature_names : sequence of str, default=None
            By default the column names seen in `fit`.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        PrototypeDisplay
            The drawn display.
        """
        parts = Parts(estimator, LVQ_MODELS, "an LVQ classifier")
        model, names = parts.model, parts.names(feature_names)
        rows, labels = parts.unscale(model.prototypes_), model.prototype_labels_
        n_prototypes, has_data = len(rows), X is not None or y is not None
        if has_data:
            labels = np.concatenate([labels, check_labels(X, y, model.classes_)])
            rows = np.concatenate([rows, parts.encode(X)])
        if features is not None:
            pair = find_pair(features, names)
        elif len(names) == 1:
            rows = np.column_stack([rows, model.classes_.searchsorted(labels)])
            names, pair = [*names, "class index"], [0, 1]
        elif len(names) > 2 and len(getattr(model, "components_", ())) >= 2:
            rows = parts.call(model.transform, rows)
            names, pair = ["first component", "second component"], [0, 1]
        else:
            pair = sorted(np.argsort(-model.relevances_, kind="stable")[:2])
        return cls(
            prototypes=rows[:n_prototypes, pair],
            prototype_labels=model.prototype_labels_,
            classes=model.classes_,
            axis_names=[names[k] for k in pair],
            points=rows[n_prototypes:, pair] if has_data else None,
            labels=labels[n_prototypes:] if has_data else None,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        ax = self._open(ax)
        self.scatter_ = []
        if self.points is not None and self.labels is not None:
            area = np.clip(4000 / len(self.points), 4, 16)
            self.scatter_ = scatter_classes(
                ax, self.points, self.labels, self.classes, s=area, alpha=0.45, linewidth=0
            )
        area = np.clip(3000 / len(self.prototypes), 30, 130)
        self.prototypes_ = scatter_classes(
            ax, self.prototypes, self.prototype_labels, self.classes, s=area, edgecolor="black"
        )
        ax.set(xlabel=literal(self.axis_names[0]), ylabel=literal(self.axis_names[1]))
        sample = key(color="0.75", marker="o", markersize=10, markeredgecolor="black")
        add_legend(ax, [*class_entries(self.classes), ("prototype", sample)])
        return self
