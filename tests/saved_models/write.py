"""Write fixtures: ``python -m tests.saved_models.write [NAME ...]``, by default all of them.

A released fixture stands for the files that users hold, so it is never written again. Name only
the models that are new.
"""

import pickle
import sys

import numpy as np

from tests.saved_models.models import FIXTURES, MODELS, fit, predictions


def write(name):
    model, X = fit(name)
    # A search's scorer is a private class of scikit-learn, which predicting does not need.
    vars(model).pop("scorer_", None)
    (FIXTURES / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=5))
    np.savez_compressed(FIXTURES / f"{name}.npz", X=X, **predictions(model, X))


if __name__ == "__main__":
    FIXTURES.mkdir(exist_ok=True)
    for name in sys.argv[1:] or MODELS:
        write(name)
