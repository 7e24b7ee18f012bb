"""Training on a pretrained base: a linear probe first, and then every weight but the table."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor
from torch.nn import functional

from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens
from attnserve.models._hyperparameters import FineTuning
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._networks.prototypes import Centroids, Prototypes
from attnserve.models._training.batches import SubwordLoader
from attnserve.models._training.corpus import Indices
from attnserve.models._training.device import mixed_precision, seed_device
from attnserve.models._training.linear_probe import fit_linear_probe
from attnserve.models._training.occlusion_loss import occlusion_loss
from attnserve.models._training.optimizer import Optimizer
from attnserve.models._training.trainer import Task, Trainer

_WORD_BREAK = regex.compile(r"[_./\-\s]+|(?<=\p{Ll})(?=\p{Lu})")
_WORD = regex.compile(r"\p{L}{3}|\p{Lo}")
_MOST_OCCLUDED = 4  # texts in a step
_ROWS_A_CENTROID = 64


@dataclass(frozen=True)
class Base:
    embedding: BaseEmbedding
    inputs: SubwordInputs
    facts: dict[str, Any]  # for the model's card


def class_names(labels: Sequence[str]) -> dict[int, str]:
    """Those that are words, as texts: a base knows what "card_arrival" means."""
    names = (_WORD_BREAK.sub(" ", label).strip() for label in labels)
    return {index: name for index, name in enumerate(names) if _WORD.search(name)}


class FineTuner(Trainer):
    # The rates fall to 0, and few held-out rows would choose an earlier epoch by chance.
    chooses_epoch = False
    seconds_between_saves = 20.0  # its state has hundreds of MB

    def __init__(
        self, base: Base, texts: Sequence[str], task: Task, rows: Indices, held_out: Indices
    ) -> None:
        hparams = task.hparams
        assert isinstance(hparams, FineTuning)
        self.vocabulary, self._dropout = base.inputs, hparams.base_dropout
        self._occlusion_weight = hparams.occlusion_weight
        seed_device(task.device, hparams.seed)
        classifier = hparams.classifier_on(copy.deepcopy(base.embedding), task.classes)
        classifier.encoder.start_as_mean()
        classifier.to(task.device)
        optimizer = Optimizer(classifier, hparams, hparams.base_rate)
        batches = SubwordLoader(texts, task.corpus.lengths, base.inputs, task.device)
        super().__init__(task, rows, held_out, classifier, optimizer, batches)

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        if self.epochs_done == 0:
            self._probe(on_tokens)
        super().train_epoch(on_tokens)
        if self.epochs_done == self._task.hparams.epochs:
            self._round_as_stored()

    def _probe(self, on_tokens: Callable[[int], None]) -> None:
        self.classifier.eval()
        groups, features = self.batches.by_length(self._rows, 64), []
        with torch.no_grad():
            for texts in groups:
                batch = self.batches.load(texts)
                features.append(self.classifier.pooled(self._embed(batch), batch).cpu())
                on_tokens(0)
        labels = self._task.labels[np.concatenate(groups)]
        weight, bias = fit_linear_probe(torch.cat(features), labels, self._task.classes)
        self.classifier.head.load_state_dict({"weight": weight, "bias": bias})

    def _prototypes(self, rows: Indices) -> Prototypes:
        members: defaultdict[int, list[int]] = defaultdict(list)
        for row in np.random.default_rng(0).permutation(rows).tolist():
            for label in self._task.classes_of(row).tolist():
                members[label].append(row)
        samples = [some[:_ROWS_A_CENTROID] for some in members.values()]
        sampled = np.unique(np.concatenate(samples))

        def direction(batch: WindowBatch) -> Tensor:
            return functional.normalize(batch.membership.float() @ self._embed(batch).sum(1))

        vectors = self._each(sampled, direction, self._hparams.embedding_size)
        return Centroids.of(vectors, [torch.from_numpy(sampled.searchsorted(s)) for s in samples])

    def _embed(self, batch: WindowBatch) -> Tensor:
        with mixed_precision(self._task.device):
            x: Tensor = self.classifier.embedding(**batch.inputs)
        return x

    def _backward(
        self, rows: Indices, texts: list[Tokens], labels: Tensor, progress: float
    ) -> None:
        self.classifier.embedding.train(self._dropout)
        batch = self.batches.batch_of(texts)
        x = self._embed(batch)
        loss = self._loss(self.classifier.logits(x, batch), labels, self._hparams)
        # A quarter of the batch's texts, each by its first window. One token cannot be left out.
        windows = batch.membership.int().argmax(1)
        sizes = batch.mask[windows].sum(1)
        eligible = sizes > 1
        if labels.ndim > 1:  # one of each text's labels, if it has any
            eligible, labels = (
                eligible & labels.any(1),
                (labels * torch.rand(labels.shape).to(x)).argmax(1),
            )
        chosen = eligible.nonzero().flatten()[: min(_MOST_OCCLUDED, -(-len(texts) // 4))]
        if len(chosen):
            windows, labels = windows[chosen], labels[chosen]
            parts = [texts[i].part(0, int(sizes[i])) for i in chosen.tolist()]
            evidence = self.classifier.contributions(x[windows], batch.mask[windows], labels)
            self.classifier.embedding.eval()
            loss += self._occlusion_weight * occlusion_loss(parts, evidence, labels, self._logits)
        torch.autograd.backward(loss)

    def _logits(self, texts: list[Tokens]) -> Tensor:
        batch = self.batches.batch_of(texts)
        return self.classifier.explained(self.classifier.logits(self._embed(batch), batch))

    @torch.no_grad()
    def _round_as_stored(self) -> None:
        """To 16 bits, so that the checkpoint and the model file are the same model."""
        for parameter in self.classifier.embedding.parameters():
            parameter.copy_(parameter.half())
