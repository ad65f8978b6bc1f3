import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import train_test_split

from sklearn_nnss02 import GLVQ, GMLVQ, GRLVQ, LGMLVQ, LVQ, RLVQ, DynamicLVQ


@pytest.fixture(params=[LVQ, DynamicLVQ, RLVQ, GLVQ, GRLVQ, GMLVQ, LGMLVQ])
def model(request):
    return request.param(random_state=0)


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture
def wine():
    X, y = load_wine(return_X_y=True)
    return train_test_split(X, y, stratify=y, random_state=0)


@pytest.fixture(scope="session")
def rare():
    """A class of about 6% that overlaps the other."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 40))
    y = (X[:, :4].sum(axis=1) / 2 + 1.7 * rng.normal(size=8000) > 3.1).astype(int)
    return train_test_split(X, y, stratify=y, random_state=0)
