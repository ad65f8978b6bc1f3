"""Models that an earlier version saved must go on working. See write.py before replacing one."""

import pickle

import numpy as np
import pytest

from tests.saved_models.models import FIXTURES, MODELS, fit, predictions


class LastingUnpickler(pickle.Unpickler):
    """Refuses the classes of libraries that make no promise about their pickles."""

    def find_class(self, module, name):
        assert module.startswith(("sklearn_nnss02.", "numpy", "scipy.sparse", "builtins")), module
        return super().find_class(module, name)


def load(name):
    with (FIXTURES / f"{name}.pickle").open("rb") as file:
        return LastingUnpickler(file).load()


@pytest.mark.parametrize("name", MODELS)
def test_saved_model_predicts_as_it_did(name):
    with np.load(FIXTURES / f"{name}.npz") as saved:
        expected = dict(saved)
    actual = predictions(load(name), expected.pop("X"))
    for method, values in expected.items():
        if values.dtype.kind == "f":  # processors sum float32 in different orders
            np.testing.assert_allclose(actual[method], values, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_array_equal(actual[method], values)


@pytest.mark.parametrize("name", MODELS)
def test_saved_model_can_be_cloned_and_fitted_again(name):
    np.testing.assert_equal(predictions(*fit(name, load(name))), predictions(*fit(name)))
