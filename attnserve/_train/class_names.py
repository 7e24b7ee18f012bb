"""The names and descriptions of classes, as further rows to learn from."""

from dataclasses import replace

import numpy as np

from attnserve._data.classes import class_names
from attnserve._text.tokenizer import is_blank
from attnserve.models._fit.rows import Role, Rows


def with_class_names(rows: Rows) -> Rows:
    """A lone class's name joins its group, so that a trial without those rows lacks the class."""
    for index, own in enumerate(rows.by_question):
        names, lone = class_names(own.question.labels), own[own.lone]
        alone = {
            own.classes[label]: lone.group[row]
            for row, label in zip(*lone.targets.nonzero(), strict=True)
            if not own.multi_label
        }
        group = [alone.get(label, new) for new, label in enumerate(names, rows.group.max() + 1)]
        answers = [*[None] * index, own.own.of([[label] for label in names])]
        rows = rows.added(Role.CLASS_NAME, list(names.values()), answers, np.array(group, np.int64))
    return rows


def with_descriptions(rows: Rows, classes: dict[str, str]) -> Rows:
    described = {label: text for label, text in classes.items() if not is_blank(text)}
    first, *others = rows.answers
    rows = replace(rows, answers=(replace(first, lists_all_classes=bool(classes)), *others))
    return rows.added(
        Role.CLASS_NAME, list(described.values()), [first.of([[x] for x in described])]
    )
