"""What in a set of examples would spoil a model."""

from attnserve._data.examples import Examples, plain_key
from attnserve._data.labels import joined_labels
from attnserve._errors import listed, quoted

_TINY_CLASS = 5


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
            f"Repeated texts: {repeats:,} of the rows. Training keeps all copies of a text on "
            "one side of the split."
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
    if tiny and len(counts) < len(examples.labels):  # else it is a list of the classes
        warnings.append(
            f"Tiny classes, with under {_TINY_CLASS} rows each, are hard to learn, and one with a "
            f"single row cannot be tested: {listed(tiny)}. Add rows, or merge them."
        )
    if joined := joined_labels(list(counts)):
        flag = "--label-separator" if examples.multi_label else "--multi-label"
        warnings.append(
            f"Rows with several labels need {flag}, and {listed(joined)} look like that. "
            "Each is treated as a class of its own."
        )
    return warnings
