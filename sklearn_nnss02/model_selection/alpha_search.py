"""The walk from simple to complex models."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import cache, partial
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV
from sklearn.utils import Tags, get_tags

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.params import Jobs, NonNegative, PositiveCount, Seed
from sklearn_nnss02.model_selection.alphas import find_alpha, simple_to_complex
from sklearn_nnss02.model_selection.splits import DrawnOnce, choose_splitter
from sklearn_nnss02.model_selection.stopping import best_index, next_steps

# Half decades. The range covers the useful values of all four families on standardised data.
DEFAULT_ALPHAS = np.logspace(4, -5.5, 20).tolist()


class AlphaSearchCV(GridSearchCV):
    """Choose α by walking from simple to complex models until the validation error has turned.

    The search starts at the largest α, scores each value on the same splits, and stops once
    `patience` values in a row, spanning at least a factor of ten, have brought no gain. It does
    not stop while no model is clearly better than the simplest one and than a constant
    prediction, so the flat stretch where every α underfits is crossed. Where the score is flat
    but beats that prediction, it takes every other value, and goes back for the best one's
    neighbours.

    Parameters
    ----------
    estimator : estimator
        Any estimator or pipeline with an ``alpha`` for which larger means simpler.
    alphas : array-like of float, default=None
        The values, in any order. None is 20 values in half decades from 1e4 down.
    param_name : str, default=None
        The parameter to vary, such as ``"model__alpha"``. Needed only if there are several.
    cv : int, splitter or iterable, default=None
        None is five random folds drawn twice, stratified for a classifier. With ``groups``,
        None and a number keep each group whole. Rows that the estimator treats as a time
        series get contiguous folds. Otherwise as in :class:`~sklearn.model_selection.GridSearchCV`.
    one_standard_error : bool, default=False
        Choose the largest α whose score is within one standard error of the best.
    patience : int, default=3
        How many values without a gain end the walk.
    scoring : str, callable, list or dict, default=None
        As in ``GridSearchCV``. Of several metrics, the one that `refit` names steers the walk,
        or else the first.
    n_jobs : int, default=None
        Fits to run in parallel. The result does not depend on it.
    refit : bool, str or callable, default=True
        As in ``GridSearchCV``.
    random_state : int or RandomState, default=None
        Seeds the default splits.
    verbose : int, default=0
        As in ``GridSearchCV``.
    pre_dispatch : int or str, default="2*n_jobs"
        As in ``GridSearchCV``.
    error_score : "raise" or float, default=np.nan
        As in ``GridSearchCV``.
    return_train_score : bool, default=False
        Also score the training rows, to plot them beside the validation scores.

    Attributes
    ----------
    cv_results_ : dict
        As in ``GridSearchCV``, for the values tried, from the largest down.
    alphas_ : ndarray
        The values tried.
    alpha_ : float
        The chosen value.
    best_estimator_, best_score_, best_params_, best_index_, scorer_, n_splits_, refit_time_
        As in ``GridSearchCV``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Lasso
    >>> from sklearn_nnss02.model_selection import AlphaSearchCV
    >>> search = AlphaSearchCV(Lasso(), random_state=0).fit(*load_diabetes(return_X_y=True))
    >>> round(search.alpha_, 3), len(search.alphas_)
    (0.032, 14)
    """

    def __init__(
        self,
        estimator: Any,
        alphas: Sequence[NonNegative] | None = None,
        *,
        param_name: str | None = None,
        cv: Any = None,
        one_standard_error: bool = False,
        patience: PositiveCount = 3,
        scoring: Any = None,
        n_jobs: Jobs = None,
        refit: bool | str | Callable = True,
        random_state: Seed = None,
        verbose: int | bool = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | Literal["raise"] = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self.estimator = estimator
        self.alphas = alphas
        self.param_name = param_name
        self.cv = cv
        self.one_standard_error = one_standard_error
        self.patience = patience
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.random_state = random_state
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.error_score = error_score
        self.return_train_score = return_train_score

    @fit_method
    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Walk along α, and refit at the chosen value.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The data.
        y : array-like, default=None
            The target.
        **params : dict
            Passed to the estimator, the scorer and the splitter (``groups``), as by
            ``GridSearchCV``, with or without metadata routing.

        Returns
        -------
        self : AlphaSearchCV
            The fitted search.
        """
        if y is None and get_tags(self.estimator).target_tags.required:
            raise ValueError(
                f"{self.estimator!r} requires y to be passed, but the target y is None."
            )
        # GridSearchCV does the fitting, on a copy whose splitter and choice rule are filled in.
        search = copy(self)
        search.param_name = find_alpha(self.estimator, self.param_name)
        search.cv = choose_splitter(self.cv, self.estimator, y, params, self.random_state)
        search._target = y
        search._metric = metric = self.refit if isinstance(self.refit, str) else None
        choose = partial(_choose, search.param_name, metric, self.one_standard_error)
        if self.refit and not callable(self.refit):
            search.refit = choose
        GridSearchCV.fit(search, X, y, **params)

        for name in vars(search):
            if name.endswith("_"):
                setattr(self, name, getattr(search, name))
        results: dict[str, Any] = vars(search)["cv_results_"]
        order = _from_largest(results, search.param_name)
        if not callable(self.refit):
            self.best_index_ = choose(results)
            self.best_params_ = results["params"][self.best_index_]
            self.best_score_ = _split_scores(results, metric).mean(axis=1)[self.best_index_]
        self.best_index_ = order.index(self.best_index_)
        self.cv_results_ = results = {
            key: [column[i] for i in order] if isinstance(column, list) else column[order]
            for key, column in results.items()
        }
        self.alphas_ = np.array([tried[search.param_name] for tried in results["params"]])
        self.alpha_ = self.best_params_[search.param_name]
        return self

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.target_tags = copy(inner.target_tags)
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        return tags

    def _run_search(self, evaluate_candidates: Callable[..., dict]) -> None:
        grid = waiting = simple_to_complex(DEFAULT_ALPHAS if self.alphas is None else self.alphas)
        tried: list[float] = []
        passed_over: list[float] = []
        splitter, results = DrawnOnce(self.cv), {}

        def evaluate(batch: list[float]) -> bool:
            try:
                candidates = [{self.param_name: alpha} for alpha in batch]
                results.update(evaluate_candidates(candidates, cv=splitter))
            except ValueError as error:  # how GridSearchCV reports that all fits of a call failed
                if self.error_score == "raise" or not splitter.splits or not (tried or waiting):
                    raise
                warnings.warn(f"Left out alpha in {batch}. {error}", FitFailedWarning, stacklevel=3)
                return False
            tried.extend(batch)
            return True

        chance = cache(lambda: self._chance_score(results))
        # Values that the walk needs in any case go out together, to keep all workers busy.
        steps = slice(1 + self.patience)
        while batch := waiting[steps]:
            passed_over += waiting[: steps.start or 0]
            waiting = waiting[steps.stop :]
            if evaluate(batch):
                scores = _split_scores(results, self._metric)
                steps = next_steps(scores, tried, waiting, self.patience, chance)
        best = grid.index(tried[best_index(_split_scores(results, self._metric))])
        if neighbours := [a for a in grid[max(best - 1, 0) : best + 2] if a in passed_over]:
            evaluate(neighbours)

    def _chance_score(self, results: dict) -> float:
        """Return the score of a constant prediction, or −∞ where there is no such thing."""
        if not (is_classifier(self.estimator) or is_regressor(self.estimator)):
            return -np.inf
        constant = DummyClassifier() if is_classifier(self.estimator) else DummyRegressor()
        scoring, metric = self.scoring, _steering_metric(results, self._metric)
        if isinstance(scoring, dict | list | tuple | set):
            scoring = scoring[metric] if isinstance(scoring, dict) else metric
        y = np.asarray(self._target)
        X = np.zeros((len(y), 1))
        # A user's own scorer may need what only the real model has, and fail in any way.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            score = check_scoring(constant, scoring)(constant.fit(X, y), X, y)
            score = score[metric] if isinstance(score, dict) else score
            return score if np.isfinite(score) else -np.inf
        return -np.inf


def _steering_metric(results: dict, refit: str | None) -> str:
    names = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    if refit is None or names == ["score"]:
        return names[0]
    if refit not in names:
        raise ValueError(f"refit={refit!r} is none of the metrics in scoring, {names}.")
    return refit


def _split_scores(results: dict, refit: str | None) -> np.ndarray:
    suffix = f"_test_{_steering_metric(results, refit)}"
    keys = [key for key in results if key.startswith("split") and key.endswith(suffix)]
    return np.column_stack([results[key] for key in keys])


def _from_largest(results: dict, param_name: str) -> list[int]:
    """Return the order by α, which the walk leaves only when it goes back for a value."""
    return np.argsort([-tried[param_name] for tried in results["params"]]).tolist()


def _choose(param_name: str, refit: str | None, one_standard_error: bool, results: dict) -> int:
    order = _from_largest(results, param_name)
    return order[best_index(_split_scores(results, refit)[order], float(one_standard_error))]
