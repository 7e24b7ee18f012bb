"""The two encoders as ONNX nodes. `models/` has their equations."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from attnserve.export._builder import Graph, Shape
from attnserve.models._mixed_attention import MixedAttention, SparseAttention
from attnserve.models._settings import Settings
from attnserve.models._textrnn_att import RecurrentLayer, TextRNNAtt

# Minus infinity for a softmax, but finite, so that 0 times it is 0.
_EXCLUDED = 1e30
# Where ONNX's gates stand in PyTorch's order: i, o, f, c of i, f, c, o; and z, r, h of r, z, h.
_GATE_ORDER = {"rnn": [0], "lstm": [0, 3, 1, 2], "gru": [1, 0, 2]}
_MATRIX: Shape = ["windows", "tokens", "tokens"]


class Windows(NamedTuple):
    x: str  # [W, T, E]
    mask: str  # [W, T] 1.0 on tokens, 0.0 on padding
    lengths: str  # [W] int32


class ReadingNodes(NamedTuple):
    attention: str  # [W, T]
    values: str  # [W, T, D]
    weight: str  # [W]


def _exclude_zeros(g: Graph, keep: str) -> str:
    return g("Mul", g("Sub", keep, 1.0), _EXCLUDED)


def textrnn_att(g: Graph, net: TextRNNAtt, settings: Settings, windows: Windows) -> ReadingNodes:
    h = windows.x
    for layer in net.layers:
        assert isinstance(layer, RecurrentLayer)
        h = _recurrent_layer(g, layer, settings, h, windows.lengths)
    scores = g("MatMul", h, net.luong(net.query)[:, None])  # [W, T, 1]
    scores = g("Add", g("Squeeze", scores, [2]), _exclude_zeros(g, windows.mask))
    top = g("ReduceMax", scores, [1])
    spread = g("ReduceSum", g("Exp", g("Sub", scores, top)), [1])
    weight = g("Squeeze", g("Add", top, g("Log", spread)), [1])
    return ReadingNodes(g("Softmax", scores), g("Concat", h, windows.x, axis=2), weight)


def _recurrent_layer(
    g: Graph, layer: RecurrentLayer, settings: Settings, x: str, lengths: str
) -> str:
    order = _GATE_ORDER[settings.cell]

    def gates(name: str) -> Tensor:
        parts = [getattr(cell, name).chunk(len(order)) for cell in layer.directions]
        return torch.stack([torch.cat([part[gate] for gate in order]) for part in parts])

    y = g(
        settings.cell.upper(),
        g("Transpose", x, perm=[1, 0, 2]),  # CUDA takes only the time-major layout
        gates("weight_ih_l0"),
        gates("weight_hh_l0"),
        torch.cat([gates("bias_ih_l0"), gates("bias_hh_l0")], dim=1),
        lengths,
        hidden_size=settings.hidden_size,
        direction="bidirectional" if settings.bidirectional else "forward",
        **({"linear_before_reset": 1} if settings.cell == "gru" else {}),
    )  # [T, directions, W, H]
    return g("Reshape", g("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, -1])


def mixed_attention(
    g: Graph, net: MixedAttention, settings: Settings, windows: Windows
) -> ReadingNodes:
    z = _layer_norm(g, windows.x, net.norm)
    keys = g("Transpose", g.linear(z, net.key, settings.hidden_size**-0.5), perm=[0, 2, 1])
    real = g("Unsqueeze", windows.mask, [1])  # [W, 1, T]
    padding = _exclude_zeros(g, real)
    n = g("ReduceSum", real, [2])  # [W, 1, 1]
    mu = g("Div", float(settings.threshold), n)

    length = g("Shape", windows.mask, start=1)
    steps = g("Slice", torch.arange(settings.window, dtype=torch.float32), [0], length)
    nearness = g("Exp", g("Neg", g("Abs", g("Sub", g("Unsqueeze", steps, [1]), steps))))

    def sparse(name: str, sign: SparseAttention) -> str:
        h = g("MatMul", g.linear(z, sign.query, sign.beta), keys)
        p = g("Softmax", g("Add", g("Add", h, g("Mul", nearness, sign.alpha)), padding))
        g.output(f"uncut_{name}", p, _MATRIX)
        keep = g("GreaterOrEqual", p, g("Min", mu, g("ReduceMax", p, [2])))
        # Rescaling what is kept equals a second softmax with the rest at minus infinity.
        kept = g("Mul", p, g.to_float(keep))
        return g("Div", kept, g("ReduceSum", kept, [2]))

    matrices = {
        "soft": g("Softmax", g("Add", g("MatMul", g.linear(z, net.query), keys), padding)),
        "enhancement": sparse("enhancement", net.enhancement),
        "reduction": sparse("reduction", net.reduction),
    }
    for name, matrix in matrices.items():
        g.output(name, matrix, _MATRIX)
    row_shares = g("Div", real, n)
    soft, enhancement, reduction = (g("MatMul", row_shares, part) for part in matrices.values())
    attention = g("Squeeze", g("Sub", g("Add", soft, enhancement), reduction), [1])
    weight = g("Squeeze", g("Log", n), [1, 2])
    return ReadingNodes(attention, g.linear(windows.x, net.value), weight)


def _layer_norm(g: Graph, x: str, norm: nn.LayerNorm) -> str:
    return g("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)
