"""From a user's files to the table of rows, and the class names that join them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex

from attnserve._data.classes import load_classes
from attnserve._data.examples import Examples, Label, names_in
from attnserve._data.provenance import OTHER
from attnserve._data.quality import quality_warnings, without_own_labels
from attnserve._data.several import load_several
from attnserve._data.unlabelled import load_unlabelled, sample_of
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.options import TrainingOptions
from attnserve._train.readings import as_read
from attnserve.models._fit.rows import Indices, Mark, Role, Rows
from attnserve.models._hyperparameters import MAX_POOL, MAX_TOKENS

# With more classes than this, mostly of one row, the labels were probably read from the wrong
# column. A base can learn from a list of class names, which looks just the same.
_MAX_LONE_CLASSES, _MAX_LONE_CLASSES_ON_A_BASE = 20, 1000
_WORD_BREAK = regex.compile(r"[_./\-\s]+|(?<=\p{Ll})(?=\p{Lu})")
_WORD = regex.compile(r"\p{L}{3}|\p{Lo}")


def read(sources: list[Any], options: TrainingOptions, reporter: Reporter) -> tuple[Examples, Rows]:
    """The labelled examples as they were read, and the table, which starts with them."""
    reading = options.reading()
    given = {} if options.classes is None else load_classes(options.classes, reporter)
    classes = reading.relabelling.applied_to(given)
    if sources:
        own = replace(reading, class_list=options.pretrained)
        examples = load_several(sources, own, reporter, classes)
        reporter.warn(*quality_warnings(examples))
    else:
        examples = _examples_from(classes, options)
    wanted = options.abstain_label
    if not wanted and classes and OTHER in examples.counts and OTHER not in classes:
        wanted = OTHER
        reporter.info(f"{quoted(OTHER)} is not in --classes, so it is the abstain label.")
    abstain_label = wanted and (examples.set_apart(wanted) or wanted)
    if classes:
        _check_list(classes, examples, abstain_label, options.pretrained, reporter)
    else:
        _check_classes(examples, abstain_label, options.pretrained)

    alike = replace(
        reading,
        one_of_several=len(sources) > 1,
        usual_text_columns=tuple(examples.text_columns),
        usual_label_columns=tuple(examples.label_columns),
    )
    rows = Rows.empty(sorted({*examples.counts, *classes}), examples.multi_label, abstain_label)
    dev, unlabelled = Examples([], []), examples.unlabelled if options.pretrained else []
    if options.dev is not None:
        known = [*rows.classes, *filter(None, [abstain_label])]
        dev = load_several([options.dev], alike, reporter, known)
    reading.relabelling.check([*examples.written_labels, *dev.written_labels, *given])
    if abstain_label and abstain_label not in (*rows.classes, *dev.classes):
        raise AttnserveError(
            f"No row has the --abstain-label {quoted(wanted)}. There are {listed(rows.classes)}."
        )
    if options.unlabelled is not None:
        unlabelled = unlabelled + load_unlabelled(options.unlabelled, alike, reporter)
    if options.base:
        unlabelled = [x for x, _ in sample_of(((x, None) for x in unlabelled), MAX_POOL, reporter)]
    labels, texts = list(map(names_in, examples.labels)), [*examples.texts, *dev.texts, *unlabelled]
    read = dict(zip(texts, as_read(texts, reporter, labels), strict=True))

    def added(role: Role, own: Examples, labels: Any, group: Indices | None = None) -> Rows:
        marks = np.zeros(len(own.texts), np.int64)
        marks[list(own.chosen)] |= Mark.CHOSEN
        marks[list(own.model_labelled)] |= Mark.MODEL_LABELLED
        return rows.added(
            role, own.texts, labels, group, MAX_TOKENS, marks, [read[x] for x in own.texts]
        )

    first: dict[str, int] = {}
    named = enumerate(examples.groups or [""] * len(examples.texts))
    group = np.array([first.setdefault(name, row) if name else row for row, name in named])
    rows = added(Role.LABELLED, examples, labels, group)
    if sources:
        rows = with_descriptions(rows, classes)
    for role, some in _dev_by_role(rows, dev, reporter) if dev.texts else ():
        rows = added(role, some, [{*rows.classes} & {*names_in(x)} for x in some.labels])
    rows = with_copies_grouped(rows, reporter)
    return examples, added(Role.UNLABELLED, Examples(unlabelled, []), ())


def _examples_from(classes: dict[str, str], options: TrainingOptions) -> Examples:
    """With no labelled row, each class's description or name is its one row."""
    if not classes:
        raise AttnserveError(
            "Give the data: a path, a DataFrame or (text, label) pairs. Or give --classes, with "
            "--base auto."
        )
    if not options.pretrained:
        raise AttnserveError("To learn from --classes alone, add --base auto.")
    names = class_names(list(classes))
    texts = {label: text for label in classes if (text := classes[label] or names.get(label))}
    labels: list[Label] = [(label,) if options.multi_label else label for label in texts]
    return Examples(list(texts.values()), labels, places=list(texts), unit="place")


def with_descriptions(rows: Rows, classes: dict[str, str]) -> Rows:
    described = {label: text for label, text in classes.items() if not is_blank(text)}
    rows = rows.added(Role.CLASS_NAME, list(described.values()), [[label] for label in described])
    return replace(rows, lists_all_classes=bool(classes))


def _check_list(
    classes: dict[str, str],
    examples: Examples,
    abstain_label: str | None,
    pretrained: bool,
    reporter: Reporter,
) -> None:
    counts, named = examples.counts, class_names(list(classes))
    if unknown := sorted(set(counts) - {*classes, abstain_label}):
        reporter.warn(f"--classes lacks {listed(unknown)}, which rows have. Each is a class too.")
    empty = [label for label in classes if label not in counts and label != abstain_label]
    if empty and not pretrained:
        raise AttnserveError(
            f"No row has the label {listed(empty)}. --base auto can learn from a name."
        )
    if mute := [label for label in empty if label not in named and not classes[label]]:
        raise AttnserveError(
            f"Nothing says what {listed(mute)} means. Give it a description, or a name in words."
        )
    if len({*classes, *counts} - {abstain_label}) < 2:
        raise AttnserveError("Training needs at least two classes besides the --abstain-label.")


def _dev_by_role(rows: Rows, dev: Examples, reporter: Reporter) -> list[tuple[Role, Examples]]:
    if rows.abstain_label:
        dev.set_apart(rows.abstain_label)
    if all(dev.off_topic(rows.labels)):
        raise AttnserveError(
            f"The --dev file has none of the training rows' labels. It has {listed(dev.classes)}, "
            f"and they have {listed(rows.labels)}."
        )
    if unknown := sorted(set(dev.counts) - {*rows.classes, rows.abstain_label}):
        reporter.warn(f"Only --dev has these labels, so they are off-topic: {listed(unknown)}.")
    off_topic = np.array(dev.off_topic(rows.classes))
    roles = (Role.DEV, ~off_topic), (Role.OFF_TOPIC, off_topic)
    return [(role, dev.at(np.flatnonzero(flags).tolist())) for role, flags in roles]


def _check_classes(examples: Examples, abstain_label: str | None, pretrained: bool) -> None:
    counts = examples.counts
    if not counts:
        raise AttnserveError("No row has a label. Check the column that was read for them.")
    if len(counts) < 2:
        raise AttnserveError(
            f"Every row has the label {listed(list(counts))}. Training needs at least two classes."
        )
    if len(counts) == 2 and abstain_label in counts:
        raise AttnserveError(
            "Training needs at least two classes besides the --abstain-label. Leave that flag "
            f"out, and {quoted(abstain_label)} is the second."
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
    """A lone class's name joins its group, so that a trial without those rows lacks the class."""
    names, lone = class_names(rows.labels), rows[rows.lone]
    alone = {
        rows.classes[label]: lone.group[row]
        for row, label in zip(*lone.targets.nonzero(), strict=True)
        if not rows.multi_label
    }
    group = [alone.get(label, new) for new, label in enumerate(names, rows.group.max() + 1)]
    labels = [[label] for label in names]
    return rows.added(Role.CLASS_NAME, list(names.values()), labels, np.array(group, np.int64))


def with_labels_masked(rows: Rows) -> Rows | None:
    """The same rows without their own labels in their texts, if many have them there."""
    given, labels = rows.where(Role.LABELLED, Role.DEV), [list[str]() for _ in range(len(rows))]
    for row, label in zip(*rows.targets[given].nonzero(), strict=True):
        labels[given[row]].append(rows.classes[label])
    if not (texts := without_own_labels(rows.read.tolist(), labels)):
        return None
    return Rows.empty(rows.classes, rows.multi_label).added(Role.DEV, texts, max_tokens=MAX_TOKENS)
