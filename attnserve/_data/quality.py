"""What in a set of examples would spoil a model."""

import re
from collections import Counter

from attnserve._data.examples import Examples
from attnserve._data.profile import fold
from attnserve._errors import listed, quoted

_TINY_CLASS = 5
_LABEL_JOINT = re.compile(r"[,;|+/&、，；]")


def quality_warnings(examples: Examples) -> list[str]:
    warnings = []
    first_label: dict[int, str] = {}
    conflicts: dict[int, str] = {}
    for text, label in zip(examples.texts, examples.labels, strict=True):
        key = hash(" ".join(text.casefold().split()))
        if first_label.setdefault(key, label) != label:
            conflicts[key] = text
    if repeats := len(examples.texts) - len(first_label):
        warnings.append(
            f"Repeated texts: {repeats:,} of the rows. Training keeps all copies of a text on "
            "one side of the split."
        )
    if conflicts:
        warnings.append(
            f"Texts under two different labels: {len(conflicts):,}, such as "
            f"{quoted(next(iter(conflicts.values())))}. A model can be right about only one."
        )

    counts = Counter(examples.labels)
    if len(counts) == 1:
        warnings.append("There is only one label. Training needs at least two.")
    tiny = [label for label, count in counts.items() if count < _TINY_CLASS]
    if tiny and len(counts) < len(examples.labels):  # else it is a list of the classes
        warnings.append(
            f"Tiny classes, with under {_TINY_CLASS} rows each, are hard to learn, and one with a "
            f"single row cannot be tested: {listed(tiny)}. Add rows, or merge them."
        )
    if joined := _joined_labels(list(counts)):
        warnings.append(
            f"Rows with several labels are not supported, and {listed(joined)} look like that. "
            "Each is treated as a class of its own."
        )
    return warnings


def _joined_labels(labels: list[str]) -> list[str]:
    """Such as "billing, refund", where a part is a label by itself; or a printed list."""
    folded = set(map(fold, labels))
    return [
        label
        for label in labels
        if len(parts := _LABEL_JOINT.split(label)) > 1
        and (label.startswith("[") or any(fold(part) in folded for part in parts))
    ]
