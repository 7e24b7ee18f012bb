"""The one table of encoders. All that differs between them is found from here.

`export/_encoders.py` registers each module's ONNX graph under its class.
"""

from collections.abc import Callable
from typing import NamedTuple

from attnserve.models._networks.encoder import Encoder
from attnserve.models._networks.mixed_attention import MixedAttention
from attnserve.models._networks.textrnn_att import TextRNNAtt


class EncoderKind(NamedTuple):
    module: Callable[..., Encoder]
    options: tuple[str, ...]  # the hyperparameters that the module takes, beyond its two sizes
    window: int  # in tokens
    hidden_size_for_much_text: int
    # Over a base's states. None: as large as those, for values that must lose nothing of them.
    hidden_size_on_a_base: int | None
    # The share of a batch whose answers rounding may move beyond the export's tolerance.
    stray_share: float = 0.0


ARCHITECTURES = {
    "textrnn-att": EncoderKind(
        TextRNNAtt,
        ("cell", "layers", "bidirectional"),
        window=256,
        hidden_size_for_much_text=64,
        hidden_size_on_a_base=32,
    ),
    # Its cost is quadratic in the window. Its threshold is a step, so rounding can move an entry
    # across it; a fault in the graph would show in most texts of a batch, not in a stray one.
    "mixed-attention": EncoderKind(
        MixedAttention,
        ("threshold",),
        window=64,
        hidden_size_for_much_text=32,
        hidden_size_on_a_base=None,
        stray_share=0.1,
    ),
}
