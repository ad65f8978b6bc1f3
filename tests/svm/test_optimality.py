import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import linprog, minimize
from sklearn.datasets import load_breast_cancer, make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from sklearn_nnss02 import KernelSVC, KernelSVR
from tests.svm.helpers import classification, kernel_matrix, kkt_violation, regression

pytestmark = pytest.mark.filterwarnings("error")
TASKS = [(KernelSVC, classification), (KernelSVR, regression)]
XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


@pytest.mark.parametrize(("kind", "data"), TASKS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("C", [0.01, 10])
def test_solvers_meet_the_conditions_and_agree(kind, data, fit_intercept, kernel, C):
    X, y = data(400)
    weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"C": C, "kernel": kernel, "degree": 2, "fit_intercept": fit_intercept}
    smo, qp = (kind(solver=s, **options).fit(X, y, weight) for s in ("smo", "cvxopt"))
    assert kkt_violation(smo, X, y, weight) <= 1e-3
    assert kkt_violation(qp, X, y, weight) <= 1e-6
    assert qp.duality_gap_ <= 1e-7
    best, reached = qp.objective(X, y, weight).total, smo.objective(X, y, weight).total
    assert -1e-7 <= 1 - best / reached <= smo.duality_gap_ + 1e-6


@pytest.mark.parametrize(("kind", "data"), TASKS)
@pytest.mark.parametrize("solver", ["auto", "cvxopt"])
@pytest.mark.parametrize("cache_size", [0.05, 6, 200])
def test_any_cache_size_reaches_the_optimum(kind, data, solver, cache_size):
    X, y = data(1300)
    model = kind(solver=solver, cache_size=cache_size, C=3).fit(X, y)
    assert kkt_violation(model, X, y) <= 1e-3


@pytest.mark.parametrize(("kind", "data"), TASKS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_problem_that_outgrows_the_row_cache(kind, data, container):
    X, y = data(4500)
    assert kkt_violation(kind(cache_size=20).fit(container(X), y), X, y) <= 1e-3


@pytest.mark.parametrize(
    "options",
    [
        {"C": 1e4},
        {"gamma": 1e-3},
        {"tol": 1e-9},
        {"kernel": "poly", "C": 1e3},
        {"kernel": "sigmoid"},
    ],
    ids=str,
)
def test_float32_never_converges_falsely(options):
    X, y = load_breast_cancer(return_X_y=True)
    model = KernelSVC(**options).fit(X, y)
    assert kkt_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_unscaled_linear_problem_goes_to_cvxopt(container):
    X, y = load_breast_cancer(return_X_y=True)
    model = KernelSVC(kernel="linear").fit(container(X), y)
    assert model.solver_ == "cvxopt"
    assert model.duality_gap_ <= 1e-6
    assert kkt_violation(model, X, y) <= 1e-5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", [KernelSVC, KernelSVR])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_huge_features_give_the_least_loss(kind, container, fit_intercept):
    """Their weights cost next to nothing, so the machine is a linear programme's solution."""
    X, y = classification(300) if kind is KernelSVC else regression()
    model = kind(kernel="linear", C=100, fit_intercept=fit_intercept).fit(container(1e7 * X), y)
    rows = np.column_stack([X, np.full(len(X), float(fit_intercept))])
    if kind is KernelSVC:
        A, limits = (1 - 2 * y)[:, None] * rows, -np.ones(len(y))
    else:
        A, limits = np.vstack([rows, -rows]), np.append(y, -y) + model.epsilon
    least = linprog(
        np.append(np.zeros(rows.shape[1]), np.ones(len(A))),
        np.hstack([A, -np.eye(len(A))]),
        limits,
        bounds=[(None, None)] * rows.shape[1] + [(0, None)] * len(A),
    )
    assert model.objective(container(1e7 * X), y).loss == pytest.approx(least.fun, rel=1e-7)
    assert model.duality_gap_ <= 1e-6
    assert len(model.support_) < len(y)


def test_stalled_smo_goes_to_cvxopt_in_chunks():
    X, y = classification(1500, n_features=3, n_informative=3, flip_y=0.2)
    model = KernelSVC(C=1e6, gamma=0.05).fit(X, y)
    assert model.solver_ == "cvxopt"
    assert model.duality_gap_ <= 1e-6
    assert kkt_violation(model, X, y) <= 1e-3


def test_reported_gap_margin_and_objective():
    X, y = classification()
    model = KernelSVC(alpha=0.1, tol=0.05).fit(X, y)
    beta, vectors = model.dual_coef_[0], model.support_vectors_
    squared_norm = beta @ kernel_matrix(model, vectors, vectors) @ beta
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    primal, dual = squared_norm / 2 + 10 * hinge, np.abs(beta).sum() - squared_norm / 2
    assert model.duality_gap_ == pytest.approx(1 - dual / primal, rel=1e-3)
    assert model.margin_ == pytest.approx(squared_norm**-0.5, rel=1e-5)
    assert_allclose(model.objective(X, y), [hinge, squared_norm / 2, primal / 10], rtol=1e-5)


def test_multiclass_objective_sums_the_pairs():
    X, y = classification(200, 3)
    options = {"gamma": 0.1, "tol": 1e-8}
    parts = [(X[y != left_out], y[y != left_out]) for left_out in range(3)]
    expected = np.sum([KernelSVC(**options).fit(*p).objective(*p) for p in parts], axis=0)
    assert_allclose(KernelSVC(**options).fit(X, y).objective(X, y), expected, rtol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "smo", "cvxopt"])
def test_hard_margin_without_bias_maximises_the_textbook_dual(solver):
    X, y = classification(30)
    sign = 2 * y - 1
    Q = np.outer(sign, sign) * rbf_kernel(X, gamma=0.25)
    reference = minimize(
        lambda a: (a @ Q @ a / 2 - a.sum(), Q @ a - 1),
        np.ones(30),
        jac=True,
        bounds=[(0, None)] * 30,
        tol=1e-14,
    ).x
    model = KernelSVC(alpha=0, fit_intercept=False, gamma=0.25, solver=solver).fit(X, y)
    assert_allclose(model.dual_coef_[0], (sign * reference)[model.support_], atol=1e-5)
    assert model.intercept_ == 0


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hard_margin_holds_when_it_is_thin(kernel):
    X, y = load_breast_cancer(return_X_y=True)
    model = KernelSVC(alpha=0, kernel=kernel).fit(scale(X), y)
    assert np.min((2 * y - 1) * model.decision_function(scale(X))) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", "smo", "cvxopt"])
def test_xor_needs_a_curved_boundary(solver):
    with pytest.raises(ValueError, match=r"not separable.*soft margin"):
        KernelSVC(kernel="linear", alpha=0, solver=solver).fit(*XOR)
    model = KernelSVC(kernel="poly", degree=2, coef0=1, C=np.inf, solver=solver).fit(*XOR)
    assert_allclose(model.decision_function(XOR[0]), [-1, -1, 1, 1], atol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "smo", "cvxopt"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_one_point_under_two_labels_is_not_separable(kernel, solver):
    X, y = classification(400)
    X[1], y[1] = X[0], 1 - y[0]
    with pytest.raises(ValueError, match="not separable"):
        KernelSVC(kernel=kernel, alpha=0, solver=solver).fit(X, y)


def test_hard_tube():
    X, y = regression(100)
    model = KernelSVR(alpha=0).fit(X, y)
    assert np.abs(model.predict(X) - y).max() == pytest.approx(0.1, abs=1e-6)
    with pytest.raises(ValueError, match="within epsilon"):
        KernelSVR(alpha=0, kernel="linear").fit(X, y)


def test_cvxopt_refuses_an_indefinite_kernel_but_not_a_rounded_one():
    X, y = classification(150)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        KernelSVC(kernel="sigmoid", solver="cvxopt").fit(X, y)
    K = (X @ X.T).astype(np.float32)
    rounded = KernelSVC(kernel="precomputed", solver="cvxopt").fit(K, y)
    exact = KernelSVC(kernel="linear", solver="cvxopt").fit(X, y)
    assert_allclose(rounded.decision_function(K), exact.decision_function(X), atol=1e-2)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_max_iter_stops_the_fit_with_a_warning(n_classes):
    X, y = classification(200, n_classes)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = KernelSVC(max_iter=3).fit(X, y)
    assert (model.fit_status_, model.n_iter_.max()) == (1, 3)


def test_a_problem_beyond_float64_warns_and_still_classifies():
    X, y = classification(600, n_features=5, flip_y=0.2)
    with pytest.warns(ConvergenceWarning, match="scale the data"):
        model = KernelSVC(kernel="poly", gamma=1).fit(1000 * X, y)
    assert model.score(1000 * X, y) > 0.7


@pytest.mark.parametrize("solver", ["auto", "cvxopt"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_repeated", [0, 4])
def test_a_linear_hard_margin_too_thin_for_the_dual(solver, fit_intercept, n_repeated):
    X, y = load_breast_cancer(return_X_y=True)
    X = np.c_[X, X[:, :n_repeated]]
    model = KernelSVC(kernel="linear", alpha=0, solver=solver, fit_intercept=fit_intercept)
    margins = (2 * y - 1) * model.fit(X, y).decision_function(X)
    assert margins.min() > 1 - 1e-6
    assert_allclose(margins[model.support_], 1, atol=1e-6)
    # With feasibility, these two prove that the margin is the widest.
    error = model.dual_coef_ @ model.support_vectors_ - model.coef_
    assert np.linalg.norm(error) < 1e-3 * np.linalg.norm(model.coef_)
    assert np.abs(model.dual_coef_).sum() == pytest.approx((model.coef_**2).sum(), rel=1e-6)


def test_a_linear_hard_margin_on_features_of_any_size():
    X, y = make_blobs(300, 3, centers=3, cluster_std=0.5, random_state=0)
    X = np.c_[1e-4 * X, 1e4 * np.random.default_rng(0).normal(size=300), np.ones(300)]
    model = KernelSVC(kernel="linear", alpha=0).fit(X, y)
    assert model.objective(X, y).loss < 1e-5
    target = X[:, :2] @ [1e4, -1e4]
    tube = KernelSVR(kernel="linear", alpha=0).fit(X, target)
    assert np.abs(tube.predict(X) - target).max() == pytest.approx(0.1, abs=1e-6)


@pytest.mark.parametrize("separation", [0, 6])
def test_the_conditions_hold_whether_or_not_the_pilot_finds_mostly_support_vectors(separation):
    X, y = np.random.default_rng(0).normal(size=(900, 400)), np.arange(900) % 2
    X[:, :20] += separation * y[:, None]
    model = KernelSVC().fit(X, y)
    assert (len(model.support_) > 800) == (separation == 0)
    assert kkt_violation(model, X, y) < model.tol


def test_the_conditions_hold_with_many_rows_and_few_support_vectors():
    X, y = make_blobs(12_000, 5, centers=2, random_state=0)
    model = KernelSVC().fit(X, y)
    assert len(model.support_) < 64
    assert kkt_violation(model, X, y) < model.tol
