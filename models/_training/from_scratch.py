"""Training a network with its own embedding table, against an adversary."""

import numpy as np
import torch
from torch import Tensor

from attnserve._text.tokenizer import Tokens
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._hyperparameters import Hyperparameters
from attnserve.models._networks.embedding import TokenEmbedding
from attnserve.models._networks.prototypes import Prototypes
from attnserve.models._training.batches import BatchLoader
from attnserve.models._training.corpus import Indices, build_vocabulary
from attnserve.models._training.device import seed_device
from attnserve.models._training.distractors import Distractors
from attnserve.models._training.optimizer import TableOptimizer
from attnserve.models._training.trainer import Task, Trainer
from attnserve.models._training.word_profiles import fit_word_profiles

# The share of training over which the adversary grows to full strength. At full strength from
# the start it outweighs the small first embeddings, and nothing is learned.
_ADVERSARY_RAMP = 0.35
_PHRASE_PASSES = 3  # in each epoch, since long texts get few epochs


class ScratchTrainer(Trainer):
    batches: BatchLoader
    vocabulary: Vocabulary

    def __init__(self, task: Task, rows: Indices, held_out: Indices) -> None:
        hparams = task.hparams
        assert isinstance(hparams, Hyperparameters)
        self._for_texts, self._for_phrases = hparams, hparams.for_phrases()
        whole = rows[rows < task.whole_texts]  # a span is no second text for a word to be in
        self._distractors = Distractors(task.corpus, whole)
        self.vocabulary = vocabulary = build_vocabulary(task.corpus, whole, hparams)
        batches = BatchLoader(task.corpus, vocabulary, hparams.window, task.device)
        seed_device(task.device, hparams.seed)
        classifier = hparams.make_classifier(vocabulary, task.classes).to(task.device)
        if hparams.multi_label:  # most texts lack most labels, which need not be learned slowly
            given = task.labels[rows[rows < len(task.labels)]]
            classifier.head.bias.data.copy_(((given.sum(0) + 0.5) / (len(given) + 1)).logit())
        optimizer = TableOptimizer(classifier, hparams)
        super().__init__(task, rows, held_out, classifier, optimizer, batches)

    def _prototypes(self, rows: Indices) -> Prototypes:
        task = self._task
        words = self.vocabulary.word_rows(task.corpus.keys)
        return fit_word_profiles(
            [words[task.corpus.text(row)] for row in rows],
            list(map(task.classes_of, rows)),
            self.vocabulary.first_piece,
            task.classes + task.hparams.multi_label,
        )

    def _recipe(self, texts: Indices) -> Hyperparameters:
        short = self._lengths[texts[0]] <= self._for_texts.phrase_length
        return self._for_phrases if short else self._for_texts

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        short = self._lengths[self._rows] <= self._for_texts.phrase_length
        groups = self.batches.shuffled(self._rows[~short], self._for_texts.batch_size, random)
        for _ in range(_PHRASE_PASSES):
            groups += self.batches.shuffled(self._rows[short], self._for_phrases.batch_size, random)
        return [groups[index] for index in random.permutation(len(groups))]

    def _training_texts(
        self, rows: Indices, random: np.random.Generator
    ) -> tuple[list[Tokens], Tensor]:
        # All texts of a batch or none, so that the others need no more padding.
        if random.random() >= self._recipe(rows).distracted:
            return super()._training_texts(rows, random)
        padded = (self._distractors.around(row, random) for row in rows)
        return list(map(self.batches.spelled, padded)), self._task.targets(rows)

    def _backward(
        self, rows: Indices, texts: list[Tokens], labels: Tensor, progress: float
    ) -> None:
        """Gradients of the loss on the texts, plus the loss on their worst small perturbation."""
        recipe, embedding = self._recipe(rows), self.classifier.embedding
        batch = self.batches.batch_of(texts)
        assert isinstance(embedding, TokenEmbedding)
        embedding.feature_dropout = recipe.feature_dropout
        embedded = embedding(**batch.inputs)
        x = embedded.detach().requires_grad_()  # [W, T, E]; both passes share one look-up
        torch.autograd.backward(self._loss(self.classifier.logits(x, batch), labels, recipe))
        assert x.grad is not None
        if radius := recipe.adversarial_norm * min(1, progress / _ADVERSARY_RAMP):
            membership = batch.membership.float()
            text_norms = (membership @ x.grad.square().sum((1, 2))).sqrt() @ membership  # [W]
            nudge = x.grad * (radius / (text_norms + 1e-12))[:, None, None]
            nudged = self.classifier.logits(x + nudge, batch)
            torch.autograd.backward(self._loss(nudged, labels, recipe))
        embedded.backward(x.grad)
