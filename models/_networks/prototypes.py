"""What each class's texts look like, and a window's similarity to the nearest class.

A classifier only learns what tells its classes apart, and so is as sure of a text from elsewhere.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve.models._networks.base_embedding import SMALLEST_NORM

_DAMPED = 3  # directions, each down to the spread of the next widest


class Prototypes(nn.Module):
    """Called with a batch's inputs, their vectors [W, T, E] and mask [W, T]. -> [W]"""


class WordProfiles(Prototypes):
    """The cosine of TF-IDF vectors, over the root of the window's length.

    Row i is for the embedding table's row i, and the last is for all later ones.
    """

    levels: Tensor  # [rows, classes] int8
    scales: Tensor  # [rows]
    squared_idf: Tensor  # [rows]

    def __init__(self, levels: Tensor, scales: Tensor, squared_idf: Tensor) -> None:
        super().__init__()
        self.register_buffer("levels", levels)
        self.register_buffer("scales", scales)
        self.register_buffer("squared_idf", squared_idf)

    @classmethod
    def of(cls, centroids: Tensor, idf: Tensor) -> Self:
        profiles = centroids * idf[:, None]
        scales = profiles.abs().amax(1) / 127
        levels = (profiles / scales[:, None].clamp(min=1e-12)).round().to(torch.int8)
        return cls(levels, scales, idf.square())

    def forward(self, inputs: dict[str, Tensor], x: Tensor, mask: Tensor) -> Tensor:
        rows = inputs["words"].clamp(max=len(self.levels) - 1)
        products = (self.scales[rows][:, None] @ self.levels[rows].float()).amax((1, 2))
        return products / (self.squared_idf[rows].sum(1) * mask.sum(1)).sqrt()


class Centroids(Prototypes):
    """The cosine of mean vectors, with their widest directions damped.

    Fine-tuning for a few classes stretches the directions that part them, until any text lies near
    one class or another.
    """

    centroids: Tensor  # [classes, E] damped, and of length 1
    widest: Tensor  # [directions, E] orthogonal. Their squared lengths are the share taken off.

    def __init__(self, centroids: Tensor, widest: Tensor) -> None:
        super().__init__()
        self.register_buffer("centroids", centroids)
        self.register_buffer("widest", widest)

    @classmethod
    def of(cls, vectors: Tensor, members: list[Tensor]) -> Self:
        """From texts' vectors [texts, E], and for each class, the indices of its own."""
        variances, directions = torch.linalg.eigh(vectors.T.cov(correction=0))
        kept = (
            variances[-_DAMPED - 1].clamp(min=1e-4) / variances[-_DAMPED:].clamp(min=1e-4)
        ).sqrt()
        widest = (directions[:, -_DAMPED:] * (1 - kept).sqrt()).T.contiguous()
        means = torch.stack([vectors[own].mean(0) for own in members])
        return cls(_damped(means, widest), widest)

    def forward(self, inputs: dict[str, Tensor], x: Tensor, mask: Tensor) -> Tensor:
        return (_damped(x.sum(1), self.widest) @ self.centroids.T).amax(1)  # x is 0 on padding


def _damped(vectors: Tensor, widest: Tensor) -> Tensor:
    return functional.normalize(vectors - vectors @ widest.T @ widest, eps=SMALLEST_NORM)
