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
from attnserve._text.tokenizer import Tokens
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._hyperparameters import Shared
from attnserve.models._networks.classifier import Classifier, WindowBatch
from attnserve.models._networks.multi_label import MultiLabelClassifier
from attnserve.models._networks.prototypes import Prototypes
from attnserve.models._training.batches import Loader
from attnserve.models._training.calibration import calibrate
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.device import seed_device
from attnserve.models._training.optimizer import Optimizer

# The share of training over which each label's evidence comes to draw its attention. Random
# evidence would draw it to random words.
_FOCUS_RAMP = 0.3
_JOINED_TEXTS = (2, 4, 8)


class SoftLabels(NamedTuple):
    """Both are [rows, k]: each row's likeliest classes, and their probabilities."""

    classes: Tensor
    probabilities: Tensor

    @classmethod
    def exact(cls, labels: Tensor, k: int) -> Self:
        if labels.ndim > 1:
            probabilities, classes = labels.float().topk(k)
            return cls(classes, probabilities)
        return cls(labels[:, None].expand(-1, k), torch.eye(k)[0].expand(len(labels), -1))

    def joined(self, more: Self) -> Self:
        return type(self)(*map(torch.cat, zip(self, more, strict=True)))


@dataclass(frozen=True)
class Task:
    corpus: Corpus
    # Of the first rows or of all: class indices, or with several a text, flags [rows, classes].
    labels: Tensor
    classes: int
    hparams: Shared
    device: str = "cpu"
    soft_labels: SoftLabels | None = None  # of all rows
    whole_texts: int = sys.maxsize  # any further rows are spans cut from these

    def targets(self, rows: Indices) -> Tensor:
        """Their `labels`, or with soft labels, probabilities [rows, classes]."""
        if self.soft_labels is None:
            return self.labels[rows]
        classes, probabilities = (column[rows] for column in self.soft_labels)
        return torch.zeros(len(rows), self.classes).scatter_add(1, classes, probabilities)

    def classes_of(self, row: int) -> Indices:
        """By its labels, or its teacher's. With several labels, `classes` stands for none."""
        [target] = self.targets(np.array([row])).numpy()
        if not self.hparams.multi_label:
            return np.array([target.argmax() if target.ndim else target])
        return np.flatnonzero(np.append(target, target.max() < 0.5) >= 0.5)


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
        adjusted = task.soft_labels is None and not classifier.multi_label
        labels = task.labels[rows] if adjusted else torch.empty(0, dtype=torch.int64)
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
            progress = (epoch + (step + 0.5) / len(groups)) / hparams.epochs
            if isinstance(self.classifier, MultiLabelClassifier):
                self.classifier.focus = min(1.0, progress / _FOCUS_RAMP)
            tokens_of, targets = self._training_texts(texts, random)
            self._backward(texts, tokens_of, targets.to(self._task.device), progress)
            self._optimizer.step(progress)
            on_tokens(tokens[step])
        self.epochs_done += 1
        if isinstance(self.classifier, MultiLabelClassifier):
            self.classifier.focus = 1.0  # as it will be served
        if self.chooses_epoch or self.epochs_done == hparams.epochs:
            self.history.append(self.predict(self._held_out))
        choosing = self.chooses_epoch and len(self._held_out)
        if choosing and best_epoch(self.history, self._task, self._held_out) == epoch:
            self._best = {name: p.clone() for name, p in self.classifier.state_dict().items()}

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        return self.batches.shuffled(self._rows, self._hparams.batch_size, random)

    def _training_texts(
        self, rows: Indices, random: np.random.Generator
    ) -> tuple[list[Tokens], Tensor]:
        """And their targets."""
        texts, targets = list(map(self.batches.tokens, rows.tolist())), self._task.targets(rows)
        if not self._hparams.joined or random.random() >= self._hparams.joined:
            return texts, targets
        size = int(random.choice(_JOINED_TEXTS))
        joined = [_joined(texts[start : start + size]) for start in range(0, len(texts), size)]
        return joined, torch.stack([part.amax(0) for part in torch.split(targets, size)])

    def _backward(
        self, rows: Indices, texts: list[Tokens], labels: Tensor, progress: float
    ) -> None:
        raise NotImplementedError

    def _loss(self, logits: Tensor, labels: Tensor, hparams: Shared) -> Tensor:
        if hparams.multi_label:
            total = functional.binary_cross_entropy_with_logits(
                logits, labels.float(), reduction="sum"
            )
            return total / hparams.batch_size
        # Smoothing follows the offsets. Spread evenly, it would hand every doubtful text to the
        # rarest class once they are taken off.
        if labels.ndim > 1:
            exact = functional.normalize(labels**hparams.sharpening, p=1)
        else:
            exact = functional.one_hot(labels, self._task.classes)
        targets = exact.float().lerp(self._offsets.softmax(0), hparams.label_smoothing)
        total = functional.cross_entropy(logits + self._offsets, targets, reduction="sum")
        return total / hparams.batch_size

    def predict(self, rows: Indices) -> Tensor:
        """Logits [rows, classes]."""
        return self._each(rows, self.classifier, self._task.classes)

    def fit_prototypes(self) -> Tensor:
        """Once training is over. Returns the held-out rows' similarity to them."""
        whole = self._rows[self._rows < self._task.whole_texts]
        self.classifier.prototypes = self._prototypes(whole).to(self._task.device)
        return self._each(self._held_out, self.classifier.similarity)

    def _prototypes(self, rows: Indices) -> Prototypes:
        raise NotImplementedError

    @torch.no_grad()
    def _each(self, rows: Indices, of: Callable[[WindowBatch], Tensor], *shape: int) -> Tensor:
        self.classifier.eval()
        found = torch.empty(len(rows), *shape)
        order = np.argsort(rows)
        for texts in self.batches.by_length(rows, 256):
            places = order[np.searchsorted(rows, texts, sorter=order)]
            found[places] = of(self.batches.load(texts)).cpu()
        return found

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


def best_epoch(history: list[Tensor], task: Task, rows: Indices) -> int:
    """By calibrated loss, which is far less noisy than accuracy. Counted from 0."""
    targets, multi_label = task.targets(rows), task.hparams.multi_label
    return int(np.argmin([calibrate(logits, targets, multi_label).loss for logits in history]))


def _joined(texts: list[Tokens]) -> Tokens:
    """As if written one after the other, with a space between."""
    starts = np.cumsum([0, *(1 + text.spans.max(initial=0) for text in texts)])
    spans = [text.spans + start for text, start in zip(texts, starts, strict=False)]
    return Tokens([token for text in texts for token in text.texts], np.concatenate(spans))


def _rare_class_offsets(labels: Tensor, classes: int) -> Tensor:
    """Logit adjustment (Menon et al., 2021) for classes much rarer than the commonest.

    Added in training only, so the network has to win a rare class by a wider margin. The
    margin is bounded, or a class of a few rows would claim many texts that are not its own.
    """
    counts = torch.bincount(labels, minlength=classes).clamp(min=1)
    return (3 * counts / counts.max()).clamp(0.2, 1).log()
