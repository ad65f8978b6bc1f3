"""The support vector machines.

ONNX's own SVM operators hold float32 numbers and break ties by class order, so the machines are
written as float64 matrix products instead.
"""

import math
from typing import Any

import numpy as np
from onnx.checker import MAXIMUM_PROTOBUF

from sklearn_nnss02._core.validation import to_dense
from sklearn_nnss02.onnx.graph import Graph, Tensor


def machine_values(graph: Graph, model: Any, inputs: list[Any]) -> Tensor:
    """Return f(x), with a column for each machine."""
    if callable(model.kernel) or model.kernel == "precomputed":
        raise ValueError(
            f"{type(model).__name__} with a callable or precomputed kernel cannot be exported to "
            "ONNX. Use 'linear', 'poly', 'rbf' or 'sigmoid'."
        )
    X = graph.read(inputs, np.float64)
    if model.kernel == "linear":
        return graph.affine(X, _dense(model.coef_).T, model.intercept_)
    vectors, weights = _dense(model.support_vectors_), model.dual_coef_.T
    if model.kernel == "rbf" and len(vectors):
        # Expanding the square far from the origin would lose the distances to rounding.
        centre = vectors.mean(axis=0)
        X, vectors = graph("Sub", X, centre), vectors - centre
    if len(model.intercept_) == 1:
        return graph("Add", _expansion(graph, model, X, vectors, weights), model.intercept_)
    return graph("Add", _pair_sums(graph, model, X, vectors, weights), model.intercept_)


def vote(graph: Graph, model: Any, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return what `predict` ranks the classes by, and `decision_function`, for three or more."""
    n_classes = len(model.classes_)
    own, rivals = np.arange(n_classes)[:, None], _rivals(n_classes)
    pair = np.zeros((n_classes, n_classes), np.int64)
    pair[np.triu_indices(n_classes, 1)] = np.arange(math.comb(n_classes, 2))
    pairs, signs = (pair + pair.T)[own, rivals], np.where(own < rivals, 1.0, -1.0)

    def signed_sum(of_pairs: Tensor) -> Tensor:
        by_class = graph("Gather", of_pairs, pairs, axis=1)
        return graph.sum(graph("Mul", by_class, signs), keepdims=False)

    # Class c is the second of c pairs, and has the vote of each unless the first wins it.
    first_wins = graph.cast(graph("GreaterOrEqual", values, 0.0), np.float64)
    votes = graph("Add", signed_sum(first_wins), np.arange(n_classes, dtype=np.float64))
    total = signed_sum(values)
    damping = graph("Mul", graph("Add", graph("Abs", total), 1.0), 3.0)
    scores = graph("Add", votes, graph("Div", total, damping))
    return (
        scores if model.break_ties else votes,
        values if model.decision_function_shape == "ovo" else scores,
    )


def _pair_sums(
    graph: Graph, model: Any, X: Tensor, vectors: np.ndarray, weights: np.ndarray
) -> Tensor:
    """Add up what the vectors of a pair's two classes give. Each class is passed over once."""
    ends = np.cumsum(model.n_support_)[:-1]
    groups = zip(np.split(vectors, ends), np.split(weights, ends), strict=True)
    halves = graph("Concat", *(_expansion(graph, model, X, *group) for group in groups), axis=1)
    n_rivals = len(model.classes_) - 1
    a, b = np.triu_indices(n_rivals + 1, 1)
    return graph(
        "Add",
        graph("Gather", halves, a * n_rivals + b - 1, axis=1),
        graph("Gather", halves, b * n_rivals + a, axis=1),
    )


def _expansion(
    graph: Graph, model: Any, X: Tensor, vectors: np.ndarray, weights: np.ndarray
) -> Tensor:
    """Return ``kernel(X, vectors) @ weights``."""
    if not len(vectors):  # runtimes differ on products of empty matrices
        vectors, weights = np.zeros((1, vectors.shape[1])), np.zeros((1, weights.shape[1]))
    gamma = model.gamma_
    if model.kernel == "rbf":
        exponent = graph.affine(X, 2 * gamma * vectors.T, -gamma * np.vecdot(vectors, vectors))
        norms = graph("Mul", graph.sum(graph.square(X), keepdims=True), gamma)
        kernel = graph("Exp", graph("Sub", exponent, norms))
    else:
        kernel = graph.affine(X, gamma * vectors.T, model.coef0)
        is_poly = model.kernel == "poly"
        kernel = graph("Pow", kernel, float(model.degree)) if is_poly else graph("Tanh", kernel)
    return graph("MatMul", kernel, weights)


def _rivals(n_classes: int) -> np.ndarray:
    """Return the other classes of each class, in order."""
    places = np.arange(n_classes - 1)
    return places + (places >= np.arange(n_classes)[:, None])


def _dense(matrix: Any) -> np.ndarray:
    size = 8 * math.prod(matrix.shape)
    if size > MAXIMUM_PROTOBUF:
        raise ValueError(
            f"As a dense matrix of shape {matrix.shape}, the model takes {size / 1e9:.1f} GB, and "
            "an ONNX file holds 2 GB. Use the linear kernel or fewer features."
        )
    return np.asarray(to_dense(matrix), np.float64)
