"""Training on a pretrained base: a linear probe first, and then every weight but the table."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from attnserve._runtime.card import BaseSource
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.device import mixed_precision
from attnserve.models._fit.linear import linear_probe
from attnserve.models._fit.optimizer import Optimizer
from attnserve.models._fit.rows import Indices, Rows
from attnserve.models._fit.trainer import Trainer
from attnserve.models._hyperparameters import FineTuning
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._networks.prototypes import Centroids, Prototypes

_MAX_OCCLUDED_TEXTS, _OCCLUDED_TOKENS = 4, 6  # in a step, and of each text
_ROWS_A_CENTROID, _ROWS_FOR_THE_SUBSPACE = 64, 1024


class Base(NamedTuple):
    embedding: BaseEmbedding
    inputs: SubwordInputs
    source: BaseSource


class FineTuner(Trainer):
    vocabulary: SubwordInputs
    _hparams: FineTuning
    # The rates fall to 0, and few held-out rows would choose an earlier epoch by chance.
    chooses_epoch = False
    seconds_between_saves = 20.0  # its state has hundreds of MB

    def __init__(
        self, rows: Rows, held_out: Rows, hparams: FineTuning, device: str, base: Base
    ) -> None:
        self.vocabulary = base.inputs
        super().__init__(rows, held_out, hparams, device)
        self.classifier = hparams.classifier_on(copy.deepcopy(base.embedding), len(rows.classes))
        self.classifier.encoder.start_as_mean()
        self._optimizer = Optimizer(self.classifier.to(device), hparams, hparams.base_rate)

    def loader(self, rows: Rows) -> SubwordLoader:
        return SubwordLoader(rows, self.vocabulary, self._device)

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        if self.epochs_done == 0:
            self._probe(on_tokens)
        super().train_epoch(on_tokens)
        if self.epochs_done == self._hparams.epochs:
            # To 16 bits, so that the checkpoint and the model file are the same model.
            for parameter in self.classifier.embedding.parameters():
                parameter.data.copy_(parameter.half())

    def _probe(self, on_tokens: Callable[[int], None]) -> None:
        """A random head's first gradients would undo what the base knows (Kumar et al., 2022)."""

        def pooled(batch: WindowBatch) -> Tensor:
            on_tokens(0)
            return self.served().pooled(self._embed(batch), batch)

        features = self.batches.each(pooled, self.classifier.encoder.output_size)
        weight, bias = map(torch.tensor, linear_probe(features.numpy(), self._rows))
        self.classifier.head.load_state_dict({"weight": weight, "bias": bias})

    def _prototypes(self) -> Prototypes:
        rows, members = self._rows.in_scope(), defaultdict[int, list[int]](list)
        for row in np.random.default_rng(0).permutation(len(rows)).tolist():
            for label in rows.classes_of(row).tolist():
                members[label].append(row)
        enough = max(_ROWS_A_CENTROID, _ROWS_FOR_THE_SUBSPACE // len(members))
        samples = [some[:enough] for some in members.values()]
        sampled = np.unique(np.concatenate(samples))

        def direction(batch: WindowBatch) -> Tensor:
            return functional.normalize(batch.membership.float() @ self._embed(batch).sum(1))

        loader = self.loader(rows[sampled])
        vectors = loader.each(direction, self._hparams.embedding_size)
        return Centroids.of(vectors, [torch.from_numpy(sampled.searchsorted(s)) for s in samples])

    def _embed(self, batch: WindowBatch) -> Tensor:
        with mixed_precision(self._device):
            x: Tensor = self.classifier.embedding(**batch.inputs)
        return x

    def _backward(
        self, batch: Indices, texts: list[Tokens], targets: Tensor, progress: float
    ) -> None:
        self.classifier.embedding.train(self._hparams.base_dropout)
        windows = self.batches.batch_of(texts)
        x = self._embed(windows)
        loss = self._loss(self.classifier.logits(x, windows), targets, self._hparams)
        # A quarter of the batch's texts, each by its first window. One token cannot be left out.
        first = windows.membership.int().argmax(1)
        sizes = windows.mask[first].sum(1)
        eligible = ((sizes > 1) & targets.any(1)).nonzero().flatten()
        if len(chosen := eligible[: min(_MAX_OCCLUDED_TEXTS, -(-len(texts) // 4))]):
            labels = (targets * (1 + torch.rand(targets.shape).to(x))).argmax(1)[chosen]  # any one
            parts = [texts[i].part(0, int(sizes[i])) for i in chosen.tolist()]
            first = first[chosen]
            evidence = self.classifier.contributions(x[first], windows.mask[first], labels)
            loss += self._hparams.occlusion_weight * self._occlusion_loss(parts, evidence, labels)
        torch.autograd.backward(loss)

    def _occlusion_loss(self, texts: list[Tokens], contributions: Tensor, labels: Tensor) -> Tensor:
        """1 - the correlation of `contributions` [B, T] with the fall that leaving one out causes.

        A transformer spreads what one word says over the states of all. Contributions would still
        add up, but point to the wrong words.
        """
        self.classifier.embedding.eval()
        places = [torch.randperm(len(text.texts))[:_OCCLUDED_TOKENS].tolist() for text in texts]
        with torch.no_grad():
            shortened = [t.without(p) for t, some in zip(texts, places, strict=True) for p in some]
            batch = self.batches.batch_of(shortened)
            logits = self.classifier.explained(self.classifier.logits(self._embed(batch), batch))
        by_text = torch.split(logits, list(map(len, places)))
        falls = [-part[:, label] for part, label in zip(by_text, labels, strict=True)]
        claimed = [row[some] for row, some in zip(contributions, places, strict=True)]
        ours, theirs = (torch.cat([p - p.mean() for p in side]) for side in (claimed, falls))
        return 1 - functional.cosine_similarity(ours, theirs, dim=0)
