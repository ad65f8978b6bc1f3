"""The classifier's optimum on the kinds of table that its routes tell apart."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from sklearn_nnss02 import RegularizedGLM
from sklearn_nnss02.glm.classification.dual import _own_margin, ascend_dual
from sklearn_nnss02.glm.classification.passes import Passes

TABLES = {
    "plain": lambda X: X,
    "offset": lambda X: X + 5,
    "one factor": lambda X: X[:, :1] + 0.01 * X,
    "low rank": lambda X: X[:, :50] @ X[:50],
    "spectra": lambda X: 5 * ndimage.gaussian_filter1d(X, 8),
    "random walks": lambda X: X.cumsum(axis=1),
    "repeated rows": lambda X: np.vstack([X[:-5], X[:5]]),
    "empty rows": lambda X: X * (X[:, :1] < 1),
}


def labelled(table, shape, n_classes=2):
    rng = np.random.default_rng(0)
    X = TABLES[table](rng.normal(size=shape))
    score = X @ rng.normal(size=shape[1])
    score += 0.5 * score.std() * rng.normal(size=len(X))
    return X, np.digitize(score, np.quantile(score, np.arange(1, n_classes) / n_classes))


def newton_gain(model, X, y, weight):
    """Return what an exact Newton step would gain, for two classes."""
    p, coef = model.predict_proba(X)[:, 1], model.coef_[0]
    decay = np.full(len(coef), float(model.alpha))
    if model.fit_intercept:
        X = np.column_stack([X - X.mean(axis=0), np.ones(len(X))])
        coef, decay = np.append(coef, 0), np.append(decay, 0)
    gradient = X.T @ (weight * (p - y)) + decay * coef
    hessian = X.T * (weight * p * (1 - p)) @ X + np.diag(decay)
    return gradient @ np.linalg.solve(hessian, gradient) / 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("shape", [(100, 500), (300, 700), (600, 600), (2000, 300)])
@pytest.mark.parametrize(("alpha", "fit_intercept", "dtype"), [(1, True, "f"), (0.02, False, "d")])
def test_no_exact_step_gains_more_than_the_tolerance(table, shape, alpha, fit_intercept, dtype):
    X, y = labelled(table, shape)
    X, weight = X.astype(dtype), np.resize([1.0] if alpha == 1 else [0.2, 1, 1.8], len(y))
    model = RegularizedGLM(alpha, fit_intercept=fit_intercept).fit(X, y, weight)
    assert newton_gain(model, X.astype(float), y, weight) < 1e-8 * len(y) * np.log(2)


@pytest.mark.filterwarnings("ignore:.*[lL]ine [sS]earch")
@pytest.mark.parametrize("table", ["low rank", "spectra", "repeated rows"])
@pytest.mark.parametrize("shape", [(150, 700), (1200, 300)])
def test_three_classes_get_the_probabilities_of_logistic_regression(table, shape):
    X, y = labelled(table, shape, 3)
    peer = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=1000).fit(X, y)
    assert_allclose(RegularizedGLM().fit(X, y).predict_proba(X), peer.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    ("table", "shape", "most"), [("plain", (200, 3000), 3), ("spectra", (1200, 900), 65)]
)
def test_the_dual_and_the_sketch_save_passes(table, shape, most, monkeypatch):
    """Without them, these take about 20 and 100."""
    calls, run = [], Passes._run
    monkeypatch.setattr(Passes, "_run", lambda *arguments: calls.append(1) or run(*arguments))
    RegularizedGLM().fit(*labelled(table, shape))
    assert len(calls) <= most


@pytest.mark.parametrize(("table", "shape"), [("plain", (300, 4000)), ("spectra", (2000, 1200))])
def test_threads_change_neither_the_dual_nor_the_sketch(table, shape):
    X, y = labelled(table, shape)
    with threadpool_limits(1):
        serial = RegularizedGLM().fit(X, y)
    assert_array_equal(RegularizedGLM().fit(X, y).coef_, serial.coef_)


def test_the_dual_alone_finds_logistic_regression():
    X, y = labelled("plain", (60, 900))
    X = (X - X.mean(axis=0)).astype(np.float32)
    found = next(ascend_dual(X, y, np.full(60, 0.5), 0.0, 1e-9))
    peer = LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X.astype(float), y)
    assert_allclose(found, np.append(peer.coef_, peer.intercept_), atol=1e-5)


@pytest.mark.parametrize("guess", [0.0, 1e-200, 1.0, 1e9])
@pytest.mark.parametrize("most", [1e-6, 1.0, 1e8])
@pytest.mark.parametrize("others", [-1e4, -5.0, 0.0, 30.0])
def test_a_row_finds_its_own_margin_from_any_guess(others, most, guess):
    own = _own_margin(others, most, guess)
    assert own == pytest.approx(most / (1 + np.exp(others + own)), rel=1e-2, abs=1e-4)


@pytest.mark.filterwarnings("error")
def test_a_huber_prior_near_total_variation_converges_in_few_steps():
    """With one caution for all edges, it takes about 40."""
    X, y = (part[:400] for part in load_digits(return_X_y=True))
    model, exact = (
        RegularizedGLM(prior="huber", edge_scale=0.005, mask=np.ones((8, 8), bool), tol=tol).fit(
            X / 16, y
        )
        for tol in (1e-4, 1e-6)
    )
    assert model.n_iter_ < 28
    excess = model.objective(X / 16, y).total - exact.objective(X / 16, y).total
    assert excess < 2e-8 * 400 * np.log(10)
