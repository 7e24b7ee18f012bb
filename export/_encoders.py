"""The two encoders as ONNX nodes. `models/` has their equations."""

from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

import torch
from torch import Tensor, nn

from attnserve._runtime.model_file import of_head
from attnserve.export._builder import Graph, Shape
from attnserve.models._networks.contributions import EXCLUDED
from attnserve.models._networks.encoder import Encoder, Query
from attnserve.models._networks.mixed_attention import MixedAttention, SparseAttention
from attnserve.models._networks.textrnn_att import RecurrentLayer, TextRNNAtt

# Where ONNX's gates stand in PyTorch's order: i, o, f, c of i, f, c, o; and z, r, h of r, z, h.
_GATE_ORDER = {"rnn": [0], "lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}
_MATRIX: Shape = ["windows", "tokens", "tokens"]


class Windows(NamedTuple):
    x: str  # [W, T, E]
    mask: str  # [W, T] 1.0 on tokens, 0.0 on padding
    lengths: str  # [W] int32
    longest: int  # the most that T can be


class StateNodes(NamedTuple):
    values: str  # [W, T, D]
    # From a head's index, its query and any prior [W, T] to attention [W, T] and the weight [W].
    attend: Callable[[int, Query, str | None], tuple[str, str]]


def exclude_zeros(g: Graph, keep: str) -> str:
    return g("Mul", g("Sub", keep, 1.0), EXCLUDED)


def steps(g: Graph, windows: Windows) -> str:
    """[T]: 0, 1, 2 and so on."""
    length = g("Shape", windows.mask, start=1)
    return g("Slice", torch.arange(windows.longest, dtype=torch.float32), [0], length)


def log_sum_exp(g: Graph, scores: str) -> str:
    """Over the tokens, which are the second axis."""
    top = g("ReduceMax", scores, [1])
    spread = g("ReduceSum", g("Exp", g("Sub", scores, top)), [1])
    return g("Squeeze", g("Add", top, g("Log", spread)), [1])


@singledispatch
def encoder_nodes(net: Encoder, g: Graph, windows: Windows) -> StateNodes:
    raise TypeError(f"No graph is registered for {type(net).__name__}.")


@encoder_nodes.register
def _textrnn_att(net: TextRNNAtt, g: Graph, windows: Windows) -> StateNodes:
    h, padding = windows.x, exclude_zeros(g, windows.mask)
    for layer in net.layers:
        assert isinstance(layer, RecurrentLayer)
        h = _recurrent_layer(g, net, layer, h, windows.lengths)

    def attend(_: int, query: Query, prior: str | None) -> tuple[str, str]:
        scores = g("MatMul", h, net.luong(query)[:, None])  # [W, T, 1]
        scores = g("Add", g("Squeeze", scores, [2]), padding)
        scores = g("Add", scores, prior) if prior else scores
        return g("Softmax", scores), log_sum_exp(g, scores)

    return StateNodes(g("Concat", h, windows.x, axis=2), attend)


def _recurrent_layer(g: Graph, net: TextRNNAtt, layer: RecurrentLayer, x: str, lengths: str) -> str:
    order = _GATE_ORDER[net.cell]

    def gates(name: str) -> Tensor:
        parts = [getattr(cell, name).chunk(len(order)) for cell in layer.directions]
        return torch.stack([torch.cat([part[gate] for gate in order]) for part in parts])

    y = g(
        net.cell.upper(),
        g("Transpose", x, perm=[1, 0, 2]),  # CUDA takes only the time-major layout
        gates("weight_ih_l0"),
        gates("weight_hh_l0"),
        torch.cat([gates("bias_ih_l0"), gates("bias_hh_l0")], dim=1),
        lengths,
        hidden_size=net.hidden_size,
        direction="bidirectional" if net.bidirectional else "forward",
        **({"linear_before_reset": 1} if net.cell == "gru" else {}),
    )  # [T, directions, W, H]
    return g("Reshape", g("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, -1])


@encoder_nodes.register
def _mixed_attention(net: MixedAttention, g: Graph, windows: Windows) -> StateNodes:
    z = _layer_norm(g, windows.x, net.norm)
    keys = g("Transpose", g.linear(z, net.key, net.output_size**-0.5), perm=[0, 2, 1])
    real = g("Unsqueeze", windows.mask, [1])  # [W, 1, T]
    padding = exclude_zeros(g, real)
    n = g("ReduceSum", real, [2])  # [W, 1, 1]
    mu = g("Div", float(net.enhancement.threshold), n)

    places, row_shares = steps(g, windows), g("Div", real, n)
    nearness = g("Exp", g("Neg", g("Abs", g("Sub", g("Unsqueeze", places, [1]), places))))

    def sparse(name: str, sign: SparseAttention) -> str:
        h = g("MatMul", g.linear(z, sign.query, sign.beta), keys)
        p = g("Softmax", g("Add", g("Add", h, g("Mul", nearness, sign.alpha)), padding))
        g.output(f"uncut_{name}", p, _MATRIX)
        keep = g("GreaterOrEqual", p, g("Min", mu, g("ReduceMax", p, [2])))
        # Rescaling what is kept equals a second softmax with the rest at minus infinity.
        kept = g("Mul", p, g.to_float(keep))
        g.output(name, matrix := g("Div", kept, g("ReduceSum", kept, [2])), _MATRIX)
        return g("MatMul", row_shares, matrix)

    shared = g("Sub", sparse("enhancement", net.enhancement), sparse("reduction", net.reduction))

    def attend(head: int, query: Query, prior: str | None) -> tuple[str, str]:
        assert isinstance(query, nn.Linear)
        columns = g("Add", padding, g("Unsqueeze", prior, [1])) if prior else padding
        soft = g("Softmax", g("Add", g("MatMul", g.linear(z, query), keys), columns))
        g.output(of_head("soft", head), soft, _MATRIX)
        attention = g("Squeeze", g("Add", g("MatMul", row_shares, soft), shared), [1])
        return attention, log_sum_exp(g, g("Squeeze", columns, [1]))

    return StateNodes(g.linear(windows.x, net.value), attend)


def _layer_norm(g: Graph, x: str, norm: nn.LayerNorm) -> str:
    return g("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)
