"""Contributions as ONNX nodes. `models/_networks/contributions.py` has their equations."""

from functools import partial, reduce
from typing import NamedTuple

from attnserve.export._builder import Graph
from attnserve.models._networks.contributions import EXCLUDED, FLOOR, Context
from attnserve.models._networks.heads import Head


class TermNodes(NamedTuple):
    """As in `Terms`, after the calibration."""

    attention: str  # [W, T, 1 or C]
    evidence: str  # [W, T, C]


def contribution_nodes(
    g: Graph,
    head: Head,
    context: Context | None,
    terms: list[TermNodes],
    direct: str | None,
    mask: str,
    total: str,
    bias: str,
) -> str:
    """The split [W, T, C] of `total`, which is the logits without their bias [W, 1, C].

    That is the sum over the tokens of all `terms`, and of any `direct` part [W, T, C]. The last
    term's attention is the one that is shown.
    """
    has_context, parts = context not in (None, Context()), []
    for attention, evidence in terms:
        own = g("Mul", attention, evidence)
        if context and has_context:
            own = _effects(g, own, attention, evidence, mask, context)
        parts.append(own)
    effect = reduce(partial(g, "Add"), [*parts, direct] if direct else parts)
    # With two classes and no context, each term already is the effect on the log-odds. A base
    # can afford the step all the same, and may be taught a third class.
    has_rivals = not head.multi_label and (head.labels > 2 or has_context)
    if context is None or not (has_context or has_rivals):
        return effect
    effect = _over_rivals(g, effect, total, bias) if has_rivals else effect
    return _adding_up_to(g, total, effect, terms[-1].attention)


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
