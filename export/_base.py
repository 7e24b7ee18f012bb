"""A pretrained base as ONNX nodes. `models/_networks/base_embedding.py` has its equations.

Only the transformer is traced, since it can be any of many architectures.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from attnserve._errors import AttnserveError, first_line
from attnserve.export._builder import OPSET, Graph, Shape
from attnserve.export._encoders import Windows
from attnserve.export._quantization import StoredTable, look_up
from attnserve.models._networks.base_embedding import (
    PAIR_MULTIPLIER,
    SMALLEST_NORM,
    TABLE_ROWS,
    BaseEmbedding,
)

_SUBWORDS: Shape = ["windows", "segments", "subwords"]
# The tests export each of these. Any other is traced once before training, to be sure.
_KNOWN_TO_EXPORT = {"bert", "distilbert", "mpnet", "roberta", "xlm-roberta"}


def check_exportable(embedding: BaseEmbedding, segment: int) -> None:
    if embedding.transformer.config.model_type not in _KNOWN_TO_EXPORT:
        _traced(embedding, segment)


def base_nodes(g: Graph, embedding: BaseEmbedding, segment: int, window: int) -> Windows:
    subwords, subword_mask = (g.input(name, _SUBWORDS) for name in ("subwords", "subword_mask"))
    ranges = g.to_float(g.input("ranges", ["windows", "tokens", 2]))
    lengths = g.input("lengths", ["windows"])

    table = StoredTable(embedding.levels, embedding.scales)
    vectors = look_up(g, table)(g("Flatten", subwords, axis=2))  # [W * S, P, E]
    states = g.inline(_traced(embedding, segment), vectors, g("Flatten", subword_mask, axis=2))
    shape = g("Concat", g("Shape", lengths), [-1, embedding.size], axis=0)
    states = g("Reshape", states, shape)  # [W, S * P, D]

    def positions(tensor: str) -> str:
        """0, 1, 2… along its second axis, as floats."""
        size = g("Squeeze", g("Shape", tensor, start=1, end=2), [0])
        return g.to_float(g("Range", np.array(0), size, np.array(1)))

    places = positions(states)
    starts, ends = (g("Slice", ranges, [side], [side + 1], [2]) for side in (0, 1))  # [W, T, 1]
    overlaps = g.to_float(g("And", g("GreaterOrEqual", places, starts), g("Less", places, ends)))
    counts = g("Sub", ends, starts)
    x = g("Div", g("MatMul", overlaps, states), g("Max", counts, 1.0))
    filled = g("Max", g("ReduceSum", g("Min", counts, 1.0), [1]), 1.0)
    mean = g("Div", g("ReduceSum", x, [1]), filled)  # [W, 1, D]
    norm = g("Sqrt", g("ReduceSum", g("Mul", mean, mean), [2]))
    mask = g("Less", positions(ranges), g("Unsqueeze", g.to_float(lengths), [1]))
    x = g("Div", x, g("Add", norm, SMALLEST_NORM))
    if embedding.table is not None:
        linear = g("MatMul", overlaps, _table_sums(g, embedding.table, subwords))
        x = g("Concat", x, g("Div", linear, g("Max", counts, 1.0)), axis=2)
    return Windows(x, g.to_float(mask), lengths, window)


def _table_sums(g: Graph, table: Tensor, subwords: str) -> str:
    """[W, S * P, classes]"""
    # In doubles, which hold these numbers exactly, since CUDA has few operators for integers.
    multiplier, size = (np.array(number, np.float64) for number in (PAIR_MULTIPLIER, TABLE_ROWS))
    own = g("Cast", g("Flatten", subwords, axis=1), to=onnx.TensorProto.DOUBLE)
    before = g("Slice", g("Pad", own, [0, 1, 0, 0]), [0], [-1], [1])
    stored = g.constant(table)

    def found(key: str) -> str:
        row = g("Sub", key, g("Mul", g("Floor", g("Div", key, size)), size))
        return g.to_float(g("Gather", stored, g("Cast", row, to=onnx.TensorProto.INT32)))

    return g("Add", found(own), found(g("Add", g("Mul", before, multiplier), own)))


class _States(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, vectors: Tensor, mask: Tensor) -> Any:
        return self.transformer(inputs_embeds=vectors, attention_mask=mask)[0]


def _traced(embedding: BaseEmbedding, segment: int) -> onnx.GraphProto:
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
    graph: onnx.GraphProto = program.model_proto.graph
    _store_in_16_bits(graph)
    return graph


def _store_in_16_bits(graph: onnx.GraphProto) -> None:
    """Where that loses nothing. ONNX Runtime casts them back once, as it opens the file."""
    for weights in graph.initializer:
        if weights.data_type != onnx.TensorProto.FLOAT or not weights.dims:
            continue
        full, name = numpy_helper.to_array(weights), weights.name
        with np.errstate(over="ignore"):
            half = full.astype(np.float16)
        if np.array_equal(half, full):
            weights.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            cast = onnx.helper.make_node("Cast", [weights.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)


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
