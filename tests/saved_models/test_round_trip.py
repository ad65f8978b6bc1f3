import pickle
from functools import cache

import joblib
import numpy as np
import pytest
import skops.io
from sklearn.base import BaseEstimator

import sklearn_nnss02
from sklearn_nnss02 import fmri, model_selection
from tests.saved_models.models import MODELS, fit, predictions

fit_once = cache(fit)


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path)


def through_memory_map(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops.io.dump(model, path)
    trusted = skops.io.get_untrusted_types(file=path)
    packages = {name.partition(".")[0] for name in trusted}
    assert packages <= {"sklearn_nnss02", "sklearn", "numpy", "scipy"}
    return skops.io.load(path, trusted=trusted)


@pytest.mark.parametrize(
    "restore", [through_pickle, through_joblib, through_memory_map, through_skops]
)
@pytest.mark.parametrize("name", MODELS)
def test_predictions_are_identical(name, restore, tmp_path):
    model, X = fit_once(name)
    restored = restore(model, tmp_path / "model")
    np.testing.assert_equal(predictions(restored, X), predictions(model, X))


def test_no_public_estimator_is_left_out():
    public = {
        name
        for module in (sklearn_nnss02, model_selection, fmri)
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, BaseEstimator) and hasattr(kind, "fit")
    }
    assert "KernelSVC" in public
    assert public <= set(MODELS)
