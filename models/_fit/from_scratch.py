"""Training a network with its own embedding table, against an adversary."""

import numpy as np
import torch

from attnserve._text.tokenizer import Tokens
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._fit.batches import TokenLoader
from attnserve.models._fit.linear import linear_path
from attnserve.models._fit.optimizer import TableOptimizer
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._fit.trainer import Given, Trainer
from attnserve.models._fit.vocabulary import build_vocabulary
from attnserve.models._fit.word_profiles import fit_word_profiles
from attnserve.models._hyperparameters import FromScratch
from attnserve.models._networks.embedding import TokenEmbedding
from attnserve.models._networks.prototypes import Prototypes

# The share of training over which the adversary grows to full strength. At full strength from
# the start it outweighs the small first embeddings, and nothing is learned.
_ADVERSARY_RAMP = 0.35
_PHRASE_PASSES = 3  # in each epoch, since long texts get few epochs
_MAX_DISTRACTORS = 12  # on each side of a text


class ScratchTrainer(Trainer):
    batches: TokenLoader
    vocabulary: Vocabulary
    _hparams: FromScratch

    def __init__(self, rows: Rows, held_out: Rows, hparams: FromScratch, device: str) -> None:
        self._whole = rows[rows.role != Role.SPAN]  # a span is no second text for a word to be in
        self.vocabulary = vocabulary = build_vocabulary(self._whole, hparams)
        super().__init__(rows, held_out, hparams, device)
        self.classifier = hparams.make_classifier(vocabulary, rows.heads).to(device)
        for index, head in enumerate(self.classifier.each_head()):
            if head.multi_label:  # most texts lack most labels, which need not be learned slowly
                given = torch.from_numpy(rows.about(index).having(Role.LABELLED).truth)
                head.output.bias.data.copy_(((given.sum(0) + 0.5) / (len(given) + 1)).logit())
        self._optimizer = TableOptimizer(self.classifier, hparams)
        self._linear = (
            linear_path(rows, vocabulary, hparams.window) if any(hparams.linear_shares) else None
        )
        # Half of the distractors are drawn as words occur, and half evenly, so mostly rare ones.
        counts = np.bincount(np.concatenate(self._whole.tokens))
        self._chances = (counts / counts.sum() + (counts > 0) / np.count_nonzero(counts)).cumsum()

    def loader(self, rows: Rows) -> TokenLoader:
        return TokenLoader(rows, self.vocabulary, self._hparams.window, self._device)

    def _prototypes(self) -> list[Prototypes]:
        each = (own[own.known].in_scope() for own in self._whole.by_question)
        return [fit_word_profiles(own, self.vocabulary) for own in each]

    def _recipe(self, batch: Indices) -> FromScratch:
        short = self._rows.lengths[batch[0]] <= self._hparams.phrase_length
        return self._hparams.for_phrases() if short else self._hparams

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        hparams, shuffled = self._hparams, self.batches.shuffled
        short = self._rows.lengths <= hparams.phrase_length
        batches = shuffled(np.flatnonzero(~short), hparams.batch_size, random)
        for _ in range(_PHRASE_PASSES):
            batches += shuffled(np.flatnonzero(short), hparams.for_phrases().batch_size, random)
        return [batches[index] for index in random.permutation(len(batches))]

    def _augmented(
        self, batch: Indices, targets: list[Given], random: np.random.Generator
    ) -> tuple[list[Tokens], list[Given]]:
        # All texts of a batch or none, so that the others need no more padding.
        if random.random() >= self._recipe(batch).distracted:
            return super()._augmented(batch, targets, random)
        return [self._among_distractors(row, random) for row in batch], targets

    def _among_distractors(self, row: int, random: np.random.Generator) -> Tokens:
        """Random words, which have as little to do with the text as a greeting and a signature."""
        before, after = random.integers(_MAX_DISTRACTORS + 1, size=2)
        draws = random.random(before + after) * self._chances[-1]
        words = self._chances.searchsorted(draws, "right")
        return self.batches.spelled(np.r_[words[:before], self._rows.tokens[row], words[before:]])

    def _backward(
        self, batch: Indices, texts: list[Tokens], targets: list[Given], progress: float
    ) -> None:
        """Gradients of the loss on the texts, plus the loss on their worst small perturbation."""
        recipe, embedding = self._recipe(batch), self.classifier.embedding
        windows = self.batches.batch_of(texts)
        assert isinstance(embedding, TokenEmbedding)
        embedding.feature_dropout = recipe.feature_dropout
        embedded = embedding(**windows.inputs)
        x = embedded.detach().requires_grad_()  # [W, T, E]; both passes share one look-up
        torch.autograd.backward(self._loss(self.classifier.logits(x, windows), targets, recipe))
        assert x.grad is not None
        if radius := recipe.adversarial_norm * min(1, progress / _ADVERSARY_RAMP):
            membership = windows.membership.float()
            text_norms = (membership @ x.grad.square().sum((1, 2))).sqrt() @ membership  # [W]
            nudge = x.grad * (radius / (text_norms + 1e-12))[:, None, None]
            nudged = self.classifier.logits(x + nudge, windows)
            torch.autograd.backward(self._loss(nudged, targets, recipe))
        embedded.backward(x.grad)
