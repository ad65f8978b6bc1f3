"""Training and validation error along α."""

from numbers import Real
from typing import Any, Self

import joblib
import numpy as np
from matplotlib.axes import Axes
from sklearn.base import is_classifier, is_regressor
from sklearn.model_selection import ValidationCurveDisplay
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02.plotting.style import Display, add_legend, line_style, literal, set_log_x

ALPHA_LABEL = "α (larger is simpler)"
_ERROR_NAMES = {"accuracy": "error rate", "r2": "1 − R²"}


class AlphaSearchDisplay(Display):
    """The training and validation error along α, with the chosen value marked.

    A line is the mean over the splits, and its band one standard deviation.

    Parameters
    ----------
    alphas : ndarray of shape (n_alphas,)
        The values of α, in order.
    validation_errors : ndarray of shape (n_alphas, n_splits)
        The error on each held-out part.
    train_errors : ndarray of shape (n_alphas, n_splits), default=None
        The error on each training part.
    chosen_alpha : float, default=None
        The value to mark.
    error_name : str, default="error"
        The label of the y axis.

    Attributes
    ----------
    lines_ : list of Line2D
        The training error, if there is one, and the validation error.
    fill_between_ : list of PolyCollection
        Their bands.
    chosen_line_ : Line2D or None
        The mark at the chosen α.
    ax_, figure_ : Axes, Figure
        Where it was drawn.
    """

    def __init__(
        self,
        *,
        alphas: np.ndarray,
        validation_errors: np.ndarray,
        train_errors: np.ndarray | None = None,
        chosen_alpha: float | None = None,
        error_name: str = "error",
    ) -> None:
        self.alphas = alphas
        self.validation_errors = validation_errors
        self.train_errors = train_errors
        self.chosen_alpha = chosen_alpha
        self.error_name = error_name

    @classmethod
    def from_estimator(
        cls,
        search: Any,
        *,
        param_name: str | None = None,
        metric: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the results of a fitted search. Its other parameters stay at their best values.

        Parameters
        ----------
        search : AlphaSearchCV, GridSearchCV, or a pipeline that ends in one
            The training error appears if it was fitted with ``return_train_score=True``.
        param_name : str, default=None
            The parameter along the x axis. Needed only if several are named ``alpha``.
        metric : str, default=None
            One of the search's several metrics; by default that of `refit`, or else the first.
            A named score is shown as an error, and that of a scoring function as it is.
        ax : Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        AlphaSearchDisplay
            The drawn display.
        """
        search = search[-1] if isinstance(search, Pipeline) else search
        check_is_fitted(search, "cv_results_", msg="This needs a fitted search, not %(name)s.")
        results, metric = search.cv_results_, _choose_metric(search, metric)
        best = getattr(search, "best_index_", results[f"rank_test_{metric}"].argmin())
        name = _find_alpha(results["params"][best], param_name)
        rows = _rows_along(results["params"], name, best)
        origin, sign, error_name = _error_scale(search, metric)

        def errors(part: str) -> np.ndarray:
            keys = [f"split{k}_{part}_{metric}" for k in range(search.n_splits_)]
            return origin + sign * np.column_stack([results[key] for key in keys])[rows]

        return cls(
            alphas=np.array([results["params"][row][name] for row in rows], dtype=float),
            validation_errors=errors("test"),
            train_errors=errors("train") if f"mean_train_{metric}" in results else None,
            chosen_alpha=results["params"][best][name] if best in rows else None,
            error_name=error_name,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on `ax`, or else on a new figure, and return the display."""
        if len(self.alphas) < 2:
            raise ValueError(f"A curve needs two or more values of α. Got {self.alphas}.")
        ax = self._open(ax)
        curves = ValidationCurveDisplay(
            param_name=ALPHA_LABEL,
            param_range=self.alphas,
            train_scores=self.train_errors,
            test_scores=self.validation_errors,
            score_name=literal(self.error_name),
        )
        has_train = self.train_errors is not None
        curves.plot(ax, score_type="both" if has_train else "test", fill_between_kw={"alpha": 0.15})
        self.lines_, self.fill_between_ = curves.lines_, curves.fill_between_
        entries = list(zip(["validation", "training"], self.lines_[::-1], strict=False))
        for k, (line, band) in enumerate(
            zip(self.lines_[::-1], self.fill_between_[::-1], strict=True)
        ):
            line.set(**line_style(k))
            band.set(facecolor=line.get_color())
        self.chosen_line_ = None
        if self.chosen_alpha is not None:
            self.chosen_line_ = ax.axvline(self.chosen_alpha, color="black", linestyle=":")
            entries.append((f"chosen α = {self.chosen_alpha:.3g}", self.chosen_line_))
        set_log_x(ax, self.alphas)
        add_legend(ax, entries)
        return self


def _choose_metric(search: Any, metric: str | None) -> str:
    prefix = "mean_test_"
    names = [key.removeprefix(prefix) for key in search.cv_results_ if key.startswith(prefix)]
    if metric is None:
        return search.refit if search.refit in names else names[0]
    if metric not in names:
        raise ValueError(f"metric must be one of the search's metrics, {names}. Got {metric!r}.")
    return metric


def _find_alpha(params: dict[str, Any], param_name: str | None) -> str:
    if param_name is not None:
        found = [name for name in params if name == param_name]
    else:
        found = [name for name in params if name.rpartition("__")[2] == "alpha"]
    if len(found) != 1:
        raise ValueError(f"Set param_name to the one of {list(params)} that is α.")
    return found[0]


def _rows_along(candidates: list[dict[str, Any]], name: str, best: int) -> list[int]:
    """Return the candidates that differ from the best one only by a numeric α, sorted by it."""
    others = [joblib.hash(params | {name: None}) for params in candidates]
    rows = [
        row
        for row, params in enumerate(candidates)
        if others[row] == others[best] and isinstance(params.get(name), Real)
    ]
    return sorted(rows, key=lambda row: candidates[row][name])


def _error_scale(search: Any, metric: str) -> tuple[int, int, str]:
    """Return the origin and sign that turn a score into an error, and the name of the result."""
    scoring = search.scoring
    if isinstance(scoring, dict | list | tuple | set):
        scoring = scoring[metric] if isinstance(scoring, dict) else metric
    if scoring is None and (is_classifier(search) or is_regressor(search)):
        scoring = "accuracy" if is_classifier(search) else "r2"
    # Scikit-learn's other named scores are 1 at best.
    if not isinstance(scoring, str) or scoring in (
        "mutual_info_score",
        "positive_likelihood_ratio",
    ):
        return 0, 1, f"{metric} (higher is better)"
    if scoring.startswith("neg_"):
        return 0, -1, scoring.removeprefix("neg_").replace("_", " ")
    return 1, -1, _ERROR_NAMES.get(scoring, f"1 − {scoring.replace('_', ' ')}")
