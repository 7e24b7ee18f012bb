"""From a user's files to the table of rows that training works on."""

from dataclasses import replace
from typing import Any

import numpy as np

from attnserve._data.asked import Asked
from attnserve._data.classes import class_names, load_classes
from attnserve._data.dataset import Dataset
from attnserve._data.examples import Examples, Label, names_in
from attnserve._data.quality import quality_warnings, without_own_labels
from attnserve._data.several import load_dataset
from attnserve._data.unlabelled import load_unlabelled, sample_of
from attnserve._errors import AttnserveError
from attnserve._system.reporter import Reporter
from attnserve._train.class_names import with_descriptions
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.options import TrainingOptions
from attnserve._train.questions import check_dev, questions_in
from attnserve._train.readings import as_read
from attnserve.models._fit.rows import Indices, Mark, Role, Rows, Targets
from attnserve.models._hyperparameters import MAX_POOL, MAX_TOKENS


def read(sources: list[Any], options: TrainingOptions, reporter: Reporter) -> tuple[Dataset, Rows]:
    """The labelled examples as they were read, and the table, which starts with them."""
    reading = options.reading()
    given = {} if options.classes is None else load_classes(options.classes, reporter)
    classes = reading.about().relabelling.applied_to(given)
    if sources:
        lenient = replace(reading, class_list=options.pretrained and not reading.questions)
        dataset = load_dataset(sources, lenient, reporter, [list(classes)])
        for examples in dataset.by_question:
            with reporter.about(examples.question.name, dataset.names) as about:
                about.warn(*quality_warnings(examples))
    else:
        dataset = Dataset([_examples_from(classes, options)])
    rows = Rows.empty(*questions_in(dataset, reading, classes, options.pretrained, reporter))

    first = dataset.by_question[0]
    alike = replace(
        reading,
        questions=tuple(x.question for x in dataset.by_question if reading.questions),
        one_of_several=len(sources) > 1,
        usual_text_columns=tuple(first.text_columns),
        usual_label_columns=tuple(first.label_columns),
        usual_labels=tuple(rows.answers[0].classes),
    )
    dev = Dataset([Examples([], []) for _ in dataset.names])
    if options.dev is not None:
        known = [[*own.classes, *filter(None, [own.abstain_label])] for own in rows.answers]
        dev = load_dataset([options.dev], alike, reporter, known)
    for index, (name, held_out) in enumerate(zip(dataset.names, dev.by_question, strict=True)):
        written = [*dataset.by_question[index].written_labels, *held_out.written_labels, *given]
        with reporter.about(name, dataset.names) as about:
            dataset.options(reading, name).relabelling.check(written)
            check_dev(rows.answers[index], held_out, about)

    unlabelled = dataset.unlabelled if options.pretrained else []
    if options.unlabelled is not None:
        unlabelled = unlabelled + load_unlabelled(options.unlabelled, alike, reporter)
    if options.base:
        unlabelled = [x for x, _ in sample_of(((x, None) for x in unlabelled), MAX_POOL, reporter)]
    # Those that answer the first question come first, as its labels do.
    labels, texts = list(map(names_in, first.labels)), [*dataset.texts, *dev.texts, *unlabelled]
    read = dict(zip(texts, as_read(texts, reporter, labels), strict=True))

    def added(role: Role, own: Dataset, group: Indices | None = None) -> Rows:
        answers = [_answers(own, at, targets) for at, targets in enumerate(rows.answers)]
        return rows.added(role, own.texts, answers, group, MAX_TOKENS, [read[x] for x in own.texts])

    leaders, named = dict[str, int](), enumerate(dataset.groups)
    group = np.array([leaders.setdefault(name, row) if name else row for row, name in named])
    rows = added(Role.LABELLED, dataset, group)
    rows = with_descriptions(rows, classes) if sources else rows
    rows = with_copies_grouped(added(Role.DEV, dev), reporter)
    as_they_read = [read[text] for text in unlabelled]
    return dataset, rows.added(Role.UNLABELLED, unlabelled, (), None, MAX_TOKENS, as_they_read)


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


def with_labels_masked(rows: Rows) -> Rows | None:
    """The same texts without their own labels for one question, if many have them there."""
    given, labels = rows.where(Role.LABELLED, Role.DEV), [list[str]() for _ in range(len(rows))]
    for row, label in zip(*rows.targets[given].nonzero(), strict=True):
        labels[given[row]].append(rows.classes[label])
    if not (texts := without_own_labels(rows.read.tolist(), labels)):
        return None
    return Rows.empty().added(Role.DEV, texts, max_tokens=MAX_TOKENS)
