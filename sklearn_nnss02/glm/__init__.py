"""General linear models with priors on their coefficient maps."""

from sklearn_nnss02.glm.classifier import RegularizedGLM
from sklearn_nnss02.glm.regression.contrasts import Contrast, fixed_effects
from sklearn_nnss02.glm.regression.permutation import PermutationResult
from sklearn_nnss02.glm.regressor import RegularizedGLMRegressor

__all__ = [
    "Contrast",
    "PermutationResult",
    "RegularizedGLM",
    "RegularizedGLMRegressor",
    "fixed_effects",
]
