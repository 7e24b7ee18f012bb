"""From a user's files to the table of rows, and the class names that join them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex

from attnserve._data.examples import Examples, load_examples, names_in
from attnserve._data.quality import quality_warnings
from attnserve._data.several import load_several
from attnserve._data.unlabelled import load_unlabelled
from attnserve._errors import AttnserveError, listed
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank
from attnserve._train.options import TrainingOptions
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._hyperparameters import MAX_TOKENS

# With more classes than this, mostly of one row, the labels were probably read from the wrong
# column. A base can learn from a list of class names, which looks just the same.
_MAX_LONE_CLASSES, _MAX_LONE_CLASSES_ON_A_BASE = 20, 1000
_WORD_BREAK = regex.compile(r"[_./\-\s]+|(?<=\p{Ll})(?=\p{Lu})")
_WORD = regex.compile(r"\p{L}{3}|\p{Lo}")


def read(sources: list[Any], options: TrainingOptions, reporter: Reporter) -> tuple[Examples, Rows]:
    """The labelled examples as they were read, and the table, which starts with them."""
    reading = options.reading()
    examples = load_several(sources, replace(reading, class_list=options.pretrained), reporter)
    reporter.warn(*quality_warnings(examples))
    _check_classes(examples, options.pretrained)

    def added(rows: Rows, role: Role, found: Examples) -> Rows:
        first: dict[str, int] = {}
        named = enumerate(found.groups or [""] * len(found.texts), len(rows))
        group = np.array([first.setdefault(name, row) if name else row for row, name in named])
        return rows.added(role, found.texts, list(map(names_in, found.labels)), group, MAX_TOKENS)

    rows = added(Rows.empty(examples.classes, examples.multi_label), Role.LABELLED, examples)
    alike = replace(
        reading,
        one_of_several=len(sources) > 1,
        usual_text_columns=tuple(examples.text_columns),
        usual_label_columns=tuple(examples.label_columns),
    )
    if options.dev is not None:
        dev = load_examples(options.dev, alike, reporter, rows.classes).check_labelled("--dev")
        if unknown := sorted(set(dev.counts) - set(rows.classes)):
            raise AttnserveError(
                f"The --dev file has labels that the training rows lack: {listed(unknown)}. "
                "Add training rows for them, or take them out."
            )
        rows = added(rows, Role.DEV, dev)
    if options.teacher is not None:
        texts = examples.unlabelled
        if options.unlabelled is not None:
            texts = texts + load_unlabelled(options.unlabelled, alike, reporter)
        rows = rows.added(Role.UNLABELLED, texts, max_tokens=MAX_TOKENS)
    return examples, rows


def _check_classes(examples: Examples, pretrained: bool) -> None:
    counts = examples.counts
    if not counts:
        raise AttnserveError("No row has a label. Check the column that was read for them.")
    if len(counts) < 2:
        raise AttnserveError(
            f"Every row has the label {listed(list(counts))}. Training needs at least two classes."
        )
    limit = _MAX_LONE_CLASSES_ON_A_BASE if pretrained else _MAX_LONE_CLASSES
    if len(counts) > max(limit, counts.total() / 2):
        raise AttnserveError(
            f"There are {len(counts):,} different labels in {len(examples.labels):,} rows, so "
            "most classes have one row. Check that the labels are in the column that was read."
            + ("" if pretrained else " If they are, --base auto can learn from one row a class.")
        )


def class_names(labels: Sequence[str]) -> dict[str, str]:
    """Those that are words, as texts: "card_arrival" says what its class is about."""
    names = {label: _WORD_BREAK.sub(" ", label).strip() for label in labels}
    return {label: x for label, x in names.items() if _WORD.search(x) and not is_blank(x)}


def with_class_names(rows: Rows) -> Rows:
    names = class_names(rows.classes)
    return rows.added(Role.CLASS_NAME, list(names.values()), [[label] for label in names])
