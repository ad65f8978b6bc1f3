"""scikit-learn compatible estimators that minimise F(w) = L(w) + α·R(w)."""

# Networks

# Support vector machines
from sklearn_nnss02.svm import KernelSVC as KernelSVC
from sklearn_nnss02.svm import KernelSVR as KernelSVR

# Prototypes

# General linear models
from sklearn_nnss02.glm import RegularizedGLM as RegularizedGLM
from sklearn_nnss02.glm import RegularizedGLMRegressor as RegularizedGLMRegressor

__version__ = "0.1.0"
