"""The models that `compare_models` sets side by side."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import StandardScaler

from sklearn_nnss02.glm import RegularizedGLM, RegularizedGLMRegressor
from sklearn_nnss02.neural_network import MLPClassifier, MLPRegressor, OBDPruner
from sklearn_nnss02.prototypes import GRLVQ
from sklearn_nnss02.svm import KernelSVC, KernelSVR


class Contender(NamedTuple):
    """A model and the values of α to search, in whole decades. A baseline has none.

    The pruner joins once α is chosen: it keeps the network's error, and costs many fits.
    """

    name: str
    model: BaseEstimator
    alphas: list[float] | None = None
    pruner: OBDPruner | None = None


# An epoch of a small table is only a few steps, and the default rate needs thousands of them.
_UNTIL_CONVERGED: Any = {"early_stopping": True, "learning_rate_init": 0.005, "max_iter": 1000}
_NETWORK_ALPHAS = [10, 1, 1e-1, 1e-2, 1e-3]
_SVM_ALPHAS = [10, 1, 1e-1, 1e-2, 1e-3]
_RELEVANCE_ALPHAS = [1, 1e-1, 1e-2, 1e-3, 0]
_GLM_ALPHAS = [1e4, 1e3, 100, 10, 1, 1e-1, 1e-2, 1e-3]


def classifiers(seed: int) -> list[Contender]:
    network = MLPClassifier(**_UNTIL_CONVERGED, random_state=seed)
    return [
        Contender("MLPClassifier", network, _NETWORK_ALPHAS, OBDPruner()),
        Contender("KernelSVC", KernelSVC(), _SVM_ALPHAS),
        Contender("GRLVQ", GRLVQ(random_state=seed), _RELEVANCE_ALPHAS),
        Contender("RegularizedGLM", RegularizedGLM(), _GLM_ALPHAS),
        Contender("linear baseline", LogisticRegression(max_iter=1000)),
        Contender("majority baseline", DummyClassifier()),
    ]


def regressors(seed: int) -> list[Contender]:
    network = MLPRegressor(**_UNTIL_CONVERGED, random_state=seed)
    # The SVM's C and ε are in the target's units.
    svm = TransformedTargetRegressor(KernelSVR(), transformer=StandardScaler(), check_inverse=False)
    return [
        Contender("MLPRegressor", network, _NETWORK_ALPHAS, OBDPruner()),
        Contender("KernelSVR", svm, _SVM_ALPHAS),
        Contender("RegularizedGLMRegressor", RegularizedGLMRegressor(), _GLM_ALPHAS),
        Contender("linear baseline", LinearRegression()),
        Contender("mean baseline", DummyRegressor()),
    ]


def model_size(model: Any) -> tuple[int, str]:
    """Return how many parts a fitted model has, and what they are."""
    model = getattr(model, "regressor_", model)
    if hasattr(model, "n_weights_"):
        return int(model.n_weights_), "weights"
    if hasattr(model, "support_"):
        return len(model.support_), "support vectors"
    if hasattr(model, "prototypes_"):
        return len(model.prototypes_), "prototypes"
    return int(np.size(getattr(model, "coef_", ()))), "weights"
