"""scikit-learn compatible estimators that minimise F(w) = L(w) + α·R(w)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn_nnss02.glm import *  # noqa: F403
    from sklearn_nnss02.neural_network import *  # noqa: F403
    from sklearn_nnss02.prototypes import *  # noqa: F403
    from sklearn_nnss02.svm import *  # noqa: F403

__version__ = "0.1.0"

# A family is imported when one of its names is first used, so that nobody pays for all four.
_FAMILIES = {
    "neural_network": [
        "MLPClassifier",
        "MLPRegressor",
        "PruningCallback",
        "MagnitudePruner",
        "SkeletonizationPruner",
        "OBDPruner",
        "OBSPruner",
    ],
    "svm": ["KernelSVC", "KernelSVR"],
    "prototypes": [
        "LVQ",
        "DynamicLVQ",
        "RLVQ",
        "GLVQ",
        "GRLVQ",
        "GMLVQ",
        "LGMLVQ",
        "PrototypeTreeClassifier",
        "SelfOrganizingMap",
    ],
    "glm": ["RegularizedGLM", "RegularizedGLMRegressor"],
}
__all__ = [name for names in _FAMILIES.values() for name in names]


def __getattr__(name: str) -> Any:
    for family, names in _FAMILIES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{family}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
