"""A few lines of sugar over `onnx.helper`, so that a graph reads like code."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

# A name in the graph, or a constant: a float is float32, and a list is an int64 vector.
Operand = str | float | list[int] | Tensor | NDArray[Any]
Shape = list[str | int]

OPSET = 18
_IR_VERSION = 9


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="attnserve")

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        name = f"{operator}_{len(self._graph.node)}"
        inputs = list(map(self.constant, operands))
        self._graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Operand) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            array = value.detach().numpy()
        elif isinstance(value, np.ndarray):
            array = value
        else:
            array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def inline(self, graph: onnx.GraphProto, *operands: str) -> str:
        """Add another graph's nodes, and return the name of its one output."""
        prefix = f"inlined_{len(self._graph.node)}/"
        onnx.compose.add_prefix_graph(graph, prefix, inplace=True)
        for operand, declared in zip(operands, graph.input, strict=True):
            self._graph.node.append(helper.make_node("Identity", [operand], [declared.name]))
        for part in (*graph.node, *graph.initializer):
            part.ClearField("metadata_props")  # stack traces, with this machine's paths
        self._graph.node.extend(graph.node)
        self._graph.initializer.extend(graph.initializer)
        return str(graph.output[0].name)

    def linear(self, x: str, layer: nn.Linear, scale: Tensor | float = 1.0) -> str:
        return self("Add", self("MatMul", x, layer.weight.T * scale), layer.bias * scale)

    def to_float(self, x: str) -> str:
        return self("Cast", x, to=onnx.TensorProto.FLOAT)

    def input(self, name: str, shape: Shape) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.INT32, shape))
        return name

    def output(self, name: str, value: Operand, shape: Shape) -> None:
        self._graph.node.append(helper.make_node("Identity", [self.constant(value)], [name], name))
        self._graph.output.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        )

    def model(self, producer: str) -> onnx.ModelProto:
        return helper.make_model(
            self._graph,
            producer_name=producer,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
