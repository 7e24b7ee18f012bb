"""Training a network with its own embedding table, against an adversary."""

import torch
from torch import Tensor

from attnserve.models._hyperparameters import Hyperparameters
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._training.batches import BatchLoader
from attnserve.models._training.corpus import Indices, build_vocabulary
from attnserve.models._training.device import seed_device
from attnserve.models._training.optimizer import TableOptimizer
from attnserve.models._training.trainer import Task, Trainer

# The share of training over which the adversary grows to full strength. At full strength from
# the start it outweighs the small first embeddings, and nothing is learned.
_ADVERSARY_RAMP = 0.35


class ScratchTrainer(Trainer):
    def __init__(self, task: Task, rows: Indices, held_out: Indices) -> None:
        hparams = task.hparams
        assert isinstance(hparams, Hyperparameters)
        self._adversarial_norm = hparams.adversarial_norm
        self.vocabulary = vocabulary = build_vocabulary(task.corpus, rows, hparams)
        batches = BatchLoader(task.corpus, vocabulary, hparams.window, task.device)
        seed_device(task.device, hparams.seed)
        classifier = hparams.make_classifier(vocabulary, task.classes).to(task.device)
        optimizer = TableOptimizer(classifier, hparams)
        super().__init__(task, rows, held_out, classifier, optimizer, batches)

    def _backward(
        self, texts: Indices, batch: WindowBatch, labels: Tensor, progress: float
    ) -> None:
        """Gradients of the loss on the texts, plus the loss on their worst small perturbation."""
        embedded = self.classifier.embedding(**batch.inputs)
        x = embedded.detach().requires_grad_()  # [W, T, E]; both passes share one look-up
        torch.autograd.backward(self._loss(self.classifier.logits(x, batch), labels))
        assert x.grad is not None
        if radius := self._adversarial_norm * min(1, progress / _ADVERSARY_RAMP):
            membership = batch.membership.float()
            text_norms = (membership @ x.grad.square().sum((1, 2))).sqrt() @ membership  # [W]
            nudge = x.grad * (radius / (text_norms + 1e-12))[:, None, None]
            torch.autograd.backward(self._loss(self.classifier.logits(x + nudge, batch), labels))
        embedded.backward(x.grad)
