"""A network's units and the connections that are left."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from sklearn_nnss02._core.params import PositiveCount, check_arguments
from sklearn_nnss02.neural_network import MLPClassifier, MLPRegressor
from sklearn_nnss02.plotting.parts import Parts
from sklearn_nnss02.plotting.style import BLUE, RED, Display, add_legend, key, literal

# More names than this overlap in a figure of a page's height.
_MAX_NAMES = 40
_DASHED = (0, (3, 1.5))


class NetworkDisplay(Display):
    """A network's remaining connections, each as wide as its weight is large within its layer.

    Inputs without a connection are hollow. In a layer of over 40 units, those without a drawn
    connection are left out, and names are shown if at most 40 remain.

    Parameters
    ----------
    coefs : list of ndarray
        Each layer's (n_in, n_out) weights.
    feature_names, output_names : list of str
        The names of the first and the last units.

    Attributes
    ----------
    connections_ : list of LineCollection
        Each layer's connections.
    units_ : list of PathCollection
        The inputs, the hidden units of each layer, and the outputs.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(
        self, *, coefs: list[np.ndarray], feature_names: list[str], output_names: list[str]
    ) -> None:
        self.coefs = coefs
        self.feature_names = feature_names
        self.output_names = output_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        feature_names: Sequence[str] | None = None,
        max_connections: int = 200,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted network.

        Parameters
        ----------
        estimator : estimator
            An `MLPClassifier` or `MLPRegressor`, or a pipeline or search that ends in one.
        feature_names : sequence of str, default=None
            By default the column names seen in `fit`.
        max_connections : int, default=200
            The most connections to draw in each layer. The strongest are drawn.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        NetworkDisplay
            The drawn display.
        """
        parts = Parts(estimator, (MLPClassifier, MLPRegressor), "a network")
        network, n_outputs = parts.model, parts.model.n_outputs_
        numbered = [f"y{k}" for k in range(n_outputs)] if n_outputs > 1 else ["y"]
        outputs = getattr(network, "classes_", numbered)[-n_outputs:]
        return cls(
            coefs=network.coefs_,
            feature_names=parts.names(feature_names),
            output_names=[str(name) for name in outputs],
        ).plot(ax, max_connections=max_connections)

    def plot(self, ax: Axes | None = None, *, max_connections: PositiveCount = 200) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        check_arguments(NetworkDisplay.plot, max_connections=max_connections)
        drawn = [_strongest(coef, max_connections) for coef in self.coefs]
        heights = [_heights(is_linked) for is_linked in _linked_units(drawn)]
        most = min(max(np.isfinite(level).sum() for level in heights), _MAX_NAMES)
        ax = self._open(ax, (5 + len(drawn), max(4.5, 1.4 + 0.17 * most)))
        self.connections_ = [_connections(coef, k, heights) for k, coef in enumerate(drawn)]
        for connections in self.connections_:
            ax.add_collection(connections)
        linked = _linked_units(self.coefs)
        self.units_ = [_draw_units(ax, k, heights[k], linked[k]) for k in range(len(heights))]
        _name_units(ax, 0, heights[0], self.feature_names, -1)
        _name_units(ax, len(drawn), heights[-1], self.output_names, 1)
        ax.set_xticks(range(len(linked)), _captions(linked), fontsize="small")
        ax.set(yticks=[], xlim=(-0.1, len(drawn) + 0.1), ylim=(1, 0), frame_on=False)
        ax.tick_params(length=0)
        n_drawn, n_left = (sum(map(np.count_nonzero, coefs)) for coefs in (drawn, self.coefs))
        ax.set_xlabel(
            f"the {n_drawn:,} strongest of " * int(n_drawn < n_left) + f"{n_left:,} weights"
        )
        signs = [
            ("positive", key(color=BLUE, linestyle="-")),
            ("negative", key(color=RED, linestyle=_DASHED)),
        ]
        add_legend(ax, signs, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        return self


def _strongest(coef: np.ndarray, limit: int) -> np.ndarray:
    """Return the weights with all but the `limit` largest set to zero."""
    kept = np.zeros_like(coef)
    places = np.argsort(-np.abs(coef), axis=None, kind="stable")[:limit]
    kept.flat[places] = coef.flat[places]
    return kept


def _linked_units(coefs: list[np.ndarray]) -> list[np.ndarray]:
    sends: list[Any] = [coef.any(axis=1) for coef in coefs] + [np.False_]
    receives = [np.False_] + [coef.any(axis=0) for coef in coefs]
    return [a | b for a, b in zip(sends, receives, strict=True)]


def _heights(is_linked: np.ndarray) -> np.ndarray:
    """Spread a level's units from 0 to 1. Those left out get NaN."""
    is_shown = is_linked | (len(is_linked) <= _MAX_NAMES)
    return np.where(is_shown, np.cumsum(is_shown) - 0.5, np.nan) / max(is_shown.sum(), 1)


def _connections(coef: np.ndarray, layer: int, heights: list[np.ndarray]) -> LineCollection:
    sources, targets = np.nonzero(coef)
    weights = coef[sources, targets]
    strength = np.abs(weights) / np.abs(weights).max(initial=0)
    ends = zip(heights[layer][sources], heights[layer + 1][targets], strict=True)
    widest = np.clip(25 / np.sqrt(len(weights) + 1), 1, 3.5)  # thinner in a crowd
    return LineCollection(
        [[(layer, start), (layer + 1, stop)] for start, stop in ends],
        linewidths=widest * (0.12 + 0.88 * strength),
        colors=[BLUE if weight > 0 else RED for weight in weights],
        linestyles=["-" if weight > 0 else _DASHED for weight in weights] or "-",
        alpha=0.85,
        zorder=1,
    )


def _draw_units(ax: Axes, level: int, heights: np.ndarray, is_linked: np.ndarray) -> Any:
    is_shown = np.isfinite(heights)
    diameter = np.clip(200 / max(is_shown.sum(), 1), 1, 9)
    return ax.scatter(
        np.full(is_shown.sum(), level),
        heights[is_shown],
        s=diameter**2,
        facecolor=np.where(is_linked[is_shown], "0.2", "white"),
        edgecolor="0.2",
        linewidth=0.7,
        zorder=2,
    )


def _name_units(ax: Axes, level: int, heights: np.ndarray, names: list[str], side: int) -> None:
    shown = np.flatnonzero(np.isfinite(heights))
    for unit in shown if len(shown) <= _MAX_NAMES else []:
        ax.annotate(
            literal(names[unit]),
            (level, heights[unit]),
            (9 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
        )


def _captions(linked: list[np.ndarray]) -> list[str]:
    inputs, *hidden, outputs = linked
    used = f"{inputs.sum():,} of " * int(not inputs.all())
    return [
        f"inputs\n{used}{len(inputs):,}",
        *(f"hidden\n{len(level):,}" for level in hidden),
        f"outputs\n{len(outputs):,}",
    ]
