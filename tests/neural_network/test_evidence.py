import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from sklearn_nnss02 import MLPClassifier, MLPRegressor
from sklearn_nnss02.neural_network.training import evidence
from tests.neural_network.helpers import ignore_convergence, problem

pytestmark = ignore_convergence


def test_without_a_hidden_layer_it_is_bayesian_ridge():
    rng = np.random.default_rng(0)
    X = scale(rng.normal(size=(100, 30)))
    y = scale(X @ rng.normal(size=30) + 6 * rng.normal(size=100))
    ours = MLPRegressor(hidden_layer_sizes=(), alpha="evidence", solver="lbfgs", random_state=0)
    theirs = BayesianRidge(compute_score=True).fit(X, y)
    assert ours.fit(X, y).alpha_ == pytest.approx(theirs.lambda_ / theirs.alpha_, rel=0.02)
    assert ours.coefs_[0].ravel() == pytest.approx(theirs.coef_, abs=0.005)
    assert ours.log_evidence_ == pytest.approx(theirs.scores_[-1], abs=0.1)
    gamma = 30 - theirs.lambda_ * np.trace(theirs.sigma_)
    assert ours.n_effective_params_ == pytest.approx(gamma, rel=0.03)


def test_lanczos_estimate_is_near_the_exact_spectrum(monkeypatch):
    X, y = problem("multiclass", 300)
    model = MLPClassifier(alpha="evidence", random_state=0)
    estimate = model.fit(X, y).n_effective_params_
    monkeypatch.setattr(evidence, "_EXACT_LIMIT", 2000)
    assert estimate == pytest.approx(model.fit(X, y).n_effective_params_, rel=0.25)


def test_it_cures_overfitting_and_a_refit_forgets_it():
    X, y = problem("binary", 2200, 30)
    model = MLPClassifier(alpha="evidence", random_state=0)
    chosen = log_loss(y[200:], model.fit(X[:200], y[:200]).predict_proba(X[200:]))
    model.set_params(alpha=1e-4).fit(X[:200], y[:200])
    assert chosen < 0.8 * log_loss(y[200:], model.predict_proba(X[200:]))
    assert not hasattr(model, "log_evidence_")


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "cauchy", "poisson"])
def test_every_loss_learns(loss):
    X, y = problem("counts", 2000)
    model = MLPRegressor(loss, 20, alpha="evidence", learning_rate_init=0.01, random_state=0)
    assert model.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.2
    assert 3 < model.n_effective_params_ < model.n_weights_


def test_partial_fit_needs_a_number():
    X, y = problem("regression")
    model = MLPRegressor(alpha="evidence", max_iter=8)
    assert not hasattr(model, "partial_fit")
    alpha = model.fit(X, y).alpha_
    assert model.set_params(alpha=alpha).partial_fit(X, y).alpha_ == alpha
    assert not hasattr(model, "log_evidence_")
