"""From the tokens' vectors to the graph's outputs. `models/_networks/` has their equations."""

from functools import cache, singledispatch

import numpy as np
from torch import nn

from attnserve._evaluate.calibration import Calibration
from attnserve.export._builder import Graph, Shape
from attnserve.export._contributions import contribution_nodes
from attnserve.export._encoders import OutputNodes, Windows, encoder_nodes, exclude_zeros, steps
from attnserve.models._networks.base_embedding import SMALLEST_NORM
from attnserve.models._networks.classifier import SMALLEST_SQUARE, Classifier
from attnserve.models._networks.prototypes import Centroids, Prototypes, WordProfiles


def head_outputs(g: Graph, net: Classifier, calibration: Calibration, windows: Windows) -> None:
    bias = calibration(net.explained(net.head.bias))
    by_label: Shape = [len(bias)] if net.multi_label else []

    @cache
    def evidence_in(values: str) -> str:
        """[W, T, classes], before the calibration."""
        return g("MatMul", values, net.explained(net.head.weight.T))

    def by_evidence(values: str) -> str:
        weight, offset = net.whole_head()
        evidence = g("MatMul", values, weight) if net.off_topic_head else evidence_in(values)
        own = g("Add", evidence, offset)  # each token's logits
        squares = g("ReduceMean", g("Mul", own, own), [2], keepdims=0)
        return g("Mul", g("Log", g("Add", squares, SMALLEST_SQUARE)), net.sharpness / 2)

    def prior(values: str) -> str:
        drawn = by_evidence(values)
        return g("Sub", drawn, _fading(g, windows, net.reach)) if net.reach else drawn

    encoded = encoder_nodes(net.encoder, g, windows, prior if net.sharpness or net.reach else None)
    evidence = evidence_in(encoded.values)
    if net.multi_label:
        attention, weight = _attention_by_label(g, windows, encoded, evidence)
    else:
        attention, weight = encoded.attention, encoded.weight
    shares = attention if net.multi_label else g("Unsqueeze", attention, [2])
    evidence = g("Div", evidence, calibration.temperature)
    total, contributions = contribution_nodes(g, net, shares, evidence, windows.mask, bias)
    logits = g("Add", g("Squeeze", total, [1]), bias)
    g.output("logits", logits, ["windows", len(bias)])
    g.output("weight", weight, ["windows", *by_label])
    g.output("attention", attention, ["windows", "tokens", *by_label])
    g.output("contributions", contributions, ["windows", "tokens", len(bias)])
    g.output("bias", bias, [len(bias)])
    if net.prototypes:
        for name, signal in _signals(net.prototypes, g, windows).items():
            g.output(name, signal, ["windows"])
    if net.off_topic_head:
        margin = _scope_margin(g, net, net.off_topic_head, windows, encoded)
        g.output("scope_margin", margin, ["windows"])


def _fading(g: Graph, windows: Windows, reach: int) -> str:
    offsets = g("Unsqueeze", g.to_float(g.input("offsets", ["windows"])), [1])
    places = g("Div", g("Add", offsets, steps(g, windows)), float(reach))
    squares = g("Mul", places, places)
    return g("Log", g("Add", g("Mul", squares, squares), 1.0))


def _scope_margin(
    g: Graph, net: Classifier, off_topic: nn.Linear, windows: Windows, encoded: OutputNodes
) -> str:
    if net.multi_label:
        evidence = g("MatMul", encoded.values, off_topic.weight.T)  # [W, T, 1]
        attention, _ = _attention_by_label(g, windows, encoded, evidence)
        total = g("ReduceSum", g("Mul", attention, evidence), [1, 2], keepdims=0)
        return g("Sub", -off_topic.bias, total)
    pooled = g("MatMul", g("Unsqueeze", encoded.attention, [1]), encoded.values)  # [W, 1, D]
    weight, bias = net.head.weight - off_topic.weight, net.head.bias - off_topic.bias
    return g("ReduceMax", g("Add", g("MatMul", pooled, weight.T), bias), [1, 2], keepdims=0)


def _attention_by_label(
    g: Graph, windows: Windows, encoded: OutputNodes, evidence: str
) -> tuple[str, str]:
    even = g("Div", 1.0, g("ReduceSum", windows.mask, [1]))
    shared = g("Log", g("Add", g("Relu", encoded.attention), even))
    shared = g("Add", shared, g("Unsqueeze", encoded.weight, [1]))
    shared = g("Unsqueeze", g("Add", shared, exclude_zeros(g, windows.mask)), [2])
    scores = g("Add", shared, evidence)
    top = g("ReduceMax", scores, [1])
    powers = g("Exp", g("Sub", scores, top))
    total = g("ReduceSum", powers, [1])
    return g("Div", powers, total), g("Squeeze", g("Add", top, g("Log", total)), [1])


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
