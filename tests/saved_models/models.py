"""One small fitted model of each public estimator, and what it predicts."""

from pathlib import Path

import numpy as np
from nibabel import Nifti1Image
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification

import sklearn_nnss02 as suite
from sklearn_nnss02.fmri import FirstLevelGLM
from sklearn_nnss02.model_selection import AlphaSearchCV

FIXTURES = Path(__file__).parent / "fixtures"

_NETWORK = {"hidden_layer_sizes": (10,), "learning_rate_init": 0.03, "random_state": 0}
_PRUNERS = (
    suite.MagnitudePruner(sparsity=0.85),  # few enough weights to be stored sparse
    suite.SkeletonizationPruner(),
    suite.OBDPruner(),
    suite.OBSPruner(),
)
_LVQ = (suite.LVQ, suite.DynamicLVQ, suite.RLVQ, suite.GLVQ, suite.GRLVQ, suite.GMLVQ, suite.LGMLVQ)
MODELS = {
    "MLPClassifier": suite.MLPClassifier(**_NETWORK),
    "MLPRegressor": suite.MLPRegressor(tol=1e-2, **_NETWORK),
    **{type(p).__name__: suite.MLPClassifier(pruner=p, **_NETWORK) for p in _PRUNERS},
    "KernelSVC": suite.KernelSVC(),
    "KernelSVC-linear": suite.KernelSVC(kernel="linear"),
    "KernelSVC-sparse": suite.KernelSVC(kernel="poly"),
    "KernelSVR": suite.KernelSVR(),
    **{kind.__name__: kind(random_state=0) for kind in _LVQ},
    "PrototypeTreeClassifier": suite.PrototypeTreeClassifier(),
    "SelfOrganizingMap": suite.SelfOrganizingMap((3, 4), topology="hexagonal", random_state=0),
    "RegularizedGLM": suite.RegularizedGLM(prior="smooth"),
    "RegularizedGLMRegressor": suite.RegularizedGLMRegressor(prior="smooth"),
    "AlphaSearchCV": AlphaSearchCV(suite.RegularizedGLM(), [0.1, 10], cv=2),
    "FirstLevelGLM": FirstLevelGLM(t_r=2.0, mask_img=False, alpha=1.0),
}
_METHODS = ("predict", "predict_proba", "decision_function", "transform")


def fit(name, model=None):
    """Return a fitted clone of the named model, or of `model` on the same data, and new input."""
    model = clone(MODELS[name] if model is None else model)
    if isinstance(model, FirstLevelGLM):
        scans = 100 + np.random.default_rng(0).normal(size=(4, 3, 3, 40)).astype(np.float32)
        events = {"onset": [6, 26, 46, 66], "duration": [8] * 4, "trial_type": list("abab")}
        return model.fit(Nifti1Image(scans, np.diag([3, 3, 3, 1])), events), np.array([1.0, -1.0])
    X, labels = make_classification(
        90, 6, n_informative=4, n_classes=3, class_sep=2, random_state=0
    )
    y = np.array(["low", "mid", "high"])[labels]
    if is_regressor(model):
        y = np.sin(X[:, :3]) if name == "RegularizedGLMRegressor" else np.sin(X[:, 0])
    rows = sparse.csr_array(X[10:]) if name.endswith("sparse") else X[10:]
    return model.fit(rows, y[10:]), X[:10]


def predictions(model, X):
    """Return the result of each method that applies. For `FirstLevelGLM`, X is a contrast."""
    if isinstance(model, FirstLevelGLM):
        maps = model.compute_contrast(X, output_type="all")
        return {name: img.get_fdata() for name, img in maps.items()}
    results = {name: getattr(model, name)(X) for name in _METHODS if hasattr(model, name)}
    if hasattr(model, "contrast"):
        results["contrast"] = model.contrast(X[0]).z_score
    return results
