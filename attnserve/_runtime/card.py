"""What a model file and a checkpoint say about their model."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from attnserve._errors import AttnserveError, quoted
from attnserve._text.tokenizer import FIRST_RULES, NEWEST_RULES, TOKENIZER_SETTINGS

FORMAT_VERSION = 2  # the newest that can be read


@dataclass(frozen=True)
class Card:
    labels: list[str]
    architecture: dict[str, Any]
    training: dict[str, Any]
    scores: dict[str, Any]
    tokenizer: dict[str, Any] = field(default_factory=TOKENIZER_SETTINGS[NEWEST_RULES].copy)
    decision: dict[str, Any] = field(default_factory=dict)  # see `Decision`

    def to_json(self) -> dict[str, Any]:
        # Format 1 has no `decision`, and its readers refuse a key that they do not know.
        return {key: value for key, value in asdict(self).items() if value or key != "decision"}

    @property
    def multi_label(self) -> bool:
        return bool(self.architecture.get("multi_label"))

    @property
    def base(self) -> dict[str, Any] | None:
        """A pretrained encoder's `name`, `revision`, `licence` and count of `parameters`."""
        return self.architecture.get("base")

    @property
    def rules(self) -> int:
        """The tokeniser's, under which the model was trained."""
        return int(self.tokenizer["rules"])

    @property
    def format_version(self) -> int:
        """The oldest that can hold this model, so that older servers read all that they can."""
        return 1 if self.rules == FIRST_RULES and not (self.base or self.decision) else 2

    def check_tokenizer(self, source: object) -> None:
        """Under other rules a model would still answer, but wrongly."""
        if self.tokenizer not in TOKENIZER_SETTINGS.values():
            raise AttnserveError(
                f"{source} needs tokeniser rules that this attnserve does not have: "
                f"{quoted(self.tokenizer)}. Upgrade attnserve.",
                "newer_format",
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
