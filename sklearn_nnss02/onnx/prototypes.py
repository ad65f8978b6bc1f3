"""The LVQ models with one metric for all prototypes. NaN marks a missing value."""

from typing import Any

import numpy as np

from sklearn_nnss02.onnx.graph import Graph, Tensor
from sklearn_nnss02.prototypes import GMLVQ


def prototype_scores(graph: Graph, model: Any, inputs: list[Any]) -> Tensor:
    """Return the classes' logits; for two classes, the log odds of the second."""
    rows, is_observed = _standardized(graph, model, inputs)
    prototypes = (model.prototypes_ - model.mean_) / model.scale_
    observed = graph.cast(is_observed, np.float64)
    if isinstance(model, GMLVQ):
        distances = _matrix_distances(graph, rows, observed, prototypes, model.omega_)
    else:
        distances = _diagonal_distances(graph, rows, observed, prototypes, model.relevances_)
    margins = _margins(graph, model, graph("Relu", distances))  # rounding can go below zero
    scores = graph("Add", graph("Div", margins, float(model.temperature_)), model.class_log_prior_)
    return graph("MatMul", scores, [[-1.0], [1.0]]) if len(model.classes_) == 2 else scores


def projection(graph: Graph, model: Any, inputs: list[Any]) -> Tensor:
    """Return what `transform` does."""
    rows = _standardized(graph, model, inputs)[0]
    if isinstance(model, GMLVQ):
        return graph("MatMul", rows, model.components_.T)
    return graph("Mul", rows, np.sqrt(model.relevances_))


def _standardized(graph: Graph, model: Any, inputs: list[Any]) -> tuple[Tensor, Tensor]:
    """Return the standardised rows with 0 for a missing value, and where they have a value."""
    rows = graph("Div", graph("Sub", graph.read(inputs, np.float64), model.mean_), model.scale_)
    is_observed = graph("Equal", rows, rows)
    return graph("Where", is_observed, rows, 0.0), is_observed


def _diagonal_distances(
    graph: Graph, rows: Tensor, observed: Tensor, prototypes: np.ndarray, relevances: np.ndarray
) -> Tensor:
    weighted = prototypes * relevances
    norms = graph(
        "Add",
        graph("MatMul", graph.square(rows), relevances[:, None]),
        graph("MatMul", observed, (weighted * prototypes).T),
    )
    return graph("Add", norms, graph("MatMul", rows, -2 * weighted.T))


def _matrix_distances(
    graph: Graph, rows: Tensor, observed: Tensor, prototypes: np.ndarray, omega: np.ndarray
) -> Tensor:
    """Project each row once. Only incomplete rows need each difference projected on its own."""
    projected, targets = graph("MatMul", rows, omega.T), prototypes @ omega.T
    distances = graph(
        "Add",
        graph.affine(projected, -2 * targets.T, np.vecdot(targets, targets)),
        graph.sum(graph.square(projected), keepdims=True),
    )
    has_gaps = graph("Less", graph.min(observed, keepdims=False), 1.0)
    incomplete = graph("Transpose", graph("NonZero", has_gaps))  # a column: Gather keeps its axis
    differences = graph(
        "Mul",
        graph("Sub", graph("Gather", rows, incomplete), prototypes),
        graph("Gather", observed, incomplete),
    )
    squares = graph.square(graph("MatMul", differences, omega.T))
    partial = graph("Squeeze", graph("MatMul", squares, np.ones((len(omega), 1))), [2])
    return graph("ScatterND", distances, incomplete, partial)


def _margins(graph: Graph, model: Any, distances: Tensor) -> Tensor:
    """Return (d − d_c)/(d + d_c) for each class c. A class without prototypes has d_c = ∞."""
    members = [np.flatnonzero(model.prototype_labels_ == label) for label in model.classes_]
    width = max(map(len, members))
    table = np.array([np.resize(indices, width) for indices in members])  # repeats fill a row
    closest = graph.min(graph("Gather", distances, table, axis=1), keepdims=False)
    least = graph.min(distances, keepdims=True)
    absence = [0.0 if len(indices) else np.inf for indices in members]
    total = graph("Add", graph("Add", closest, least), absence)
    margins = graph("Sub", graph("Div", graph("Add", least, least), total), 1.0)
    return graph("Where", graph("Greater", total, 0.0), margins, 0.0)
