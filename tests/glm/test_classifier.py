import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)
from threadpoolctl import threadpool_limits

from sklearn_nnss02 import RegularizedGLM
from sklearn_nnss02.glm.classification.passes import Passes
from sklearn_nnss02.glm.classification.rounding import in_int16
from tests.glm.helpers import difference_matrix

MASK = np.random.default_rng(0).random((4, 3, 3)) < 0.8
PRIORS = ["ridge", "smooth", "huber", "edge_preserving"]


def problem(n_rows, n_features, n_classes, density=1.0):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(n_rows, n_features)) + 0.5) * (rng.random((n_rows, n_features)) < density)
    logits = (X - X.mean(axis=0)) @ rng.normal(size=(n_features, n_classes))
    return X, np.argmax(2 * logits / logits.std() + rng.gumbel(size=logits.shape), axis=1)


def exact_peer(alpha, **params):
    return LogisticRegression(C=1 / alpha, solver="newton-cg", tol=1e-12, max_iter=1000, **params)


@parametrize_with_checks(
    [
        RegularizedGLM(),
        RegularizedGLM(alpha="evidence"),
        RegularizedGLM(prior="smooth", ridge_ratio=0.1),
        RegularizedGLM(prior="huber", ridge_ratio=0.1, sign_scale=2.0),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("RegularizedGLM", RegularizedGLM())


@pytest.mark.filterwarnings("ignore:.*[lL]ine [sS]earch")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("n_rows", "n_features", "density"),
    [(300, 8, 1), (60, 400, 1), (9000, 20, 1), (400, 300, 0.05)],
)
def test_ridge_prior_is_logistic_regression(n_rows, n_features, density, n_classes, fit_intercept):
    X, y = problem(n_rows, n_features, n_classes, density)
    X = sparse.csr_matrix(X) if density < 1 else X
    weight = np.random.default_rng(0).uniform(0, 2, n_rows)
    params = {"fit_intercept": fit_intercept, "class_weight": {0: 2.0}}
    ours = RegularizedGLM(0.5, **params).fit(X, y, weight)
    peer = exact_peer(0.5, **params).fit(X, y, weight)
    assert_allclose(ours.coef_, peer.coef_, atol=3e-4)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=3e-4)
    assert_allclose(ours.predict_log_proba(X), np.log(ours.predict_proba(X)), atol=1e-12)


@pytest.mark.parametrize("name", ["breast_cancer", "wine", "digits"])
def test_unscaled_data_reaches_the_optimum(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    best = log_loss(y, peer.predict_proba(X), normalize=False) + 0.5 * np.sum(peer.coef_**2)
    assert RegularizedGLM().fit(X, y).objective(X, y).total == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize(("n_features", "n_classes"), [(3, 2), (3, 3), (60, 4), (300, 6)])
@pytest.mark.parametrize("size", [1e4, 1e7])
def test_a_gross_outlier_does_not_end_the_fit_early(n_features, n_classes, size):
    """A row far on the right side of every border leaves the optimum of the others in place."""
    X, y = problem(3000, n_features, n_classes)
    clean = RegularizedGLM().fit(X, y)
    far = size * X[:1]
    X_all, y_all = np.vstack([X, far]), np.append(y, clean.predict(far))
    assert_allclose(RegularizedGLM().fit(X_all, y_all).coef_, clean.coef_, atol=2e-3)


@pytest.mark.parametrize("prior", PRIORS[1:])
@pytest.mark.parametrize("sign_scale", [None, 0.5])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_no_general_optimiser_can_improve_the_fit(prior, sign_scale, n_classes):
    X, y = problem(150, MASK.sum(), n_classes)
    model = RegularizedGLM(3.0, prior=prior, mask=MASK, voxel_size=(1, 1, 2), edge_scale=0.2)
    model.set_params(ridge_ratio=0.1, sign_scale=sign_scale).fit(X, y)
    D = difference_matrix(MASK, (1, 1, 2))
    rho = {
        "smooth": lambda x: x**2 / 2,
        "huber": lambda x: special.huber(0.2, x),
        "edge_preserving": lambda x: 0.04 * (1 - np.exp(-(x**2) / 0.08)),
    }[prior]

    def objective(flat):
        weights = flat.reshape(len(model.coef_), -1)
        coef, logits = weights[:, 1:], X @ weights[:, 1:].T + weights[:, 0]
        logits = np.pad(logits, ((0, 0), (n_classes == 2, 0)))
        loss = -special.log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()
        sign = np.logaddexp(0, -coef / sign_scale).sum() if sign_scale else 0
        return loss + 3 * (rho(D @ coef.T).sum() + 0.05 * np.sum(coef**2)) + sign

    found = np.column_stack([model.intercept_, model.coef_]).ravel()
    assert model.objective(X, y).total == pytest.approx(objective(found))
    assert optimize.minimize(objective, found, method="L-BFGS-B").fun > objective(found) - 1e-4


@pytest.mark.parametrize("prior", PRIORS)
def test_sparse_and_float32_equal_dense(prior):
    X, y = problem(500, 60, 3, density=0.1)
    model = RegularizedGLM(5.0, prior=prior, ridge_ratio=0.1)
    expected = model.fit(X, y).predict_proba(X)
    for variant in sparse.csc_array(X), np.asfortranarray(X, np.float32):
        assert_allclose(model.fit(variant, y).predict_proba(variant), expected, atol=2e-3)


@pytest.mark.filterwarnings("ignore:.*[lL]ine [sS]earch")
@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_classes", "density"),
    [(20_000, 30, 2, 1), (4000, 15, 14, 1), (3000, 4000, 2, 0.05), (1500, 2000, 5, 0.05)],
)
def test_large_problems_end_within_the_tolerance(n_rows, n_features, n_classes, density):
    X, y = problem(n_rows, n_features, n_classes, density)
    X = sparse.csr_array(X**3) if density < 1 else X**3
    peer = LogisticRegression(solver="newton-cg", tol=1e-9).fit(X, y)
    best = log_loss(y, peer.predict_proba(X), normalize=False) + 0.5 * np.sum(peer.coef_**2)
    excess = RegularizedGLM().fit(X, y).objective(X, y).total - best
    assert excess < 1e-8 * n_rows * np.log(n_classes)


def word_counts(n_classes):
    """Documents of very unequal length, over a vocabulary of which most is never used."""
    rng = np.random.default_rng(0)
    y = np.arange(900) % n_classes
    rates = np.exp(0.5 * rng.normal(size=(n_classes, 2000))) / np.arange(5, 2005)
    counts = sparse.csr_array(rng.poisson(rng.exponential(12, (900, 1)) * rates[y]).astype(float))
    return sparse.csr_array((counts.data, 7 * counts.indices, counts.indptr), (900, 14_000)), y


def centred(X, y, dtype=np.float64):
    return (X - X.mean(axis=0)).astype(dtype), y


SHAPES = {
    "wide, with rows at right angles": lambda k: problem(400, 2000, k),
    "wide float32": lambda k: centred(*problem(400, 2000, k), np.float32),
    "tall float32": lambda k: centred(*problem(6000, 60, k), np.float32),
    "word counts": word_counts,
}


@pytest.mark.filterwarnings("ignore:.*[lL]ine [sS]earch")
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_route_ends_within_the_tolerance(shape, n_classes, fit_intercept):
    X, y = SHAPES[shape](n_classes)
    ours, exact = RegularizedGLM(fit_intercept=fit_intercept).fit(X, y), X.astype(float)
    peer = exact_peer(1, fit_intercept=fit_intercept).set_params(tol=1e-9).fit(exact, y)
    best = log_loss(y, peer.predict_proba(exact), normalize=False) + 0.5 * np.sum(peer.coef_**2)
    assert ours.objective(X, y).total - best < 2e-8 * len(y) * np.log(n_classes)
    assert_allclose(ours.coef_, peer.coef_, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_no_exact_step_improves_a_fit_with_outliers_among_correlated_features(seed):
    rng = np.random.default_rng(seed)
    X, y = problem(1500, 30, 6)
    X += 30 * rng.normal(size=(1500, 5)) @ rng.normal(size=(5, 30))
    X[0] *= 1e3
    X[1, 2] = 1e6
    model = RegularizedGLM().fit(X, y)
    p, rows, decay = (
        model.predict_proba(X),
        np.pad(X, [(0, 0), (0, 1)], constant_values=1),
        [1] * 30,
    )
    gradient = ((p - np.eye(6)[y]).T @ rows + np.pad(model.coef_, [(0, 0), (0, 1)])).ravel()
    spread = p[:, :, None] * (np.eye(6) - p[:, None])
    hessian = np.einsum("nkl,ni,nj->kilj", spread, rows, rows, optimize=True).reshape(186, 186)
    hessian += np.diag([*decay, 1e-6] * 6)
    assert gradient @ np.linalg.solve(hessian, gradient) / 2 < 1e-8 * 1500


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shape", "n_classes", "outlier"),
    [((60, 900), 6, 1e5), ((150, 3000), 2, 1e3), ((720, 3000), 2, 1)],
)
def test_wide_data_of_very_unequal_scales_reaches_the_optimum(shape, n_classes, outlier):
    X, y = problem(*shape, n_classes)
    X *= np.logspace(-3, 3, shape[1])
    X[:2] *= outlier
    X[5] = X[6]
    model = RegularizedGLM().fit(X, y)
    rotated = np.linalg.qr(X.T, mode="r").T
    with warnings.catch_warnings(action="ignore"):
        peer = exact_peer(1).set_params(solver="newton-cholesky").fit(rotated, y)
    best = log_loss(y, peer.predict_proba(rotated), normalize=False) + 0.5 * np.sum(peer.coef_**2)
    assert model.objective(X, y).total < best + 1e-8 * len(y)
    assert model.n_iter_ < 50


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("dtype", "outlier"), [(np.float32, 1), (np.float64, 1), (np.float64, 90)])
def test_rows_in_int16_end_within_the_tolerance(fit_intercept, dtype, outlier):
    X, y = problem(21_000, 200, 2)
    X = (X + X[:, :1]) * np.logspace(-2, 2, 200)
    X[-1, 5], X[:, 7] = outlier * X[:, 5].std(), 0
    X = X.astype(dtype)
    ours, exact = RegularizedGLM(fit_intercept=fit_intercept).fit(X, y), X.astype(float)
    peer = exact_peer(1, fit_intercept=fit_intercept).set_params(solver="newton-cholesky", tol=1e-9)
    peer.fit(exact, y)
    best = log_loss(y, peer.predict_proba(exact), normalize=False) + 0.5 * np.sum(peer.coef_**2)
    assert ours.objective(X, y).total - best < 1e-8 * len(y)


def test_int16_keeps_each_value_to_half_a_unit_or_refuses():
    X = np.random.default_rng(0).normal(size=(50, 37)) * np.logspace(-9, 9, 37)
    squares = np.mean(X**2, axis=0)
    counts, units = in_int16(X, squares)
    assert np.all(np.abs(counts * units - X) <= 0.501 * units)
    assert np.all(units < 1e-3 * np.sqrt(squares))
    X[49, 36] = -33 * np.sqrt(squares[36])
    assert in_int16(X, squares) is None


def test_a_helper_that_stalls_is_waited_for_and_dismissed():
    X, y = problem(3000, 300, 2)
    maps = np.full((1, 301), 0.01)
    with threadpool_limits(2):
        passes = Passes(X, y, np.ones(3000), 1).rough(np.ones(301))
    expected = passes.loss(maps)
    passes._crew.patience = 1
    for _ in range(50):
        value, gradient = passes.loss(maps)
        assert (
            value
            == expected[0]
            == pytest.approx(log_loss(y, special.expit(X.sum(1) / 100 + 0.01), normalize=False))
        )
        assert_array_equal(gradient, expected[1])


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("weight", [0, 1])
@pytest.mark.parametrize(("bad", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_is_named_even_in_a_row_without_weight(form, weight, bad, name):
    X, y = problem(50, 40, 2, density=0.05)
    X[3, 4] = bad
    with pytest.raises(ValueError, match=name):
        RegularizedGLM().fit(form(X), y, np.where(np.arange(50) == 3, weight, 1))


def test_sparse_rows_may_be_unsorted_repeated_and_widely_indexed():
    X, y = problem(300, 400, 2, density=0.02)
    clean = sparse.csr_array(X[:, ::-1])
    columns = np.repeat(399 - clean.indices.astype(np.int64), 2)
    messy = sparse.csr_array((np.repeat(clean.data / 2, 2), columns, 2 * clean.indptr), X.shape)
    assert_allclose(
        RegularizedGLM().fit(messy, y).coef_, RegularizedGLM().fit(X, y).coef_, atol=1e-4
    )
    assert_array_equal(messy.indices, np.repeat(399 - clean.indices, 2))


def test_a_class_without_weight_is_never_predicted():
    X, y = problem(200, 5, 4)
    model = RegularizedGLM().fit(X, y, sample_weight=y != 1)
    without = RegularizedGLM().fit(X[y != 1], y[y != 1])
    assert_array_equal(model.predict_proba(X)[:, 1], 0)
    assert_allclose(model.predict_proba(X)[:, [0, 2, 3]], without.predict_proba(X))


def test_row_order_and_labels_do_not_matter():
    X, y = problem(200, 5, 3)
    order, names = np.random.default_rng(0).permutation(200), np.array(["c", "a", "b"])
    renamed = RegularizedGLM().fit(X[order], names[y[order]])
    assert_allclose(renamed.coef_[[2, 0, 1]], RegularizedGLM().fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize("shape", [(20_000, 100, 12), (400, 2000, 2), (3000, 2000, 3, 0.02)])
def test_threads_change_nothing(shape):
    X, y = problem(*shape)
    X = sparse.csr_array(X) if len(shape) > 3 else X
    with threadpool_limits(1):
        serial = RegularizedGLM().fit(X, y)
    with threadpool_limits(2):
        assert_array_equal(RegularizedGLM().fit(X, y).coef_, serial.coef_)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_offsets_scales_and_redundant_columns(n_classes):
    X, y = problem(300, 4, n_classes)
    awkward = np.column_stack([X * [1e9, 1e-9, 1, 1] + [0, 0, 1e8, 0], X[:, 3], np.full(300, 0.1)])
    expected = RegularizedGLM(0).fit(X, y).predict_proba(X)
    assert_allclose(RegularizedGLM(0).fit(awkward, y).predict_proba(awkward), expected, atol=1e-4)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("alpha", [0, 1e-8, 1e12])
def test_separable_data_and_extreme_alpha(prior, alpha):
    X, y = datasets.make_blobs(90, 4, centers=3, random_state=0)
    model = RegularizedGLM(alpha, prior=prior, ridge_ratio=0.1).fit(X, y)
    if alpha < 1:
        assert model.score(X, y) == 1
    else:
        assert_allclose(model.predict_proba(X), 1 / 3, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_last_step_does_not_undo_a_separation(seed):
    rng = np.random.default_rng(seed)
    X = sparse.csr_array((rng.normal(size=(60, 120)) * (rng.random((60, 120)) < 0.1)) ** 3)
    y = np.arange(60) % 2
    assert RegularizedGLM(0, fit_intercept=False).fit(X, y).objective(X, y).total < 1e-6


def test_overflow_is_an_error():
    X, y = problem(100, 3, 2)
    with pytest.raises(ValueError, match="overflow"):
        RegularizedGLM().fit(X * 1e200, y)


def test_a_rare_overlapping_class():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 40))
    y = X[:, :4].sum(axis=1) / 2 + 1.7 * rng.normal(size=8000) > 3.1
    for model in RegularizedGLM(), CalibratedClassifierCV(RegularizedGLM()):
        probability = model.fit(X[:6000], y[:6000]).predict_proba(X[6000:])[:, 1]
        assert roc_auc_score(y[6000:], probability) > 0.72
        assert probability.mean() == pytest.approx(y.mean(), abs=0.01)
    assert TunedThresholdClassifierCV(RegularizedGLM()).fit(X, y).best_score_ > 0.65


def test_objective_refuses_unknown_labels():
    X, y = problem(50, 3, 2)
    with pytest.raises(ValueError, match="fitted classes"):
        RegularizedGLM().fit(X, y).objective(X, y + 1)
