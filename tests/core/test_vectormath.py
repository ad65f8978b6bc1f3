import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.vectormath import exp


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
