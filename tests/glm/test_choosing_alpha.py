import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, ndimage, special, stats
from sklearn.datasets import load_diabetes, load_digits, make_regression
from sklearn.linear_model import BayesianRidge
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut

from sklearn_nnss02 import RegularizedGLM, RegularizedGLMRegressor
from sklearn_nnss02.glm.classification import laplace, rotation
from sklearn_nnss02.glm.regression import marginal
from tests.glm.helpers import block_design, difference_matrix, noise

SHAPE = (20, 20)
MASK = np.ones(SHAPE, bool)


def experiment(n_runs, truth):
    """Return one condition with each run's drifts and constant, its series and the runs."""
    rng, X = np.random.default_rng(0), block_design(100)
    local = np.column_stack([X[:, 1:], np.ones(100)])
    design = np.column_stack([np.tile(X[:, 0], n_runs), linalg.block_diag(*[local] * n_runs)])
    errors = np.vstack([noise(rng, 100, truth.shape, 0.3) for _ in range(n_runs)])
    drift = design[:, 1:] @ rng.normal(0, 10, (4 * n_runs, truth.size))
    return design, design[:, :1] * truth.ravel() + drift + errors, np.repeat(range(n_runs), 100)


def model_for(X, **params):
    return RegularizedGLMRegressor(
        mask=MASK, nuisance=range(1, X.shape[1]), fit_intercept=False, **params
    )


@pytest.fixture(scope="module")
def blobs():
    return 2 * ndimage.gaussian_filter(np.random.default_rng(1).normal(size=SHAPE), 2)


@pytest.mark.parametrize("n_runs", [1, 3])
@pytest.mark.parametrize("how", ["cv", "evidence", "grid"])
def test_the_chosen_alpha_is_nearly_the_best(blobs, n_runs, how):
    X, y, runs = experiment(n_runs, blobs)
    alphas = np.logspace(-2, 3, 11)
    if how == "grid":
        cv, groups = (LeaveOneGroupOut(), runs) if n_runs > 1 else (4, None)
        search = GridSearchCV(model_for(X), {"alpha": alphas}, cv=cv)
        how = search.fit(X, y, groups=groups, runs=runs).best_params_["alpha"]
    chosen, *errors = (
        np.linalg.norm(model_for(X, alpha=alpha).fit(X, y, runs).coef_[:, 0] - blobs.ravel())
        for alpha in (how, *alphas)
    )
    assert chosen < 1.15 * min(errors) < 0.85 * errors[0]


def test_edge_preserving_prior_beats_any_gaussian_smoothing_on_sharp_edges():
    truth = np.zeros(SHAPE)
    truth[4:14, 6:16] = 1.5
    X, y, _ = experiment(1, truth)
    model = model_for(X, alpha="cv", prior="edge_preserving").fit(X, y)
    plain = model.least_squares_coef_[:, 0].reshape(SHAPE)
    smoothed = min(
        np.linalg.norm(ndimage.gaussian_filter(plain, s) - truth) for s in np.arange(0, 2, 0.1)
    )
    assert np.linalg.norm(model.coef_[:, 0] - truth.ravel()) < 0.5 * smoothed


@pytest.mark.parametrize("n_runs", [1, 3])
def test_cv_errors_equal_refits_on_the_training_rows(blobs, n_runs):
    X, y, runs = experiment(n_runs, blobs)
    model = model_for(X, alpha="cv", prior="ridge", noise_model="ols", cv=3).fit(X, y, runs)
    folds = runs if n_runs > 1 else np.repeat(np.arange(6) % 3, [17, 17, 17, 17, 16, 16])
    index = model.cv_errors_.argmin()

    def residuals(rows):
        both = np.column_stack([X[rows, 0], y[rows]])
        both -= X[rows, 1:] @ np.linalg.lstsq(X[rows, 1:], both)[0]
        return both[:, :1], both[:, 1:]

    total = 0.0
    for fold in range(3):
        (x, series), (all_x, all_series) = residuals(folds != fold), residuals(folds >= 0)
        decay = model.alphas_[index] * model.noise_variance_ / model.scale_[0] ** 2
        w = x.T @ series / (x.T @ x + decay)
        total += np.sum((all_series - all_x * w) ** 2 - all_series**2, axis=0)
        total -= np.sum((series - x * w) ** 2 - series**2, axis=0)
    total += np.sum(all_series**2, axis=0)
    assert model.cv_errors_[index] == pytest.approx(np.mean(total / model.noise_variance_) / len(X))


@pytest.mark.parametrize(
    "data",
    [
        load_diabetes(return_X_y=True),
        load_diabetes(return_X_y=True, scaled=False),
        make_regression(60, 40, noise=100, random_state=0),
    ],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_ridge_evidence_is_bayesian_ridge(data, fit_intercept):
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0.0)
    peer = BayesianRidge(tol=1e-10, compute_score=True, fit_intercept=fit_intercept, **flat).fit(
        *data
    )
    ours = RegularizedGLMRegressor("evidence", fit_intercept=fit_intercept).fit(*data)
    assert_allclose(ours.coef_, peer.coef_, rtol=1e-4)
    assert ours.log_evidence_ == pytest.approx(peer.scores_[-1])
    n_effective = len(peer.coef_) - peer.lambda_ * np.trace(peer.sigma_)
    assert ours.n_effective_params_ == pytest.approx(n_effective, rel=1e-5)
    assert_allclose(
        ours.coef_,
        RegularizedGLMRegressor(ours.alpha_, fit_intercept=fit_intercept).fit(*data).coef_,
    )


def test_smooth_evidence_is_the_marginal_likelihood():
    rng, mask = np.random.default_rng(0), np.ones((4, 3), bool)
    X = rng.normal(size=(15, 2))
    y = X @ rng.normal(size=(2, 12)).cumsum(axis=1) + rng.normal(size=(15, 12))
    model = RegularizedGLMRegressor(
        "evidence", mask=mask, ridge_ratio=0.1, noise_model="ols", fit_intercept=False
    ).fit(X, y)
    D = difference_matrix(mask).toarray()
    signal = np.kron(np.linalg.inv(D.T @ D + 0.1 * np.eye(12)), X * model.scale_**2 @ X.T)

    def likelihood(alpha):
        covariance = signal / alpha + np.diag(np.repeat(model.noise_variance_, 15))
        factor = y.T.ravel() @ np.linalg.solve(covariance, y.T.ravel()) / y.size
        return stats.multivariate_normal.logpdf(y.T.ravel(), cov=factor * covariance)

    assert model.log_evidence_ == pytest.approx(likelihood(model.alpha_))
    assert model.log_evidence_ > max(
        likelihood(model.alpha_ * 1.05), likelihood(model.alpha_ / 1.05)
    )


@pytest.mark.parametrize("ridge_ratio", [0, 0.1])
def test_stochastic_traces_match_exact_ones(blobs, ridge_ratio, monkeypatch):
    X, y, _ = experiment(1, blobs)
    estimated = model_for(X, alpha="evidence", ridge_ratio=ridge_ratio).fit(X, y)
    monkeypatch.setattr(marginal, "_MAX_EXACT_VOXELS", 1000)
    exact = model_for(X, alpha="evidence", ridge_ratio=ridge_ratio).fit(X, y)
    assert estimated.alpha_ == pytest.approx(exact.alpha_, rel=0.05)
    assert estimated.n_effective_params_ == pytest.approx(exact.n_effective_params_, rel=0.03)
    assert estimated.log_evidence_ == pytest.approx(exact.log_evidence_, abs=3)


@pytest.mark.parametrize("prior", ["ridge", "smooth"])
@pytest.mark.parametrize("how", ["cv", "evidence"])
def test_pure_noise_is_regularised_strongly(prior, how):
    X, y, _ = experiment(1, np.zeros(SHAPE))
    model = model_for(X, alpha=how, prior=prior).fit(X, y)
    assert model.coef_[:, 0].std() < 0.2 * model.least_squares_coef_[:, 0].std()


@pytest.mark.parametrize("n_rows", [50, 300])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("prior", "ridge_ratio"), [("ridge", 0), ("smooth", 0), ("smooth", 0.1)])
def test_classifier_evidence_is_mackays_fixed_point(n_rows, n_classes, prior, ridge_ratio):
    X, y = load_digits(n_class=10, return_X_y=True)
    X, y, mask = X[:n_rows] / 16, y[:n_rows] % n_classes, np.ones((8, 8), bool)
    model = RegularizedGLM("evidence", prior=prior, mask=mask, ridge_ratio=ridge_ratio).fit(X, y)
    Z, p = np.column_stack([X, np.ones(n_rows)]), model.predict_proba(X)[:, -len(model.coef_) :]
    hessian = sum(
        np.kron(np.diag(q) - np.outer(q, q), np.outer(z, z)) for q, z in zip(p, Z, strict=True)
    )
    D = difference_matrix(mask).toarray()
    penalty = np.eye(64) if prior == "ridge" else D.T @ D + ridge_ratio * np.eye(64)
    precision = model.alpha_ * np.kron(np.eye(len(model.coef_)), linalg.block_diag(penalty, 0))
    determined = np.trace(np.linalg.pinv(hessian + precision, 1e-12, hermitian=True) @ hessian)
    n_free = (n_classes - 1) * (65 - np.linalg.matrix_rank(penalty))
    assert model.n_effective_params_ == pytest.approx(determined - n_free, rel=2e-3)
    twice_penalty = 2 * model.objective(X, y).penalty
    assert model.alpha_ == pytest.approx(model.n_effective_params_ / twice_penalty, rel=0.02)


def test_classifier_log_evidence_matches_integration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1))
    y = rng.random(300) < special.expit(X[:, 0])
    model = RegularizedGLM("evidence", fit_intercept=False).fit(X, y)
    w = np.linspace(-1, 3, 2001)
    joint = special.log_expit(X * w * np.where(y, 1, -1)[:, None]).sum(axis=0)
    joint += stats.norm.logpdf(w, scale=model.alpha_**-0.5)
    assert model.log_evidence_ == pytest.approx(special.logsumexp(joint) + np.log(0.002), abs=0.02)


def test_class_blocks_approximate_the_joint_hessian(monkeypatch):
    X, y = load_digits(return_X_y=True)
    blocks = RegularizedGLM("evidence").fit(X[:600], y[:600])
    monkeypatch.setattr(laplace, "_MAX_JOINT_WEIGHTS", 1000)
    joint = RegularizedGLM("evidence").fit(X[:600], y[:600])
    assert blocks.alpha_ == pytest.approx(joint.alpha_, rel=0.5)


def test_rotating_wide_data_leaves_the_evidence_unchanged(monkeypatch):
    X, y = load_digits(return_X_y=True)
    X, y = np.tile(X[:40], 3), y[:40] % 2
    rotated = RegularizedGLM("evidence").fit(X, y)
    monkeypatch.setattr(rotation, "_MAX_ROWS", 0)
    plain = RegularizedGLM("evidence").fit(X, y)
    assert rotated.log_evidence_ == pytest.approx(plain.log_evidence_, abs=0.01)
    assert_allclose(rotated.predict_proba(X), plain.predict_proba(X), atol=0.01)
