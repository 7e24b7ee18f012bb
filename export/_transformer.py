"""A traced transformer, copied into our graph with faster nodes for its products and attention."""

from collections import Counter
from functools import cache
from typing import NamedTuple

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from attnserve.export._builder import Graph
from attnserve.export._products import Products, Rounding


class Transformer(NamedTuple):
    graph: onnx.GraphProto
    ranges: dict[str, Tensor]  # of the channels of some tensors, for rounding them
    rounding: Rounding | None = None  # of its products, to int8

    def nodes(self, g: Graph, *inputs: str) -> str:
        """From vectors [rows, subwords, E] and their mask to states [rows, subwords, D]."""
        stored = {tensor.name: tensor for tensor in self.graph.initializer}
        names = dict(zip((x.name for x in self.graph.input), inputs, strict=True))
        product = Products(g, self.rounding)

        def weights(name: str) -> Tensor:
            return torch.tensor(numpy_helper.to_array(stored[name]))

        @cache
        def own(name: str) -> str:
            return g.compact(weights(name)) if name in stored else name and names[name]

        def layer(node: onnx.NodeProto, bias: onnx.NodeProto | None) -> str:
            left, weight = node.input[0], weights(node.input[1])
            added = weights(bias.input[1]) if bias else torch.zeros(weight.shape[1])
            return product(own(left), weight, added, self.ranges.get(left))

        uses = Counter(name for node in self.graph.node for name in node.input)
        following = {x.input[0]: x for x in self.graph.node if x.input and uses[x.input[0]] == 1}
        ranks = {name: len(tensor.dims) for name, tensor in stored.items()}
        for node in self.graph.node:
            then = following.get(node.output[0], onnx.NodeProto())
            if node.op_type == "MatMul" and ranks.get(node.input[1]) == 2:
                bias = then if then.op_type == "Add" and ranks.get(then.input[1]) == 1 else None
                names[(bias or node).output[0]] = layer(node, bias)
            elif self.rounding and (node.op_type, then.op_type) == ("Add", "Softmax"):
                names[then.output[0]] = _attention(g, product, then, *map(own, node.input))
            elif node.output[0] not in names:  # as the second of such a pair already is
                outputs = g.copy(node, list(map(own, node.input)))
                names.update(zip(node.output, outputs, strict=True))
        return names[self.graph.output[0].name]


def _attention(g: Graph, product: Products, softmax: onnx.NodeProto, scores: str, mask: str) -> str:
    """A CPU's long windows have no padding, and are spared the adding of a mask."""

    def plain(x: str = scores) -> str:
        return g.copy(softmax, [x])[0]

    def masked() -> str:
        return plain(g("Add", scores, mask))

    def as_needed() -> str:
        is_empty = g("Equal", g("ReduceMax", g("Abs", mask), keepdims=0), 0.0)
        return g.either(is_empty, plain, masked)

    return product.on_a_cpu(as_needed, masked)
