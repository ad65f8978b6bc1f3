"""Error against the weights that remain."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from sklearn_nnss02.neural_network import MLPClassifier, MLPRegressor
from sklearn_nnss02.plotting.parts import Parts
from sklearn_nnss02.plotting.style import Display, add_legend, key, line_style, set_log_x

Metric = Literal["validation_loss", "train_loss", "validation_score"]
_METRIC_NAMES = {
    "validation_loss": "validation loss",
    "train_loss": "training loss",
    "validation_score": "validation score",
}
_RING: dict[str, Any] = {"marker": "o", "markersize": 13, "fillstyle": "none"}


class PruningDisplay(Display):
    """The error of one or more networks as their weights are pruned, with the kept one ringed.

    Parameters
    ----------
    histories : dict
        Maps each curve's name to a network's ``pruning_history_``.

    Attributes
    ----------
    lines_ : dict of Line2D
        Each name's curve.
    selected_ : dict of Line2D
        Each name's ring.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(self, histories: Mapping[Any, dict[str, np.ndarray]]) -> None:
        self.histories = histories

    @classmethod
    def from_estimator(
        cls, estimator: Any, *, metric: Metric = "validation_loss", ax: Axes | None = None
    ) -> Self:
        """Draw the pruning history of fitted networks.

        Parameters
        ----------
        estimator : estimator, list or dict
            A network that was fitted with a pruner, or a pipeline or search that ends in one. In
            a list, the curves are named after the pruners, and in a dict by their keys.
        metric : {"validation_loss", "train_loss", "validation_score"}, default="validation_loss"
            What the y axis shows.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        PruningDisplay
            The drawn display.
        """
        if isinstance(estimator, Mapping):
            networks = {name: _pruned_network(each) for name, each in estimator.items()}
        else:
            several = estimator if isinstance(estimator, list | tuple) else [estimator]
            networks = _by_pruner([_pruned_network(each) for each in several])
        if not networks:
            raise ValueError("There is no network to draw.")
        histories = {name: network.pruning_history_ for name, network in networks.items()}
        return cls(histories).plot(ax, metric=metric)

    def plot(self, ax: Axes | None = None, *, metric: Metric = "validation_loss") -> Self:
        """Draw `metric` on `ax`, or else on a new figure, and return the display."""
        if metric not in _METRIC_NAMES:
            raise ValueError(f"metric must be one of {list(_METRIC_NAMES)}. Got {metric!r}.")
        ax = self._open(ax)
        self.lines_, self.selected_ = {}, {}
        for k, (name, history) in enumerate(self.histories.items()):
            sizes, errors, kept = history["n_weights"], history[metric], history["selected"]
            (line,) = ax.plot(sizes, errors, **line_style(k))
            (ring,) = ax.plot(sizes[kept], errors[kept], color=line.get_color(), **_RING)
            self.lines_[name], self.selected_[name] = line, ring
        sizes, errors = np.concatenate([line.get_xydata() for line in self.lines_.values()]).T
        # The loss of a ruined network would flatten the part that matters.
        if metric != "validation_score" and errors.max() > 10 * errors.min() > 0:
            ax.set_yscale("log")
        set_log_x(ax, sizes)
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(LogFormatter())
        ax.set(xlabel="remaining weights", ylabel=_METRIC_NAMES[metric])
        add_legend(ax, [*self.lines_.items(), ("network kept", key(color="black", **_RING))])
        return self


def _pruned_network(estimator: Any) -> Any:
    network = Parts(estimator, (MLPClassifier, MLPRegressor), "a network").model
    if network.pruning_history_ is None:
        raise ValueError("The network has no pruning history. Fit it with a pruner.")
    return network


def _by_pruner(networks: list[Any]) -> dict[str, Any]:
    names = [type(network.pruner).__name__ for network in networks]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} {k + 1}": network
        for k, (name, network) in enumerate(zip(names, networks, strict=True))
    }
