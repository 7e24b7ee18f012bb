"""Proof, on the user's own machine, that a device gives the CPU's answers."""

import numpy as np

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._text.windows import Window

_TOLERANCE, _LOOSE_TOLERANCE = 1e-3, 2e-2  # the second is for TF32 and float16


def _probes(reference: Predictor) -> list[Window]:
    """Unsorted lengths up to a whole window, of common words and one unknown."""
    random = np.random.default_rng(0)
    words = [*reference.builder.common_words(), "qzqing"]

    def probe(length: int) -> Window:
        drawn = [reference.windows(" ".join(random.choice(words, length)))[0] for _ in range(16)]
        return max(drawn, key=lambda window: _margin(reference, window))

    lengths = (3, 17, 1, 9, reference.window, 2, reference.window // 2 + 1, 30)
    return [probe(min(length, reference.window)) for length in lengths]


def _margin(reference: Predictor, window: Window) -> float:
    """How far mixed attention keeps from its threshold, across which rounding could move it."""
    if (threshold := reference.card.architecture.threshold) is None:
        return 0
    uncut = reference.session.run(
        ["uncut_enhancement", "uncut_reduction"], reference.inputs([window])
    )
    mu = threshold / len(window.tokens)
    return float(np.abs(np.array(uncut) / mu - 1).min())


def self_test(predictor: Predictor) -> float:
    """The largest gap between one batch, and the CPU's answers to each text alone."""
    on_a_cpu = Runtime("cpu", 1, int8=predictor.precision == "int8")
    reference, gaps = Predictor(predictor.content, predictor.source, on_a_cpu), []
    windows = _probes(reference)
    windows = windows if predictor.batching.pads else [windows[1]] * 3
    for window, output in zip(windows, predictor.run_batch(windows), strict=True):
        [expected], real = reference.run_batch([window]), slice(len(window.tokens))
        best = expected.logits[predictor.card.columns[0]].argmax()
        pairs = (
            [np.r_[x.logits, x.weights, x.signals] for x in (output, expected)],
            (output.attention[real], expected.attention[real]),
            # Only these, since the split for a class that no token moves magnifies any rounding.
            [x.contributions[real, best] for x in (output, expected)],
        )
        gaps += [np.max(np.abs(got - want) / np.maximum(1, np.abs(want))) for got, want in pairs]
    loose = predictor.runtime.tf32 or predictor.precision == "float16"
    gap, tolerance = float(np.max(gaps)), _LOOSE_TOLERANCE if loose else _TOLERANCE
    fix = "Leave out --tf32 and --precision, or use" if loose else "Use"
    if not gap <= tolerance:  # also true of NaN
        raise AttnserveError(
            f"The self-test failed: on {predictor.device}, the answers of {predictor.name} differ "
            f"from the CPU's by {gap:.2g} (allowed: {tolerance:g}). {fix} --device cpu, and "
            "report this with the output of `attnserve doctor`.",
            "self_test",
        )
    return gap
