import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nnss02.optimize.first_order import adam_rate, adam_step, momentum_step


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adam_follows_the_papers_algorithm(dtype):
    gradients = np.random.default_rng(0).normal(size=(20, 37)).astype(dtype)
    ours, mean, mean_square = np.zeros((3, 37), dtype)
    expected, first, second = np.zeros((3, 37))
    for step, gradient in enumerate(gradients, 1):
        rate = adam_rate(0.01, step, 0.9, 0.999)
        adam_step(ours, gradient, mean, mean_square, rate, 0.9, 0.999, 1e-12)
        first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
        expected -= 0.01 * first / (1 - 0.9**step) / np.sqrt(second / (1 - 0.999**step))
    assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize(("nesterov", "distance"), [(False, 1 + 1.5), (True, 1.5 + 1.75)])
def test_momentum_on_a_constant_slope(nesterov, distance):
    parameters, velocity = np.zeros((2, 3))
    for _ in range(2):
        momentum_step(parameters, np.ones(3), velocity, 0.1, 0.5, nesterov)
    assert_allclose(parameters, -0.1 * distance)
