"""Evens out a transformer's channels before they are rounded (SmoothQuant; Xiao et al., 2023).

After a layer norm a few channels are always far larger than the rest, and would take most of the
8 bits. So each channel is divided by the root of its usual size, and its weights are multiplied.
"""

import onnx
import torch
from torch import Tensor

from attnserve._runtime.session import Runtime, open_session
from attnserve.models._networks.base_embedding import BaseEmbedding

_ROWS, _SUBWORDS, _MAX_DOUBLINGS = 32, 16, 4


def channel_divisors(
    model: onnx.ModelProto, embedding: BaseEmbedding, segment: int
) -> dict[str, Tensor]:
    """By the name of each layer norm's output."""
    names = [node.output[0] for node in model.graph.node if node.op_type == "LayerNormalization"]
    if not names:
        return {}
    # The same channels are large in any text, so subwords from all over the table will do.
    shape = _ROWS, min(_SUBWORDS, segment)
    ids = torch.linspace(0, len(embedding.levels) - 1, shape[0] * shape[1]).long().view(shape)
    inputs = embedding.levels[ids].float() * embedding.scales[ids], torch.ones(shape).int()
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    known = {output.name for output in model.graph.output}
    probed.graph.output.extend(onnx.ValueInfoProto(name=x) for x in names if x not in known)
    session = open_session(probed.SerializeToString(), Runtime("cpu")).session
    feed = {x.name: value.numpy() for x, value in zip(model.graph.input, inputs, strict=True)}
    outputs = map(torch.tensor, session.run(names, feed))
    return dict(zip(names, map(_divisors, outputs), strict=True))


def _divisors(states: Tensor) -> Tensor:
    """Powers of two, which divide exactly and are the same on any machine. [..., D] -> [D]"""
    sizes = states.flatten(0, -2).square().mean(0).sqrt().clamp(min=1e-12)
    doublings = (sizes / sizes.median()).log2() / 2
    return doublings.round().clamp(-_MAX_DOUBLINGS, _MAX_DOUBLINGS).exp2()
