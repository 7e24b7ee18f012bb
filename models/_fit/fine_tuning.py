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
from attnserve.models._fit.linear import linear_probe, subword_path
from attnserve.models._fit.optimizer import Optimizer
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._fit.sharpness import fitted_sharpness, window_scores
from attnserve.models._fit.trainer import Trainer
from attnserve.models._hyperparameters import OPENING, FineTuning
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.classifier import Terms, WindowBatch, joined
from attnserve.models._networks.contributions import effects
from attnserve.models._networks.prototypes import Centroids, Prototypes

_MAX_OCCLUDED_TEXTS, _OCCLUDED_TOKENS = 3, 5  # in a step, and of each text
_MAX_SHORTENED_TOKENS = 400  # in all their copies, so that long texts get fewer
_SHARPNESS_STEP = 0.25  # towards what suits each batch
_SHARPNESS_ROWS, _SHARPNESS_TOKENS = 200, 4000  # at most, to fit it on
_MAX_LOST_ROWS = 0.02  # the share of those that sharper attention may turn wrong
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
        self._linear = None
        if hparams.linear_share:
            self._linear = subword_path(rows, self.batches, hparams.reach)

    def loader(self, rows: Rows) -> SubwordLoader:
        return SubwordLoader(rows, self.vocabulary, self._device)

    def _training_loader(self, rows: Rows) -> SubwordLoader:
        return SubwordLoader(rows, self.vocabulary, self._device, self._hparams.reach and OPENING)

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        if self.epochs_done == 0:
            self._probe(on_tokens)
        super().train_epoch(on_tokens)
        if self.epochs_done == self._hparams.epochs:
            if not self._hparams.multi_label:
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

        def pooled(batch: WindowBatch) -> Tensor:
            on_tokens(0)
            return joined(self.classifier.eval().encode(self._embed(batch), batch), batch)

        features = self.batches.each(pooled, self.classifier.encoder.output_size)
        weight, bias = map(torch.tensor, linear_probe(features.numpy(), self._rows))
        self.classifier.head.load_state_dict({"weight": weight, "bias": bias})

    @torch.no_grad()
    def _fit_sharpness(self) -> None:
        """Less than is wanted, if that loses rows: some classes rest on several weak words."""
        served, sample, windows = self.served(), [], []
        for rows in self.batches.by_length(self._sharpness_rows(), 64):
            batch = self.batches.load(rows)
            x = served.embedding(**batch.inputs)
            sample.append((x, batch, torch.as_tensor(self._rows.truth[rows], device=self._device)))
            windows += window_scores(served, served.encoder(x, batch.mask), batch.mask)

        def accuracy(sharpness: float) -> float:
            served.sharpness.fill_(sharpness)
            right = [served.logits(x, batch).argmax(1) == truth for x, batch, truth in sample]
            return float(torch.cat(right).float().mean())

        wanted, least = fitted_sharpness(windows), accuracy(0) - _MAX_LOST_ROWS
        tried = (wanted * share for share in (1, 0.75, 0.5, 0.25))
        self.classifier.sharpness.fill_(next((x for x in tried if accuracy(x) >= least), 0.0))

    def _sharpness_rows(self) -> Indices:
        """A sample of the texts that are like traffic, as class names are not."""
        rows = np.random.default_rng(0).permutation(
            self._rows.where(Role.LABELLED, Role.UNLABELLED)
        )
        sizes = self.batches.sizes[rows].clip(min=_SHARPNESS_TOKENS // _SHARPNESS_ROWS)
        return rows[: 1 + sizes.cumsum().searchsorted(_SHARPNESS_TOKENS)]

    def _prototypes(self) -> Prototypes:
        # Not texts without labels, which may be off-topic.
        rows = self._rows.having(Role.LABELLED, Role.CLASS_NAME).in_scope()
        members = defaultdict[int, list[int]](list)
        for row in np.random.default_rng(0).permutation(len(rows)).tolist():
            for label in rows.classes_of(row).tolist():
                members[label].append(row)
        enough = max(_ROWS_A_CENTROID, _ROWS_FOR_THE_SUBSPACE // len(members))
        samples = [some[:enough] for some in members.values()]
        sampled = np.unique(np.concatenate(samples))
        loader, size = self._training_loader(rows[sampled]), self._hparams.embedding_size
        vectors = loader.each(lambda batch: batch.directions(self._embed(batch)), size)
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
        x, net, hparams = self._embed(windows), self.classifier, self._hparams
        even = net.encode(x, windows, by_evidence=False)
        if not hparams.multi_label:
            own = net.encoder(x, windows.mask) if hparams.reach else even
            fitted = fitted_sharpness(window_scores(net, own, windows.mask))
            net.sharpness.lerp_(torch.tensor(fitted).to(x), _SHARPNESS_STEP if fitted else 0)
        encoded = net.encode(x, windows) if net.sharpness else even
        loss = self._loss(net.classify(encoded, windows), targets, hparams)
        if encoded is not even:
            with_even = self._loss(net.classify(even, windows), targets, hparams)
            loss = loss.lerp(with_even, hparams.even_share)
        terms = net.terms(encoded, windows.mask)
        loss += hparams.occlusion_weight * self._occlusion_loss(texts, windows, terms)
        torch.autograd.backward(loss)

    def _occlusion_loss(self, texts: list[Tokens], windows: WindowBatch, terms: Terms) -> Tensor:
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
        without = net.explained(net.logits(self._embed(shortened), shortened) - net.head.bias)
        measured = terms.total[first[owners], 0] - without
        estimated = effects(*terms, windows.mask, self._hparams.context)[first[owners], places]
        return 1 - functional.cosine_similarity(estimated.flatten(), measured.flatten(), dim=0)
