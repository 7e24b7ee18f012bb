"""A base's transformer as ONNX nodes. It is traced, since it can be any of many architectures."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from attnserve._errors import AttnserveError, first_line
from attnserve.export._builder import OPSET, Graph
from attnserve.export._products import Products
from attnserve.export._smoothing import channel_divisors
from attnserve.models._networks.base_embedding import BaseEmbedding

# The tests export each of these. Any other is traced once before training, to be sure.
_KNOWN_TO_EXPORT = {"bert", "distilbert", "mpnet", "roberta", "xlm-roberta"}


class Transformer(NamedTuple):
    graph: onnx.GraphProto
    divisors: dict[str, Tensor]  # for the channels of some tensors, if they are rounded
    int8: bool = False  # whether its products are rounded

    def nodes(self, g: Graph, *inputs: str) -> str:
        """From vectors [rows, subwords, E] and their mask to states [rows, subwords, D]."""
        stored = {tensor.name: tensor for tensor in self.graph.initializer}
        names = dict(zip((x.name for x in self.graph.input), inputs, strict=True))
        product = Products(g, self.int8)

        def weights(name: str) -> Tensor:
            return torch.tensor(numpy_helper.to_array(stored[name]))

        @cache
        def own(name: str) -> str:
            return g.compact(weights(name)) if name in stored else name and names[name]

        @cache
        def smoothed(name: str) -> str:
            return g("Mul", own(name), g.constant(1 / self.divisors[name]))

        for node in self.graph.node:
            right = stored.get(node.input[1]) if node.op_type == "MatMul" else None
            if right and len(right.dims) == 2:
                left, weight = node.input[0], weights(right.name)
                if self.int8 and left in self.divisors:
                    outputs = [product(smoothed(left), weight * self.divisors[left][:, None])]
                else:
                    outputs = [product(own(left), weight)]
            else:
                outputs = g.copy(node, list(map(own, node.input)))
            names.update(zip(node.output, outputs, strict=True))
        return names[self.graph.output[0].name]


def check_exportable(embedding: BaseEmbedding, segment: int) -> None:
    if embedding.transformer.config.model_type not in _KNOWN_TO_EXPORT:
        traced(embedding, segment)


class _States(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, vectors: Tensor, mask: Tensor) -> Any:
        return self.transformer(inputs_embeds=vectors, attention_mask=mask)[0]


def traced(embedding: BaseEmbedding, segment: int) -> Transformer:
    example = torch.zeros(3, 7, embedding.levels.shape[1]), torch.ones(3, 7, dtype=torch.int32)
    free = {0: torch.export.Dim("rows"), 1: torch.export.Dim("subwords", max=segment)}
    try:
        with _quiet():
            program = torch.onnx.export(
                _States(embedding.transformer).eval(),
                example,
                dynamic_shapes=(free, free),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise AttnserveError(
            f"PyTorch cannot export a {embedding.transformer.config.model_type} model to ONNX "
            f"({first_line(error.__cause__ or error)}). Choose another --base.",
            "bad_base",
        ) from error
    assert program is not None
    model = program.model_proto
    return Transformer(model.graph, channel_divisors(model, embedding, segment))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own affairs, such as torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
