"""Contributions as ONNX nodes. `models/_networks/contributions.py` has their equations."""

from torch import Tensor

from attnserve._runtime.predictor import EXPLAIN
from attnserve.export._builder import Graph
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.contributions import EXCLUDED, FLOOR, Context


def contribution_nodes(
    g: Graph, net: Classifier, attention: str, evidence: str, mask: str, bias: Tensor
) -> tuple[str, str]:
    """The logits without their bias [W, 1, C], and their split over the tokens [W, T, C]."""
    terms = g("Mul", attention, evidence)
    total = g("ReduceSum", terms, [1])
    # With two classes and no context, each term already is the effect on the log-odds.
    has_rivals = not net.multi_label and len(bias) > 2
    if net.context is None or (net.context == Context() and not has_rivals):
        return total, terms

    def split(context: Context = net.context) -> str:
        effect = terms
        if context != Context():
            effect = _effects(g, terms, attention, evidence, mask, context)
        if has_rivals:
            effect = _over_rivals(g, effect, g("Add", total, bias), len(bias))
        return _adding_up_to(g, total, effect, attention)

    # ONNX Runtime runs every node, whichever outputs are fetched.
    return total, g.either(g.flag(EXPLAIN), split, lambda: g("Identity", total))


def _effects(
    g: Graph, terms: str, attention: str, evidence: str, mask: str, context: Context
) -> str:
    even = g("Unsqueeze", g("Div", mask, g("ReduceSum", mask, [1])), [2])
    mean = g("ReduceSum", g("Mul", even, evidence), [1])
    shares = g("Sub", g("Mul", even, context.spread), g("Mul", attention, context.shared))
    return g("Mul", g("Add", terms, g("Mul", shares, mean)), context.gain)


def _over_rivals(g: Graph, effect: str, logits: str, classes: int) -> str:
    p = g("Softmax", logits)  # [W, 1, C]
    leads = g.to_float(g("Greater", p, 0.5))
    others = g("Softmax", g("Sub", logits, g("Mul", leads, EXCLUDED)))
    # [W, T, 2] by [W, 2, C] takes from each class the one of the two means that is its own.
    means = g("MatMul", effect, g("Transpose", g("Concat", others, p, axis=1), perm=[0, 2, 1]))
    follows = g("Sub", 1.0, leads)
    rivals = g("MatMul", means, g("Concat", leads, follows, axis=1))
    divisor = g("Sub", 1.0, g("Mul", p, follows))
    return g("Mul", g("Sub", effect, rivals), g("Div", 1 - 1 / classes, divisor))


def _adding_up_to(g: Graph, total: str, effect: str, attention: str) -> str:
    above = g("Add", g("Relu", effect), g("Mul", g("Abs", attention), FLOOR))
    below = g("Add", g("Relu", g("Neg", effect)), g("Mul", g("Abs", attention), FLOOR))
    up, down = (g("ReduceSum", side, [1]) for side in (above, below))
    root = g("Sqrt", g("Add", g("Mul", total, total), g("Mul", g("Mul", up, down), 4.0)))
    positive = g("Mul", above, g("Div", g("Add", root, total), g("Add", up, up)))
    return g(
        "Sub", positive, g("Mul", below, g("Div", g("Sub", root, total), g("Add", down, down)))
    )
