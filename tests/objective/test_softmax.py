import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax

from sklearn_nnss02.objective.softmax import likeliest, log_probabilities, probabilities


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_outputs", [1, 3, 200])
@pytest.mark.parametrize("size", [1, 1e30])
def test_against_scipy(n_outputs, size, dtype):
    raw = (size * np.random.default_rng(0).normal(size=(37, n_outputs))).astype("f").astype(float)
    scores, rtol = np.pad(raw, [(0, 0), (int(n_outputs == 1), 0)]), 20 * np.finfo(dtype).eps
    assert_allclose(probabilities(raw, dtype), softmax(scores, axis=1), rtol=rtol, atol=1e-30)
    assert_allclose(log_probabilities(raw), log_softmax(scores, axis=1), atol=1e-15)
    assert_array_equal(likeliest(raw), scores.argmax(axis=1))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_impossible_class_gets_exactly_zero(dtype):
    assert_array_equal(probabilities(np.array([[1.0, -1e30, 1.0]]), dtype), [[0.5, 0, 0.5]])
