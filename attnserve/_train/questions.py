"""From the examples as they were read to the questions that a model can learn from them."""

from typing import Any

from attnserve._data.classes import class_names
from attnserve._data.dataset import Dataset
from attnserve._data.examples import Examples
from attnserve._data.options import ReadOptions
from attnserve._data.provenance import OTHER
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.questions import KINDS
from attnserve._system.reporter import Reporter
from attnserve.models._fit.rows import Targets

# With more classes than this, mostly of one row, the labels were probably read from the wrong
# column. A base can learn from a list of class names, which looks just the same.
_MAX_LONE_CLASSES, _MAX_LONE_CLASSES_ON_A_BASE = 20, 1000


def questions_in(
    dataset: Dataset,
    reading: ReadOptions,
    classes: dict[str, str],
    pretrained: bool,
    reporter: Reporter,
) -> list[Targets]:
    """Each one's targets, with no rows yet. `classes` are the first one's, with descriptions."""
    labels, aside = [], []
    for index, (name, examples) in enumerate(zip(dataset.names, dataset.by_question, strict=True)):
        own, flags = {} if index else classes, dataset.options(reading, name)
        with reporter.about(name, dataset.names) as about:
            label = _abstain_label(examples, flags, own, pretrained, about)
        given = examples.question.levels or sorted({*examples.counts, *own})
        labels.append([x for x in given if x != label])
        aside.append((label, label in (*given, *examples.counts)))
    found = []
    for index, asked in enumerate(examples.question for examples in dataset.by_question):
        details: dict[str, Any] = {}
        if asked.parent:
            children = _children(
                dataset, index, dataset.names.index(asked.parent), labels, reporter
            )
            details = {"parent": asked.parent, "children": children}
        question = KINDS[asked.kind](asked.name, labels[index], **details)
        found.append(Targets.empty(question, *aside[index]))
    return found


def _children(
    dataset: Dataset, child: int, parent: int, labels: list[list[str]], reporter: Reporter
) -> dict[str, list[str]]:
    """For each of the parent's labels, those that any row has beside it."""
    above, own = (
        dict(zip(dataset.rows_of(at), dataset.by_question[at].labels, strict=True))
        for at in (parent, child)
    )
    pairs = {(above.get(row), label) for row, label in own.items()}
    children = {x: [y for y in labels[child] if (x, y) in pairs] for x in labels[parent]}
    names = quoted(dataset.names[child]), quoted(dataset.names[parent])
    if not (placed := {label for some in children.values() for label in some}):
        raise AttnserveError(
            f"No row answers both {names[0]} and {names[1]}, so nothing says which label belongs "
            "under which. Fill in both in some rows."
        )
    if orphans := [label for label in labels[child] if label not in placed]:
        reporter.warn(
            f"No row with {listed(orphans)} for {names[0]} has a class for {names[1]}, so that is "
            "never the answer."
        )
    return children


def _abstain_label(
    examples: Examples,
    reading: ReadOptions,
    classes: dict[str, str],
    pretrained: bool,
    reporter: Reporter,
) -> str | None:
    """As the data spells it. It checks that enough classes are left."""
    wanted = reading.abstain_label
    if not wanted and classes and OTHER in examples.counts and OTHER not in classes:
        wanted = OTHER
        reporter.info(f"{quoted(OTHER)} is not in --classes, so it is the abstain label.")
    label = wanted and (examples.set_apart(wanted) or wanted)
    if classes:
        _check_list(classes, examples, label, pretrained, reporter)
    else:
        _check_classes(examples, label, pretrained)
    return label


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
            f"No row has the label {listed(empty)}. Add rows of it, or add --base auto, which can "
            "learn a class from its name."
        )
    if undescribed := [label for label in empty if label not in named and not classes[label]]:
        raise AttnserveError(
            f"Nothing says what {listed(undescribed)} means. Give it a description, or a name in "
            "words."
        )
    if len({*classes, *counts} - {abstain_label}) < 2:
        raise AttnserveError("Training needs at least two classes besides the --abstain-label.")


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
            "Training needs at least two classes besides the --abstain-label. Leave that "
            f"out, and {quoted(abstain_label)} is the second."
        )
    limit = _MAX_LONE_CLASSES_ON_A_BASE if pretrained else _MAX_LONE_CLASSES
    if len(counts) > max(limit, counts.total() / 2):
        raise AttnserveError(
            f"There are {len(counts):,} different labels in {len(examples.labels):,} rows, so "
            "most classes have one row. Check that the labels are in the column that was read."
            + ("" if pretrained else " If they are, --base auto can learn from one row a class.")
        )


def check_dev(own: Targets, dev: Examples, reporter: Reporter) -> None:
    labels, aside = own.question.labels, own.abstain_label
    if aside and not dev.set_apart(aside) and aside not in own.classes:
        raise AttnserveError(
            f"No row has the --abstain-label {quoted(aside)}. There are {listed(own.classes)}."
        )
    if dev.texts and all(dev.off_topic(labels)):
        raise AttnserveError(
            f"The --dev file has none of the training rows' labels. It has {listed(dev.classes)}, "
            f"and they have {listed(labels)}."
        )
    if unknown := sorted(set(dev.counts) - {*own.classes, aside}):
        reporter.warn(f"Only --dev has these labels, so they are off-topic: {listed(unknown)}.")
