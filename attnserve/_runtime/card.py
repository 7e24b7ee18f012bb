"""The model card: what a model file and a checkpoint say about their model."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.decision import Answers, Decision, Outputs, without_none
from attnserve._runtime.migration import migrated_card
from attnserve._runtime.questions import Question, parents_first
from attnserve._runtime.tally import Tally
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._text.tokenizer import NEWEST_RULES, TOKENIZER_SETTINGS

FORMAT_VERSION = 4  # the one that is written. All up to it are read.

_NOT_MEASURED = {"method": "not measured", "rows": 0}

Digests = dict[str, str]  # of many texts, by what was taken of each


@dataclass(frozen=True)
class BaseSource:
    """Where a base, which is a pretrained encoder, came from."""

    name: str
    revision: str
    licence: str | None
    parameters: int  # after any pruning
    neurons_kept: float = 1.0  # the share of its feed-forward neurons
    pooling: str = "mean"  # or "cls": the state that it was pretrained to sum a text up in


@dataclass(frozen=True)
class Architecture:
    """A network's shape. What its encoder has no use for is None."""

    arch: str
    embedding_size: int
    hidden_size: int
    window: int  # in tokens
    cell: str | None = None
    layers: int | None = None
    bidirectional: bool | None = None
    threshold: float | None = None
    even_linear_path: bool = False  # whether a linear path counts all tokens alike, or by attention
    reach: int | None = None  # the tokens of a text after which attention fades
    signed: bool = False  # whether contributions follow occlusion, or are attention times evidence
    base: BaseSource | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        base = BaseSource(**stored["base"]) if "base" in stored else None
        return replace(cls(**stored), base=base)


@dataclass(frozen=True)
class Training:
    rows: int  # the labelled ones that the model learned from
    best_epoch: int
    median_tokens: int = 0  # of those rows, if that is known
    text_columns: list[str] = field(default_factory=list)
    texts_digest: Digests | None = None
    rounds_badly: bool | None = None  # true if its own texts showed that int8 would change it
    recipe: dict[str, Any] = field(default_factory=dict)  # rates and the like, only to be shown

    def to_json(self) -> dict[str, Any]:
        return self.recipe | without_none(asdict(self) | {"recipe": None})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        recipe = dict(stored)
        own = {f.name: recipe.pop(f.name) for f in fields(cls) if f.name in recipe}
        return cls(**own, recipe=recipe)


@dataclass(frozen=True)
class Lesson:
    """What one `teach` changed in a head."""

    rows: int
    added: list[str] = field(default_factory=list)
    renamed: dict[str, str] = field(default_factory=dict)  # by the old name. Two may get one name.
    removed: list[str] = field(default_factory=list)
    texts_digest: Digests | None = None


@dataclass(frozen=True)
class Head:
    """The part of a model that answers one question."""

    decision: Decision
    verdict: Verdict | None = None
    temperature: float = 1.0  # the graph's own calibration: logits / temperature + shift
    shift: float = 0.0
    learned_abstaining: bool = False  # whether the network has a logit for the abstain label
    linear_size: int = 0  # of its columns in a token's vector, for a linear path
    linear_share: float | None = None  # of that path in the logits, only to be shown
    label_columns: list[str] = field(default_factory=list)
    named: bool = False  # whether by --question, under which an empty cell never says "none"
    calibration_digest: Digests | None = None  # of the texts of `calibrate`, or else of --dev
    teacher: Teaching | None = None
    lessons: list[Lesson] = field(default_factory=list)  # the oldest first
    taught_scope: bool = False  # whether any of them has fitted the `TAUGHT_OUTPUTS`
    usual: Tally | None = None  # of the verdict's rows. It outlasts a lesson, for `monitor`.

    @property
    def question(self) -> Question:
        return self.decision.question

    @property
    def name(self) -> str:
        return self.question.name

    @property
    def labels(self) -> list[str]:
        return self.question.labels

    @cached_property
    def former_labels(self) -> dict[str, str | None]:
        """Those that `teach` has taken away, each with its name today. None if it was removed."""
        former: dict[str, str | None] = {}
        for lesson in self.lessons:
            changes = lesson.renamed | dict.fromkeys(lesson.removed)
            former = {old: new and changes.get(new, new) for old, new in former.items()} | changes
        present = {*self.labels, self.decision.abstain_label}
        return {old: new for old, new in former.items() if old not in present}

    def to_json(self) -> dict[str, Any]:
        stored = {
            "question": self.question.to_json(),
            "decision": self.decision.to_json(),
            "lessons": [without_none(asdict(lesson)) for lesson in self.lessons],
            "scores": self.verdict.to_dict() if self.verdict else _NOT_MEASURED,
        }
        stored |= {"usual": without_none(asdict(self.usual))} if self.usual else {}
        return stored | self.training_json()

    def training_json(self) -> dict[str, Any]:
        plain = {each.name: getattr(self, each.name) for each in fields(self)[2:]}
        del plain["lessons"], plain["usual"]
        return without_none(plain | {"teacher": self.teacher and asdict(self.teacher)})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        own = dict(stored)
        question, scores = Question.from_json(own.pop("question")), own.pop("scores")
        own["decision"] = Decision.from_json(question, own["decision"])
        own["teacher"] = Teaching(**own["teacher"]) if "teacher" in own else None
        own["lessons"] = [Lesson(**lesson) for lesson in own.get("lessons", ())]
        own["usual"] = Tally(**own["usual"]) if "usual" in own else None
        return cls(**own, verdict=Verdict.from_dict(scores) if scores["rows"] else None)


@dataclass(frozen=True)
class Card:
    heads: list[Head]
    architecture: Architecture
    training: Training
    rules: int = NEWEST_RULES  # the tokeniser's, under which the model was trained

    @property
    def base(self) -> BaseSource | None:
        return self.architecture.base

    @cached_property
    def columns(self) -> list[slice]:
        """Where each head's logits stand among those of all."""
        ends = accumulate((len(head.labels) for head in self.heads), initial=0)
        return [slice(*bounds) for bounds in pairwise(ends)]

    @property
    def label_count(self) -> int:
        return int(self.columns[-1].stop)

    @cached_property
    def order(self) -> list[tuple[int, int | None]]:
        return parents_first([head.question for head in self.heads])

    def index_of(self, question: object) -> int:
        """Of the head that answers it. None stands for the first."""
        if question is None:
            return 0
        if question not in (names := [head.name for head in self.heads]):
            raise AttnserveError(
                f"This model has no question {quoted(question)}. Use one of: {listed(names)}.",
                "unknown_question",
            )
        return names.index(str(question))

    def answers(self, outputs: list[Outputs], min_score: float | None = None) -> list[Answers]:
        """From each head's outputs for the same texts."""
        found: dict[int | None, Answers] = {}
        for index, parent in self.order:
            found[index] = self.heads[index].decision(outputs[index], found.get(parent), min_score)
        return [found[index] for index in range(len(outputs))]

    def with_head(self, index: int, **changes: Any) -> Self:
        changed = replace(self.heads[index], **changes)
        return replace(self, heads=[*self.heads[:index], changed, *self.heads[index + 1 :]])

    def to_json(self) -> dict[str, Any]:
        return {
            "labels": self.heads[0].labels,  # of the graph's `logits`, for stock ONNX Runtime
            "architecture": without_none(asdict(self.architecture)),
            "training": self.training.to_json(),
            "tokenizer": TOKENIZER_SETTINGS[self.rules],
            "heads": [head.to_json() for head in self.heads],
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], source: object) -> Self:
        stored = migrated_card(stored)
        # Under other rules a model would still answer, but wrongly.
        if stored["tokenizer"] not in TOKENIZER_SETTINGS.values():
            raise AttnserveError(
                f"{source} needs tokeniser rules that this attnserve does not have: "
                f"{quoted(stored['tokenizer'])}. Upgrade attnserve.",
                "newer_format",
            )
        return cls(
            list(map(Head.from_json, stored["heads"])),
            Architecture.from_json(stored["architecture"]),
            Training.from_json(stored["training"]),
            stored["tokenizer"]["rules"],
        )


def compact_json(content: object) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def check_format_version(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise AttnserveError(
            f"{source} has format version {version}, which is newer than this attnserve reads "
            f"({FORMAT_VERSION}). Upgrade attnserve.",
            "newer_format",
        )
