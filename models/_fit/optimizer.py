"""How gradients become updates."""

import torch
from torch import Tensor, nn

from attnserve.models._hyperparameters import FromScratch, Hyperparameters
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.embedding import TokenEmbedding

_WARM_UP = 0.1
_ATTENTION = {"query", "luong", "key"}  # the parts that decide where it goes


class Optimizer:
    """AdamW. `embedding_rate` is for the embedding's weights, which without it are left alone."""

    def __init__(
        self, classifier: Classifier, hparams: Hyperparameters, embedding_rate: float | None = None
    ) -> None:
        named = [*classifier.encoder.named_parameters(), *classifier.heads.named_parameters()]
        own = [parameter for _, parameter in named if parameter.requires_grad]
        # Attention that sharpens early fixes on a few words of each text, and overfits.
        attention = {p for name, p in named if _ATTENTION & set(name.split("."))}
        groups = [[p for p in own if (p in attention) == slow] for slow in (False, True)]
        self._rates = [hparams.learning_rate, hparams.attention_rate]
        if embedding_rate is not None:
            groups.append(list(classifier.embedding.parameters()))
            self._rates.append(embedding_rate)
            own += groups[-1]
        self._dense = own
        self._adam = torch.optim.AdamW([{"params": group} for group in groups], fused=True)

    @torch.no_grad()
    def step(self, progress: float) -> None:
        """`progress` runs from 0 to 1 over the training."""
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = _rate_schedule(progress) * rate
        nn.utils.clip_grad_norm_(self._dense, 1.0)
        self._adam.step()
        self._adam.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        state = self._adam.state_dict()["state"]
        return {f"{i}.{name}": value for i in state for name, value in state[i].items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            index, name = key.split(".")
            state.setdefault(int(index), {})[name] = value
        self._adam.load_state_dict(self._adam.state_dict() | {"state": state})


class TableOptimizer(Optimizer):
    """Also Adagrad, with one step size a row, for a network's own embedding table.

    A step touches only the rows that its batch used, so its cost does not grow with the table.
    Rare features keep long steps while common ones settle, much as IDF weighs them.
    """

    def __init__(self, classifier: Classifier, hparams: FromScratch) -> None:
        super().__init__(classifier, hparams)
        embedding = classifier.embedding
        assert isinstance(embedding, TokenEmbedding)
        self._table = embedding.table
        self._row_rates = self._table.new_full([len(self._table)], hparams.table_rate)
        self._row_rates[embedding.first_pair :] *= hparams.pair_rate_factor
        self._squares = self._table.new_zeros(len(self._table))

    @torch.no_grad()
    def step(self, progress: float) -> None:
        super().step(progress)
        assert self._table.grad is not None
        summed = self._table.grad.coalesce()
        rows, gradient = summed.indices()[0], summed.values()
        self._table.grad = None
        self._squares[rows] += gradient.square().sum(1)
        steps = (
            _rate_schedule(progress) * self._row_rates[rows] / (self._squares[rows] + 1e-16).sqrt()
        )
        self._table.index_add_(0, rows, -steps[:, None] * gradient)

    def tensors(self) -> dict[str, Tensor]:
        return {"squares": self._squares, **super().tensors()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self._squares.copy_(tensors.pop("squares"))
        super().restore(tensors)


def _rate_schedule(progress: float) -> float:
    """Rates rise, then fall to 0."""
    return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
