"""Writing ONNX nodes as nested calls."""

from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from skl2onnx.common.data_types import guess_proto_type

# From this version on, Softmax works along one axis and Unsqueeze takes its axes as an input.
_OLDEST_OPSET = 13
_REDUCE_MIN_TAKES_AXES = 18

# The name of a tensor in the graph.
Tensor = str


class Graph:
    """The graph that skl2onnx is building. Calling it adds a node and returns its output."""

    def __init__(self, scope: Any, container: Any) -> None:
        if container.target_opset < _OLDEST_OPSET:
            raise ValueError(
                f"sklearn_nnss02 needs target_opset >= {_OLDEST_OPSET}. "
                f"Got {container.target_opset}."
            )
        self.scope, self.container = scope, container

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Inputs that are not tensors become constants of their NumPy type."""
        output = self.scope.get_unique_variable_name(operator.lower())
        self._add_node(operator, inputs, output, attributes)
        return output

    def cast(self, tensor: Tensor, dtype: Any) -> Tensor:
        return self("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def affine(self, rows: Tensor, weights: np.ndarray, bias: Any) -> Tensor:
        """Return ``rows @ weights + bias``, in the precision of the weights."""
        return self("Add", self("MatMul", rows, weights), np.asarray(bias, weights.dtype))

    def sum(self, tensor: Tensor, *, keepdims: bool) -> Tensor:
        """Sum over the last axis."""
        return self("ReduceSum", tensor, [-1], keepdims=int(keepdims))

    def min(self, tensor: Tensor, *, keepdims: bool) -> Tensor:
        """Return the least along the last axis."""
        if self.container.target_opset >= _REDUCE_MIN_TAKES_AXES:
            return self("ReduceMin", tensor, [-1], keepdims=int(keepdims))
        return self("ReduceMin", tensor, axes=[-1], keepdims=int(keepdims))

    def square(self, tensor: Tensor) -> Tensor:
        return self("Mul", tensor, tensor)

    def read(self, variables: list[Any], dtype: Any) -> Tensor:
        """Join skl2onnx's input variables into one table."""
        blocks = [self.cast(variable.onnx_name, dtype) for variable in variables]
        return blocks[0] if len(blocks) == 1 else self("Concat", *blocks, axis=1)

    def write(self, tensor: Tensor, variable: Any) -> None:
        """Make `tensor` the value of an output variable, in that variable's type."""
        self._add_node(
            "Cast", [tensor], variable.onnx_name, {"to": guess_proto_type(variable.type)}
        )

    def constant(self, value: Any) -> Tensor:
        array, name = np.asarray(value), self.scope.get_unique_variable_name("constant")
        if array.dtype.kind in "OU":
            texts = [text.encode() for text in array]
            self.container.add_initializer(name, TensorProto.STRING, array.shape, texts)
        else:
            self.container.add_initializer(name, None, None, numpy_helper.from_array(array))
        return name

    def _add_node(self, operator: str, inputs: Any, output: Tensor, attributes: dict) -> None:
        names = [each if isinstance(each, Tensor) else self.constant(each) for each in inputs]
        name = self.scope.get_unique_operator_name(operator)
        self.container.add_node(operator, names, [output], name=name, **attributes)
