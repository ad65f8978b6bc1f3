"""Choosing α, comparing models, and splitting their error into bias and variance."""

from sklearn_nnss02.model_selection._alpha_search import AlphaSearchCV
from sklearn_nnss02.model_selection._bias_variance import BiasVariance, bias_variance_decomposition
from sklearn_nnss02.model_selection._compare import compare_models
from sklearn_nnss02.model_selection._comparison import Comparison

__all__ = [
    "AlphaSearchCV",
    "BiasVariance",
    "Comparison",
    "bias_variance_decomposition",
    "compare_models",
]
