"""Choosing α, comparing models, and splitting their error into bias and variance."""

from sklearn_nnss02.model_selection.alpha_search import AlphaSearchCV
from sklearn_nnss02.model_selection.bias_variance import BiasVariance, bias_variance_decomposition
from sklearn_nnss02.model_selection.compare import compare_models
from sklearn_nnss02.model_selection.comparison import Comparison

__all__ = [
    "AlphaSearchCV",
    "BiasVariance",
    "Comparison",
    "bias_variance_decomposition",
    "compare_models",
]
