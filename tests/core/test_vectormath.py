import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import decay_in_place, exp


@jit
def exp_of_each(values):
    result = np.empty_like(values)
    for i in range(len(values)):
        result[i] = exp(values[i])
    return result


@pytest.mark.parametrize(("dtype", "reach"), [(np.float32, 87), (np.float64, 708)])
def test_exp_is_accurate_and_saturates(dtype, reach):
    limits = np.finfo(dtype)
    values = np.linspace(-reach, reach, 10_001, dtype=dtype)
    assert_allclose(exp_of_each(values), np.exp(values.astype(float)), rtol=2 * limits.eps)
    low, high, undefined = exp_of_each(np.array([-np.inf, np.inf, np.nan], dtype))
    assert limits.tiny <= low < 2 * limits.tiny
    assert limits.max / 3 < high < np.inf
    assert np.isnan(undefined)


@jit
def decay(values):
    decay_in_place(values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [0, 1, 7, 16, 37])
def test_decay_changes_only_its_values(length, dtype):
    memory = np.linspace(-60, 3, length + 2, dtype=dtype)
    expected = memory.astype(float)
    expected[1:-1] = np.minimum(np.exp(expected[1:-1]), 1)
    decay(memory[1:-1])
    assert_allclose(memory, expected, rtol=2 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decay_stays_clear_of_denormals_and_keeps_nan(dtype):
    values, limits = np.array([-np.inf, np.nan], dtype), np.finfo(dtype)
    decay(values)
    assert limits.tiny < values[0] * limits.eps < 1e-35
    assert np.isnan(values[1])
