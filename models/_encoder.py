"""What every encoder is, and returns."""

from typing import NamedTuple

from torch import Tensor, nn


class Reading(NamedTuple):
    """An encoder's view of W windows of up to T tokens."""

    attention: Tensor  # [W, T] sums to 1 over a window, and is 0 on padding
    values: Tensor  # [W, T, D] what is pooled
    weight: Tensor  # [W] the log of a window's claim on its text


class Encoder(nn.Module):
    """Called with vectors [W, T, E] and a mask [W, T], it returns a `Reading`."""

    size: int  # D
