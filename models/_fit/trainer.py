"""One network trained on one table of rows, an epoch at a time, able to stop and go on."""

import copy
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from attnserve._errors import AttnserveError, first_line
from attnserve._evaluate.calibration import fit_temperature
from attnserve._evaluate.predictions import Outputs
from attnserve._runtime.familiarity import Floats, Signals
from attnserve._system.files import replacing_path
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._fit.batches import Loader
from attnserve.models._fit.device import seed_device
from attnserve.models._fit.optimizer import Optimizer
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._hyperparameters import Hyperparameters
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.linear_path import add_linear_path
from attnserve.models._networks.multi_label import MultiLabelClassifier
from attnserve.models._networks.prototypes import Prototypes

# The share of training over which each label's evidence comes to draw its attention. Random
# evidence would draw it to random words.
_FOCUS_RAMP = 0.3
_JOINED_TEXTS = (2, 4, 8)


class Fitted(NamedTuple):
    classifier: Classifier
    vocabulary: Vocabulary | SubwordInputs
    # For the held-out rows: each signal of familiarity [rows], and "logits" [rows, scored epochs,
    # classes]. The scored epochs are the last ones.
    outputs: dict[str, Floats]
    score: Callable[[Rows], Outputs]  # for any other rows


class Trainer:
    """A subclass makes the network, and gives the gradients of a batch."""

    vocabulary: Vocabulary | SubwordInputs
    classifier: Classifier
    _optimizer: Optimizer
    _linear: tuple[Floats, Floats] | None  # the table and the bias of a linear path
    chooses_epoch = True  # on the held-out rows. If not, only the last epoch is scored and kept.
    seconds_between_saves = 0.0  # at least

    def __init__(self, rows: Rows, held_out: Rows, hparams: Hyperparameters, device: str) -> None:
        self._rows, self._held_out, self._hparams, self._device = rows, held_out, hparams, device
        self.batches, self._held_out_batches = self._training_loader(rows), self.loader(held_out)
        adjusted = hparams.logit_adjustment and not rows.multi_label
        counts = rows.targets.sum(0) if adjusted else np.ones(len(rows.classes))
        self._offsets = _rare_class_offsets(torch.tensor(counts).float()).to(device)
        if rows.learns_abstaining:  # its signal's scale must be the same in every run
            self.chooses_epoch = False
        self.epochs_done, self.tokens = 0, int(rows.lengths.sum())  # those that an epoch reports
        self._history: list[
            Floats
        ] = []  # after each epoch to choose from, the held-out rows' logits
        self._best: dict[str, Tensor] = {}
        seed_device(device, hparams.seed)

    def loader(self, rows: Rows) -> Loader:
        raise NotImplementedError

    def _training_loader(self, rows: Rows) -> Loader:
        return self.loader(rows)

    def train_epoch(self, on_tokens: Callable[[int], None]) -> None:
        epoch, hparams, lengths = self.epochs_done, self._hparams, self._rows.lengths
        # Seeded by the epoch, so that a resumed run draws what an unbroken one would.
        random = np.random.default_rng([hparams.seed, epoch])
        seed_device(self._device, int(random.integers(2**63)))
        self.classifier.train()
        batches = self._shuffled(random)
        # Each text counts once towards the epoch's progress, though some come again.
        done = np.cumsum([0, *(lengths[batch].sum() for batch in batches)])
        tokens = np.diff(done * lengths.sum() // done[-1]).tolist()
        for step, batch in enumerate(batches):
            progress = (epoch + (step + 0.5) / len(batches)) / hparams.epochs
            self._focus(min(1.0, progress / _FOCUS_RAMP))
            targets = torch.from_numpy(self._rows.targets[batch].toarray()).to(self._device)
            self._backward(batch, *self._augmented(batch, targets, random), progress)
            self._optimizer.step(progress)
            on_tokens(tokens[step])
        self.epochs_done += 1
        self._focus(1.0)  # as it will be served
        if self.chooses_epoch:
            self._history.append(self._logits(self._held_out_batches))
        choosing = self.chooses_epoch and len(self._held_out)
        if choosing and best_epoch(np.stack(self._history), self._held_out) == epoch:
            self._best = {name: p.clone() for name, p in self.classifier.state_dict().items()}

    def _logits(self, loader: Loader) -> Floats:
        """[rows, classes], as they would be served but for the calibration."""
        found = loader.each(self.served(), len(self._rows.classes))
        return self.classifier.explained(found).numpy()

    def _focus(self, focus: float) -> None:
        if isinstance(self.classifier, MultiLabelClassifier):
            self.classifier.focus = focus

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        return self.batches.shuffled(np.arange(len(self._rows)), self._hparams.batch_size, random)

    def _augmented(
        self, batch: Indices, targets: Tensor, random: np.random.Generator
    ) -> tuple[list[Tokens], Tensor]:
        texts = list(map(self.batches.tokens, batch.tolist()))
        if not self._hparams.joined or random.random() >= self._hparams.joined:
            return texts, targets
        size = int(random.choice(_JOINED_TEXTS))
        joined = [_joined(texts[start : start + size]) for start in range(0, len(texts), size)]
        return joined, torch.stack([part.amax(0) for part in torch.split(targets, size)])

    def _backward(
        self, batch: Indices, texts: list[Tokens], targets: Tensor, progress: float
    ) -> None:
        raise NotImplementedError

    def _loss(self, logits: Tensor, targets: Tensor, hparams: Hyperparameters) -> Tensor:
        if hparams.multi_label:
            total = functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum")
            return total / hparams.batch_size
        # Smoothing follows the offsets. Spread evenly, it would hand every doubtful text to the
        # rarest class once they are taken off.
        sharpened = functional.normalize(targets**hparams.sharpening, p=1)
        smoothed = sharpened.lerp(self._offsets.softmax(0), hparams.label_smoothing)
        total = functional.cross_entropy(logits + self._offsets, smoothed, reduction="sum")
        return total / hparams.batch_size

    def served(self) -> Classifier:
        """The linear path stays out of training, whose steps only make it worse."""
        if self._linear is None:
            return self.classifier.eval()
        table, bias = (torch.tensor(part).float() for part in self._linear)
        classifier = copy.deepcopy(self.classifier.eval()).cpu()
        add_linear_path(classifier, table, bias, self._hparams.linear_share)
        return classifier.to(self._device)

    def finish(self) -> Fitted:
        """The network of the best epoch, with its prototypes, on the CPU."""
        if self._best:
            self.classifier.load_state_dict(self._best)
        classifier = self.served()
        classifier.prototypes = self._prototypes().to(self._device)
        if self._rows.learns_abstaining:
            classifier.set_last_class_apart()

        def score(rows: Rows, loader: Loader | None = None) -> Outputs:
            try:
                return self._outputs(classifier.to(self._device), rows, loader or self.loader(rows))
            finally:
                classifier.cpu()

        logits, signals, *_ = score(self._held_out, self._held_out_batches)
        outputs = signals | {"logits": np.stack(self._history or [logits], 1)}
        return Fitted(classifier, self.vocabulary, outputs, score)

    @torch.no_grad()
    def _outputs(self, classifier: Classifier, some: Rows, loader: Loader) -> Outputs:
        """In one pass, which on a base and long texts is much of a run's time."""
        logits = torch.empty(len(some), len(self._rows.labels))
        found: Signals = defaultdict(lambda: np.empty(len(some)))
        for rows in loader.in_order():
            batch = loader.load(rows)
            x = classifier.embedding(**batch.inputs)
            logits[rows] = classifier.explained(classifier.logits(x, batch)).cpu()
            for name, signal in classifier.signals(x, batch).items():
                found[name][rows] = signal.cpu().numpy()
        return Outputs.of(logits.numpy(), dict(found), some.lengths)

    def _prototypes(self) -> Prototypes:
        raise NotImplementedError

    def save(self, path: Path) -> None:
        parts = {
            "weights": {name: p.detach() for name, p in self.classifier.named_parameters()},
            "best": self._best,
            "optimizer": self._optimizer.tensors(),
            "history": {f"{i:09}": torch.tensor(logits) for i, logits in enumerate(self._history)},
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
        for key, tensor in safetensors.torch.load(path.read_bytes()).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        self.classifier.load_state_dict(self.classifier.state_dict() | parts["weights"])
        self._optimizer.restore(parts["optimizer"])
        self.epochs_done, self._best = int(parts["progress"]["epochs"]), parts["best"]
        self._history = [logits.numpy() for _, logits in sorted(parts["history"].items())]


def best_epoch(logits: Floats, held_out: Rows) -> int:
    """By calibrated loss, which is far less noisy than accuracy. Counted from 0."""
    known = held_out.role != Role.OFF_TOPIC
    targets, several = held_out.targets[known].toarray(), held_out.multi_label
    return int(np.argmin([fit_temperature(x[known], targets, several).loss for x in logits]))


def _joined(texts: list[Tokens]) -> Tokens:
    """As if written one after the other, with a space between."""
    starts = np.cumsum([0, *(1 + text.spans.max(initial=0) for text in texts)])
    spans = [text.spans + start for text, start in zip(texts, starts, strict=False)]
    return Tokens([token for text in texts for token in text.texts], np.concatenate(spans))


def _rare_class_offsets(counts: Tensor) -> Tensor:
    """Logit adjustment (Menon et al., 2021) for classes much rarer than the commonest.

    Added in training only, so the network has to win a rare class by a wider margin. The
    margin is bounded, or a class of a few rows would claim many texts that are not its own.
    """
    return (3 * counts.clamp(min=1) / counts.max()).clamp(0.2, 1).log()
