"""From the pairs' decisions to classes.

``sums[c, i]`` holds what the support vectors of class c add to row i against each other class.
"""

import numpy as np

from sklearn_nnss02._core.jit import jit


@jit(inline="always")
def pair_index(a: int, b: int, n_classes: int) -> int:
    """Return the place of (a, b), a < b, in the order (0, 1), (0, 2), …, (1, 2), …"""
    return a * (2 * n_classes - a - 1) // 2 + b - a - 1


@jit
def clear_winners(
    sums: np.ndarray, intercept: np.ndarray, row_error: np.ndarray, pair_error: np.ndarray
) -> np.ndarray:
    """Return the class that beats every other by more than the error, or NaN if none does."""
    n_classes = len(sums)
    winners = np.empty(len(row_error))
    for i in range(len(winners)):
        best = 0
        for b in range(1, n_classes):
            if (
                sums[best, i, b - 1] + sums[b, i, best] + intercept[pair_index(best, b, n_classes)]
                < 0
            ):
                best = b
        winners[i] = best
        for rival in range(n_classes):
            if rival != best:
                a, b = min(best, rival), max(best, rival)
                pair = pair_index(a, b, n_classes)
                value = sums[a, i, b - 1] + sums[b, i, a] + intercept[pair]
                if not row_error[i] * pair_error[pair] < (value if a == best else -value) < np.inf:
                    winners[i] = np.nan
    return winners


@jit
def pair_sums(sums: np.ndarray) -> np.ndarray:
    """Add up each pair's two halves."""
    n_classes = len(sums)
    out = np.empty((sums.shape[1], n_classes * (n_classes - 1) // 2))
    for i in range(len(out)):
        pair = 0
        for a in range(n_classes):
            for b in range(a + 1, n_classes):
                out[i, pair] = sums[a, i, b - 1] + sums[b, i, a]
                pair += 1
    return out


@jit
def class_scores(decisions: np.ndarray, n_classes: int, confidence: float) -> np.ndarray:
    """Return each class's votes, plus `confidence` times its summed decisions squashed to ±1."""
    scores, total = np.empty((len(decisions), n_classes)), np.empty(n_classes)
    for i in range(len(decisions)):
        votes, first = scores[i], 0
        for a in range(n_classes):
            votes[a] = total[a] = 0.0
        for a in range(n_classes):
            row, rival_votes, rival_total = decisions[i, first:], votes[a + 1 :], total[a + 1 :]
            wins, margin = 0.0, 0.0
            for k in range(len(rival_votes)):
                wins += row[k] >= 0
                margin += row[k]
                rival_votes[k] += row[k] < 0
                rival_total[k] -= row[k]
            first += len(rival_votes)
            margin += total[a]
            votes[a] += wins + confidence * margin / (abs(margin) + 1)
    return scores
