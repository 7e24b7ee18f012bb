"""A few lines of sugar over `onnx.helper`, so that a graph reads like code."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn

# A name in the graph, or a constant: a float is float32, and a list is an int64 vector.
Operand = str | float | list[int] | Tensor | NDArray[Any]
Shape = list[str | int]

OPSET = 20  # the first with Gelu, which is twice as fast as its five parts
CONTRIB = "com.microsoft"  # the domain of ONNX Runtime's own operators
_IR_VERSION = 9


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="attnserve")
        self._numbers = count()

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        """Add a node, and return the name of its output."""
        name = f"{operator}_{next(self._numbers)}"
        inputs = list(map(self.constant, operands))
        self._graph.node.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, value: Operand, name: str = "") -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, Tensor):
            array = value.detach().numpy()
        elif isinstance(value, np.ndarray):
            array = value
        else:
            array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        name = name or f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def compact(self, weights: Tensor) -> str:
        """In 16 bits, where that loses nothing. They are cast back once, as the file is opened."""
        if weights.dtype == torch.float32 and weights.half().float().equal(weights):
            return self.to_float(self.constant(weights.half()))
        return self.constant(weights)

    def either(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """An `If`, whose branches have the nodes that these two add."""

        def branch(build: Callable[[], str]) -> onnx.GraphProto:
            start, result = len(self._graph.node), build()
            output = helper.make_tensor_value_info(result, onnx.TensorProto.FLOAT, None)
            graph = helper.make_graph(self._graph.node[start:], result, [], [output])
            del self._graph.node[start:]
            return graph

        return self("If", condition, then_branch=branch(then), else_branch=branch(otherwise))

    def copy(self, node: onnx.NodeProto, inputs: list[str]) -> list[str]:
        """Add another graph's node, and return the names of its outputs."""
        name = f"{node.op_type}_{next(self._numbers)}"
        outputs = [output and f"{name}_{place}" for place, output in enumerate(node.output)]
        own = helper.make_node(node.op_type, inputs, outputs, name, domain=node.domain)
        own.attribute.extend(node.attribute)
        self._graph.node.append(own)
        return outputs

    def linear(self, x: str, layer: nn.Linear, scale: Tensor | float = 1.0) -> str:
        return self("Add", self("MatMul", x, layer.weight.T * scale), layer.bias * scale)

    def to_float(self, x: str) -> str:
        return self("Cast", x, to=onnx.TensorProto.FLOAT)

    def flag(self, name: str) -> str:
        """An input that is true unless it is given."""
        self._graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.BOOL, []))
        return self.constant(np.array(True), name)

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
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)],
        )
