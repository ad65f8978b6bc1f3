"""Bias and variance along α."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from sklearn_nnss02.model_selection import BiasVariance, bias_variance_decomposition
from sklearn_nnss02.plotting.alpha import ALPHA_LABEL
from sklearn_nnss02.plotting.style import BLUE, Display, add_legend, line_style, set_log_x

_LOSS_NAMES = {"squared": "squared error", "zero_one": "error rate"}


class BiasVarianceDisplay(Display):
    """The expected error and its terms: curves along α, or bars for a single model.

    Parameters
    ----------
    decomposition : BiasVariance
        The result of :func:`~sklearn_nnss02.model_selection.bias_variance_decomposition`.

    Attributes
    ----------
    lines_ : dict of Line2D
        The curves, under "error" and the keys of ``decomposition.terms``. Empty with bars.
    bars_ : BarContainer or None
        The bars, in the same order.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(self, decomposition: BiasVariance) -> None:
        self.decomposition = decomposition

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None, **options: Any
    ) -> Self:
        """Decompose an estimator's error and draw the result.

        Parameters
        ----------
        estimator : estimator
            It is cloned, and fitted many times.
        X, y : array-like, default=None
            The data, unless there is a ``generator``.
        ax : Axes, default=None
            Where to draw. None makes a new figure.
        **options : dict
            ``alphas``, ``generator``, ``truth`` and the other arguments of
            :func:`~sklearn_nnss02.model_selection.bias_variance_decomposition`.

        Returns
        -------
        BiasVarianceDisplay
            The drawn display.
        """
        return cls(bias_variance_decomposition(estimator, X, y, **options)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        ax, result = self._open(ax), self.decomposition
        ax.set_ylabel(_LOSS_NAMES[result.loss])
        self.lines_, self.bars_ = {}, None
        if result.alphas is None:
            heights = [result.error, *result.terms.values()]
            colors = ["black"] + [BLUE] * len(result.terms)
            self.bars_ = ax.bar(["error", *result.terms], heights, color=colors)
            ax.bar_label(self.bars_, fmt="%.3g")
            ax.margins(y=0.1)
            return self
        (self.lines_["error"],) = ax.plot(result.alphas, result.error, color="black", linewidth=2)
        for k, (name, term) in enumerate(result.terms.items()):
            values = np.broadcast_to(term, result.alphas.shape)
            (self.lines_[name],) = ax.plot(result.alphas, values, **line_style(k))
        ax.set_xlabel(ALPHA_LABEL)
        set_log_x(ax, result.alphas)
        add_legend(ax, self.lines_.items())
        return self
