"""One network trained on one set of rows, an epoch at a time, able to stop and go on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from attnserve._errors import AttnserveError, first_line
from attnserve._system.files import replacing_path
from attnserve._text.subwords import SubwordInputs
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._hyperparameters import Shared
from attnserve.models._networks.classifier import Classifier, WindowBatch
from attnserve.models._training.batches import Loader
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.device import seed_device
from attnserve.models._training.optimizer import Optimizer


class SoftLabels(NamedTuple):
    """Both are [rows, k]: each row's likeliest classes, and their probabilities."""

    classes: Tensor
    probabilities: Tensor

    @classmethod
    def exact(cls, labels: Tensor, k: int) -> Self:
        return cls(labels[:, None].expand(-1, k), torch.eye(k)[0].expand(len(labels), -1))

    def joined(self, more: Self) -> Self:
        return type(self)(*map(torch.cat, zip(self, more, strict=True)))


@dataclass(frozen=True)
class Task:
    corpus: Corpus
    labels: Tensor  # class indices, of the first rows or of all
    classes: int
    hparams: Shared
    device: str = "cpu"
    soft_labels: SoftLabels | None = None  # of all rows
    whole_texts: int = sys.maxsize  # any further rows are spans cut from these

    def targets(self, rows: Indices) -> Tensor:
        """Class indices [rows], or with soft labels, probabilities [rows, classes]."""
        if self.soft_labels is None:
            return self.labels[rows]
        classes, probabilities = (column[rows] for column in self.soft_labels)
        return torch.zeros(len(rows), self.classes).scatter_add(1, classes, probabilities)


class Trainer:
    """A subclass makes the network, and gives the gradients of a batch."""

    vocabulary: Vocabulary | SubwordInputs
    chooses_epoch = True  # on the held-out rows. If not, only the last epoch is scored and kept.
    seconds_between_saves = 0.0  # at least

    def __init__(
        self,
        task: Task,
        rows: Indices,
        held_out: Indices,
        classifier: Classifier,
        optimizer: Optimizer,
        batches: Loader,
    ) -> None:
        self._task, self._hparams, self._rows, self._held_out = task, task.hparams, rows, held_out
        self.classifier, self._optimizer, self.batches = classifier, optimizer, batches
        # A teacher's probabilities already hold its own margins.
        labels = task.labels[rows if task.soft_labels is None else rows[:0]]
        self._offsets = _rare_class_offsets(labels, task.classes).to(task.device)
        self._lengths = task.corpus.lengths
        self.epochs_done = 0
        self.history: list[Tensor] = []  # after each scored epoch, logits [held-out rows, classes]
        self._best: dict[str, Tensor] = {}

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        epoch, hparams = self.epochs_done, self._hparams
        # Seeded by the epoch, so that a resumed run draws what an unbroken one would.
        random = np.random.default_rng([hparams.seed, epoch])
        seed_device(self._task.device, int(random.integers(2**63)))
        self.classifier.train()
        groups = self._shuffled(random)
        # Each text counts once towards the epoch's progress, though some come again.
        done = np.cumsum([0, *(self._lengths[texts].sum() for texts in groups)])
        tokens = np.diff(done * self._lengths[self._rows].sum() // done[-1]).tolist()
        for step, texts in enumerate(groups):
            batch = self._training_batch(texts, random)
            progress = (epoch + (step + 0.5) / len(groups)) / hparams.epochs
            self._backward(texts, batch, self._task.targets(texts).to(self._task.device), progress)
            self._optimizer.step(progress)
            on_tokens(tokens[step])
        self.epochs_done += 1
        if self.chooses_epoch or self.epochs_done == hparams.epochs:
            self.history.append(self.predict(self._held_out))
        choosing = self.chooses_epoch and len(self._held_out)
        if choosing and best_epoch(self.history, self._task.targets(self._held_out)) == epoch:
            self._best = {name: p.clone() for name, p in self.classifier.state_dict().items()}

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        return self.batches.shuffled(self._rows, self._hparams.batch_size, random)

    def _training_batch(self, texts: Indices, random: np.random.Generator) -> WindowBatch:
        return self.batches.load(texts)

    def _backward(
        self, texts: Indices, batch: WindowBatch, labels: Tensor, progress: float
    ) -> None:
        raise NotImplementedError

    def _loss(self, logits: Tensor, labels: Tensor, hparams: Shared) -> Tensor:
        # Smoothing follows the offsets. Spread evenly, it would hand every doubtful text to the
        # rarest class once they are taken off.
        if labels.ndim > 1:
            exact = functional.normalize(labels**hparams.sharpening, p=1)
        else:
            exact = functional.one_hot(labels, self._task.classes)
        targets = exact.float().lerp(self._offsets.softmax(0), hparams.label_smoothing)
        total = functional.cross_entropy(logits + self._offsets, targets, reduction="sum")
        return total / hparams.batch_size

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
        if self.chooses_epoch:
            self.classifier.load_state_dict(self._best)

    def save(self, path: Path) -> None:
        parts = {
            "weights": {name: p.detach() for name, p in self.classifier.named_parameters()},
            "best": self._best,
            "optimizer": self._optimizer.tensors(),
            "history": {f"{index:09}": logits for index, logits in enumerate(self.history)},
            "progress": {"epochs": torch.tensor(self.epochs_done)},
        }
        tensors = {f"{part}/{name}": t for part in parts for name, t in parts[part].items()}
        try:
            with replacing_path(path) as temporary:  # as bytes, a base's state would be held thrice
                safetensors.torch.save_file(tensors, temporary)
        except safetensors.SafetensorError as error:
            cause = first_line(error).rpartition(": ")[2].partition(" (os error")[0]
            raise AttnserveError(f"{path}: {cause}.", "file_error") from error

    def restore(self, path: Path) -> None:
        parts: dict[str, dict[str, Tensor]] = {"best": {}, "history": {}}
        with resuming(path):
            for key, tensor in safetensors.torch.load(path.read_bytes()).items():
                part, name = key.split("/")
                parts.setdefault(part, {})[name] = tensor
            self.classifier.load_state_dict(self.classifier.state_dict() | parts["weights"])
            self._optimizer.restore(parts["optimizer"])
            self.epochs_done = int(parts["progress"]["epochs"])
        self._best, self.history = parts["best"], [t for _, t in sorted(parts["history"].items())]


@contextmanager
def resuming(path: Path) -> Iterator[None]:
    try:
        yield
    except (safetensors.SafetensorError, LookupError, RuntimeError) as error:
        message = f"Cannot resume from {path} ({first_line(error)}). Run without --resume."
        raise AttnserveError(message) from error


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
