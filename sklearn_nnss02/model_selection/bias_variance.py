"""Splitting the expected error into bias, variance and noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.parallel import Parallel, delayed

from sklearn_nnss02._core.params import (
    Jobs,
    NonNegative,
    OpenFraction,
    PositiveCount,
    Seed,
    check_arguments,
)
from sklearn_nnss02.model_selection.alphas import find_alpha, simple_to_complex
from sklearn_nnss02.model_selection.error_terms import SquaredTerms, ZeroOneTerms
from sklearn_nnss02.model_selection.tables import Sample, as_table, stack_rows
from sklearn_nnss02.model_selection.text import format_table

Generator = Callable[[np.random.Generator], tuple[Any, Any]]
_MAX_SEED = 2**31 - 1
# Enough test rows to measure a Gaussian noise variance to 3%.
_TEST_ROWS = 2000


@dataclass(frozen=True)
class BiasVariance:
    """The terms of the expected error: ``error = bias + variance + noise``.

    Each term is a number, or an array along `alphas`. Printing it gives a table.

    Attributes
    ----------
    loss : {"squared", "zero_one"}
        The loss that was decomposed.
    alphas : ndarray or None
        The values of α, from the largest down.
    error : float or ndarray
        The expected loss on new data of a model fitted to a random training set.
    bias : float or ndarray
        What the main prediction (the mean, or the most frequent label) loses beyond the noise.
        For the squared loss this is the squared bias.
    variance : float or ndarray
        What a single model loses beyond the main prediction. For the 0-1 loss it can be
        negative: where the main prediction is wrong, straying from it helps.
    noise : float or None
        The floor for any learner. None where the truth was not given; `bias` then includes it.
    """

    loss: str
    alphas: np.ndarray | None
    error: Any
    bias: Any
    variance: Any
    noise: float | None

    @property
    def terms(self) -> dict[str, Any]:
        """The summands of `error`, each under a name that says what it holds."""
        bias = "bias²" if self.loss == "squared" else "bias"
        if self.noise is None:
            return {f"{bias} + noise": self.bias, "variance": self.variance}
        return {bias: self.bias, "variance": self.variance, "noise": self.noise}

    def __str__(self) -> str:
        columns = {"error": self.error, **self.terms}
        if self.alphas is not None:
            columns = {"alpha": self.alphas, **columns}
        rows = np.column_stack(np.broadcast_arrays(*columns.values()))
        return format_table(list(columns), [[f"{value:.4g}" for value in row] for row in rows])


def bias_variance_decomposition(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    generator: Generator | None = None,
    truth: Callable[[Any], Any] | None = None,
    X_test: Any = None,
    y_test: Any = None,
    test_size: OpenFraction = 0.25,
    loss: Literal["auto", "squared", "zero_one"] = "auto",
    alphas: Sequence[NonNegative] | None = None,
    param_name: str | None = None,
    n_repeats: PositiveCount = 100,
    n_jobs: Jobs = None,
    random_state: Seed = None,
) -> BiasVariance:
    """Fit a model to many training sets, and split its test error into bias, variance and noise.

    Parameters
    ----------
    estimator : estimator
        A regressor, a classifier or a pipeline. It is cloned. A ``random_state`` of None is
        seeded anew for each training set, so the model's own randomness counts as variance.
    X, y : array-like, default=None
        Data from which the training sets are drawn with replacement.
    generator : callable, default=None
        Instead of data: ``generator(rng)`` returns a new ``(X, y)``, given a NumPy Generator.
    truth : callable, default=None
        ``truth(X)`` returns the noise-free target; for the 0-1 loss, the best label or the
        probabilities of the sorted classes. Without it, bias and noise stay merged.
    X_test, y_test : array-like, default=None
        Where the error is measured. By default `test_size` of the data is held out, or the
        generator is drawn from until there are 2,000 rows. `y_test` may be left out where
        `truth` gives values or probabilities.
    test_size : float, default=0.25
        The share of `X` to hold out when there is no `X_test`.
    loss : {"auto", "squared", "zero_one"}, default="auto"
        "auto" is the 0-1 loss for a classifier and the squared loss otherwise.
    alphas : array-like of float, default=None
        Decompose at each of these values of α, on the same training sets.
    param_name : str, default=None
        The parameter that `alphas` sets. Needed only if there are several named ``alpha``.
    n_repeats : int, default=100
        The number of training sets.
    n_jobs : int, default=None
        Training sets to fit in parallel. The result does not depend on it.
    random_state : int or RandomState, default=None
        Seeds all draws.

    Returns
    -------
    decomposition : BiasVariance
        The error and its terms.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn_nnss02.model_selection import bias_variance_decomposition
    >>> def truth(X):
    ...     return X.sum(axis=1)
    >>> def generator(rng):
    ...     X = rng.normal(size=(30, 10))
    ...     return X, truth(X) + rng.normal(size=30)
    >>> print(bias_variance_decomposition(
    ...     Ridge(), generator=generator, truth=truth, alphas=[0.01, 1, 100], random_state=0))
    alpha  error     bias²  variance  noise
    -----  -----  --------  --------  -----
      100  7.475     6.099    0.3523  1.024
        1   1.58   0.03822    0.5178  1.024
     0.01  1.607  0.005962    0.5771  1.024
    """
    check_arguments(bias_variance_decomposition, **locals())
    if [X is None, y is None] != [generator is not None] * 2:
        raise ValueError("Give either X and y, or a generator.")
    if (X_test is None) != (y_test is None) and (X_test is None or truth is None):
        raise ValueError("Give X_test together with y_test, or with a truth.")
    if loss == "auto":
        loss = "zero_one" if is_classifier(estimator) else "squared"
    *seeds, test_seed = check_random_state(random_state).randint(_MAX_SEED, size=n_repeats + 1)
    rng = np.random.default_rng(test_seed)

    if generator is not None:
        labelled = test = _draw_many(generator, rng)
    else:
        labelled = training = test = _sample(X, y)
        if X_test is None:
            rows = train_test_split(np.arange(len(y)), test_size=test_size, random_state=test_seed)
            training, test = (labelled.take(part) for part in rows)
        generator = training.resample
    if X_test is not None:
        test = _sample(X_test, y_test)

    models, values = [estimator], None
    if alphas is not None:
        name, values = find_alpha(estimator, param_name), np.array(simple_to_complex(alphas))
        models = [clone(estimator).set_params(**{name: alpha}) for alpha in values]
    terms = (SquaredTerms if loss == "squared" else ZeroOneTerms)(test, labelled, truth)
    for predictions in Parallel(n_jobs, return_as="generator")(
        delayed(_fit_and_predict)(models, generator, test.X, seed) for seed in seeds
    ):
        terms.add(predictions)

    error, main_error = (
        errors if values is not None else errors.item() for errors in terms.errors()
    )
    bias = main_error - (terms.noise or 0.0)
    return BiasVariance(loss, values, error, bias, error - main_error, terms.noise)


def _sample(X: Any, y: Any) -> Sample:
    check_consistent_length(X, y)
    return Sample(as_table(X), None if y is None else np.asarray(y))


def _draw_many(generator: Generator, rng: np.random.Generator) -> Sample:
    draws = [_sample(*generator(rng))]
    draws += [_sample(*generator(rng)) for _ in range((_TEST_ROWS - 1) // len(draws[0].y))]
    return Sample(
        stack_rows([draw.X for draw in draws]), np.concatenate([draw.y for draw in draws])
    )


def _fit_and_predict(
    models: list[BaseEstimator], generator: Generator, X_test: Any, seed: int
) -> np.ndarray:
    X, y = generator(np.random.default_rng(seed))
    return np.array([_seeded(model, seed).fit(X, y).predict(X_test) for model in models])


def _seeded(model: BaseEstimator, seed: int) -> BaseEstimator:
    parameters = model.get_params()
    unseeded = [n for n in parameters if n.endswith("random_state") and parameters[n] is None]
    return clone(model).set_params(**dict.fromkeys(unseeded, int(seed)))
