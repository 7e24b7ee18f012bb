"""What the training texts look like, and how like them a window is.

A classifier only learns what tells its classes apart, and so is as sure of a text from elsewhere.
"""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve.models._networks.base_embedding import SMALLEST_NORM

_DAMPED = 3  # directions, each down to the spread of the next widest
# With at most one direction for this many texts, each is a blend, and no text's own vector.
_MAX_DIRECTIONS, _TEXTS_A_DIRECTION = 64, 3


class Prototypes(nn.Module):
    """Called with a batch's inputs, their vectors [W, T, E] and mask [W, T]. -> signals [W]"""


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

    def forward(self, inputs: dict[str, Tensor], x: Tensor, mask: Tensor) -> dict[str, Tensor]:
        rows = inputs["words"].clamp(max=len(self.levels) - 1)
        products = (self.scales[rows][:, None] @ self.levels[rows].float()).amax((1, 2))
        return {"similarity": products / (self.squared_idf[rows].sum(1) * mask.sum(1)).sqrt()}


class Centroids(Prototypes):
    """Two signals from a window's mean vector v, of length 1:

        similarity = the highest cosine of v and a centroid, with the widest directions damped
        projection = sum over i of (u_i · v)² s_i / (s_i + mean(s))

    u_i are the texts' principal directions, and s_i their mean squares. Similarity notices a new
    class between the known ones. A broad class has no centre, and then projection tells more: it is
    the share of v that the training texts could have made.
    """

    centroids: Tensor  # [classes, E] damped, and of length 1
    widest: Tensor  # [directions, E] orthogonal. Their squared lengths are the share taken off.
    subspace: Tensor | None  # [directions, E] u, times the root of its weight

    def __init__(self, centroids: Tensor, widest: Tensor, subspace: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("centroids", centroids)
        self.register_buffer("widest", widest)
        self.register_buffer("subspace", subspace)

    @classmethod
    def of(cls, vectors: Tensor, members: list[Tensor]) -> Self:
        """From texts' vectors [texts, E], and for each class, the indices of its own."""
        # Fine-tuning stretches the directions that part the classes, until any text is near one.
        variances, directions = torch.linalg.eigh(vectors.T.cov(correction=0))
        kept = (
            variances[-_DAMPED - 1].clamp(min=1e-4) / variances[-_DAMPED:].clamp(min=1e-4)
        ).sqrt()
        widest = (directions[:, -_DAMPED:] * (1 - kept).sqrt()).T.contiguous()
        means = torch.stack([vectors[own].mean(0) for own in members])
        squares, principal = torch.linalg.eigh(vectors.T @ vectors)
        weights = (squares / (squares + squares.mean())).clamp(min=0)
        rank = min(_MAX_DIRECTIONS, max(1, len(vectors) // _TEXTS_A_DIRECTION))
        subspace = (principal * weights.sqrt())[:, -rank:].T.contiguous()
        return cls(_damped(means, widest), widest, subspace)

    def forward(self, inputs: dict[str, Tensor], x: Tensor, mask: Tensor) -> dict[str, Tensor]:
        # x is 0 on padding, and ends in any linear path.
        total = x.sum(1)[:, : self.centroids.shape[1]]
        signals = {"similarity": (_damped(total, self.widest) @ self.centroids.T).amax(1)}
        if self.subspace is not None:
            unit = functional.normalize(total, eps=SMALLEST_NORM)
            signals["projection"] = (unit @ self.subspace.T).square().sum(1)
        return signals


def _damped(vectors: Tensor, widest: Tensor) -> Tensor:
    return functional.normalize(vectors - vectors @ widest.T @ widest, eps=SMALLEST_NORM)
