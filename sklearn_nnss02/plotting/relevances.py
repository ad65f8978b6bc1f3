"""The relevance profile."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from sklearn_nnss02._core.params import PositiveCount, check_arguments
from sklearn_nnss02.plotting.parts import Parts
from sklearn_nnss02.plotting.prototypes import LVQ_MODELS
from sklearn_nnss02.plotting.style import BLUE, Display, add_legend, literal


class RelevanceDisplay(Display):
    """Each feature's share of an LVQ model's distance, the largest first.

    Parameters
    ----------
    relevances : ndarray of shape (n_features,)
        The shares.
    feature_names : list of str
        The features' names.

    Attributes
    ----------
    bars_ : BarContainer
        The bars, from the top down.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(self, *, relevances: np.ndarray, feature_names: list[str]) -> None:
        self.relevances = relevances
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        feature_names: Sequence[str] | None = None,
        max_features: int = 20,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted model's relevances.

        Parameters
        ----------
        estimator : estimator
            An LVQ classifier, or a pipeline or search that ends in one.
        feature_names : sequence of str, default=None
            By default the column names seen in `fit`.
        max_features : int, default=20
            The most bars to draw. The axis label gives the share of the rest.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        RelevanceDisplay
            The drawn display.
        """
        parts = Parts(estimator, LVQ_MODELS, "an LVQ classifier")
        display = cls(relevances=parts.model.relevances_, feature_names=parts.names(feature_names))
        return display.plot(ax, max_features=max_features)

    def plot(self, ax: Axes | None = None, *, max_features: PositiveCount = 20) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        check_arguments(RelevanceDisplay.plot, max_features=max_features)
        shown, rest = np.split(np.argsort(-self.relevances, kind="stable"), [max_features])
        ax = self._open(ax, (6.4, max(3, 1 + 0.22 * len(shown))))
        self.bars_ = ax.barh(range(len(shown)), self.relevances[shown], color=BLUE)
        names = [literal(self.feature_names[k]) for k in shown]
        ax.set_yticks(range(len(shown)), names, fontsize="small")
        note = f" ({len(rest):,} more, together {self.relevances[rest].sum():.2g})"
        ax.set(xlabel="relevance" + (note if len(rest) else ""), ylim=(len(shown) - 0.4, -0.6))
        even = ax.axvline(1 / len(self.relevances), color="black", linestyle=":")
        add_legend(ax, [("equal shares", even)], loc="lower right")
        return self
