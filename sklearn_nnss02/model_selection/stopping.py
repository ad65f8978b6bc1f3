"""When a walk along α has passed its best. Scores are (n_alphas, n_splits); higher is better."""

from collections.abc import Callable, Sequence

import numpy as np

# A gain below this share of a standard error is noise, and does not prolong the walk.
_NEGLIGIBLE_GAIN = 0.5
# Two standard errors, the usual bar for calling a difference real.
_CLEAR_DIFFERENCE = 2.0
# Values closer than this factor are much the same model. The walk stops no nearer to its peak, and
# strides no farther.
_DECADE = 10


def best_index(scores: np.ndarray, standard_errors: float = 0.0) -> int:
    """Return the first α whose mean score is within so many standard errors of the best."""
    means = _means(scores)
    margin = standard_errors * _standard_error(scores[means.argmax()])
    return int(np.argmax(means >= means.max() - margin))


def next_steps(
    scores: np.ndarray,
    tried: Sequence[float],
    waiting: Sequence[float],
    patience: int,
    chance: Callable[[], float],
) -> slice:
    """Return those of the `waiting` values that must be tried next; none stops the walk.

    `chance()` is the score of a constant prediction.
    """
    peak = best_index(scores, _NEGLIGIBLE_GAIN)
    n_since_peak = len(scores) - 1 - peak
    if n_since_peak < patience:
        return slice(patience - n_since_peak)
    if tried[peak] < (_DECADE - 1e-9) * tried[-1]:
        return slice(1)
    means = _means(scores)
    clearly_worse = means[peak] - _CLEAR_DIFFERENCE * _standard_error(scores[peak])
    # A peak that stands above neither side is part of the flat stretch where every α underfits.
    # So is one that is no better than chance, however the constant models before it differ.
    has_risen = means[np.isfinite(means).argmax()] < clearly_worse
    has_fallen = means[-patience:].max() < clearly_worse
    if not clearly_worse > chance() + 1e-12:
        return slice(1)
    if has_risen or has_fallen:
        return slice(0)
    # The models have learned, but α has made no difference so far: take a longer stride.
    can_stride = len(waiting) > 1 and tried[-1] <= (_DECADE + 1e-9) * waiting[1]
    return slice(1, 2) if can_stride else slice(1)


def _means(scores: np.ndarray) -> np.ndarray:
    means = scores.mean(axis=1)
    return np.where(np.isnan(means), -np.inf, means)


def _standard_error(scores: np.ndarray) -> float:
    if len(scores) < 2 or not np.isfinite(scores).all():
        return 0.0
    return scores.std(ddof=1) / np.sqrt(len(scores))
