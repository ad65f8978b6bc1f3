import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from sklearn_nnss02.objective.penalties import Huber, Quadratic, Sign, Welsch

POINTS = np.r_[np.linspace(-3, 3, 41) + 0.013, 0.0]
FORMULAS = {
    Quadratic(): lambda x: x**2 / 2,
    Huber(0.7): lambda x: special.huber(0.7, x),
    Welsch(0.7): lambda x: 0.49 * (1 - np.exp(-(x**2) / 0.98)),
    Sign(0.7): lambda x: np.logaddexp(0, -x / 0.7),
}
every_penalty = pytest.mark.parametrize("penalty", FORMULAS, ids=repr)


@every_penalty
def test_value_and_derivatives_match_the_formula(penalty):
    below, middle, above = (FORMULAS[penalty](POINTS + step) for step in (-1e-4, 0, 1e-4))
    gradient, curvature = penalty.derivatives(POINTS, 0.0)
    assert penalty.value(POINTS) == pytest.approx(middle.sum())
    assert_allclose(gradient, (above - below) / 2e-4, atol=1e-7)
    assert_allclose(curvature, np.maximum(above - 2 * middle + below, 0) / 1e-8, atol=1e-6)


@every_penalty
def test_the_bound_lies_above(penalty):
    gradient, bound = penalty.derivatives(POINTS, 1.0)
    step, formula = np.linspace(-10, 10, 201)[:, None], FORMULAS[penalty]
    parabola = formula(POINTS) + gradient * step + bound * step**2 / 2
    assert np.all(parabola >= formula(POINTS + step) - 1e-12)


@every_penalty
@pytest.mark.filterwarnings("error")
def test_extreme_values_stay_finite(penalty):
    x = np.array([-1e100, -1e-300, 0, 1e100])
    assert np.isfinite(penalty.value(x))
    assert all(np.isfinite(part).all() for part in penalty.derivatives(x, 0.5))


@pytest.mark.parametrize("x", np.logspace(-9, 1, 21))
def test_welsch_keeps_its_digits_near_zero(x):
    assert Welsch(1.0).value(np.array([x])) == pytest.approx(-np.expm1(-x * x / 2), 1e-13, 0)
