"""The models that are a chain of affine maps: the networks and the GLMs."""

from typing import Any

import numpy as np

from sklearn_nnss02.onnx.graph import Graph, Tensor

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "tanh": "Tanh", "relu": "Relu"}


def linear_outputs(graph: Graph, model: Any, inputs: list[Any]) -> Tensor:
    weights = np.atleast_2d(model.coef_).T.astype(np.float64)
    return graph.affine(graph.read(inputs, np.float64), weights, model.intercept_)


def network_outputs(graph: Graph, model: Any, inputs: list[Any]) -> Tensor:
    """Return a classifier's logits or a regressor's predictions, each layer in its precision."""
    *hidden, (weights, bias) = zip(model.coefs_, model.intercepts_, strict=True)
    units = graph.read(inputs, model.coefs_[0].dtype)
    for layer in hidden:
        units = graph(_ACTIVATIONS[model.activation], graph.affine(units, *layer))
    outputs = graph.affine(graph.cast(units, weights.dtype), weights, bias)
    outputs = graph.cast(outputs, np.float64)
    return graph("Exp", outputs) if model.out_activation_ == "exp" else outputs
