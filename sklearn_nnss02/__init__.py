"""scikit-learn compatible estimators that minimise F(w) = L(w) + α·R(w)."""

# Networks
# Prototypes
# General linear models
from sklearn_nnss02.glm import RegularizedGLM as RegularizedGLM
from sklearn_nnss02.glm import RegularizedGLMRegressor as RegularizedGLMRegressor
from sklearn_nnss02.neural_network import MagnitudePruner as MagnitudePruner
from sklearn_nnss02.neural_network import MLPClassifier as MLPClassifier
from sklearn_nnss02.neural_network import MLPRegressor as MLPRegressor
from sklearn_nnss02.neural_network import OBDPruner as OBDPruner
from sklearn_nnss02.neural_network import OBSPruner as OBSPruner
from sklearn_nnss02.neural_network import PruningCallback as PruningCallback
from sklearn_nnss02.neural_network import SkeletonizationPruner as SkeletonizationPruner

# Support vector machines
from sklearn_nnss02.svm import KernelSVC as KernelSVC
from sklearn_nnss02.svm import KernelSVR as KernelSVR

__version__ = "0.1.0"
