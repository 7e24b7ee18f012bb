"""A transformer's products with its weights, which are most of its time.

Each stands in the file in every precision, under `If` nodes whose conditions are constants. ONNX
Runtime keeps one branch as it opens the file, so the choice costs nothing afterwards. As stored,
they choose float32, which suits any device.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal

import numpy as np
import onnx
import torch
from torch import Tensor

from attnserve._runtime.model_file import switch_name
from attnserve.export._builder import CONTRIB, Graph

# Inputs are rounded within fixed ranges where those are known, which is faster by a seventh; or
# within each subword's own, which is more exact.
Rounding = Literal["fixed", "by subword"]

# Without VNNI, an x86 CPU adds two products of uint8 and int8 in 16 bits: 2 * 255 * 64 fits.
_WEIGHT_LEVELS, _INPUT_LEVELS = 64, 127
_SMALLEST_SCALE = 1e-12


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor]:
    """[inputs, outputs] as int8 levels, and a scale for each output."""
    scales = weight.abs().amax(0).clamp(min=_SMALLEST_SCALE) / _WEIGHT_LEVELS
    return (weight / scales).round().to(torch.int8), scales


class Products:
    def __init__(self, g: Graph, rounding: Rounding | None) -> None:
        self._g, self._float16 = g, g.constant(np.array(False), switch_name("float16"))
        self._int8 = g.constant(np.array(False), switch_name("int8")) if rounding else None
        self._is_fixed = rounding == "fixed"
        self._scaled: dict[str, str] = {}
        self._constant = cache(lambda value, kind: g.constant(np.array(value, kind)))

    def __call__(self, x: str, weight: Tensor, bias: Tensor, ranges: Tensor | None) -> str:
        """[rows, subwords, inputs] by [inputs, outputs]. `ranges` bound the inputs, if known."""
        g, added = self._g, self._g.constant(bias)
        if self._int8 is None:
            stored = g.compact(weight)
            return g("Add", self._in_floats(x, lambda: stored), added)
        if ranges is not None:
            if x not in self._scaled:  # a layer's queries, keys and values share theirs
                self._scaled[x] = g("Mul", x, 1 / ranges)
            x, weight = self._scaled[x], weight * ranges[:, None]
        levels, scales = map(g.constant, _rounded(weight))

        def in_int8() -> str:
            if ranges is not None and self._is_fixed:
                return self._in_int8(x, levels, scales, added)
            # One range for the batch would let its texts change each other.
            top = g("ReduceMax", g("Abs", x), self._constant((-1,), np.int64))
            top = g("Add", top, self._constant(_SMALLEST_SCALE, np.float32))
            return g("Add", g("Mul", self._in_int8(g("Div", x, top), levels, scales), top), added)

        def restored() -> str:
            return g("Mul", g.to_float(levels), scales)

        return self.on_a_cpu(in_int8, lambda: g("Add", self._in_floats(x, restored), added))

    def on_a_cpu(self, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Only a CPU is given int8."""
        assert self._int8
        return self._g.either(self._int8, then, otherwise)

    def _in_int8(self, x: str, levels: str, scales: str, bias: str = "") -> str:
        """`x` is from -1 to 1. The runtime rounds it once for all the products that share it."""
        g, constant = self._g, self._constant
        step, zero = constant(1 / _INPUT_LEVELS, np.float32), constant(128, np.uint8)
        own = g("QuantizeLinear", x, step, zero)
        return g("MatMulIntegerToFloat", own, levels, step, scales, zero, "", bias, domain=CONTRIB)

    def _in_floats(self, x: str, weight: Callable[[], str]) -> str:
        g = self._g

        def in_16_bits() -> str:
            halves = (g("Cast", part, to=onnx.TensorProto.FLOAT16) for part in (x, weight()))
            return g.to_float(g("MatMul", *halves))

        return g.either(self._float16, in_16_bits, lambda: g("MatMul", x, weight()))
