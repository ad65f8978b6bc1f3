"""A first stage that takes the relevance from useless features.

Under a steep sigmoid only a few hard rows pull, and noise features, which can explain any few
rows, keep their relevance. Under a softer one all rows have a say and the noise dies out, but so
do weak features that are real. So those whose class means clearly differ get a share back.
"""

import numpy as np
from scipy.special import chdtrc

from sklearn_nnss02.prototypes.problem import Batch, Codebook
from sklearn_nnss02.prototypes.training.descent import FlatObjective, descend_lbfgs

# The stage's share of the model's β, and its factor on the relevances' step. Going much further
# with either leaves a single feature.
_SOFTENING, _HASTE = 0.4, 2.0
_ITERATIONS = 20
# The lead that the clear features start with. More would hide those that matter only together.
_HEAD_START = 0.3
# The expected number of noise features that pass for clear ones.
_FALSE_ALARMS = 0.2


def screen_features(
    objective: FlatObjective, batch: Batch, class_sizes: np.ndarray, max_iter: int, tol: float
) -> tuple[Codebook, int]:
    """Return a better start for `objective`, and the iterations spent: at most half of all."""
    clear = _clear_differences(batch, class_sizes)
    soft = objective._replace(
        start=_with_more_relevance(objective.start, _HEAD_START * clear),
        beta=_SOFTENING * objective.beta,
        metric_step=_HASTE * objective.metric_step,
    )
    codebook, n_iter = descend_lbfgs(soft, batch, min(_ITERATIONS, max_iter // 2), tol)
    return _with_more_relevance(codebook, clear), n_iter


def _with_more_relevance(codebook: Codebook, extra: np.ndarray) -> Codebook:
    return codebook._replace(metric=(codebook.metric + extra) / (1 + extra.sum()))


def _clear_differences(batch: Batch, class_sizes: np.ndarray) -> np.ndarray:
    """Share 1 among the features whose class means differ significantly, by how much they do."""
    X = np.where(np.isnan(batch.X), 0.0, batch.X)  # the columns' mean is 0
    present = np.unique(batch.labels)
    members, sizes = (batch.labels == present[:, None]) * batch.weights, class_sizes[present]
    members /= members.sum(axis=1, keepdims=True)
    shares = sizes / sizes.sum() @ members
    X -= shares @ X
    chi_square = sizes @ (members @ X) ** 2 / (shares @ X**2 + np.finfo(float).tiny)
    is_clear = chdtrc(len(present) - 1, chi_square) < _FALSE_ALARMS / X.shape[1]
    strength = is_clear * np.sqrt(chi_square)
    return strength / (strength.sum() or 1)
