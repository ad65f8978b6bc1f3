"""Grow a decision tree, best split first, from given candidate cuts."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from sklearn_nnss02._core.jit import jit
from sklearn_nnss02._core.threads import raise_if_cancelled

LEAF = -1
# With a last bin above all cuts and one for missing values, a bin's number fits in a byte.
MAX_CUTS = 254
_MISSING = 255
# A split must explain this share of the targets' whole variance to be worth a rule.
_LEAST_GAIN = 1e-4
# Additions between two returns to Python, where Ctrl-C is seen.
_WORK_PER_CALL = 10**8


class Split(NamedTuple):
    gain: float
    column: int
    last_left_bin: int
    missing_go_to_left: bool


def grow_tree(
    X: np.ndarray,
    cuts: dict[int, np.ndarray],
    targets: np.ndarray,
    weights: np.ndarray,
    max_leaves: int,
) -> dict[str, np.ndarray]:
    """Return the arrays of a tree that predicts the class probabilities `targets`.

    `cuts` holds each usable feature's ascending thresholds. The criterion, the fall in squared
    error, is the Gini gain where the probabilities are 0 and 1.
    """
    features = list(cuts)
    bins = np.empty((len(features), len(X)), np.uint8)
    for column, feature in enumerate(features):
        values = X[:, feature]
        bins[column] = np.where(np.isnan(values), _MISSING, cuts[feature].searchsorted(values))
    n_cuts = np.array([len(cuts[feature]) for feature in features], np.intp)
    deviations = targets - np.average(targets, axis=0, weights=weights)
    least_gain = _LEAST_GAIN * (weights @ deviations**2).sum()
    terms = np.ascontiguousarray(np.column_stack([weights[:, None] * deviations, weights]))
    nodes: list[tuple[Any, ...]] = []
    queue: list[tuple[float, int, Split, np.ndarray]] = []

    def add_leaf(rows: np.ndarray) -> int:
        split = _best_split(bins, n_cuts, terms, rows)
        if split.gain > least_gain:
            heapq.heappush(queue, (-split.gain, len(nodes), split, rows))
        nodes.append((LEAF, LEAF, LEAF, np.nan, False))
        return len(nodes) - 1

    add_leaf(np.arange(len(X)))
    while queue and len(nodes) < 2 * max_leaves - 1:
        _, node, (_, column, last_bin, missing_left), rows = heapq.heappop(queue)
        row_bins, feature = bins[column, rows], features[column]
        is_left = np.where(row_bins == _MISSING, missing_left, row_bins <= last_bin)
        children = add_leaf(rows[is_left]), add_leaf(rows[~is_left])
        nodes[node] = (*children, feature, cuts[feature][last_bin], missing_left)
    names = "children_left", "children_right", "feature", "threshold", "missing_go_to_left"
    return dict(zip(names, map(np.array, zip(*nodes, strict=True)), strict=True))


def _best_split(bins: np.ndarray, n_cuts: np.ndarray, terms: np.ndarray, rows: np.ndarray) -> Split:
    terms, best = terms[rows], Split(0.0, 0, 0, False)
    total, step = terms.sum(axis=0), max(_WORK_PER_CALL // terms.size, 1)
    for start in range(0, len(bins), step):
        raise_if_cancelled()
        stop = min(start + step, len(bins))
        best = max(best, Split(*_scan_columns(bins, n_cuts, terms, total, rows, start, stop)))
    return best


@jit
def _scan_columns(
    bins: np.ndarray,
    n_cuts: np.ndarray,
    terms: np.ndarray,
    total: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> tuple[float, int, int, bool]:
    """Try every cut of some columns. Each row of `terms` is weight·target, and then the weight."""
    best = (0.0, 0, 0, False)
    for column in range(start, stop):
        missing = n_cuts[column] + 1
        sums = np.zeros((missing + 1, len(total)))
        for n in range(len(rows)):
            slot = min(bins[column, rows[n]], missing)
            for c in range(len(total)):
                sums[slot, c] += terms[n, c]
        left = np.zeros(len(total))
        for cut in range(n_cuts[column]):
            for c in range(len(total)):
                left[c] += sums[cut, c]
            # Without missing values to learn from, later ones follow the majority.
            gain, go_left = _gain(left, sums[missing], 0.0, total), 2 * left[-1] > total[-1]
            if sums[missing, -1] > 0:
                other = _gain(left, sums[missing], 1.0, total)
                gain, go_left = max(gain, other), other > gain
            # Of splits that are equal but for rounding, the first stays.
            if gain > best[0] * (1 + 1e-9):
                best = (gain, column, cut, go_left)
    return best


@jit
def _gain(left: np.ndarray, missing: np.ndarray, share: float, total: np.ndarray) -> float:
    """Return the fall in squared error, if the missing rows go left (`share` 1) or right (0)."""
    fraction = (left[-1] + share * missing[-1]) / total[-1]
    if not 1e-12 < fraction < 1 - 1e-12:  # one side is empty, but for rounding
        return 0.0
    excess = 0.0
    for c in range(len(total) - 1):
        excess += (left[c] + share * missing[c] - fraction * total[c]) ** 2
    return excess / (total[-1] * fraction * (1 - fraction))


@jit
def find_leaves(
    X: np.ndarray,
    children_left: np.ndarray,
    children_right: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_go_to_left: np.ndarray,
) -> np.ndarray:
    leaves = np.empty(len(X), np.intp)
    for i in range(len(X)):
        node = 0
        while feature[node] != LEAF:
            value = X[i, feature[node]]
            is_left = value <= threshold[node] if value == value else missing_go_to_left[node]
            node = children_left[node] if is_left else children_right[node]
        leaves[i] = node
    return leaves
