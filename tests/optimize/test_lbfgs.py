from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, rosen, rosen_der

from sklearn_nnss02.optimize.lbfgs import Metric, _direction, iterate_lbfgs, minimize_lbfgs


def rosenbrock(x):
    return rosen(x), rosen_der(x)


def quadratic(dtype=np.float64, offset=0.0):
    rng = np.random.default_rng(0)
    root, target = rng.normal(size=(60, 20)), rng.normal(size=20)
    hessian = root.T @ root
    A, b = hessian.astype(dtype), target.astype(dtype)
    return lambda x: (offset + x @ A @ x / 2 - b @ x, A @ x - b), np.linalg.solve(hessian, target)


def test_needs_about_as_many_evaluations_as_scipy():
    start, calls = np.full(20, -1.2), []
    solution = minimize_lbfgs(
        lambda x: calls.append(x) or rosenbrock(x), start, max_iter=500, gtol=1e-6
    )
    peer = minimize(
        rosenbrock, start, jac=True, method="L-BFGS-B", options={"gtol": 1e-6, "ftol": 0}
    )
    assert solution.converged
    assert_allclose(solution.x, 1, atol=1e-5)
    assert len(calls) < 1.3 * peer.nfev
    assert len(solution.history) == solution.n_iter
    assert (np.diff(solution.history) <= 0).all()
    assert (start == -1.2).all()


def test_converges_past_the_rounding_of_the_value():
    function, minimum = quadratic(offset=1e3)
    solution = minimize_lbfgs(function, np.zeros(20), max_iter=500, gtol=1e-12)
    assert_allclose(solution.x, minimum, atol=1e-12)


def test_stays_in_float32_and_ends_without_a_tolerance():
    function, minimum = quadratic(np.float32)
    solution = minimize_lbfgs(function, np.zeros(20, np.float32), max_iter=5000)
    assert solution.converged
    assert solution.x.dtype == np.float32
    assert_allclose(solution.x, minimum, atol=1e-5)


def test_handles_kinks():
    weights = np.arange(1.0, 4.0)
    solution = minimize_lbfgs(
        lambda x: (weights @ abs(x - 1), weights * np.sign(x - 1)), np.zeros(3), max_iter=200
    )
    assert_allclose(solution.x, 1, atol=1e-4)


@pytest.mark.parametrize("outside", [np.inf, np.nan])
def test_backs_away_from_values_that_are_not_finite(outside):
    def barrier(x):
        return (100 * x[0] - np.log(x[0]) if x[0] > 0 else outside), 100 - 1 / x

    assert_allclose(minimize_lbfgs(barrier, np.array([0.3]), max_iter=99, gtol=1e-8).x, 0.01)
    with pytest.raises(ValueError, match="not finite"):
        minimize_lbfgs(barrier, np.array([-1.0]), max_iter=99)


def test_stopping_rules():
    start = np.full(5, -1.2)
    capped = minimize_lbfgs(rosenbrock, start, max_iter=3)
    assert (capped.n_iter, capped.converged) == (3, False)
    assert not minimize_lbfgs(rosenbrock, start, max_iter=999, max_fun=5).converged
    loose = minimize_lbfgs(rosenbrock, start, max_iter=999, ftol=1e-2)
    assert loose.converged
    assert loose.history[-2] - loose.value < 1e-2 * max(loose.value, 1)
    assert minimize_lbfgs(rosenbrock, np.ones(5), max_iter=9).n_iter == 0
    assert [point.n_iter for point in islice(iterate_lbfgs(rosenbrock, start), 3)] == [0, 1, 2]


@pytest.mark.parametrize("guess", [np.ones(6), np.arange(1.0, 7)])
def test_direction_is_that_of_dense_bfgs_over_the_newest_pairs(guess):
    rng = np.random.default_rng(0)
    steps, gradient = rng.normal(size=(3, 6)), rng.normal(size=6)
    changes = steps * rng.uniform(1, 5, size=6)
    curvatures = (steps * changes).sum(axis=1)
    inverse = np.diag(guess) * curvatures[0] / (guess @ changes[0] ** 2)
    for slot in (1, 2, 0):  # the fourth pair has overwritten the first
        s, y, sy = steps[slot], changes[slot], curvatures[slot]
        left = np.eye(6) - np.outer(s, y) / sy
        inverse = left @ inverse @ left.T + np.outer(s, s) / sy
    direction = _direction(gradient, steps, changes, curvatures, 4, Metric(lambda v: guess * v))
    assert_allclose(direction, -inverse @ gradient)


def test_the_drop_is_exact_on_a_quadratic():
    points = list(islice(iterate_lbfgs(lambda x: (x**2 @ [1, 5], x * [2, 10]), np.ones(2)), 4))
    assert_allclose([point.drop for point in points[1:]], -np.diff([p.value for p in points]))
