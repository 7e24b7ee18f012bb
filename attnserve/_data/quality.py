"""What in a set of examples would spoil a model."""

from collections.abc import Sequence
from functools import cache

import regex

from attnserve._data.examples import Examples, names_in, plain_key
from attnserve._data.labels import joined_labels
from attnserve._errors import listed, quoted
from attnserve._text.tokenizer import is_blank

_TINY_CLASS = 5
# By chance, about one text in ten names its class, as in "I want a refund".
_SHARE_WITH_LABEL = 0.4
_WORDS = regex.compile(r"\p{Lu}?\p{Ll}+|[\p{L}\p{M}\p{N}]+")
_SPACED = r"[\p{Cased}\p{N}]"  # scripts without case may have no spaces either


def quality_warnings(examples: Examples) -> list[str]:
    warnings = []
    first_label: dict[int, object] = {}
    conflicts: dict[int, str] = {}
    for text, label in zip(examples.texts, examples.labels, strict=True):
        key = hash(plain_key(text))
        if first_label.setdefault(key, label) != label:
            conflicts[key] = text
    if repeats := len(examples.texts) - len(first_label):
        warnings.append(
            f"Repeated texts: {repeats:,} of the rows. Training holds out all copies of a text "
            "or none, so they do not raise the measured accuracy."
        )
    if conflicts:
        warnings.append(
            f"Texts under two different labels: {len(conflicts):,}, such as "
            f"{quoted(next(iter(conflicts.values())))}. A model can be right about only one."
        )

    counts = examples.counts
    if len(counts) == 1:
        warnings.append("There is only one label. Training needs at least two.")
    tiny = [label for label, count in counts.items() if count < _TINY_CLASS]
    # Neither a list of the classes nor rows that were chosen to be unlike each other have more.
    if tiny and len(counts) < len(examples.labels) and not examples.chosen:
        warnings.append(
            f"Tiny classes, with under {_TINY_CLASS} rows each, are hard to learn, and one with a "
            f"single row cannot be tested: {listed(tiny)}. Add rows, or merge them."
        )
    if joined := joined_labels(list(counts)):
        flag = ":multi after their --question" if examples.question.flag else "--multi-label"
        flag = "--label-separator" if examples.multi_label else flag
        warnings.append(
            f"Rows with several labels need {flag}. These look like several labels, and each is "
            f"treated as one class: {listed(joined)}."
        )
    if without_own_labels(examples.texts, list(map(names_in, examples.labels))):
        warnings.append(
            "Many texts hold their own label, as a tag or a word. A model will rely on it, and "
            "its measured accuracy will be too high if new texts come without it. In that case, "
            "take it out of these."
        )
    return warnings


def without_own_labels(texts: list[str], labels: Sequence[Sequence[str]]) -> list[str] | None:
    """The texts with their own labels taken out, if many hold all of theirs."""

    @cache
    def pattern(label: str) -> regex.Pattern[str]:
        spelled = r"[\W_]*".join(_WORDS.findall(label)) or regex.escape(label)
        return regex.compile(rf"(?<!{_SPACED}){spelled}(?!{_SPACED})", regex.IGNORECASE)

    found, holding = [], 0
    for text, own in zip(texts, labels, strict=True):
        rest, held = text, 0
        for label in own:
            rest, count = pattern(label).subn(" ", rest)
            held += bool(count)
        is_only_labels = held and is_blank(rest)  # as in a list of the classes
        found.append(text if is_only_labels else rest)
        holding += bool(own) and held == len(own) and not is_only_labels
    return found if holding >= max(1, _SHARE_WITH_LABEL * sum(map(bool, labels))) else None
