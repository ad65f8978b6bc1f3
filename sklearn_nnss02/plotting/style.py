"""The look that the displays share. Colour never tells two things apart on its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, RED = "#0072B2", "#D55E00"
_COLORS = (BLUE, RED, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
# Seven colours and ten markers give seventy different pairs.
_MARKERS = "os^DvP<X>p"
_DASHES = ("-", "--", "-.", ":")
_MAX_LEGEND_CLASSES = 30
_MAX_ENTRIES_INSIDE, _ENTRIES_PER_COLUMN = 7, 18
_MAX_CHARACTERS = 40

Entry = tuple[Any, Artist]


class Display:
    """Draws on the axes that it is given, or else on those of a new figure."""

    def _open(self, ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
        if ax is None:
            _, ax = plt.subplots(figsize=size, layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def literal(text: Any) -> str:
    """Return a user's label on one short line, in a form that matplotlib does not read as math."""
    line = " ".join(str(text).split())
    if len(line) > _MAX_CHARACTERS:  # both ends, since generated names often differ only in one
        line = f"{line[: _MAX_CHARACTERS // 2 - 1]}…{line[-_MAX_CHARACTERS // 2 :]}"
    return line.replace("$", r"\$")


def color(index: int) -> str:
    return _COLORS[index % len(_COLORS)]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def line_style(index: int) -> dict[str, Any]:
    dashes = _DASHES[index % len(_DASHES)]
    return {"color": color(index), "linestyle": dashes, "marker": marker(index), "markersize": 4}


def scatter_classes(
    ax: Axes, points: np.ndarray, labels: np.ndarray, classes: np.ndarray, **style: Any
) -> list[PathCollection]:
    """Draw one collection of points for each class."""
    x, y = points.T
    return [
        ax.scatter(
            x[labels == label], y[labels == label], color=color(k), marker=marker(k), **style
        )
        for k, label in enumerate(classes)
    ]


def class_entries(classes: np.ndarray) -> list[Entry]:
    """Return the legend's entries for `scatter_classes`, unless they are too many to read."""
    if len(classes) > _MAX_LEGEND_CLASSES:
        return []
    return [(label, key(color=color(k), marker=marker(k))) for k, label in enumerate(classes)]


def key(linestyle: Any = "none", **style: Any) -> Line2D:
    """Return a sample for the legend."""
    return Line2D([], [], linestyle=linestyle, **style)


def add_legend(ax: Axes, entries: Iterable[Entry], **placement: Any) -> None:
    """Pass the labels by hand, because matplotlib skips those that start with an underscore."""
    entries = list(entries)
    if not placement and len(entries) > _MAX_ENTRIES_INSIDE:
        n_columns = -(-len(entries) // _ENTRIES_PER_COLUMN)
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1), "ncols": n_columns}
    placement.setdefault("loc", "best")  # left to the default, it warns on a busy machine
    if entries:
        labels, handles = zip(*entries, strict=True)
        ax.legend(handles, map(literal, labels), fontsize="small", **placement)


def set_log_x(ax: Axes, values: np.ndarray) -> None:
    """Make the x axis logarithmic, with a place for 0 if that is among the values."""
    positive = values[values > 0]
    if len(positive) == len(values):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    ax.autoscale()
