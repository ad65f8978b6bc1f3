"""A first stage that takes the relevance from useless features.

Under a steep sigmoid only a few hard rows pull, and noise features, which can explain any few
rows, keep their relevance. Under a softer one all rows have a say and the noise dies out, but so
do weak features that are real. So those whose class means clearly differ get their share back.
"""

import numpy as np
from scipy.special import chdtrc

from sklearn_nnss02.prototypes._descent import FlatObjective, descend_lbfgs
from sklearn_nnss02.prototypes._problem import Batch, Codebook

# Where fewer of the features than this look like noise, the stage costs more than it gains.
_LEAST_NOISE_SHARE = 0.3
# The stage's β, as a share of the model's. Far lower, it leaves a single feature.
_SOFTENING = 0.4
# The expected number of noise features that pass for real ones.
_FALSE_ALARMS = 0.2
_ITERATIONS = 20


def screen_features(
    objective: FlatObjective, batch: Batch, class_sizes: np.ndarray, max_iter: int, tol: float
) -> tuple[Codebook, int]:
    """Return a better start for `objective`, and the iterations spent: at most half of all."""
    p_values = _class_difference_p_values(batch, class_sizes)
    # The p-value of noise is uniform and that of a real feature near 0.
    if 2 * p_values.mean() < _LEAST_NOISE_SHARE:
        return objective.start, 0
    soft = objective._replace(beta=_SOFTENING * objective.beta, metric_step=1.0)
    codebook, n_iter = descend_lbfgs(soft, batch, min(_ITERATIONS, max_iter // 2), tol)
    is_real = p_values < _FALSE_ALARMS / len(p_values)
    relevances = codebook.metric + is_real / max(is_real.sum(), 1)
    return codebook._replace(metric=relevances / relevances.sum()), n_iter


def _class_difference_p_values(batch: Batch, class_sizes: np.ndarray) -> np.ndarray:
    """Test each feature for equal class means. A missing value counts as the mean, which is 0."""
    X = np.where(np.isnan(batch.X), 0.0, batch.X)
    present = np.unique(batch.labels)
    members, sizes = (batch.labels == present[:, None]) * batch.weights, class_sizes[present]
    members /= members.sum(axis=1, keepdims=True)
    shares = sizes / sizes.sum() @ members
    X -= shares @ X
    variance = shares @ X**2 + np.finfo(float).tiny
    return chdtrc(len(present) - 1, sizes @ (members @ X) ** 2 / variance)
