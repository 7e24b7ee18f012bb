"""The range of each channel that a transformer multiplies by its weights, for rounding to 8 bits.

A few channels are always far larger than the rest, and would take most of the bits. With a range
of its own for each, the weights would lose as many. So the ranges meet halfway (SmoothQuant; Xiao
et al., 2023).
"""

from collections.abc import Iterator

import onnx
import torch
from torch import Tensor

from attnserve._runtime.session import Runtime, open_session
from attnserve._text.sentences import varied_texts
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import tokenize
from attnserve.models._networks.base_embedding import BaseEmbedding

# What comes from a layer norm, or from attention by way of a reshaping, is about as large in any
# text. A neuron is not: it may be silent in all but one task's.
_STEADY = ("LayerNormalization", "Reshape")
_STEPS_A_DOUBLING = 4  # ranges are rounded up to these, which leaves room for other texts


def channel_ranges(
    model: onnx.ModelProto, embedding: BaseEmbedding, inputs: SubwordInputs
) -> dict[str, Tensor]:
    """By the name of each tensor that is steady enough to have them."""
    matrices = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 2}
    nodes = model.graph.node
    multiplied = {x.input[0] for x in nodes if x.op_type == "MatMul" and x.input[1] in matrices}
    names = [x.output[0] for x in nodes if x.op_type in _STEADY and x.output[0] in multiplied]
    if not names:
        return {}
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session, found = open_session(probed.SerializeToString(), Runtime("cpu")).session, []
    for ids in _probes(inputs, len(embedding.levels)):
        given = embedding.levels[ids].float() * embedding.scales[ids], torch.ones_like(ids)
        feed = {x.name: value.numpy() for x, value in zip(model.graph.input, given, strict=True)}
        outputs = map(torch.from_numpy, session.run(names, feed))
        found.append([states.flatten(0, -2).abs().amax(0) for states in outputs])
    peaks = (torch.stack(own).amax(0) for own in zip(*found, strict=True))
    return dict(zip(names, map(_ranges, peaks), strict=True))


def _probes(inputs: SubwordInputs, vocabulary: int) -> Iterator[Tensor]:
    """Each [2, subwords]: a text, and as many random subwords between its markers."""
    texts, random = varied_texts(), torch.Generator().manual_seed(0)
    for text in (*texts, " ".join(texts[:8])):
        own = inputs.window(tokenize(text)).codes.ids[: inputs.longest]
        ids = torch.from_numpy(own).repeat(2, 1)
        ids[1, 1:-1].random_(vocabulary, generator=random)
        yield ids


def _ranges(peaks: Tensor) -> Tensor:
    peaks = peaks.clamp(min=float(peaks.median()) / 2 + 1e-12)
    steps = _STEPS_A_DOUBLING * (peaks * peaks.max()).sqrt().log2()
    return (steps.ceil() / _STEPS_A_DOUBLING).exp2()
