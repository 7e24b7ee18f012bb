"""One network trained on one set of rows, an epoch at a time, able to stop and go on."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from attnserve._errors import AttnserveError, first_line
from attnserve._system.files import write_whole
from attnserve.models._hyperparameters import Hyperparameters
from attnserve.models._networks.classifier import WindowBatch
from attnserve.models._training.batches import BatchLoader
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Corpus, Indices, build_vocabulary
from attnserve.models._training.device import seed_device
from attnserve.models._training.optimizer import Optimizer

# The share of training over which the adversary grows to full strength. At full strength from
# the start it outweighs the small first embeddings, and nothing is learned.
_ADVERSARY_RAMP = 0.35


@dataclass(frozen=True)
class Task:
    corpus: Corpus
    labels: Tensor  # [rows] class indices
    classes: int
    hparams: Hyperparameters
    device: str = "cpu"


class Trainer:
    def __init__(self, task: Task, rows: Indices, held_out: Indices) -> None:
        self._task, self._rows, self._held_out = task, rows, held_out
        hparams = self._hparams = task.hparams
        self.vocabulary = build_vocabulary(task.corpus, rows, hparams)
        self.batches = BatchLoader(task.corpus, self.vocabulary, hparams.window, task.device)
        seed_device(self._task.device, hparams.seed)
        self.classifier = hparams.make_classifier(self.vocabulary, task.classes)
        self.classifier.to(task.device)
        self._optimizer = Optimizer(self.classifier, hparams)
        self._offsets = _rare_class_offsets(task.labels[rows], task.classes).to(task.device)
        self.history: list[Tensor] = []  # after each epoch, logits [held-out rows, classes]
        self._best: dict[str, Tensor] = {}

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        epoch, hparams = len(self.history), self._hparams
        # Seeded by the epoch, so that a resumed run draws what an unbroken one would.
        random = np.random.default_rng([hparams.seed, epoch])
        seed_device(self._task.device, int(random.integers(2**63)))
        self.classifier.train()
        groups = self.batches.shuffled(self._rows, hparams.batch_size, random)
        for step, texts in enumerate(groups):
            batch = self.batches.load(texts)
            progress = (epoch + (step + 0.5) / len(groups)) / hparams.epochs
            self._backward(batch, self._task.labels[texts].to(self._task.device), progress)
            self._optimizer.step(progress)
            on_tokens(int(batch.mask.sum()))
        self.history.append(self.predict(self._held_out))
        if len(self._held_out) and best_epoch(self.history, self.held_out_labels) == epoch:
            self._best = {name: p.clone() for name, p in self.classifier.state_dict().items()}

    def _backward(self, batch: WindowBatch, labels: Tensor, progress: float) -> None:
        """Gradients of the loss on the texts, plus the loss on their worst small perturbation."""

        # Smoothing follows the offsets. Spread evenly, it would hand every doubtful text to the
        # rarest class once they are taken off.
        exact = functional.one_hot(labels, self._task.classes).float()
        targets = exact.lerp(self._offsets.softmax(0), self._hparams.label_smoothing)

        def loss(x: Tensor) -> Tensor:
            logits = self.classifier.logits(x, batch) + self._offsets
            total = functional.cross_entropy(logits, targets, reduction="sum")
            return total / self._hparams.batch_size

        embedded = self.classifier.embedding(**batch.inputs)
        x = embedded.detach().requires_grad_()  # [W, T, E]; both passes share one look-up
        torch.autograd.backward(loss(x))
        assert x.grad is not None
        if radius := self._hparams.adversarial_norm * min(1, progress / _ADVERSARY_RAMP):
            membership = batch.membership.float()
            text_norms = (membership @ x.grad.square().sum((1, 2))).sqrt() @ membership  # [W]
            nudge = x.grad * (radius / (text_norms + 1e-12))[:, None, None]
            torch.autograd.backward(loss(x + nudge))
        embedded.backward(x.grad)

    @property
    def held_out_labels(self) -> Tensor:
        return self._task.labels[self._held_out]

    @torch.no_grad()
    def predict(self, rows: Indices) -> Tensor:
        """Logits [rows, classes]."""
        self.classifier.eval()
        logits = torch.empty(len(rows), self._task.classes)
        order = np.argsort(rows)
        for texts in self.batches.by_length(rows, 256):
            places = order[np.searchsorted(rows, texts, sorter=order)]
            logits[places] = self.classifier(self.batches.load(texts)).cpu()
        return logits

    def keep_best_epoch(self) -> None:
        self.classifier.load_state_dict(self._best)

    def save(self, path: Path) -> None:
        parts = {
            "weights": self.classifier.state_dict(),
            "best": self._best,
            "optimizer": self._optimizer.tensors(),
            "history": {"logits": torch.stack(self.history)},
        }
        tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        write_whole(path, safetensors.torch.save(tensors))

    def restore(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = {"best": {}}
        try:
            for key, tensor in safetensors.torch.load(path.read_bytes()).items():
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = tensor
            self.classifier.load_state_dict(parts["weights"])
            self._optimizer.restore(parts["optimizer"])
        except (safetensors.SafetensorError, LookupError, RuntimeError) as error:
            message = f"Cannot resume from {path} ({first_line(error)}). Run without --resume."
            raise AttnserveError(message) from error
        self._best, self.history = parts["best"], list(parts["history"]["logits"])


def best_epoch(history: list[Tensor], labels: Tensor) -> int:
    """By calibrated loss, which is far less noisy than accuracy. Counted from 0."""
    return int(np.argmin([calibrate(logits, labels)[1] for logits in history]))


def _rare_class_offsets(labels: Tensor, classes: int) -> Tensor:
    """Logit adjustment (Menon et al., 2021) for classes much rarer than the commonest.

    Added in training only, so the network has to win a rare class by a wider margin. The
    margin is bounded, or a class of a few rows would claim many texts that are not its own.
    """
    counts = torch.bincount(labels, minlength=classes).clamp(min=1)
    return (3 * counts / counts.max()).clamp(0.2, 1).log()
