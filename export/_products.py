"""A transformer's products with its weights, which are most of its time.

Each stands in the file in every precision, under `If` nodes whose conditions are constants. ONNX
Runtime keeps one branch as it opens the file, so the choice costs nothing afterwards. As stored,
they choose float32, which suits any device.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import onnx
import torch
from torch import Tensor

from attnserve._runtime.model_file import switch_name
from attnserve.export._builder import CONTRIB, Graph

# Without VNNI, an x86 CPU adds two products of uint8 and int8 in 16 bits: 2 * 255 * 64 fits.
_WEIGHT_LEVELS, _INPUT_LEVELS = 64, 127
_SMALLEST_SCALE = 1e-12


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """[inputs, outputs] as int8 levels, and a scale for each output."""
    scales = weight.abs().amax(0).clamp(min=_SMALLEST_SCALE) / _WEIGHT_LEVELS
    return (weight / scales).round().to(torch.int8), scales


class Products:
    def __init__(self, g: Graph, int8: bool) -> None:
        self._g, self._float16 = g, g.constant(np.array(False), switch_name("float16"))
        self._int8 = g.constant(np.array(False), switch_name("int8")) if int8 else None
        self._constant = cache(lambda value, kind: g.constant(np.array(value, kind)))

    def __call__(self, x: str, weight: Tensor) -> str:
        """[rows, subwords, inputs] by [inputs, outputs]"""
        g = self._g
        if self._int8 is None:
            stored = g.compact(weight)
            return self._in_floats(x, lambda: stored)
        levels, scales = map(g.constant, _rounded(weight))
        return g.either(
            self._int8,
            lambda: self._in_int8(x, levels, scales),
            lambda: self._in_floats(x, lambda: g("Mul", g.to_float(levels), scales)),
        )

    def _in_int8(self, x: str, levels: str, scales: str) -> str:
        """With a scale for each subword. One for the batch would let its texts change each other.

        The runtime merges these first nodes for the products that share an `x`.
        """
        g, constant = self._g, self._constant
        top = g("ReduceMax", g("Abs", x), constant((-1,), np.int64))
        top = g("Add", top, constant(_SMALLEST_SCALE, np.float32))
        step, zero = constant(1 / _INPUT_LEVELS, np.float32), constant(128, np.uint8)
        own = g("QuantizeLinear", g("Div", x, top), step, zero)
        product = g("MatMulIntegerToFloat", own, levels, step, scales, zero, domain=CONTRIB)
        return g("Mul", product, top)

    def _in_floats(self, x: str, weight: Callable[[], str]) -> str:
        g = self._g

        def in_16_bits() -> str:
            halves = (g("Cast", part, to=onnx.TensorProto.FLOAT16) for part in (x, weight()))
            return g.to_float(g("MatMul", *halves))

        return g.either(self._float16, in_16_bits, lambda: g("MatMul", x, weight()))
