"""What skl2onnx asks of an operator: to declare its outputs, give their shapes, and write them.

The outputs have the names and types of skl2onnx's own converters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from skl2onnx._parse import _apply_zipmap
from skl2onnx.common.data_types import (
    DoubleTensorType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from skl2onnx.common.utils_classifier import get_label_classes
from sklearn.utils.validation import check_is_fitted

from sklearn_nnss02.onnx.graph import Graph, Tensor
from sklearn_nnss02.onnx.prototypes import projection
from sklearn_nnss02.onnx.svm import vote

_SWITCH = [True, False]


@dataclass
class Regressor:
    """`outputs` writes the model's float64 values, a column for each output."""

    outputs: Callable[[Graph, Any, list[Any]], Tensor]
    options: ClassVar[dict[str, list] | None] = None

    def parse(self, scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list:
        return _declare(scope, model, inputs, variable=_float_type(inputs))

    def shape(self, operator: Any) -> None:
        model = operator.raw_operator
        biases = model.intercepts_[-1] if hasattr(model, "intercepts_") else model.intercept_
        operator.outputs[0].type.shape = [_count_rows(operator), np.size(biases)]

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        graph = Graph(scope, container)
        values = self.outputs(graph, operator.raw_operator, operator.inputs)
        graph.write(values, operator.outputs[0])


class Classifier(Regressor):
    """`outputs` writes logits: one column for two classes, else one for each class or label."""

    options: ClassVar = {
        "zipmap": [*_SWITCH, "columns"],
        "nocl": _SWITCH,
        "output_class_labels": _SWITCH,
        "raw_scores": _SWITCH,
    }
    scores_name = "probabilities"

    def parse(self, scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list:
        check_is_fitted(model)
        options = scope.get_options(model, {"zipmap": True, "output_class_labels": False})
        zipmap = self._can_zip(model) and options["zipmap"]
        # ZipMap takes nothing but float32.
        scores_type = FloatTensorType() if zipmap is True else _float_type(inputs)
        types = {"label": _label_type(scope, model), self.scores_name: scores_type}
        if options["output_class_labels"]:
            if zipmap:
                raise ValueError("The option output_class_labels needs zipmap=False.")
            types["class_labels"] = _label_type(scope, model)
        outputs = _declare(scope, model, inputs, **types)
        return _apply_zipmap(zipmap, scope, model, scores_type, outputs) if zipmap else outputs

    def shape(self, operator: Any) -> None:
        model, n_rows = operator.raw_operator, _count_rows(operator)
        label, scores, *class_labels = operator.outputs
        label.set_type(_label_type(operator.scope_inst, model))
        label.type.shape = [n_rows, len(model.classes_)] if _is_multilabel(model) else [n_rows]
        scores.type.shape = [n_rows, self._count_scores(model)]
        for variable in class_labels:
            variable.type.shape = [len(model.classes_)]

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        graph, model = Graph(scope, container), operator.raw_operator
        label, scores, *class_labels = operator.outputs
        is_raw = container.get_options(model, {"raw_scores": False})["raw_scores"]
        ranks, values = self._judge(
            graph, model, self.outputs(graph, model, operator.inputs), is_raw
        )
        classes = graph.constant(_labels(scope, model))
        if _is_multilabel(model):
            graph.write(graph("Greater", ranks, 0.0), label)
        else:
            graph.write(graph("Gather", classes, graph("ArgMax", ranks, axis=1, keepdims=0)), label)
        graph.write(values, scores)
        for variable in class_labels:
            graph.write(classes, variable)

    def _can_zip(self, model: Any) -> bool:
        return not _is_multilabel(model)

    def _count_scores(self, model: Any) -> int:
        return len(model.classes_)

    def _judge(
        self, graph: Graph, model: Any, logits: Tensor, is_raw: bool
    ) -> tuple[Tensor, Tensor]:
        """Return what the classes are ranked by, and the second output."""
        if _is_multilabel(model):
            return logits, logits if is_raw else graph("Sigmoid", logits)
        if len(model.classes_) == 2:
            logits = graph("Mul", logits, [-1.0, 1.0] if is_raw else [0.0, 1.0])
        return logits, logits if is_raw else graph("Softmax", logits, axis=1)


class VotingMachines(Classifier):
    """`outputs` writes a value for each pair of classes. There are no probabilities."""

    scores_name = "scores"

    def _can_zip(self, model: Any) -> bool:
        return False

    def _count_scores(self, model: Any) -> int:
        n_classes = len(model.classes_)
        is_by_pair = model.decision_function_shape == "ovo" and n_classes > 2
        return math.comb(n_classes, 2) if is_by_pair else n_classes

    def _judge(
        self, graph: Graph, model: Any, logits: Tensor, is_raw: bool
    ) -> tuple[Tensor, Tensor]:
        if len(model.classes_) == 2:
            return super()._judge(graph, model, logits, is_raw=True)
        return vote(graph, model, logits)


class MetricLearner(Classifier):
    """A classifier that is exported as a transformer under the option ``transform``."""

    options: ClassVar = Classifier.options | {"transform": _SWITCH}

    def parse(self, scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> list:
        if scope.get_options(model, {"transform": False})["transform"]:
            return Regressor.parse(self, scope, model, inputs)
        return super().parse(scope, model, inputs)

    def shape(self, operator: Any) -> None:
        if len(operator.outputs) > 1:
            super().shape(operator)
        else:
            width = len(operator.raw_operator.get_feature_names_out())
            operator.outputs[0].type.shape = [_count_rows(operator), width]

    def convert(self, scope: Any, operator: Any, container: Any) -> None:
        if len(operator.outputs) > 1:
            super().convert(scope, operator, container)
        else:
            Regressor(projection).convert(scope, operator, container)


def alias_of(kind: type) -> str:
    return f"SklearnNnss02{kind.__name__}"


def _declare(scope: Any, model: Any, inputs: list[Any], **output_types: Any) -> list[Any]:
    check_is_fitted(model)
    operator = scope.declare_local_operator(alias_of(type(model)), model)
    operator.inputs = inputs
    for name, output_type in output_types.items():
        operator.outputs.append(scope.declare_local_variable(name, output_type))
    return list(operator.outputs)


def _count_rows(operator: Any) -> int | None:
    """Check the inputs against the model, and return their number of rows if that is fixed."""
    model, types = operator.raw_operator, [variable.type for variable in operator.inputs]
    name = type(model).__name__
    if any(isinstance(each, StringTensorType) for each in types):
        raise ValueError(f"{name} takes numbers, but its input is declared as text.")
    widths = [each.shape[-1] for each in types if each.shape]
    if widths and all(isinstance(width, int) for width in widths):
        expected = getattr(model, "n_features_in_", sum(widths))
        if sum(widths) != expected:
            raise ValueError(f"{name} takes {expected} features, but its input has {sum(widths)}.")
    return operator.inputs[0].get_first_dimension()


def _float_type(inputs: list[Any]) -> Any:
    is_double = any(isinstance(variable.type, DoubleTensorType) for variable in inputs)
    return DoubleTensorType() if is_double else FloatTensorType()


def _labels(scope: Any, model: Any) -> np.ndarray:
    """Return the classes as text or int64, the two kinds of label that ONNX knows."""
    classes = get_label_classes(scope, model)
    if classes.dtype.kind in "biuf":
        return classes.astype(np.int64)
    if not all(isinstance(label, str) for label in classes):
        raise ValueError(
            f"ONNX takes text, integer and boolean labels, not {classes[0]!r}. With the option "
            "nocl=True, the graph gives each label's index in classes_."
        )
    return classes


def _label_type(scope: Any, model: Any) -> Any:
    return Int64TensorType() if _labels(scope, model).dtype == np.int64 else StringTensorType()


def _is_multilabel(model: Any) -> bool:
    return getattr(model, "out_activation_", None) == "logistic" and model.n_outputs_ > 1
