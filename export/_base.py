"""A pretrained base as ONNX nodes. `models/_networks/base_embedding.py` has its equations."""

import numpy as np
import onnx
from torch import Tensor

from attnserve.export._builder import Graph, Shape
from attnserve.export._encoders import Windows
from attnserve.export._quantization import StoredTable, look_up
from attnserve.export._transformer import Transformer
from attnserve.models._networks.base_embedding import (
    PAIR_MULTIPLIER,
    SMALLEST_NORM,
    TABLE_ROWS,
    BaseEmbedding,
)

_SUBWORDS: Shape = ["windows", "segments", "subwords"]


def base_nodes(
    g: Graph, embedding: BaseEmbedding, transformer: Transformer, window: int
) -> Windows:
    subwords, subword_mask = (g.input(name, _SUBWORDS) for name in ("subwords", "subword_mask"))
    ranges = g.to_float(g.input("ranges", ["windows", "tokens", 2]))
    lengths = g.input("lengths", ["windows"])

    table = StoredTable(embedding.levels, embedding.scales)
    vectors = look_up(g, table)(g("Flatten", subwords, axis=2))  # [W * S, P, E]
    by_segment = transformer.nodes(g, vectors, g("Flatten", subword_mask, axis=2))
    shape = g("Concat", g("Shape", lengths), [-1, embedding.size], axis=0)
    states = g("Reshape", by_segment, shape)  # [W, S * P, D]

    def positions(tensor: str) -> str:
        """0, 1, 2… along its second axis, as floats."""
        size = g("Squeeze", g("Shape", tensor, start=1, end=2), [0])
        return g.to_float(g("Range", np.array(0), size, np.array(1)))

    places = positions(states)
    starts, ends = (g("Slice", ranges, [side], [side + 1], [2]) for side in (0, 1))  # [W, T, 1]
    overlaps = g.to_float(g("And", g("GreaterOrEqual", places, starts), g("Less", places, ends)))
    counts = g("Sub", ends, starts)
    x = g("Div", g("MatMul", overlaps, states), g("Max", counts, 1.0))
    count = g("Max", g("ReduceSum", filled := g("Min", counts, 1.0), [1]), 1.0)
    mean = g("Div", g("ReduceSum", x, [1]), count)  # [W, 1, D]
    if embedding.pools_by_cls:
        shares = g("ReduceSum", g("Div", overlaps, g("Max", counts, 1.0)), [1])  # [W, 1, S * P]
        of_segments = g("ReduceSum", g("Reshape", shares, g("Shape", subwords)), [2])  # [W, S, 1]
        markers = g("Reshape", g("Slice", by_segment, [0], [1], [1]), shape)  # [W, S, D]
        wanted = g("Div", g("ReduceSum", g("Mul", of_segments, markers), [1]), count)
        x, mean = g("Add", x, g("Mul", filled, g("Sub", wanted, mean))), wanted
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
