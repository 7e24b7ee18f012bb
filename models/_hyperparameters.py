"""A network's hyperparameters, and the rules that choose them from the data."""

import math
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import nn

from attnserve._errors import AttnserveError
from attnserve._runtime.card import Card
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._architectures import ARCHITECTURES
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.embedding import TokenEmbedding
from attnserve.models._networks.encoder import Encoder
from attnserve.models._networks.multi_label import MultiLabelClassifier

# In tokens. Training drops the middle of a longer text, to bound a step's memory.
LONGEST_TEXT, LONGEST_TEXT_ON_A_BASE = 10_000, 1_024
# In tokens. In most languages, that many fit in one segment of a base's subwords.
BASE_WINDOW = 128
# With the vocabulary's text and the network, a table of this size keeps a file under 8 MB.
_TABLE_BYTES = 7_400_000
# A row's scale, and its word or pair in the metadata.
_BYTES_BESIDE_A_ROW = 7

_JOINED_SHARE = 0.15

_SIZES = ("arch", "embedding_size", "hidden_size", "window")
_OPTIONS = {name for architecture in ARCHITECTURES.values() for name in architecture.options}


@dataclass(frozen=True)
class Shared:
    """Those of every network, with or without a base."""

    arch: str = "textrnn-att"
    embedding_size: int = 32
    hidden_size: int = 32
    window: int = 256
    cell: str = "lstm"
    layers: int = 1
    bidirectional: bool = True
    threshold: float = 0.9  # mu is this, over the window's length
    multi_label: bool = False

    epochs: int = 4
    batch_size: int = 32
    learning_rate: float = 5e-3
    attention_rate: float = 1e-3
    dropout: float = 0.3
    label_smoothing: float = 0.0
    sharpening: float = 1.0  # the power to which a teacher's probabilities are raised
    # With several labels: the share of batches whose texts are joined into fewer, longer ones.
    joined: float = 0.0
    seed: int = 0

    def make_encoder(self) -> Encoder:
        architecture = ARCHITECTURES[self.arch]
        options = {name: getattr(self, name) for name in architecture.options}
        return architecture.module(self.embedding_size, self.hidden_size, **options)

    def classifier_on(self, embedding: nn.Module, classes: int) -> Classifier:
        kind = MultiLabelClassifier if self.multi_label else Classifier
        return kind(embedding, self.make_encoder(), classes, self.dropout)

    def architecture(self) -> dict[str, Any]:
        names = _SIZES + ARCHITECTURES[self.arch].options + ("multi_label",) * self.multi_label
        return {name: getattr(self, name) for name in names}

    def recipe(self) -> dict[str, Any]:
        shapes = {*_SIZES, *_OPTIONS, "multi_label"}
        return {name: value for name, value in asdict(self).items() if name not in shapes}

    @classmethod
    def from_card(cls, card: Card) -> Self:
        stored = card.architecture | card.training
        return cls(**{f.name: stored[f.name] for f in fields(cls) if f.name in stored})


@dataclass(frozen=True)
class Hyperparameters(Shared):
    """For a network with its own embedding table."""

    table_rows: int = 100_000
    most_pieces: int = 20_000
    pieces_and_pairs: bool = True
    table_rate: float = 0.2
    pair_rate_factor: float = 1.0
    feature_dropout: float = 0.2
    adversarial_norm: float = 1.0
    distracted: float = 0.0  # the share of batches whose texts stand between random words
    phrase_length: int = 0  # texts of up to this many tokens are learned as `for_phrases` says

    def for_phrases(self) -> Self:
        """Noise of a strength that suits long texts would leave nothing of "not bad".

        Smoothing keeps them from outscoring the long texts, with which they share a temperature.
        """
        return replace(
            self,
            batch_size=64,
            feature_dropout=0.05,
            adversarial_norm=0.0,
            distracted=0.0,
            label_smoothing=0.1,
            sharpening=1.0,
        )

    def make_classifier(self, vocabulary: Vocabulary, classes: int) -> Classifier:
        embedding = TokenEmbedding(vocabulary, self.embedding_size, self.feature_dropout)
        return self.classifier_on(embedding, classes)


@dataclass(frozen=True)
class FineTuning(Shared):
    """For a network on a pretrained base."""

    window: int = BASE_WINDOW
    batch_size: int = 16
    learning_rate: float = 1e-3
    attention_rate: float = 1e-4  # any faster, and with many classes it memorises single words
    dropout: float = 0.0
    base_rate: float = 1e-4
    occlusion_weight: float = 0.06  # more costs accuracy, and gains little
    base_dropout: bool = False  # whether the base's own is on, which slows a step by a quarter


def check_choices(choices: dict[str, Any], has_base: bool) -> None:
    options = ARCHITECTURES[choices["arch"]].options
    if foreign := _OPTIONS.intersection(choices).difference(options):
        owners = (name for name, other in ARCHITECTURES.items() if foreign & set(other.options))
        flags = ", ".join(f"--{name}" for name in sorted(foreign))
        raise AttnserveError(f"{flags}: for --arch {' or '.join(owners)} only.")
    if has_base and "embedding_size" in choices:
        raise AttnserveError("--embedding-size does not go with --base, which has its own.")


def choose_fine_tuning(rows: int, base_size: int, choices: dict[str, Any]) -> FineTuning:
    """From the number of rows and the size of the base's states. `choices` overrule."""
    rules: dict[str, Any] = {
        "embedding_size": base_size,
        "hidden_size": ARCHITECTURES[choices["arch"]].hidden_size_on_a_base or base_size,
        "epochs": 5 if rows < 500 else 3 if rows < 3000 else 4 if rows < 20_000 else 2,
        "batch_size": 16 if rows < 3000 else 32,
        "base_dropout": rows >= 3000,
        # Adam moves every weight alike, so a wider layer's output moves further in a step.
        "base_rate": 1e-4 * min(1, 384 / base_size) ** 1.5,
        "joined": _JOINED_SHARE if choices.get("multi_label") else 0.0,
    }
    return FineTuning(**rules | choices)


def choose_hyperparameters(
    lengths: NDArray[np.int64], classes: int, choices: dict[str, Any]
) -> Hyperparameters:
    """From the number of rows, their lengths and the number of classes. `choices` overrule."""
    # By tokens and not by rows, since a few long texts can be most of what there is to learn from.
    rows, long_texts = len(lengths), lengths[lengths > 100].sum() > lengths.sum() / 2
    architecture = ARCHITECTURES[choices["arch"]]
    batch_size = 32 if rows < 3000 or long_texts else 64 if rows < 20_000 else 128
    steps, passes = 320, 5
    rules: dict[str, Any] = {
        "window": architecture.window,
        "batch_size": batch_size,
        "distracted": 0.25,
        "feature_dropout": 0.4 if rows < 3000 else 0.25 if rows < 20_000 else 0.2,
    }
    if classes > 8:
        # Many classes need room, and more and longer steps to move apart.
        steps = 1200
        rules |= {"embedding_size": 64, "table_rate": 0.6, "learning_rate": 1e-2}
        rules |= {"adversarial_norm": 1.5, "label_smoothing": 0.1}
        rules["dropout"] = 0.3 if rows < 20_000 else 0.1
        # A random word then often names another class, so more of them cost accuracy.
        rules["distracted"] = 0.25 if rows < 3000 else 0.1
    if long_texts and lengths.sum() > 2_000_000:
        # So much text has learned its words' spellings, and can afford pairs and sharp attention.
        # It also has so many features a row that a third pass only memorises them.
        passes = 2 if classes <= 8 else 4
        rules |= {"most_pieces": 4000, "pair_rate_factor": 2.0, "feature_dropout": 0.3}
        rules |= {"learning_rate": 1e-2, "table_rate": rules.get("table_rate", 0.25)}
        rules |= {"attention_rate": 1e-2, "adversarial_norm": 1.3}
        rules["phrase_length"] = 32
        rules["hidden_size"] = architecture.hidden_size_for_much_text
    if choices.get("multi_label"):
        # One word often decides a label, so dropping many would teach guessing.
        rules |= {"feature_dropout": 0.1, "table_rate": 0.3, "label_smoothing": 0.0}
        rules |= {"distracted": 0.0, "joined": _JOINED_SHARE}
        rules["adversarial_norm"] = 1.5 if rows < 3000 else 2.5
    rules["epochs"] = min(15, max(passes, math.ceil(steps * batch_size / rows)))
    hparams = Hyperparameters(**rules | choices)
    rows_that_fit = _TABLE_BYTES // (hparams.embedding_size + _BYTES_BESIDE_A_ROW)
    return replace(hparams, table_rows=max(60_000, rows_that_fit))


def choose_for_a_student(
    lengths: NDArray[np.int64], classes: int, choices: dict[str, Any]
) -> Hyperparameters:
    """`lengths` are of all its rows, spans included. Soft labels need no smoothing."""
    rules = {"label_smoothing": 0.0, "sharpening": 2.0}
    return choose_hyperparameters(lengths, classes, rules | choices)
