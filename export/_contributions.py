"""Contributions as ONNX nodes. `models/_networks/contributions.py` has their equations."""

from typing import NamedTuple

from attnserve.export._builder import Graph
from attnserve.models._networks.contributions import EXCLUDED, FLOOR, Context
from attnserve.models._networks.heads import Head


class TermNodes(NamedTuple):
    """As `Terms`, after the calibration."""

    attention: str  # [W, T, 1 or C]
    evidence: str  # [W, T, C]
    direct: str | None  # [W, T, C]


def contribution_nodes(
    g: Graph,
    head: Head,
    context: Context | None,
    parts: TermNodes,
    mask: str,
    total: str,
    bias: str,
) -> str:
    """The split [W, T, C] of `total`, which is the logits without their bias [W, 1, C]."""
    attention, evidence, direct = parts
    effect = g("Mul", attention, evidence)
    if context and context != Context():
        effect = _effects(g, effect, attention, evidence, mask, context)
    effect = g("Add", effect, direct) if direct else effect
    # With two classes and no context, each term already is the effect on the log-odds.
    has_rivals = not head.multi_label and head.labels > 2
    if context is None or (context == Context() and not has_rivals):
        return effect
    effect = _over_rivals(g, effect, total, bias) if has_rivals else effect
    return _adding_up_to(g, total, effect, attention)


def _effects(
    g: Graph, terms: str, attention: str, evidence: str, mask: str, context: Context
) -> str:
    even = g("Unsqueeze", g("Div", mask, g("ReduceSum", mask, [1])), [2])
    mean = g("ReduceSum", g("Mul", even, evidence), [1])
    shares = g("Sub", g("Mul", even, context.spread), g("Mul", attention, context.shared))
    return g("Mul", g("Add", terms, g("Mul", shares, mean)), context.gain)


def _over_rivals(g: Graph, effect: str, total: str, bias: str) -> str:
    logits = g("Add", total, bias)
    scale = g("Sub", 1.0, g("Div", 1.0, g.to_float(g("Shape", bias))))  # 1 - 1 / classes
    p = g("Softmax", logits)  # [W, 1, C]
    leads = g.to_float(g("Greater", p, 0.5))
    others = g("Softmax", g("Sub", logits, g("Mul", leads, EXCLUDED)))
    # [W, T, 2] by [W, 2, C] takes from each class the one of the two means that is its own.
    means = g("MatMul", effect, g("Transpose", g("Concat", others, p, axis=1), perm=[0, 2, 1]))
    follows = g("Sub", 1.0, leads)
    rivals = g("MatMul", means, g("Concat", leads, follows, axis=1))
    divisor = g("Sub", 1.0, g("Mul", p, follows))
    return g("Mul", g("Sub", effect, rivals), g("Div", scale, divisor))


def _adding_up_to(g: Graph, total: str, effect: str, attention: str) -> str:
    above = g("Add", g("Relu", effect), g("Mul", g("Abs", attention), FLOOR))
    below = g("Add", g("Relu", g("Neg", effect)), g("Mul", g("Abs", attention), FLOOR))
    up, down = (g("ReduceSum", side, [1]) for side in (above, below))
    root = g("Sqrt", g("Add", g("Mul", total, total), g("Mul", g("Mul", up, down), 4.0)))
    positive = g("Mul", above, g("Div", g("Add", root, total), g("Add", up, up)))
    return g(
        "Sub", positive, g("Mul", below, g("Div", g("Sub", root, total), g("Add", down, down)))
    )
