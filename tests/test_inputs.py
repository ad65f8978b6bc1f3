"""Every estimator, on every form of input: the right result or a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags

from tests.estimators import ESTIMATORS, data_for, output

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def estimator(request):
    return clone(request.param)


def frozen(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "integers": lambda X: X.astype(np.uint8),
    "lists": lambda X: X.tolist(),
    "read-only": frozen,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "big-endian": lambda X: X.astype(">f8"),
    "pandas": lambda X: pd.DataFrame(X, columns=list("abcd")).astype(
        {"a": "Int64", "b": "Float64"}
    ),
    "polars": lambda X: pl.DataFrame(X, schema=list("abcd")).cast({"a": pl.Int32}),
}


def test_the_form_of_the_input_does_not_matter(estimator):
    X, y = data_for(estimator)
    expected = output(estimator.fit(X, y), X)
    assert_array_equal(X, data_for(estimator)[0])
    for name, form in FORMS.items():
        found = output(clone(estimator).fit(form(X), frozen(y)), form(X))
        assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=name)


def test_booleans_count_as_zero_and_one(estimator):
    X, y = data_for(estimator)
    expected = output(estimator.fit((X > 10) * 1.0, y), (X > 10) * 1.0)
    assert_allclose(output(estimator.fit(X > 10, y), X > 10), expected, rtol=1e-4, atol=1e-4)


def test_non_finite_input_is_refused(estimator):
    X, y = data_for(estimator)
    fitted = clone(estimator).fit(X, y)
    for value in [np.inf] if get_tags(estimator).input_tags.allow_nan else [np.inf, np.nan]:
        X[3, 1] = value
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            estimator.fit(X, y)
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            output(fitted, X)
    with pytest.raises(NotFittedError):
        output(estimator, X[:2])


LARGE_FORMS = [np.asarray, np.asfortranarray, np.float32, pd.DataFrame, pl.DataFrame]


@pytest.mark.parametrize("form", LARGE_FORMS)
def test_many_rows_get_the_outputs_and_checks_of_a_few(estimator, form):
    """A column that was constant has no weight, but must still be finite."""
    X, y = data_for(estimator, n_features=12)
    X[:, 5] = 0
    expected, many = output(estimator.fit(form(X), y), form(X)), np.tile(X, (1000, 1))
    assert_allclose(output(estimator, form(many))[-len(X) :], expected, rtol=1e-4, atol=1e-4)
    for value in [-np.inf] if get_tags(estimator).input_tags.allow_nan else [-np.inf, np.nan]:
        many[-7, 5] = value
        with pytest.raises(ValueError, match=r"NaN|infinity"):
            output(estimator, form(many))


def test_a_large_frame_needs_the_fitted_columns_in_their_order(estimator):
    X, y = data_for(estimator, n_rows=1200)
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert estimator.fit(frame, pd.Series(y)).feature_names_in_.tolist() == list("abcd")
    with pytest.raises(ValueError, match="feature names should match"):
        output(estimator, frame[list("badc")])


DEGENERATE = {
    "constant column": lambda X: np.column_stack([X, np.full(len(X), 7.0)]),
    "duplicated columns": lambda X: np.column_stack([X, X]),
    "all constant": np.ones_like,
    "huge offset": lambda X: X + 1e9,
    "huge scale": lambda X: X * 1e12,
    "tiny scale": lambda X: X * 1e-12,
    "near overflow": lambda X: X * 1e300,
    "one row": lambda X: X[:1],
}


@pytest.mark.parametrize("change", DEGENERATE)
def test_degenerate_input_gives_finite_output_or_an_error(estimator, change):
    X, y = data_for(estimator)
    X = DEGENERATE[change](X)
    try:
        result = output(estimator.fit(X, y[: len(X)]), X)
    except ValueError as error:
        assert change in ("near overflow", "huge scale", "one row", "all constant"), error  # noqa: PT017
    else:
        assert np.isfinite(result).all()


@pytest.mark.parametrize(
    "estimator", list(filter(is_classifier, ESTIMATORS)), ids=str, indirect=True
)
def test_renamed_classes_give_the_same_predictions(estimator):
    X, y = data_for(estimator)
    names = np.array(["ant", "bee", "cat"])
    expected = names[estimator.fit(X, y).predict(X)]
    assert_array_equal(estimator.fit(X, names[y]).predict(X), expected)


def test_every_parameter_is_checked(estimator):
    X, y = data_for(estimator)
    for name in estimator.get_params(deep=False):
        for value in (object(), np.nan):
            with pytest.raises((ValueError, TypeError), match=name):
                clone(estimator).set_params(**{name: value}).fit(X, y)


def test_a_failed_refit_keeps_the_previous_model(estimator):
    X, y = data_for(estimator)
    expected = output(estimator.fit(X, y), X)
    with pytest.raises(ValueError, match="infinity"):
        estimator.fit(pd.DataFrame({"a": np.full(len(y), np.inf)}), y)
    assert_array_equal(output(estimator, X), expected)
