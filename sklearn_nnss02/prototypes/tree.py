"""A decision tree extracted from a prototype classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02._core.fitting import fit_method
from sklearn_nnss02._core.params import Range, with_parameters
from sklearn_nnss02._core.validation import (
    check_fit_input,
    check_predict_input,
    check_sample_weight,
    encode_classes,
)
from sklearn_nnss02.prototypes.fitted import PrototypeModel
from sklearn_nnss02.prototypes.glvq import GRLVQ
from sklearn_nnss02.prototypes.inputs import INPUT_RULES
from sklearn_nnss02.prototypes.rules import before_scaling, candidate_cuts, describe_leaves, rounded
from sklearn_nnss02.prototypes.scaling import dense_rows
from sklearn_nnss02.prototypes.tree_growth import LEAF, find_leaves, grow_tree

# Sparse rows are made dense in blocks of this many values.
_BLOCK_NUMBERS = 2**20


@with_parameters()
class PrototypeTreeClassifier(ClassifierMixin, BaseEstimator):
    """A few readable rules that imitate a GRLVQ model.

    The candidate cuts are the midpoints between prototypes, on the features that the model finds
    relevant. The tree takes the cut with the greatest Gini gain against the model's predicted
    probabilities, best first. Each leaf then predicts the true class rates of its training rows.

    Parameters
    ----------
    estimator : estimator or None, default=None
        The model to imitate: an LVQ classifier, or a pipeline of scalers and imputers that ends in
        one. It is cloned and fitted, unless it is wrapped in
        :class:`~sklearn.frozen.FrozenEstimator`. None means ``GRLVQ(random_state=0)``.
    max_leaf_nodes : int, "auto" or None, default="auto"
        The most rules. ``"auto"`` is twice the number of classes, and at least 8. None splits for
        as long as that imitates the model noticeably better.

    Attributes
    ----------
    rules_ : list of str
        One rule for each leaf, from left to right, with its coverage and class rates.
    fidelity_ : float
        The share of the training rows on which tree and model predict the same class.
    tree_ : dict of ndarray
        One entry for each node, the root first and parents before their children:

        - ``children_left``, ``children_right``, ``feature``: −1 at a leaf;
        - ``threshold``: a row goes left if ``X[feature] <= threshold``; NaN at a leaf;
        - ``missing_go_to_left``: where it goes if that value is missing;
        - ``coverage``: the weighted share of the training rows that reach the node;
        - ``class_rates``: their true class shares, (n_nodes, n_classes).

        ``features_with_missing`` lists the features that had missing values in training.
    n_leaves_ : int
        The number of rules.
    estimator_ : estimator
        The fitted model.
    prototypes_ : ndarray of shape (n_prototypes, n_features)
        Its prototypes, in the units of the X that the tree sees.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names, if X had any.

    References
    ----------
    B. Hammer, A. Rechtien, M. Strickert and T. Villmann, "Rule extraction from self-organizing
    networks", ICANN 2002.

    Examples
    --------
    >>> from sklearn_nnss02 import PrototypeTreeClassifier
    >>> X, y = [[36.4], [36.8], [39.2], [39.6]], ["well", "well", "ill", "ill"]
    >>> tree = PrototypeTreeClassifier(max_leaf_nodes=2).fit(X, y)
    >>> print(tree.export_text(["fever"], units={"fever": "°C"}))  # doctest: +ELLIPSIS
    if fever <= 3... °C then well  [covers 50.0%: well 100.0%]
    if fever > 3... °C then ill  [covers 50.0%: ill 100.0%]
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    max_leaf_nodes: Annotated[int, Range(2)] | Literal["auto"] | None = "auto"

    @fit_method
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model unless it is frozen, and extract the tree."""
        rows, y = check_fit_input(self, X, y, **INPUT_RULES)
        self.classes_, labels = encode_classes(y)
        weights = check_sample_weight(sample_weight, len(y))
        self.estimator_ = self._fit_model(X, y, None if sample_weight is None else weights)
        scaler, model = _take_apart(self.estimator_)
        if set(self.classes_.tolist()).isdisjoint(model.classes_.tolist()):
            raise ValueError(f"y holds none of the frozen model's classes, {model.classes_}.")
        self.prototypes_ = model.prototypes_
        if scaler is not None:
            self.prototypes_ = before_scaling(scaler, model.prototypes_)
        rows, targets = dense_rows(rows), self.estimator_.predict_proba(X)
        weights = weights / weights.max()  # their squares must stay in range
        cuts = candidate_cuts(self.prototypes_, model.relevances_)
        limit = self.max_leaf_nodes or len(rows)
        limit = max(2 * len(self.classes_), 8) if limit == "auto" else limit
        self.tree_ = grow_tree(rows, cuts, targets, weights, limit)
        leaves = self._leaves(rows)
        self.tree_ |= _class_shares(self.tree_, leaves, labels, weights)
        self.tree_["features_with_missing"] = np.flatnonzero(np.isnan(rows).any(axis=0))
        agrees = self._leaf_labels()[leaves] == model.classes_[targets.argmax(axis=1)]
        self.fidelity_ = float(np.average(agrees, weights=weights))
        self.rules_ = self._rules()
        self.n_leaves_ = len(self.rules_)
        return self

    def apply(self, X: ArrayLike) -> np.ndarray:
        """Return the node of ``tree_`` at which each row ends."""
        rows = check_predict_input(self, X, **INPUT_RULES)
        step = max(_BLOCK_NUMBERS // rows.shape[1], 1)
        starts = range(0, rows.shape[0], step)
        return np.concatenate([self._leaves(dense_rows(rows[at : at + step])) for at in starts])

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the class rates of each row's rule."""
        leaves = self.apply(X)
        return self.tree_["class_rates"][leaves]

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the commonest class of each row's rule."""
        leaves = self.apply(X)
        return self._leaf_labels()[leaves]

    def fidelity(self, X: ArrayLike) -> float:
        """Return the share of the rows on which tree and model predict the same class."""
        return float(np.mean(self.predict(X) == self.estimator_.predict(X)))

    def export_text(
        self,
        feature_names: Sequence[str] | None = None,
        *,
        units: Mapping[str, str] | None = None,
        scaler: Any = None,
    ) -> str:
        """Return the rules, one a line.

        Parameters
        ----------
        feature_names : sequence of str, optional
            By default the column names of the training data, or else x0, x1 and so on.
        units : dict, optional
            Maps a feature's name to the unit that is printed after its thresholds.
        scaler : fitted transformer, optional
            The steps before this tree in a pipeline, ``pipeline[:-1]``. The rules then speak of
            the pipeline's input.
        """
        check_is_fitted(self)
        return "\n".join(self._rules(feature_names, units, scaler))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _fit_model(self, X: ArrayLike, y: np.ndarray, weights: np.ndarray | None) -> Any:
        model = GRLVQ(random_state=0) if self.estimator is None else clone(self.estimator)
        _take_apart(model)  # refuses a wrong model before it is fitted
        if weights is None or isinstance(model, FrozenEstimator):
            return model.fit(X, y)
        needs_prefix = isinstance(model, Pipeline) and not get_config()["enable_metadata_routing"]
        prefix = f"{model.steps[-1][0]}__" if needs_prefix else ""
        return model.fit(X, y, **{f"{prefix}sample_weight": weights})

    def _leaves(self, rows: np.ndarray) -> np.ndarray:
        names = "children_left", "children_right", "feature", "threshold", "missing_go_to_left"
        return find_leaves(rows, *(self.tree_[name] for name in names))

    def _leaf_labels(self) -> np.ndarray:
        return self.classes_[self.tree_["class_rates"].argmax(axis=1)]

    def _rules(self, names: Any = None, units: Any = None, scaler: Any = None) -> list[str]:
        if names is None:
            numbered = [f"x{k}" for k in range(self.n_features_in_)]
            names = getattr(
                scaler, "feature_names_in_", getattr(self, "feature_names_in_", numbered)
            )
        names, units = list(names), units or {}
        if len(names) != self.n_features_in_:
            raise ValueError(f"Got {len(names)} feature names for {self.n_features_in_} features.")
        if unknown := [name for name in units if name not in names]:
            raise ValueError(f"units names {unknown}, which are not among the features.")
        tree = self.tree_
        if scaler is not None:
            tree = tree | {"threshold": _thresholds_before(scaler, tree, self.prototypes_)}
        return describe_leaves(tree, names, [units.get(name, "") for name in names], self.classes_)


def _take_apart(estimator: Any) -> tuple[Pipeline | None, PrototypeModel]:
    """Return the steps before the prototype model, if there are any, and that model."""
    scaler = None
    model = estimator.estimator if isinstance(estimator, FrozenEstimator) else estimator
    model = getattr(model, "best_estimator_", model)
    if isinstance(model, Pipeline):
        scaler, model = model[:-1] if len(model) > 1 else None, model[-1]
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    if not isinstance(model, PrototypeModel):
        raise ValueError(
            "estimator must be an LVQ classifier such as GRLVQ, or a pipeline that ends in one. "
            f"Got {estimator!r}."
        )
    return scaler, model


def _class_shares(
    tree: dict[str, np.ndarray], leaves: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> dict[str, np.ndarray]:
    mass = np.zeros((len(tree["feature"]), labels.max() + 1))
    np.add.at(mass, (leaves, labels), weights)
    for node in np.flatnonzero(tree["feature"] != LEAF)[::-1]:
        mass[node] = mass[tree["children_left"][node]] + mass[tree["children_right"][node]]
    totals = mass.sum(axis=1)
    return {"coverage": totals / totals[0], "class_rates": mass / totals[:, None]}


def _thresholds_before(
    scaler: Any, tree: dict[str, np.ndarray], prototypes: np.ndarray
) -> np.ndarray:
    thresholds, nodes = tree["threshold"].copy(), np.flatnonzero(tree["feature"] != LEAF)
    points = np.tile(prototypes[0], (len(nodes), 1))
    points[np.arange(len(nodes)), tree["feature"][nodes]] = thresholds[nodes]
    restored = before_scaling(scaler, np.concatenate([points, prototypes]))
    for point, node in zip(restored, nodes, strict=False):
        feature = tree["feature"][node]
        thresholds[node] = rounded(point[feature], restored[:, feature])
    return thresholds
