"""Support vector machines."""

from sklearn_nnss02.svm.classifier import KernelSVC
from sklearn_nnss02.svm.regressor import KernelSVR

__all__ = ["KernelSVC", "KernelSVR"]
