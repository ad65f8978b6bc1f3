"""The rule tree."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation

from sklearn_nnss02.plotting.parts import Parts
from sklearn_nnss02.plotting.style import Display, color, literal
from sklearn_nnss02.prototypes import PrototypeTreeClassifier

_INCHES_PER_LEAF, _INCHES_PER_CHARACTER = 0.5, 0.07
# An unscaled threshold is printed to this share of its distance from the nearest prototype.
_RESOLUTION = 0.02


class RuleTreeDisplay(Display):
    """A rule tree from left to right. Each branch bears its condition, and each leaf its class.

    Parameters
    ----------
    tree : dict of ndarray
        As the ``tree_`` of a :class:`~sklearn_nnss02.PrototypeTreeClassifier`.
    feature_names : list of str
        The features' names.
    classes : ndarray of shape (n_classes,)
        The labels.

    Attributes
    ----------
    conditions_ : dict of Annotation
        For each node but the root, the condition that leads to it.
    leaves_ : dict of Annotation
        Each leaf's box, with its class, its share of the rows, and the share of those in the class.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(
        self, *, tree: dict[str, np.ndarray], feature_names: list[str], classes: np.ndarray
    ) -> None:
        self.tree = tree
        self.feature_names = feature_names
        self.classes = classes

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, feature_names: Sequence[str] | None = None, ax: Axes | None = None
    ) -> Self:
        """Draw a fitted tree.

        Parameters
        ----------
        estimator : estimator
            A `PrototypeTreeClassifier`, or a pipeline or search that ends in one.
        feature_names : sequence of str, default=None
            By default the column names seen in `fit`.
        ax : Axes, default=None
            Where to draw. None makes a new figure of the size that the tree needs.

        Returns
        -------
        RuleTreeDisplay
            The drawn display.
        """
        parts = Parts(estimator, PrototypeTreeClassifier, "a PrototypeTreeClassifier")
        tree, names = parts.model.tree_, parts.names(feature_names)
        if parts.scalers:
            tree = tree | {"threshold": _unscaled_thresholds(parts)}
        return cls(tree=tree, feature_names=names, classes=parts.model.classes_).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        texts = self._conditions()
        x, y = self._layout(texts)
        leaves = np.flatnonzero(self.tree["feature"] < 0).tolist()
        size = (3 + _INCHES_PER_CHARACTER * x.max(), 0.6 + _INCHES_PER_LEAF * len(leaves))
        ax = self._open(ax, size)
        self.conditions_ = {}
        for node, (parent, text) in texts.items():
            ax.plot(x[[parent, parent, node]], y[[parent, node, node]], color="0.5", linewidth=1)
            self.conditions_[node] = self._write(text, (x[parent], y[node]), (4, 2), va="bottom")
        self.leaves_ = {node: self._draw_leaf(node, (x[node], y[node])) for node in leaves}
        ax.set(xlim=(-1, x.max() + 1), ylim=(len(leaves) - 0.5, -0.7))
        ax.set_axis_off()
        return self

    def _conditions(self) -> dict[int, tuple[int, str]]:
        """Return each node's parent and the condition between them. Parents come first."""
        tree, conditions = self.tree, {}
        for node in np.flatnonzero(tree["feature"] >= 0).tolist():
            feature = tree["feature"][node]
            for side, sign in (("children_left", "≤"), ("children_right", ">")):
                text = (
                    f"{literal(self.feature_names[feature])} {sign} {tree['threshold'][node]:.15g}"
                )
                takes_missing = tree["missing_go_to_left"][node] == (side == "children_left")
                if takes_missing and feature in tree["features_with_missing"]:
                    text += " or missing"
                conditions[int(tree[side][node])] = node, text
        return conditions

    def _layout(self, conditions: dict[int, tuple[int, str]]) -> tuple[np.ndarray, np.ndarray]:
        """Return each node's x in characters, and its y in leaves."""
        left, right = self.tree["children_left"], self.tree["children_right"]
        x, y, n_leaves = np.zeros(len(left)), np.zeros(len(left)), np.ones(len(left))
        inner = np.flatnonzero(left >= 0).tolist()
        for node, (parent, text) in conditions.items():
            x[node] = x[parent] + len(text) + 3
        x[left < 0] = x.max()
        for node in inner[::-1]:
            n_leaves[node] = n_leaves[left[node]] + n_leaves[right[node]]
        for node in inner:  # y is first that of the node's top leaf
            y[left[node]], y[right[node]] = y[node], y[node] + n_leaves[left[node]]
        for node in inner[::-1]:
            y[node] = (y[left[node]] + y[right[node]]) / 2
        return x, y

    def _draw_leaf(self, node: int, place: tuple[float, float]) -> Annotation:
        rates, coverage = self.tree["class_rates"][node], self.tree["coverage"][node]
        best = rates.argmax()
        text = f"{literal(self.classes[best])}\n{coverage:.1%} of rows, {rates[best]:.0%} right"
        box = {"boxstyle": "round", "facecolor": (color(best), 0.2), "edgecolor": color(best)}
        return self._write(text, place, (3, 0), va="center", bbox=box)

    def _write(
        self, text: str, place: tuple[float, float], offset: tuple[int, int], **style: Any
    ) -> Annotation:
        return self.ax_.annotate(
            text, place, offset, textcoords="offset points", fontsize="small", **style
        )


def _unscaled_thresholds(parts: Parts) -> np.ndarray:
    tree, prototypes = parts.model.tree_, parts.model.prototypes_
    thresholds, unscaled = tree["threshold"].copy(), parts.unscale(prototypes)
    for node in np.flatnonzero(tree["feature"] >= 0):
        feature, point = tree["feature"][node], prototypes[:1].copy()
        point[0, feature] = thresholds[node]
        value = float(parts.unscale(point)[0, feature])
        step = _RESOLUTION * np.abs(unscaled[:, feature] - value).min()
        thresholds[node] = round(value, -int(np.floor(np.log10(step)))) if step else value
    return thresholds
