"""Training on a pretrained base: a linear probe first, and then its layers too."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from attnserve._runtime.card import BaseSource
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.device import mixed_precision
from attnserve.models._fit.linear import linear_probe, subword_path
from attnserve.models._fit.optimizer import Optimizer
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._fit.sharpness import fitted_sharpness, safe_sharpness, window_scores
from attnserve.models._fit.trainer import Given, Trainer
from attnserve.models._hyperparameters import OPENING, FineTuning
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.classifier import WindowBatch, joined
from attnserve.models._networks.contributions import effects
from attnserve.models._networks.heads import Attended
from attnserve.models._networks.prototypes import Centroids, Prototypes

_MAX_OCCLUDED_TEXTS, _OCCLUDED_TOKENS = 3, 5  # in a step, and of each text
_MAX_SHORTENED_TOKENS = 400  # in all their copies, so that long texts get fewer
_SHARPNESS_STEP = 0.25  # towards what suits each batch
# With only a name for each class, nothing shows what suits real texts. What suits the names makes
# them stake all on one word, which costs three points, and as many of what is taught later.
_SHARPNESS_FROM_NAMES = 1.0
_SHARPNESS_ROWS, _SHARPNESS_TOKENS = 200, 4000  # at most, to fit it on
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
        self.classifier = hparams.classifier_on(embedding := base.embedding.copy(), rows.heads)
        if hparams.tuned_layers < 1:
            layers = next(x for x in embedding.modules() if isinstance(x, nn.ModuleList))
            layers[math.ceil(hparams.tuned_layers * len(layers)) :].requires_grad_(False)
        self._optimizer = Optimizer(self.classifier.to(device), hparams, hparams.base_rate)
        self._linear = None
        if any(hparams.linear_shares):
            self._linear = subword_path(rows, self.batches, hparams.reach)
        classes = max(len(own.classes) for own in rows.answers)
        has_texts = len(rows.where(Role.LABELLED, Role.UNLABELLED)) > classes
        self._max_sharpness = np.inf if has_texts else _SHARPNESS_FROM_NAMES

    def loader(self, rows: Rows) -> SubwordLoader:
        return SubwordLoader(rows, self.vocabulary, self._device)

    def _training_loader(self, rows: Rows) -> SubwordLoader:
        return SubwordLoader(rows, self.vocabulary, self._device, self._hparams.reach and OPENING)

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        if self.epochs_done == 0:
            self._probe(on_tokens)
        self._steps = count()
        super().train_epoch(on_tokens)
        if self.epochs_done == self._hparams.epochs:
            self._fit_sharpness()
            # To 16 bits, so that the checkpoint and the model file are the same model.
            for parameter in self.classifier.embedding.parameters():
                parameter.data.copy_(parameter.half())

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        """A row that was labelled by its neighbours comes in only one of the epochs."""
        rows = np.arange(len(self._rows))
        its_turn = rows % self._hparams.epochs == self.epochs_done
        rows = rows[(self._rows.role != Role.UNLABELLED) | its_turn]
        return self.batches.shuffled(rows, self._hparams.batch_size, random)

    def _probe(self, on_tokens: Callable[[int], None]) -> None:
        """A random head's first gradients would undo what the base knows (Kumar et al., 2022)."""
        net, heads = self.classifier.eval(), list(self.classifier.each_head())

        def pooled(batch: WindowBatch) -> Tensor:
            on_tokens(0)
            # Before any step, attention is even in every head, so the first stands for all.
            even = net.attend(heads[0], net.encode(self._embed(batch), batch))
            return joined((even.pooled, even.weight[:, None]), batch)

        features = self.batches.each(pooled, net.encoder.output_size).numpy()
        for head, own in zip(heads, self._rows.by_question, strict=True):
            weight, bias = map(torch.tensor, linear_probe(features[own.known], own[own.known]))
            head.output.load_state_dict({"weight": weight, "bias": bias})

    @torch.no_grad()
    def _fit_sharpness(self) -> None:
        served, sample = self.served()[0], []
        for rows in self.batches.by_length(self._sharpness_rows(), 64):
            batch = self.batches.load(rows)
            with mixed_precision(self._device):
                x = served.embedding(**batch.inputs)
            sample.append((rows, served.encode(x, batch)))
        heads = zip(self.classifier.each_head(), served.each_head(), strict=True)
        for (head, as_served), own in zip(heads, self._rows.by_question, strict=True):
            if not head.multi_label:
                safe = safe_sharpness(served, as_served, own, sample)
                head.sharpness.fill_(min(safe, self._max_sharpness))

    def _sharpness_rows(self) -> Indices:
        """A sample of the texts that are like traffic, as class names are not."""
        rows = np.random.default_rng(0).permutation(
            self._rows.where(Role.LABELLED, Role.UNLABELLED)
        )
        sizes = self.batches.sizes[rows].clip(min=_SHARPNESS_TOKENS // _SHARPNESS_ROWS)
        return rows[: 1 + sizes.cumsum().searchsorted(_SHARPNESS_TOKENS)]

    def _prototypes(self) -> list[Prototypes]:
        samples = list(map(_class_samples, self._rows.by_question))
        sampled = np.unique(np.concatenate([some for own in samples for some in own]))
        loader, size = self._training_loader(self._rows[sampled]), self._hparams.embedding_size
        vectors = loader.each(lambda batch: batch.directions(self._embed(batch)), size)

        def centroids(members: list[Indices]) -> Prototypes:
            own = np.unique(np.concatenate(members))
            places = [torch.from_numpy(own.searchsorted(some)) for some in members]
            return Centroids.of(vectors[sampled.searchsorted(own)], places)

        return list(map(centroids, samples))

    def _embed(self, batch: WindowBatch) -> Tensor:
        with mixed_precision(self._device):
            x: Tensor = self.classifier.embedding(**batch.inputs)
        return x

    def _backward(
        self, batch: Indices, texts: list[Tokens], targets: list[Given], progress: float
    ) -> None:
        net, hparams, windows = self.classifier, self._hparams, self.batches.batch_of(texts)
        net.embedding.train(hparams.base_dropout)
        encoded, heads = net.encode(self._embed(windows), windows), list(net.each_head())
        even = [net.attend(head, encoded, by_evidence=False) for head in heads]
        for head, own in zip(heads, even, strict=True):
            if not head.multi_label:
                own = net.attend(head, encoded, False, fading=False) if hparams.reach else own
                fitted = min(fitted_sharpness(window_scores(head, own)), self._max_sharpness)
                head.sharpness.lerp_(
                    head.sharpness.new_tensor(fitted), _SHARPNESS_STEP * (fitted > 0)
                )

        def loss_of(attended: list[Attended]) -> Tensor:
            logits = [joined(head(own), windows) for head, own in zip(heads, attended, strict=True)]
            return self._loss(logits, targets, hparams)

        is_sharp = any(head.sharpness for head in heads)
        sharp = [net.attend(head, encoded) for head in heads] if is_sharp else even
        loss = loss_of(sharp).lerp(loss_of(even), hparams.even_share) if is_sharp else loss_of(even)
        if next(self._steps) % hparams.occlusion_every == 0:
            weight = hparams.occlusion_weight * hparams.occlusion_every
            loss += weight * self._occlusion_loss(texts, windows, sharp)
        torch.autograd.backward(loss)

    def _occlusion_loss(
        self, texts: list[Tokens], windows: WindowBatch, attended: list[Attended]
    ) -> Tensor:
        """1 - the cosine of some tokens' estimated effects on all logits, and their measured ones.

        A transformer spreads what one word says over the states of all. Contributions would still
        add up, but point to the wrong words. Both sides have a gradient, so the network also learns
        to be moved by no word that it does not show.
        """
        net = self.classifier
        # Each text by its first window. One token cannot be left out.
        first = windows.membership.int().argmax(1)
        sizes = windows.mask[first].sum(1).tolist()
        chosen = [text for text, size in enumerate(sizes) if size > 1][: -(-len(texts) // 6)]
        pairs = [
            (text, place)
            for text in chosen[:_MAX_OCCLUDED_TEXTS]
            for place in torch.randperm(sizes[text])[:_OCCLUDED_TOKENS].tolist()
        ][: max(2, _MAX_SHORTENED_TOKENS // max(sizes))]
        if not pairs:
            return torch.zeros(())
        net.embedding.eval()
        shortened = self.batches.batch_of([texts[i].part(0, sizes[i]).without(p) for i, p in pairs])
        owners, places = torch.tensor(pairs).T
        without, losses = net.logits(self._embed(shortened), shortened), []
        for head, own, logits in zip(net.each_head(), attended, without, strict=True):
            terms = head.terms(own, head.centred(head.output.weight.T))
            measured = terms.total[first[owners], 0] - head.centred(logits - head.output.bias)
            estimated = effects(*terms[:2], windows.mask, self._hparams.context)[
                first[owners], places
            ]
            losses.append(
                1 - functional.cosine_similarity(estimated.flatten(), measured.flatten(), 0)
            )
        return torch.stack(losses).sum()


def _class_samples(rows: Rows) -> list[Indices]:
    """Some rows of each class. Not texts without labels, which may be off-topic."""
    usable = rows.where(Role.LABELLED, Role.CLASS_NAME)
    usable = usable[rows.known[usable] & ~rows.off_topic[usable]]
    members, in_scope = defaultdict[int, list[int]](list), rows[usable].in_scope()
    for place in np.random.default_rng(0).permutation(len(usable)).tolist():
        for label in in_scope.classes_of(place).tolist():
            members[label].append(usable[place])
    enough = max(_ROWS_A_CENTROID, _ROWS_FOR_THE_SUBSPACE // max(1, len(members)))
    return [np.array(some[:enough]) for some in members.values()]
