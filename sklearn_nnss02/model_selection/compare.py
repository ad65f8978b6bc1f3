"""Nested cross-validation of the four families and two baselines."""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.stats import sem
from sklearn.base import clone
from sklearn.model_selection import TimeSeriesSplit, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.parallel import Parallel, delayed
from tqdm.auto import tqdm

from sklearn_nnss02._core.params import Jobs, Seed, check_arguments
from sklearn_nnss02._core.progress import announce_compilation
from sklearn_nnss02._core.validation import encode_classes
from sklearn_nnss02.model_selection.alpha_search import AlphaSearchCV
from sklearn_nnss02.model_selection.columns import choose_preprocessing, read_target
from sklearn_nnss02.model_selection.comparison import Comparison
from sklearn_nnss02.model_selection.contenders import Contender, classifiers, model_size, regressors
from sklearn_nnss02.model_selection.metrics import choose_metrics, is_classification
from sklearn_nnss02.model_selection.splits import Split, random_folds
from sklearn_nnss02.model_selection.tables import Sample, as_table

_TEST_FOLDS = 5
_TUNING_FOLDS = 3


def compare_models(
    X: Any,
    y: Any,
    *,
    task: Literal["auto", "classification", "regression"] = "auto",
    scoring: str | Callable | None = None,
    cv: Any = None,
    groups: Any = None,
    n_jobs: Jobs = None,
    random_state: Seed = 0,
    verbose: bool | int = False,
) -> Comparison:
    """Tune this package's estimators, and score them beside a linear and a constant baseline.

    The preprocessing and the search for α are repeated inside every training fold, so the test
    folds take no part in the tuning. Each model is then tuned and fitted once more on all rows.

    Parameters
    ----------
    X : array-like, sparse matrix or DataFrame of shape (n_samples, n_features)
        Numbers, dates, categories and free text, with or without missing values.
    y : array-like of shape (n_samples,)
        Labels or numbers.
    task : {"auto", "classification", "regression"}, default="auto"
        "auto" takes whole numbers for classes if there are at most 20 different ones, or if
        they count up from 0 or 1 with at least five rows each.
    scoring : str or callable, default=None
        The scikit-learn scorer to tune and rank by. None is R² for regression and accuracy for
        classification, or AUC if a class has less than half its even share of the rows.
    cv : int, splitter or iterable, default=None
        The test folds. A number, five by default, gives shuffled folds that are stratified for
        classification. With a ``TimeSeriesSplit``, the tuning also looks forward only.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay together, in the test folds and in the tuning.
    n_jobs : int, default=None
        Searches to run in parallel. The scores do not depend on it.
    random_state : int or RandomState, default=0
        Seeds the folds and the models.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    comparison : Comparison
        The table and the fitted pipelines.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_nnss02.model_selection import compare_models
    >>> X, y = load_iris(return_X_y=True)
    >>> comparison = compare_models(X, y, cv=3)
    >>> comparison.rows[-1]["model"]
    'majority baseline'
    >>> comparison.best_pipeline.predict(X[:2])
    array([0, 0])
    """
    check_arguments(compare_models, **locals())
    X, y = as_table(X), read_target(y)
    groups = None if groups is None else column_or_1d(groups, input_name="groups")
    check_consistent_length(X, y, groups)
    classify = is_classification(y) if task == "auto" else task == "classification"
    if classify:
        encode_classes(y)
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    metrics = choose_metrics(y, classify, scoring)
    is_forward = isinstance(cv, TimeSeriesSplit)
    trial = _Trial(
        Sample(X, y), groups, choose_preprocessing(X), metrics, classify, is_forward, seed
    )
    contenders = (classifiers if classify else regressors)(seed)
    if cv is None or isinstance(cv, Integral):
        n_folds = check_cv(_TEST_FOLDS if cv is None else cv).get_n_splits()
        cv = random_folds(n_folds, y if classify else None, groups, seed)
    splits = list(check_cv(cv).split(X, y, groups))

    # The folds come first, so that the timed fit on all rows finds its kernels compiled.
    jobs = [delayed(trial.score)(*pair) for pair in product(contenders, splits)]
    jobs += [delayed(trial.final_fit)(contender) for contender in contenders]
    outcomes = _run(jobs, n_jobs, bool(verbose))
    n_models = len(contenders)
    scores = np.reshape(outcomes[:-n_models], (n_models, len(splits), len(metrics)))
    pipelines, rows = {}, []
    for contender, fold_scores, (pipeline, alpha, seconds) in zip(
        contenders, scores, outcomes[-n_models:], strict=True
    ):
        pipelines[contender.name] = pipeline
        size, unit = model_size(pipeline[-1])
        rows.append(
            {"model": contender.name, "alpha": alpha}
            | _summarise(list(metrics), fold_scores)
            | {"time": seconds, "size": size, "size_unit": unit}
        )
    rows.sort(key=lambda row: -np.nan_to_num(row[next(iter(metrics))], nan=-np.inf))
    kind = "classification" if classify else "regression"
    return Comparison(kind, list(metrics), len(splits), rows, pipelines)


class _Trial(NamedTuple):
    """The data and the rules that all contenders share."""

    data: Sample
    groups: np.ndarray | None
    preprocessing: Any
    metrics: dict[str, Any]
    classify: bool
    is_forward: bool
    seed: int

    def score(self, contender: Contender, split: Split) -> list[float]:
        pipeline, _ = self.tune(contender, split[0])
        test = self.data.take(split[1])
        return [scorer(pipeline, *test) for scorer in self.metrics.values()]

    def final_fit(self, contender: Contender) -> tuple[Pipeline, float | None, float]:
        start = time.perf_counter()
        pipeline, alpha = self.tune(contender, np.arange(len(self.data.y)))
        return pipeline, alpha, time.perf_counter() - start

    def tune(self, contender: Contender, rows: np.ndarray) -> tuple[Pipeline, float | None]:
        X, y = self.data.take(rows)
        pipeline = clone(Pipeline([("prepare", self.preprocessing), ("model", contender.model)]))
        if contender.alphas is None:
            return pipeline.fit(X, y), None
        groups = None if self.groups is None else self.groups[rows]
        if self.is_forward:
            splitter = TimeSeriesSplit(_TUNING_FOLDS)
        else:
            splitter = random_folds(_TUNING_FOLDS, y if self.classify else None, groups, self.seed)
        search = AlphaSearchCV(
            pipeline,
            contender.alphas,
            cv=list(splitter.split(X, y, groups)),
            patience=2,
            scoring=next(iter(self.metrics.values())),
            refit=False,
        ).fit(X, y)
        if contender.pruner is not None:
            pipeline.set_params(model__pruner=contender.pruner)
        return pipeline.set_params(**search.best_params_).fit(X, y), search.alpha_


def _run(jobs: list[Any], n_jobs: int | None, verbose: bool) -> list[Any]:
    if not verbose:
        return Parallel(n_jobs)(jobs)
    with announce_compilation(partial(tqdm.write, file=sys.stderr)):
        outcomes = Parallel(n_jobs, return_as="generator")(jobs)
        return list(tqdm(outcomes, "Tuning and testing", len(jobs), leave=False, unit="search"))


def _summarise(metrics: list[str], fold_scores: np.ndarray) -> dict[str, float]:
    """Return each metric's mean and standard error over the folds in which it is defined."""
    summary = {}
    for name, column in zip(metrics, fold_scores.T, strict=True):
        scores = column[~np.isnan(column)]
        summary[name] = float(scores.mean()) if len(scores) else np.nan
        summary[f"{name}_se"] = float(sem(scores)) if len(scores) > 1 else np.nan
    return summary
