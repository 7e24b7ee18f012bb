"""The model card: what a model file and a checkpoint say about their model."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from attnserve._errors import AttnserveError, quoted
from attnserve._runtime.decision import Decision, without_none
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._text.tokenizer import NEWEST_RULES, TOKENIZER_SETTINGS

FORMAT_VERSION = 4  # the one that is written. All up to it are read.

_NOT_MEASURED = {"method": "not measured", "rows": 0}

Digests = dict[str, str]  # of many texts, by what was taken of each


@dataclass(frozen=True)
class BaseSource:
    """Where a base, which is a pretrained backbone, came from."""

    name: str
    revision: str
    licence: str | None
    parameters: int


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
    linear_size: int = 0  # of a token's vector in the linear path
    multi_label: bool = False
    off_topic_head: bool = False  # whether it learned from rows of an abstain label
    reach: int | None = None  # the tokens of a text after which attention fades
    signed: bool = False  # whether contributions follow occlusion. Formats 1 and 2 have none.
    base: BaseSource | None = None

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        base = BaseSource(**stored["base"]) if "base" in stored else None
        return replace(cls(**stored), base=base)


@dataclass(frozen=True)
class Training:
    rows: int  # the labelled ones that the model learned from
    best_epoch: int
    temperature: float
    shift: float = 0.0
    median_tokens: int = 0  # of those rows. Formats 1 and 2 do not say.
    text_columns: list[str] = field(default_factory=list)
    label_columns: list[str] = field(default_factory=list)
    texts_digest: Digests | None = None
    calibration_digest: Digests | None = None  # of the texts of `calibrate`, or else of --dev
    rounds_badly: bool | None = None  # true if its own texts showed that int8 would change it
    teacher: Teaching | None = None
    recipe: dict[str, Any] = field(default_factory=dict)  # rates and the like, only to be shown

    def to_json(self) -> dict[str, Any]:
        return self.recipe | without_none(asdict(self) | {"recipe": None})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        recipe = dict(stored)
        if column := recipe.pop("label_column", None):  # formats 1 and 2
            recipe.setdefault("label_columns", [column])
        for name in ("texts_digest", "calibration_digest"):
            if isinstance(recipe.get(name), str):  # formats 2 and 3
                recipe[name] = {"text": recipe[name]}
        if "teacher" in recipe:
            recipe["teacher"] = Teaching(**recipe["teacher"])
        own = {f.name: recipe.pop(f.name) for f in fields(cls) if f.name in recipe}
        return cls(**own, recipe=recipe)


@dataclass(frozen=True)
class Card:
    labels: list[str]
    architecture: Architecture
    training: Training
    verdict: Verdict | None = None
    decision: Decision = field(default_factory=Decision)
    rules: int = NEWEST_RULES  # the tokeniser's, under which the model was trained

    @property
    def multi_label(self) -> bool:
        return self.architecture.multi_label

    @property
    def base(self) -> BaseSource | None:
        return self.architecture.base

    def to_json(self) -> dict[str, Any]:
        return {
            "labels": self.labels,
            "architecture": without_none(asdict(self.architecture)),
            "training": self.training.to_json(),
            "scores": self.verdict.to_dict() if self.verdict else _NOT_MEASURED,
            "tokenizer": TOKENIZER_SETTINGS[self.rules],
            "decision": self.decision.to_json(),
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], source: object) -> Self:
        """Of any format version."""
        # Under other rules a model would still answer, but wrongly.
        if stored["tokenizer"] not in TOKENIZER_SETTINGS.values():
            raise AttnserveError(
                f"{source} needs tokeniser rules that this attnserve does not have: "
                f"{quoted(stored['tokenizer'])}. Upgrade attnserve.",
                "newer_format",
            )
        labels, architecture = stored["labels"], Architecture.from_json(stored["architecture"])
        unfitted = {"label_thresholds": [0.5] * len(labels)} if architecture.multi_label else {}
        verdict = Verdict.from_dict(stored["scores"]) if stored["scores"]["rows"] else None
        return cls(
            labels,
            architecture,
            Training.from_json(stored["training"]),
            verdict,
            Decision.from_json(unfitted | _target_of(verdict) | stored.get("decision", {})),
            stored["tokenizer"]["rules"],
        )


def _target_of(verdict: Verdict | None) -> dict[str, float]:
    """Format 2 kept no target, but did keep the accuracy that its threshold had reached."""
    if not verdict or not verdict.min_score or verdict.abstentions:
        return {}
    reached = {row.threshold: row.accuracy for row in verdict.thresholds}.get(verdict.min_score)
    return {"target_accuracy": min(0.99, int(100 * reached + 1e-9) / 100)} if reached else {}


def compact_json(content: object) -> str:
    return json.dumps(content, ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def check_format_version(version: int, source: object) -> None:
    if version > FORMAT_VERSION:
        raise AttnserveError(
            f"{source} has format version {version}, which is newer than this attnserve reads "
            f"({FORMAT_VERSION}). Upgrade attnserve.",
            "newer_format",
        )
