"""From a user's files to the table of rows, and the class names that join them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import regex

from attnserve._data.asked import Asked
from attnserve._data.classes import load_classes
from attnserve._data.dataset import Dataset
from attnserve._data.examples import Examples, Label, names_in
from attnserve._data.options import ReadOptions
from attnserve._data.provenance import OTHER
from attnserve._data.quality import quality_warnings, without_own_labels
from attnserve._data.several import load_dataset
from attnserve._data.unlabelled import load_unlabelled, sample_of
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.questions import KINDS
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.options import TrainingOptions
from attnserve._train.readings import as_read
from attnserve.models._fit.rows import Indices, Mark, Role, Rows, Targets
from attnserve.models._hyperparameters import MAX_POOL, MAX_TOKENS

# With more classes than this, mostly of one row, the labels were probably read from the wrong
# column. A base can learn from a list of class names, which looks just the same.
_MAX_LONE_CLASSES, _MAX_LONE_CLASSES_ON_A_BASE = 20, 1000
_WORD_BREAK = regex.compile(r"[_./\-\s]+|(?<=\p{Ll})(?=\p{Lu})")
_WORD = regex.compile(r"\p{L}{3}|\p{Lo}")


def read(sources: list[Any], options: TrainingOptions, reporter: Reporter) -> tuple[Dataset, Rows]:
    """The labelled examples as they were read, and the table, which starts with them."""
    reading = options.reading()
    given = {} if options.classes is None else load_classes(options.classes, reporter)
    names = [asked.name for asked in reading.questions] or [""]
    classes = reading.about(names, 0).relabelling.applied_to(given)
    if sources:
        lenient = replace(reading, class_list=options.pretrained and not reading.questions)
        dataset = load_dataset(sources, lenient, reporter, [list(classes)])
    else:
        dataset = Dataset([_examples_from(classes, options)])
    names = dataset.names if reading.questions else names
    each, labels, aside = [reading.about(names, at) for at in range(len(names))], [], []
    for examples, flags in zip(dataset.by_question, each, strict=True):
        with reporter.about(examples.question.name, names) as about:
            about.warn(*quality_warnings(examples) if sources else ())
            listed_classes = classes if examples is dataset.by_question[0] else {}
            aside.append(_abstain_label(examples, flags, listed_classes, options.pretrained, about))
            labels.append(
                list(examples.question.levels or sorted({*examples.counts, *listed_classes}))
            )
    rows = Rows.empty(*_targets(dataset, labels, aside, reporter))

    first = dataset.by_question[0]
    alike = replace(
        reading.joining([x.question for x in dataset.by_question], each, aside)
        if reading.questions
        else reading,
        one_of_several=len(sources) > 1,
        usual_text_columns=tuple(first.text_columns),
        usual_label_columns=tuple(first.label_columns),
    )
    dev = Dataset([Examples([], []) for _ in names])
    if options.dev is not None:
        known = [[*own.classes, *filter(None, [own.abstain_label])] for own in rows.answers]
        dev = load_dataset([options.dev], alike, reporter, known)
    for own, examples, held_out, flags in zip(
        rows.answers, dataset.by_question, dev.by_question, each, strict=True
    ):
        with reporter.about(own.question.name, names) as about:
            flags.relabelling.check([*examples.written_labels, *held_out.written_labels, *given])
            _check_dev(own, held_out, about)

    unlabelled = dataset.unlabelled if options.pretrained else []
    if options.unlabelled is not None:
        unlabelled = unlabelled + load_unlabelled(options.unlabelled, alike, reporter)
    if options.base:
        unlabelled = [x for x, _ in sample_of(((x, None) for x in unlabelled), MAX_POOL, reporter)]
    texts = [*dataset.texts, *dev.texts, *unlabelled]  # those of the first question come first
    read = dict(
        zip(texts, as_read(texts, reporter, list(map(names_in, first.labels))), strict=True)
    )

    def added(role: Role, own: Dataset, group: Indices | None = None) -> Rows:
        answers = [_answers(own, at, targets) for at, targets in enumerate(rows.answers)]
        return rows.added(role, own.texts, answers, group, MAX_TOKENS, [read[x] for x in own.texts])

    leaders: dict[str, int] = {}
    group = [
        leaders.setdefault(name, row) if name else row for row, name in enumerate(dataset.groups)
    ]
    rows = added(Role.LABELLED, dataset, np.array(group))
    rows = with_descriptions(rows, classes) if sources else rows
    rows = with_copies_grouped(added(Role.DEV, dev), reporter)
    as_they_read = [read[text] for text in unlabelled]
    return dataset, rows.added(Role.UNLABELLED, unlabelled, (), None, MAX_TOKENS, as_they_read)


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


def _targets(
    dataset: Dataset, classes: list[list[str]], aside: list[str | None], reporter: Reporter
) -> Iterator[Targets]:
    """For each question, as yet of no row."""
    labels = [[x for x in own if x != label] for own, label in zip(classes, aside, strict=True)]
    for index, examples in enumerate(dataset.by_question):
        asked, label = examples.question, aside[index]
        details: dict[str, Any] = {}
        if asked.parent:
            parent = dataset.names.index(asked.parent)
            details = {
                "parent": asked.parent,
                "children": _children(dataset, index, parent, labels, reporter),
            }
        question = KINDS[asked.kind](asked.name, labels[index], **details)
        yield Targets.empty(question, label, label in (*classes[index], *examples.counts))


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


def _answers(dataset: Dataset, question: int, targets: Targets) -> Targets:
    examples, rows = dataset.by_question[question], np.array(dataset.rows_of(question), np.int64)
    labels = dict(zip(rows.tolist(), map(names_in, examples.labels), strict=True))
    marks = np.zeros(len(dataset.texts), np.int64)
    marks[rows[list(examples.chosen)]] |= Mark.CHOSEN
    marks[rows[list(examples.model_labelled)]] |= Mark.MODEL_LABELLED
    return targets.of(list(map(labels.get, range(len(marks)))), marks)


def _examples_from(classes: dict[str, str], options: TrainingOptions) -> Examples:
    """With no labelled row, each class's description or name is its one row."""
    if options.questions:
        raise AttnserveError("--question names a column, so it needs a file of labelled rows.")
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
    asked = Asked(kind="multi" if options.multi_label else "single")
    return Examples(list(texts.values()), labels, places=list(texts), unit="place", question=asked)


def with_descriptions(rows: Rows, classes: dict[str, str]) -> Rows:
    described = {label: text for label, text in classes.items() if not is_blank(text)}
    first, *others = rows.answers
    rows = replace(rows, answers=(replace(first, lists_all_classes=bool(classes)), *others))
    return rows.added(
        Role.CLASS_NAME, list(described.values()), [first.of([[x] for x in described])]
    )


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


def _check_dev(own: Targets, dev: Examples, reporter: Reporter) -> None:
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


def with_labels_masked(rows: Rows) -> Rows | None:
    """The same texts without their own labels for one question, if many have them there."""
    given, labels = rows.where(Role.LABELLED, Role.DEV), [list[str]() for _ in range(len(rows))]
    for row, label in zip(*rows.targets[given].nonzero(), strict=True):
        labels[given[row]].append(rows.classes[label])
    if not (texts := without_own_labels(rows.read.tolist(), labels)):
        return None
    return Rows.empty().added(Role.DEV, texts, max_tokens=MAX_TOKENS)
