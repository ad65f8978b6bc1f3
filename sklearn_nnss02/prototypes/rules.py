"""From prototypes to candidate cuts, and from a tree to rules in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from sklearn_nnss02.prototypes.tree_growth import LEAF, MAX_CUTS

# A feature with less than this share of the mean relevance plays no part in the model.
_LEAST_RELEVANCE = 0.01
# Cuts are rounded to this many digits of the usual gap between prototypes, so that a rule prints
# exactly. Their range would not do, since one outlier sets it.
_DIGITS = 2
# A rule lists the classes that make up at least this share of its rows.
_LEAST_RATE = 0.0005


def candidate_cuts(prototypes: np.ndarray, relevances: np.ndarray) -> dict[int, np.ndarray]:
    """Return the midpoints between prototypes on each relevant feature, in order of relevance."""
    ranking = np.argsort(-relevances, kind="stable")
    cuts = {}
    for feature in ranking[relevances[ranking] > _LEAST_RELEVANCE * relevances.mean()]:
        values = _thinned(np.unique(prototypes[:, feature]))
        middles = np.add.outer(values / 2, values / 2)[np.tri(len(values), k=-1, dtype=bool)]
        cuts[int(feature)] = _thinned(np.unique(rounded(middles, values)))
    return cuts


def _thinned(values: np.ndarray) -> np.ndarray:
    if len(values) <= MAX_CUTS:
        return values
    return values[np.linspace(0, len(values) - 1, MAX_CUTS).astype(int)]


def rounded(cuts: np.ndarray, prototype_values: np.ndarray) -> np.ndarray:
    gaps = np.diff(np.sort(prototype_values))
    gaps = np.sort(gaps[gaps > 1e-12 * np.abs(prototype_values).max()])  # beyond rounding
    gap = gaps[(len(gaps) - 1) // 2] if len(gaps) else 1.0
    return np.round(cuts, _DIGITS - 1 - math.floor(math.log10(gap))) + 0.0  # never −0


def before_scaling(scaler: Any, values: np.ndarray) -> np.ndarray:
    """Undo a fitted transformer, which must rescale each column on its own and keep its order."""
    problem = (
        "Rules can be traced back only through steps with an inverse_transform that rescale each "
        f"feature on its own, such as StandardScaler. Got {scaler!r}."
    )
    steps = [step for _, step in scaler.steps] if isinstance(scaler, Pipeline) else [scaler]
    steps = [step for step in steps if not _keeps_values(step)]

    def undo(rows: np.ndarray) -> np.ndarray:
        for step in reversed(steps):
            rows = step.inverse_transform(rows)
        return np.asarray(rows, float)

    # Reordering the values within each column reorders the result alike only for such a step.
    order = np.argsort(values, axis=0)
    try:
        restored, ascending = undo(values.copy()), undo(np.sort(values, axis=0))
    except (AttributeError, IndexError, ValueError) as error:
        raise ValueError(problem) from error
    if not (
        restored.shape == values.shape
        and np.allclose(np.take_along_axis(restored, order, axis=0), ascending)
        and (np.diff(ascending, axis=0) >= 0).all()
    ):
        raise ValueError(problem)
    return restored


def _keeps_values(step: Any) -> bool:
    """Tell whether a step at most fills gaps, and leaves each column in its place."""
    from sklearn.impute import KNNImputer, SimpleImputer  # slow to import, and seldom needed

    if isinstance(step, SimpleImputer | KNNImputer):
        return not step.add_indicator and len(step.get_feature_names_out()) == step.n_features_in_
    return step in (None, "passthrough")


class _Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    takes_missing: bool = True


def describe_leaves(
    tree: dict[str, np.ndarray], names: Sequence[str], units: Sequence[str], classes: np.ndarray
) -> list[str]:
    """Return one rule for each leaf, from left to right."""
    rules = []
    for leaf, intervals in _paths(tree):
        tests = [
            _describe(interval, names[k], units[k], k in tree["features_with_missing"])
            for k, interval in intervals.items()
        ]
        rates = tree["class_rates"][leaf]
        ranking = np.argsort(-rates, kind="stable")
        shares = ", ".join(
            f"{classes[c]} {rates[c]:.1%}" for c in ranking if rates[c] >= _LEAST_RATE
        )
        condition = f"if {' and '.join(tests)} then" if tests else "always"
        coverage = tree["coverage"][leaf]
        rules.append(f"{condition} {classes[ranking[0]]}  [covers {coverage:.1%}: {shares}]")
    return rules


def _paths(tree: dict[str, np.ndarray]) -> Iterator[tuple[int, dict[int, _Interval]]]:
    """Yield each leaf, and the interval to which its path confines each feature."""
    stack: list[tuple[int, dict[int, _Interval]]] = [(0, {})]
    while stack:
        node, intervals = stack.pop()
        feature, cut = tree["feature"][node], tree["threshold"][node]
        if feature == LEAF:
            yield node, intervals
            continue
        low, high, takes_missing = intervals.get(feature, _Interval())
        go_left = tree["missing_go_to_left"][node]
        right = _Interval(max(low, cut), high, takes_missing and not go_left)
        left = _Interval(low, min(high, cut), takes_missing and go_left)
        stack.append((tree["children_right"][node], intervals | {feature: right}))
        stack.append((tree["children_left"][node], intervals | {feature: left}))


def _describe(interval: _Interval, name: str, unit: str, may_be_missing: bool) -> str:
    low, high = (f"{bound:.15g} {unit}".rstrip() for bound in interval[:2])
    if interval.low >= interval.high:
        return f"{name} is missing"
    if interval.high == math.inf:
        test = f"{name} > {low}"
    else:
        test = f"{name} <= {high}" if interval.low == -math.inf else f"{low} < {name} <= {high}"
    return f"({test} or missing)" if may_be_missing and interval.takes_missing else test
