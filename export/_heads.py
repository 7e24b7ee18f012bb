"""From the tokens' vectors to the graph's outputs. `models/_networks/` has their equations."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attnserve._evaluate.calibration import Calibration
from attnserve._runtime.familiarity import TAUGHT_OUTPUTS, UNTAUGHT
from attnserve._runtime.head_weights import tensor_name
from attnserve._runtime.model_file import of_head
from attnserve._runtime.predictor import EXPLAIN
from attnserve.export._builder import Graph, Shape
from attnserve.export._contributions import TermNodes, contribution_nodes
from attnserve.export._encoders import StateNodes, Windows, encoder_nodes, exclude_zeros, steps
from attnserve.models._networks.base_embedding import SMALLEST_NORM
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.heads import SMALLEST_SQUARE, Head
from attnserve.models._networks.prototypes import Centroids, Prototypes, WordProfiles

_END = 2**31


class _Attended(NamedTuple):
    attention: str  # [W, T]
    values: str  # [W, T, D]
    weight: str  # [W]
    even: str | None  # [W, T, L]
    pooled: str  # [W, 1, D + L]


def head_outputs(
    g: Graph, net: Classifier, calibrations: list[Calibration], windows: Windows
) -> None:
    x = g("Slice", windows.x, [0], [-net.linear_size], [2]) if net.linear_size else windows.x
    states = encoder_nodes(net.encoder, g, windows._replace(x=x))
    fading = _fading(g, windows, net.reach) if net.reach else None
    for index, (head, calibration) in enumerate(zip(net.each_head(), calibrations, strict=True)):
        attended = _attended(g, net, index, head, windows, states, fading)
        outputs = _outputs(g, net, index, head, calibration, windows, attended)
        for name, (value, shape) in outputs.items():
            g.output(of_head(name, index), value, shape)
        signals = _signals(head.prototypes, g, windows) if head.prototypes else {}
        for name, signal in signals.items():
            g.output(of_head(name, index), signal, ["windows"])


def _attended(
    g: Graph,
    net: Classifier,
    index: int,
    head: Head,
    windows: Windows,
    states: StateNodes,
    fading: str | None,
) -> _Attended:
    values, even, own = states.values, None, head.linear
    if own.stop:
        bounds = [own.start - net.linear_size], [own.stop - net.linear_size or _END]
        linear = g("Slice", windows.x, *bounds, [2])
        if net.even_linear_path:
            even = linear
        else:
            values = g("Concat", values, linear, axis=2)
    prior = _salience(g, head, values) if head.sharpness else None
    prior = g("Sub", prior or 0.0, fading) if fading else prior
    attention, weight = states.attend(index, head.query, prior)
    if head.multi_label:
        attention, weight = _before_evidence(g, windows, attention, weight)
    pooled = g("MatMul", g("Unsqueeze", attention, [1]), values)
    pooled = g("Concat", pooled, g("ReduceSum", even, [1]), axis=2) if even else pooled
    return _Attended(attention, values, weight, even, pooled)


def _before_evidence(g: Graph, windows: Windows, attention: str, weight: str) -> tuple[str, str]:
    """With several labels: the attention and the weight of one that no token has evidence for."""
    even = g("Div", windows.mask, g("ReduceSum", windows.mask, [1]))
    raised = g("Add", g("Relu", attention), even)
    total = g("ReduceSum", raised, [1])
    return g("Div", raised, total), g("Add", weight, g("Log", g("Squeeze", total, [1])))


def _salience(g: Graph, head: Head, values: str) -> str:
    """With its own copy of the linear layer, so that replacing that moves no attention."""
    weight, bias = head.centred(head.output.weight.T), head.centred(head.output.bias)
    own = g("Add", g("MatMul", values, weight), bias)  # each token's logits
    squares = g("ReduceMean", g("Mul", own, own), [2], keepdims=0)
    return g("Mul", g("Log", g("Add", squares, SMALLEST_SQUARE)), head.sharpness / 2)


def _fading(g: Graph, windows: Windows, reach: int) -> str:
    offsets = g("Unsqueeze", g.to_float(g.input("offsets", ["windows"])), [1])
    places = g("Div", g("Add", offsets, steps(g, windows)), float(reach))
    squares = g("Mul", places, places)
    return g("Log", g("Add", g("Mul", squares, squares), 1.0))


def _outputs(
    g: Graph,
    net: Classifier,
    index: int,
    head: Head,
    calibration: Calibration,
    windows: Windows,
    seen: _Attended,
) -> dict[str, tuple[str, Shape]]:
    """Nothing here has the number of labels in it, but for the named tensors."""

    def named(part: str, value: Tensor) -> str:
        return g.constant(value, tensor_name(index, part))

    layer, scale = head.served(head.output.weight.T), calibration.temperature
    weight = named("weight", torch.zeros_like(layer) if head.multi_label else layer)
    bias = named("bias", head.served(head.output.bias))
    bias = g("Add", g("Div", bias, scale), calibration.shift)
    labels, size = of_head("labels", index), net.encoder.output_size
    attention, claim, raw = seen.attention, seen.weight, g("MatMul", seen.pooled, weight)
    if head.multi_label:
        evidence = g("MatMul", seen.values, named("by_label", layer))
        attention, claim, own = _by_label(g, windows, seen, evidence)
        raw = g("Add", raw, own)
    total = g("Div", raw, scale)  # [W, 1, C]

    def split() -> str:
        scaled = g("Div", weight, scale)
        direct = seen.even and g("MatMul", seen.even, g("Slice", scaled, [size], [_END], [0]))
        scaled = g("Slice", scaled, [0], [size], [0]) if direct else scaled
        terms = [TermNodes(g("Unsqueeze", seen.attention, [2]), g("MatMul", seen.values, scaled))]
        if head.multi_label:
            terms.append(TermNodes(attention, g("Div", evidence, scale)))
        return contribution_nodes(g, head, net.context, terms, direct, windows.mask, total, bias)

    # ONNX Runtime runs every node, whichever outputs are fetched.
    contributions = g.either(g.flag(of_head(EXPLAIN, index)), split, lambda: g("Identity", total))
    by_label: Shape = [labels] if head.multi_label else []
    outputs: dict[str, tuple[str, Shape]] = {
        "logits": (g("Add", g("Squeeze", total, [1]), bias), ["windows", labels]),
        "weight": (claim, ["windows", *by_label]),
        "attention": (attention, ["windows", "tokens", *by_label]),
        "contributions": (contributions, ["windows", "tokens", labels]),
        "bias": (bias, [labels]),
        "pooled": (pooled := g("Squeeze", seen.pooled, [1]), ["windows", len(layer)]),
    }
    scope = g("MatMul", pooled, named("scope_weight", torch.zeros(len(layer), len(TAUGHT_OUTPUTS))))
    scope = g("Add", scope, named("scope_bias", torch.full([len(TAUGHT_OUTPUTS)], UNTAUGHT)))
    for column, name in enumerate(TAUGHT_OUTPUTS):
        outputs[name] = g("Gather", scope, np.array(column), axis=1), ["windows"]
    if head.learns_abstaining:
        outputs["scope_margin"] = _scope_margin(g, head, windows, seen), ["windows"]
    return outputs


def _scope_margin(g: Graph, head: Head, windows: Windows, seen: _Attended) -> str:
    """With its own copy of the linear layer, so that replacing that moves no familiarity."""
    weight, bias = head.output.weight.T, head.output.bias
    if head.multi_label:
        evidence = g("MatMul", seen.values, weight[:, -1:])
        margins = g("Sub", -bias[-1:], _by_label(g, windows, seen, evidence)[2])
    else:
        leads = g("MatMul", seen.pooled, weight[:, :-1] - weight[:, -1:])
        margins = g("Add", leads, bias[:-1] - bias[-1])
    return g("ReduceMax", margins, [1, 2], keepdims=0)


def _by_label(g: Graph, windows: Windows, seen: _Attended, evidence: str) -> tuple[str, str, str]:
    """Attention [W, T, C], the windows' weights [W, C], and the evidence pooled [W, 1, C]."""
    padding = g("Sub", 1.0, windows.mask)  # which has no attention, and so no log
    shared = g("Add", g("Log", g("Add", seen.attention, padding)), exclude_zeros(g, windows.mask))
    shared = g("Unsqueeze", g("Add", shared, g("Unsqueeze", seen.weight, [1])), [2])
    scores = g("Add", shared, evidence)
    top = g("ReduceMax", scores, [1])
    powers = g("Exp", g("Sub", scores, top))
    attention = g("Div", powers, total := g("ReduceSum", powers, [1]))
    claim = g("Squeeze", g("Add", top, g("Log", total)), [1])
    return attention, claim, g("ReduceSum", g("Mul", attention, evidence), [1])


@singledispatch
def _signals(prototypes: Prototypes, g: Graph, windows: Windows) -> dict[str, str]:
    raise TypeError(f"No graph is registered for {type(prototypes).__name__}.")


@_signals.register
def _of_words(profiles: WordProfiles, g: Graph, windows: Windows) -> dict[str, str]:
    rows = g("Min", "words", np.array(len(profiles.levels) - 1, np.int32))
    scales = g("Unsqueeze", g("Gather", profiles.scales, rows), [1])
    products = g("MatMul", scales, g.to_float(g("Gather", profiles.levels, rows)))
    squares = g("ReduceSum", g("Gather", profiles.squared_idf, rows), [1], keepdims=0)
    norms = g("Sqrt", g("Mul", squares, g("ReduceSum", windows.mask, [1], keepdims=0)))
    return {"similarity": g("Div", g("ReduceMax", products, [1, 2], keepdims=0), norms)}


@_signals.register
def _of_vectors(prototypes: Centroids, g: Graph, windows: Windows) -> dict[str, str]:
    def squared_norm(vectors: str) -> str:
        return g("ReduceSum", g("Mul", vectors, vectors), [1], keepdims=0)

    def unit(vectors: str) -> str:
        norms = g("Max", g("Sqrt", squared_norm(vectors)), SMALLEST_NORM)
        return g("Div", vectors, g("Unsqueeze", norms, [1]))

    total, widest = g("ReduceSum", windows.x, [1], keepdims=0), prototypes.widest
    total = g("Slice", total, [0], [widest.shape[1]], [1])
    damped = unit(g("Sub", total, g("MatMul", g("MatMul", total, widest.T), widest)))
    cosines = g("MatMul", damped, prototypes.centroids.T)
    signals = {"similarity": g("ReduceMax", cosines, [1], keepdims=0)}
    if prototypes.subspace is not None:
        signals["projection"] = squared_norm(g("MatMul", unit(total), prototypes.subspace.T))
    return signals
