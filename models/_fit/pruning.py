"""A base with fewer feed-forward neurons, which are two thirds of its products.

One task's texts use few of them. In each layer, with h the neurons' values on those texts and W
their outgoing weights, a greedy search picks the neurons from which W h is best predicted. Their
new outgoing weights are that ridge regression. The result is an ordinary, narrower transformer.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve.models._fit.device import mixed_precision
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.classifier import WindowBatch

# The kinds of transformer that have plain feed-forward layers, and their setting for its width.
_WIDTH_SETTINGS = dict.fromkeys(
    ("bert", "camembert", "electra", "mpnet", "roberta", "xlm-roberta"), "intermediate_size"
) | {"distilbert": "hidden_dim"}
_BLOCK = 256
_RIDGE = 0.01  # of a neuron's mean variance
# Each text is also read with this share of random subwords. That keeps more of what the base knows
# of other texts, such as off-topic ones and classes that are taught later.
_RANDOM_SUBWORDS = 0.25


class _FeedForward(NamedTuple):
    up: nn.Linear
    down: nn.Linear
    norm: nn.LayerNorm  # which follows


def _feed_forwards(embedding: BaseEmbedding) -> list[_FeedForward]:
    modules = embedding.transformer.modules()
    parts = [x for x in modules if isinstance(x, nn.Linear | nn.LayerNorm)]
    return [
        _FeedForward(up, down, norm)
        for up, down, norm in zip(parts, parts[1:], parts[2:], strict=False)
        if isinstance(up, nn.Linear) and isinstance(down, nn.Linear)
        if isinstance(norm, nn.LayerNorm) and down.in_features > down.out_features
    ]


def neurons_of(embedding: BaseEmbedding) -> int:
    """In each layer; or 0 if this kind of transformer cannot be pruned."""
    is_known = embedding.transformer.config.model_type in _WIDTH_SETTINGS
    return layers[0].up.out_features if is_known and (layers := _feed_forwards(embedding)) else 0


class Pruner:
    @torch.no_grad()
    def __init__(
        self, embedding: BaseEmbedding, batches: Iterable[WindowBatch], device: str
    ) -> None:
        """`batches` are of the task's texts."""
        self._embedding, size = embedding, neurons_of(embedding) + 1
        layers = _feed_forwards(embedding)
        # Each layer's sum of [h, 1] [h, 1]^T, which holds the count and the sum of h too.
        self._moments = torch.zeros(len(layers), size, size, device=device)
        random = torch.Generator().manual_seed(0)

        def add(moments: Tensor, _: nn.Module, inputs: tuple[Tensor]) -> None:
            h = functional.pad(inputs[0][mask[:, 0].bool()].float(), (0, 1), value=1.0)
            # Only the upper triangle, in blocks, which is little over half the work.
            for start in range(0, size, _BLOCK):
                block = slice(start, start + _BLOCK)
                moments[block, start:].addmm_(h[:, block].T, h[:, start:])

        with ExitStack() as undo:
            undo.callback(embedding.cpu)
            embedding.eval().to(device)
            for layer, moments in zip(layers, self._moments, strict=True):
                undo.enter_context(layer.down.register_forward_pre_hook(partial(add, moments)))
            for batch in batches:
                subwords, mask = (batch.inputs[x][:, :1] for x in ("subwords", "subword_mask"))
                for read in (subwords, _noised(subwords, mask, len(embedding.levels), random)):
                    with mixed_precision(device):
                        embedding.states(read, mask)

    @torch.no_grad()
    def pruned(self, neurons: int) -> BaseEmbedding:
        """A copy, with so many in each layer."""
        embedding = self._embedding.copy()
        config = embedding.transformer.config
        setattr(config, _WIDTH_SETTINGS[config.model_type], neurons)
        for (up, down, norm), moments in zip(_feed_forwards(embedding), self._moments, strict=True):
            moments = (moments.triu() + moments.triu(1).T).cpu() / float(moments[-1, -1])
            mean = moments[-1, :-1]
            covariance = moments[:-1, :-1].addr(mean, mean, alpha=-1)
            covariance.diagonal().add_(_RIDGE * covariance.diagonal().mean() + 1e-12)
            with_output = covariance @ down.weight.T  # [neurons, D]
            # An error counts as much as the layer norm passes on.
            kept = _forward_selection(covariance, with_output * norm.weight, neurons)
            weight = torch.linalg.solve(covariance[kept][:, kept], with_output[kept]).T
            down.bias.add_(down.weight @ mean - weight @ mean[kept])
            down.weight, down.in_features = nn.Parameter(weight.contiguous()), neurons
            up.weight, up.bias = nn.Parameter(up.weight[kept]), nn.Parameter(up.bias[kept])
            up.out_features = neurons
        return embedding


def _noised(subwords: Tensor, mask: Tensor, vocabulary: int, random: torch.Generator) -> Tensor:
    """The first and the last of each text are markers, and stay."""
    is_inner = mask.roll(-1, -1).bool()
    is_inner[..., [0, -1]] = False
    is_drawn = torch.rand(subwords.shape, generator=random) < _RANDOM_SUBWORDS
    others = torch.randint(vocabulary, subwords.shape, generator=random)
    return others.to(subwords).where(is_drawn.to(mask.device) & is_inner, subwords)


def _forward_selection(covariance: Tensor, with_output: Tensor, count: int) -> Tensor:
    """Each time, it takes the neuron that explains most of what is still unexplained.

    What the chosen ones explain is taken out of the others by a pivoted Cholesky factorisation.
    """
    variances, with_output = covariance.diagonal().clone(), with_output.clone()
    factor = covariance.new_zeros(count, len(covariance))
    kept = torch.empty(count, dtype=torch.long)
    for step in range(count):
        gains = torch.linalg.vector_norm(with_output, dim=1).square() / variances
        kept[step] = best = gains.index_fill(0, kept[:step], -1).argmax()
        deviation = variances[best].sqrt()
        factor[step] = (covariance[best] - factor[:step, best] @ factor[:step]) / deviation
        with_output.addr_(factor[step], with_output[best] / deviation, alpha=-1)
        variances -= factor[step].square()
    return kept
