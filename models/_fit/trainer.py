"""One network trained on one table of rows, an epoch at a time, able to stop and go on."""

import copy
from collections import defaultdict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from attnserve._errors import AttnserveError, first_line
from attnserve._evaluate.calibration import fit_temperature
from attnserve._runtime.familiarity import Floats
from attnserve._system.files import replacing_path
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import Tokens
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._fit.batches import Loader
from attnserve.models._fit.device import seed_device
from attnserve.models._fit.linear import LinearPath
from attnserve.models._fit.optimizer import Optimizer
from attnserve.models._fit.rows import Indices, Mark, Rows
from attnserve.models._hyperparameters import BALANCED_KINDS, Hyperparameters
from attnserve.models._networks.classifier import Classifier, joined
from attnserve.models._networks.heads import MultiLabelHead
from attnserve.models._networks.prototypes import Prototypes

# The share of training over which each label's evidence comes to draw its attention. Random
# evidence would draw it to random words.
_FOCUS_RAMP = 0.3
_JOINED_TEXTS = (2, 4, 8)

Found = list[dict[str, Floats]]  # for each head, by name, something for each row

Blend = Callable[[int, float], None]  # gives a head's linear path this share of its logits


class Given(NamedTuple):
    """One question's targets for a batch."""

    values: Tensor  # [B, classes]
    known: Tensor  # [B]


class Fitted(NamedTuple):
    classifier: Classifier
    vocabulary: Vocabulary | SubwordInputs
    # For any rows, at each of the linear path's shares: "logits" [rows, shares, labels], and each
    # signal of familiarity [rows, shares].
    score: Callable[[Rows], Found]
    # The same for the held-out rows, with "history": the network's own logits [rows, epochs,
    # labels] after each epoch, if there are any to choose from.
    outputs: Found
    blend: Blend


class Trainer:
    """A subclass makes the network, and gives the gradients of a batch."""

    vocabulary: Vocabulary | SubwordInputs
    classifier: Classifier
    _optimizer: Optimizer
    _linear: list[LinearPath] | None
    chooses_epoch = True  # on the held-out rows. If not, only the last epoch is scored and kept.
    seconds_between_saves = 0.0  # at least

    def __init__(self, rows: Rows, held_out: Rows, hparams: Hyperparameters, device: str) -> None:
        self._rows, self._held_out, self._hparams, self._device = rows, held_out, hparams, device
        self.batches, self._held_out_batches = self._training_loader(rows), self.loader(held_out)
        self._offsets = [_rare_class_offsets(own, hparams).to(device) for own in rows.by_question]
        if any(abstains for _, abstains in rows.heads):  # whose signal needs one scale in all runs
            self.chooses_epoch = False
        self.epochs_done, self.tokens = 0, int(rows.lengths.sum())  # those that an epoch reports
        self._history: list[list[Floats]] = [[] for _ in rows.answers]  # by head, and then by epoch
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
            targets = [self._given(own, batch) for own in self._rows.by_question]
            self._backward(batch, *self._augmented(batch, targets, random), progress)
            self._optimizer.step(progress)
            on_tokens(tokens[step])
        self.epochs_done += 1
        self._focus(1.0)  # as it will be served
        if not self.chooses_epoch:
            return
        found = self._outputs(self.classifier.eval(), self._held_out_batches)
        for history, own in zip(self._history, found, strict=True):
            history.append(own["logits"][:, 0])
        histories = [np.stack(history, 1) for history in self._history]
        if len(self._held_out) and best_epoch(histories, self._held_out.by_question) == epoch:
            self._best = {name: p.clone() for name, p in self.classifier.state_dict().items()}

    def _given(self, own: Rows, batch: Indices) -> Given:
        arrays = own.targets[batch].toarray(), own.own.marks[batch] & Mark.KNOWN > 0
        return Given(*(torch.from_numpy(array).to(self._device) for array in arrays))

    def _focus(self, focus: float) -> None:
        for head in self.classifier.heads:
            if isinstance(head, MultiLabelHead):
                head.focus = focus

    def _shuffled(self, random: np.random.Generator) -> list[Indices]:
        return self.batches.shuffled(np.arange(len(self._rows)), self._hparams.batch_size, random)

    def _augmented(
        self, batch: Indices, targets: list[Given], random: np.random.Generator
    ) -> tuple[list[Tokens], list[Given]]:
        texts = list(map(self.batches.tokens, batch.tolist()))
        if not self._hparams.joined or random.random() >= self._hparams.joined:
            return texts, targets
        size = int(random.choice(_JOINED_TEXTS))
        longer = [
            _concatenated(texts[start : start + size]) for start in range(0, len(texts), size)
        ]
        # They have the labels of all their parts, and so no answer that must be one label.
        return longer, [
            Given(
                torch.stack([part.amax(0) for part in torch.split(values, size)]),
                torch.stack([part.all() & head.multi_label for part in torch.split(known, size)]),
            )
            for head, (values, known) in zip(self.classifier.each_head(), targets, strict=True)
        ]

    def _backward(
        self, batch: Indices, texts: list[Tokens], targets: list[Given], progress: float
    ) -> None:
        raise NotImplementedError

    def _loss(self, logits: list[Tensor], targets: list[Given], hparams: Hyperparameters) -> Tensor:
        """All questions count alike."""
        losses, heads = [], self.classifier.each_head()
        for head, own, (wanted, known), offsets in zip(
            heads, logits, targets, self._offsets, strict=True
        ):
            if not head.multi_label:
                # Smoothing follows the offsets. Spread evenly, it would hand every doubtful text to
                # the rarest class once they are taken off.
                wanted = functional.normalize(wanted, p=1)
                wanted = wanted.lerp(offsets.softmax(0), hparams.label_smoothing)
            losses.append((head.loss(own + offsets, wanted) * known).sum())
        return torch.stack(losses).sum() / hparams.batch_size

    @torch.no_grad()
    def served(self) -> tuple[Classifier, Blend]:
        """A linear path stays out of training, whose steps only make it worse."""
        if self._linear is None:
            return self.classifier.eval(), lambda *_: None
        classifier, paths = copy.deepcopy(self.classifier.eval()).cpu(), self._linear
        scale = classifier.add_linear_paths([torch.tensor(table).float() for table, _ in paths])
        layers = [head.output for head in classifier.each_head()]
        alone = [(layer.weight.clone(), layer.bias.clone()) for layer in layers]

        @torch.no_grad()
        def blend(head: int, share: float) -> None:
            (weight, bias), layer, (_, own) = alone[head], layers[head], paths[head]
            if size := len(own):
                layer.weight.copy_((1 - share) * weight)[:, -size:] = (
                    share * scale * torch.eye(size)
                )
                layer.bias.copy_(bias.lerp(torch.tensor(own).float(), share))

        for head in range(len(layers)):
            blend(head, self._hparams.linear_shares[-1])
        return classifier.to(self._device), blend

    def finish(self) -> Fitted:
        """The network of the best epoch, with its prototypes, on the CPU."""
        if self._best:
            self.classifier.load_state_dict(self._best)
        classifier, blend = self.served()
        for head, prototypes in zip(classifier.each_head(), self._prototypes(), strict=True):
            head.prototypes = prototypes

        def score(rows: Rows, loader: Loader | None = None) -> Found:
            try:
                return self._outputs(
                    classifier.to(self._device), loader or self.loader(rows), blend
                )
            finally:
                classifier.cpu()

        outputs = score(self._held_out, self._held_out_batches)
        for own, history in zip(outputs, self._history, strict=True):
            own |= {"history": np.stack(history, 1)} if history else {}
        return Fitted(classifier, self.vocabulary, score, outputs, blend)

    @torch.no_grad()
    def _outputs(self, classifier: Classifier, loader: Loader, blend: Blend | None = None) -> Found:
        """In one pass, which on a base and long texts is much of a run's time."""
        heads, shares = list(classifier.each_head()), self._hparams.linear_shares if blend else (0,)
        shape = len(loader.sizes), len(shares)
        found: Found = [defaultdict(lambda: np.empty(shape)) for _ in heads]
        for head, own in zip(heads, found, strict=True):
            own["logits"] = np.empty((*shape, head.labels), np.float32)
        for rows in loader.in_order():
            batch = loader.load(rows)
            encoded = classifier.encode(x := classifier.embedding(**batch.inputs), batch)
            for (index, head), (place, share) in product(enumerate(heads), enumerate(shares)):
                if blend:
                    blend(index, share)
                logits = joined(head(classifier.attend(head, encoded)), batch)
                found[index]["logits"][rows, place] = head.served(logits).cpu().numpy()
                for name, signal in classifier.window_signals(head, x, encoded).items():
                    found[index][name][rows, place] = batch.mean(signal).cpu().numpy()
        return list(map(dict, found))

    def _prototypes(self) -> list[Prototypes]:
        raise NotImplementedError

    def save(self, path: Path) -> None:
        parts = {
            "weights": {name: p.detach() for name, p in self.classifier.named_parameters()},
            "best": self._best,
            "optimizer": self._optimizer.tensors(),
            "history": {
                str(i): torch.tensor(np.array(x)) for i, x in enumerate(self._history) if x
            },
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
        for head, history in parts["history"].items():
            self._history[int(head)] = list(history.numpy())


def at_share(found: dict[str, Floats], place: int) -> dict[str, Floats]:
    """One head's outputs, at one of the linear path's shares."""
    return {
        name: x[:, place] if x.ndim > 1 else x for name, x in found.items() if name != "history"
    }


def losses_of(candidates: Floats, held_out: Rows) -> Floats:
    """Calibrated, and far less noisy than accuracy. [rows, candidates, labels] -> [candidates]"""
    if not (known := held_out.known & ~held_out.off_topic).any():
        return np.zeros(candidates.shape[1])
    targets, several = held_out[known].in_scope().targets.toarray(), held_out.multi_label
    fits = (fit_temperature(x, targets, several) for x in candidates[known].swapaxes(0, 1))
    return np.array([fit.loss * known.sum() for fit in fits])


def best_epoch(histories: list[Floats], held_out: list[Rows]) -> int:
    """For all questions together. Counted from 0."""
    return int(np.sum(list(map(losses_of, histories, held_out)), 0).argmin())


def _concatenated(texts: list[Tokens]) -> Tokens:
    """As if written one after the other, with a space between."""
    starts = np.cumsum([0, *(1 + text.spans.max(initial=0) for text in texts)])
    spans = [text.spans + start for text, start in zip(texts, starts, strict=False)]
    return Tokens([token for text in texts for token in text.texts], np.concatenate(spans))


def _rare_class_offsets(rows: Rows, hparams: Hyperparameters) -> Tensor:
    """Logit adjustment (Menon et al., 2021) for classes much rarer than the commonest.

    Added in training only, so the network has to win a rare class by a wider margin. The
    margin is bounded, or a class of a few rows would claim many texts that are not its own.
    """
    if not hparams.logit_adjustment or rows.question.kind not in BALANCED_KINDS:
        return torch.zeros(len(rows.classes))
    counts = torch.tensor(rows.targets.sum(0)).float()
    return (3 * counts.clamp(min=1) / counts.max()).clamp(0.2, 1).log()
