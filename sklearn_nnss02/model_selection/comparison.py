"""The result of `compare_models`."""

from dataclasses import dataclass
from html import escape
from typing import Any

from sklearn.pipeline import Pipeline

from sklearn_nnss02.model_selection.text import format_table


@dataclass(frozen=True, repr=False)
class Comparison:
    """Models side by side, the best first. Print it for a table.

    Attributes
    ----------
    task : {"classification", "regression"}
        What the target was taken for.
    metrics : list of str
        The scores in each row. The first was tuned, and orders the rows.
    n_splits : int
        The number of test folds.
    rows : list of dict
        For each model: ``model``; the chosen ``alpha`` (None for a baseline); each metric's mean
        over the test folds and its standard error (``accuracy``, ``accuracy_se``); ``time``, the
        seconds to tune and fit on all rows; and the fitted model's ``size`` and ``size_unit``.
    pipelines : dict of str to Pipeline
        Each model with its preprocessing, tuned and fitted on all rows.
    """

    task: str
    metrics: list[str]
    n_splits: int
    rows: list[dict[str, Any]]
    pipelines: dict[str, Pipeline]

    @property
    def best_pipeline(self) -> Pipeline:
        """The pipeline of the first row."""
        return self.pipelines[self.rows[0]["model"]]

    def to_frame(self) -> Any:
        """Return `rows` as a pandas DataFrame, indexed by model. Only this method needs pandas."""
        import pandas as pd

        return pd.DataFrame(self.rows).set_index("model")

    def __repr__(self) -> str:
        header = ["model", "alpha", *self.metrics, "time", "size"]
        table = format_table(header, [self._cells(row) for row in self.rows], n_labels=1)
        return (
            f"{table}\n\n{self.task.capitalize()}: mean ± standard error on {self.n_splits} "
            f"held-out folds; alpha tuned for {self.metrics[0]} on the other rows."
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _cells(self, row: dict[str, Any]) -> list[str]:
        return [
            row["model"],
            "" if row["alpha"] is None else f"{row['alpha']:g}",
            *(_with_error(row[name], row[f"{name}_se"]) for name in self.metrics),
            f"{row['time']:.2f} s",
            f"{row['size']:,} {row['size_unit']}",
        ]


def _with_error(mean: float, error: float) -> str:
    if 0.001 < abs(mean) < 1e6:
        return f"{mean:,.3f} ± {error:,.3f}"
    return f"{mean:.4g} ± {error:.2g}"
