"""Multilayer perceptrons, and the pruning callbacks that make them small."""

from sklearn_nnss02.neural_network.classifier import MLPClassifier
from sklearn_nnss02.neural_network.network import Network, Samples
from sklearn_nnss02.neural_network.pruners import (
    MagnitudePruner,
    OBDPruner,
    OBSPruner,
    PruningCallback,
    SkeletonizationPruner,
)
from sklearn_nnss02.neural_network.regressor import MLPRegressor

__all__ = [
    "MLPClassifier",
    "MLPRegressor",
    "MagnitudePruner",
    "Network",
    "OBDPruner",
    "OBSPruner",
    "PruningCallback",
    "Samples",
    "SkeletonizationPruner",
]
