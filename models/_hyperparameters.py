"""A network's hyperparameters, and the rules that choose them from the data."""

import copy
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from torch import nn

from attnserve._runtime.card import Architecture
from attnserve._runtime.decision import without_none
from attnserve._runtime.questions import Question
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._architectures import ARCHITECTURES
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.contributions import ON_A_BASE, Context
from attnserve.models._networks.embedding import TokenEmbedding
from attnserve.models._networks.encoder import Encoder
from attnserve.models._networks.heads import HEADS

# Training drops the middle of a longer text, to bound a step's memory. The second is on a base.
MAX_TOKENS, MAX_SUBWORDS = 10_000, 1_536
# In tokens. In most languages, that many fit in one segment of a base's subwords.
BASE_WINDOW = 128
# Where long texts are decided by their opening, a base learns from that many tokens of each. Its
# attention is halved at the second, and has fallen to a seventeenth at the first.
OPENING, REACH = 80, 40
# A base looks at this many texts without labels. Of the surest, it learns so many tokens.
MAX_POOL, POOL_TOKENS = 5_000, 36_000
FEW_ON_A_BASE, _LARGE_POOL = 500, 700  # rows
# With the vocabulary's text and the network, a table of this size keeps a file under 8 MB.
_TABLE_BYTES = 7_400_000
# A row's scale, and its word or pair in the metadata.
_BYTES_BESIDE_A_ROW = 7

# The kinds of question whose rare classes get more weight. A median needs the true shares.
BALANCED_KINDS = ("single", "under")

_OCCLUSION_SHARE = 0.5  # by which the texts with a token left out lengthen a step

_JOINED_SHARE = 0.15
# Under this many rows a network alone is behind a linear model, which then has a path of its own.
# That widens the table by a number for each class. The last is for that on a base.
_FEW_ROWS, _MAX_LINEAR_CLASSES, _MAX_SUBWORD_CLASSES = 3000, 256, 32
_ROWS_FOR_EQUAL_SHARES = 500
_LINEAR_SHARES = tuple(tenths / 10 for tenths in range(11))

_SHAPE = {field.name for field in fields(Architecture)}

Heads = Sequence[tuple[Question, bool]]  # each question, and whether its abstain label is learned


@dataclass(frozen=True)
class Hyperparameters:
    """Those of every network, with or without a base."""

    arch: str = "textrnn-att"
    embedding_size: int = 32
    hidden_size: int = 32
    window: int = 256
    cell: str = "lstm"
    layers: int = 1
    bidirectional: bool = True
    threshold: float = 0.9  # mu is this, over the window's length
    reach: int | None = None
    signed: bool = True
    even_linear_path: bool = False

    epochs: int = 4
    batch_size: int = 32
    learning_rate: float = 5e-3
    attention_rate: float = 1e-3
    dropout: float = 0.3
    label_smoothing: float = 0.0
    # With several labels: the share of batches whose texts are joined into fewer, longer ones.
    joined: float = 0.0
    logit_adjustment: bool = True
    class_names: bool = False  # whether each is learned as one more row of its class
    # Of a linear model in the logits. Held-out rows choose one; if there are none, the middle one.
    linear_shares: tuple[float, ...] = (0.0,)
    seed: int = 0

    context: ClassVar[Context] = Context()
    export_work: ClassVar[int] = 0  # in the tokens that steps would read in as much time

    def make_encoder(self) -> Encoder:
        architecture = ARCHITECTURES[self.arch]
        options = {name: getattr(self, name) for name in architecture.options}
        return architecture.module(self.embedding_size, self.hidden_size, **options)

    def classifier_on(self, embedding: nn.Module, heads: Heads) -> Classifier:
        encoder = self.make_encoder()
        query, size = encoder.query, encoder.output_size
        made = (
            HEADS[x.kind](copy.deepcopy(query), size, len(x.labels), abstains, self.dropout)
            for x, abstains in heads
        )
        context = self.context if self.signed else None
        return Classifier(embedding, encoder, made, context, self.reach, self.even_linear_path)

    def work_an_epoch(self, rows: Rows) -> int:
        """In tokens that a step reads."""
        return int(rows.lengths.sum())

    def work_beside_steps(self, runs: list[Rows]) -> int:
        """Of the runs, in the same unit."""
        return 0

    def architecture(self) -> Architecture:
        return Architecture(
            self.arch,
            self.embedding_size,
            self.hidden_size,
            self.window,
            **{name: getattr(self, name) for name in ARCHITECTURES[self.arch].options},
            even_linear_path=self.even_linear_path,
            reach=self.reach,
            signed=self.signed,
        )

    def recipe(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name not in _SHAPE}

    @classmethod
    def of(cls, architecture: Architecture) -> Self:
        """Enough to build the network again."""
        stored = {field.name: getattr(architecture, field.name, None) for field in fields(cls)}
        return cls(**without_none(stored))


@dataclass(frozen=True)
class FromScratch(Hyperparameters):
    """For a network with its own embedding table."""

    table_rows: int = 100_000
    max_pieces: int = 20_000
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
        )

    def make_classifier(self, vocabulary: Vocabulary, heads: Heads) -> Classifier:
        embedding = TokenEmbedding(vocabulary, self.embedding_size, self.feature_dropout)
        return self.classifier_on(embedding, heads)


@dataclass(frozen=True)
class FineTuning(Hyperparameters):
    """For a network on a pretrained base."""

    context = ON_A_BASE
    export_work = 30_000

    window: int = BASE_WINDOW
    batch_size: int = 16
    learning_rate: float = 1e-3
    attention_rate: float = 1e-4  # any faster, and with many classes it memorises single words
    dropout: float = 0.0
    class_names: bool = True
    base_rate: float = 1e-4
    tuned_layers: float = 1.0  # the share of the base's, from the lowest up
    occlusion_weight: float = 0.2
    occlusion_every: int = 1  # steps
    # Of the loss, the share that is taken with even attention. A base was pretrained for the mean
    # of its states, and forgets less while that mean must still be right.
    even_share: float = 0.7
    base_dropout: bool = False  # whether the base's own is on, which slows a step by a quarter

    def make_encoder(self) -> Encoder:
        encoder = super().make_encoder()
        encoder.start_as_mean()
        return encoder

    def work_an_epoch(self, rows: Rows) -> int:
        """A row that was labelled by its neighbours comes in only one of the epochs."""
        read = rows.lengths.clip(max=OPENING if self.reach else MAX_SUBWORDS)
        tokens = float((read / np.where(rows.role == Role.UNLABELLED, self.epochs, 1)).sum())
        return math.ceil(tokens * (1 + _OCCLUSION_SHARE / self.occlusion_every))

    def work_beside_steps(self, runs: list[Rows]) -> int:
        """A run reads its rows a few times without learning, which is as slow as one epoch."""
        return sum(int(rows.lengths.clip(max=MAX_SUBWORDS).sum()) for rows in runs)


def _classes(heads: Heads) -> list[int]:
    return [len(question.labels) + abstains for question, abstains in heads]


def _linear_size(heads: Heads) -> int:
    """With several labels a text, a linear model would drown one sentence among many."""
    return sum(_classes([head for head in heads if not head[0].multi_label]))


def are_long(lengths: NDArray[np.int64]) -> bool:
    """Whether most tokens lie beyond their text's opening."""
    return bool(lengths.clip(max=MAX_SUBWORDS).sum() > 2 * lengths.clip(max=OPENING).sum())


def choose_fine_tuning(
    lengths: NDArray[np.int64], heads: Heads, base_size: int, overrides: dict[str, Any]
) -> FineTuning:
    """From the rows' lengths, the heads and the base's width. `overrides` overrule."""
    rows = len(lengths)
    rules: dict[str, Any] = {
        "embedding_size": base_size,
        "hidden_size": ARCHITECTURES[overrides["arch"]].hidden_size_on_a_base or base_size,
        "epochs": 5 if rows < FEW_ON_A_BASE else 3 if rows < 3000 else 4 if rows < 20_000 else 2,
        "batch_size": 16 if rows < 3000 else 32,
        "base_dropout": rows >= 3000,
        # Adam moves every weight alike, so a wider layer's output moves further in a step.
        "base_rate": 1e-4 * min(1, 384 / base_size) ** 1.5,
        "joined": _JOINED_SHARE * any(question.multi_label for question, _ in heads),
    }
    if are_long(lengths):
        # Their exact words, such as a form's fields or an error's name, tell what a base blurs.
        # With those in a linear path, more epochs gain little.
        rules["epochs"] = 2
        if rows < _FEW_ROWS and 0 < _linear_size(heads) <= _MAX_SUBWORD_CLASSES:
            rules["linear_shares"] = (_ROWS_FOR_EQUAL_SHARES / (_ROWS_FOR_EQUAL_SHARES + rows),)
    return FineTuning(**rules | overrides)


def for_a_pruned_base(hparams: FineTuning, learned: Rows, overrides: dict[str, Any]) -> FineTuning:
    """Shortcuts that shorten the tuning, and may cost some accuracy. A whole base gets none."""
    rules: dict[str, Any] = {"occlusion_every": 2}
    if has_few := len(learned.where(Role.LABELLED)) < FEW_ON_A_BASE:
        rules["epochs"] = min(4, hparams.epochs)
    if len(learned.where(Role.UNLABELLED)) >= _LARGE_POOL:
        rules["batch_size"] = 32
    elif has_few:
        # Freezing the lowest layers instead costs about a point.
        rules |= {"tuned_layers": 0.5, "base_rate": 2 * hparams.base_rate}
    return replace(hparams, **rules | overrides)


def choose_from_scratch(
    lengths: NDArray[np.int64], heads: Heads, overrides: dict[str, Any]
) -> FromScratch:
    """From the number of rows, their lengths and the heads. `overrides` overrule."""
    # By tokens and not by rows, since a few long texts can be most of what there is to learn from.
    rows, long_texts = len(lengths), lengths[lengths > 100].sum() > lengths.sum() / 2
    architecture, classes = ARCHITECTURES[overrides["arch"]], max(_classes(heads))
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
        rules |= {"max_pieces": 4000, "pair_rate_factor": 2.0, "feature_dropout": 0.3}
        rules |= {"learning_rate": 1e-2, "table_rate": rules.get("table_rate", 0.25)}
        rules |= {"attention_rate": 1e-2, "adversarial_norm": 1.3}
        rules["phrase_length"] = 32
        rules["hidden_size"] = architecture.hidden_size_for_much_text
    if any(several := [question.multi_label for question, _ in heads]):
        rules |= {"distracted": 0.0, "joined": _JOINED_SHARE}
    if all(several):
        # One word often decides a label, so dropping many would teach guessing.
        rules |= {"feature_dropout": 0.1, "table_rate": 0.3, "label_smoothing": 0.0}
        rules["adversarial_norm"] = 1.5 if rows < 3000 else 2.5
    if rows < _FEW_ROWS:
        rules["class_names"] = True
        if 0 < _linear_size(heads) <= _MAX_LINEAR_CLASSES:
            rules |= {"linear_shares": _LINEAR_SHARES, "even_linear_path": True}
            share = _ROWS_FOR_EQUAL_SHARES / (_ROWS_FOR_EQUAL_SHARES + rows)
            # The SVM already fits every row, so the network can afford to be more robust.
            rules["adversarial_norm"] = rules.get("adversarial_norm", 1.0) + 2.5 * share
    rules["epochs"] = min(15, max(passes, math.ceil(steps * batch_size / rows)))
    hparams = FromScratch(**rules | overrides)
    width = hparams.embedding_size + _linear_size(heads) * any(hparams.linear_shares)
    at_least = 60_000 * hparams.embedding_size // width
    return replace(hparams, table_rows=max(at_least, _TABLE_BYTES // (width + _BYTES_BESIDE_A_ROW)))


def choose_for_a_student(
    lengths: NDArray[np.int64], heads: Heads, overrides: dict[str, Any]
) -> FromScratch:
    """`lengths` are of all its rows, spans included. A teacher's labels have their own margins."""
    rules: dict[str, Any] = {"label_smoothing": 0.0, "logit_adjustment": False}
    rules |= {"class_names": False, "linear_shares": (0.0,), "even_linear_path": False}
    return choose_from_scratch(lengths, heads, rules | overrides)
