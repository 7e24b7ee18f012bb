"""What a caller may ask of a classification, and the checks on it."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple, Protocol

from attnserve._errors import AttnserveError, listed, quoted
from attnserve._text.tokenizer import is_invisible

MAX_TOP_K, MAX_SIMILAR = 10_000, 100


class ExampleLookUp(Protocol):
    def nearest(self, tokens: list[str], question: str, count: int) -> list[dict[str, Any]]: ...


class Options(NamedTuple):
    top_k: int = 5
    explain: bool = True
    target: str | None = None
    versus: str | None = None
    min_score: float | None = None
    question: str | None = None
    similar: int = 0
    examples: ExampleLookUp | None = None  # among which those are looked up
    whole: bool = False  # whether what looks like a quote is read in any case


def check_count(field: str, value: object, most: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        message = f"{field} must be a whole number from 1 to {most:,}."
        raise AttnserveError(message, "invalid_field")


def check_similar(count: object, examples: ExampleLookUp | None) -> None:
    if count != 0:
        check_count("similar", count, MAX_SIMILAR)
    if count and examples is None:
        raise AttnserveError(
            "Similar texts need labelled ones to choose from. Load the model with --examples.",
            "no_examples",
        )


def check_min_score(value: object) -> None:
    is_share = isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1
    if value is not None and not is_share:
        raise AttnserveError(
            "min_score must be a number from 0 to 1, such as 0.8.", "invalid_field"
        )


def label_index(labels: list[str], field: str, label: str | None) -> int | None:
    if label is not None and label not in labels:
        raise AttnserveError(
            f"{field} {quoted(label)} is not a label of this model. Use one of: {listed(labels)}.",
            "unknown_label",
        )
    return None if label is None else labels.index(label)


def check_text(text: object, field: str = "text") -> None:
    if not isinstance(text, str):
        message = f"{field} must be a string, not {type(text).__name__}."
        raise AttnserveError(message, "invalid_field")
    if is_invisible(text):  # a job finds those that are only markup
        raise AttnserveError(
            f"{field} is blank: it has only spaces, line breaks or invisible characters. "
            "Send some words.",
            "blank_text",
        )


def only_markup(index: int | None) -> AttnserveError:
    which = "The text" if index is None else f"The text at index {index}"
    return AttnserveError(f"{which} is blank: it has only HTML. Send some words.", "blank_text")


def check_texts(texts: Sequence[object], field: str = "texts") -> None:
    for index, text in enumerate(texts):
        check_text(text, f"{field}[{index}]")
