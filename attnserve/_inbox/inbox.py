"""Everything that choosing rows starts from, read once. Importing this loads torch."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np

from attnserve._data.asked import Asked
from attnserve._data.classes import load_classes
from attnserve._data.examples import Examples, name_of, names_in, plain_key
from attnserve._data.memory import is_data_frame
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold_label
from attnserve._data.provenance import OTHER, RANDOM, VARIED, is_a_model
from attnserve._data.several import is_path, load_several
from attnserve._data.unlabelled import reading_texts, sample_of
from attnserve._inbox.layout import LABEL, Layout, OurColumns, Record
from attnserve._inbox.options import InboxOptions
from attnserve._inbox.sheet import Sheet
from attnserve._model import Model
from attnserve._monitor.days import days_of, first_of_the_last
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import Flags
from attnserve._system.arguments import many_texts
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.readings import as_read
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._hyperparameters import MAX_SUBWORDS

MAX_TEXTS = 10_000  # of a pool


@dataclass(frozen=True)
class Answer:
    labels: tuple[str, ...]  # none for a row that was skipped
    reason: str
    by_model: bool = False


@dataclass(frozen=True)
class Inbox:
    """Its rows are the pool's different texts, and then those of the other files."""

    texts: list[str]
    read: list[str]  # the same, as a model would read them
    pool_size: int
    records: list[Record]
    copies: Indices  # near-duplicates share a number
    answers: dict[int, Answer]  # by row: from the labelled files, and then from the output
    sheet: Sheet
    sheet_rows: dict[int, str]  # those that it has, each with the reason why it was chosen
    classes: dict[str, str]  # with their descriptions
    other: str
    multi_label: bool
    model: tuple[Predictor, int] | None  # a given one, and its head for the question

    # These say nothing until it is `embedded`.
    vectors: Floats
    described: list[str]  # the class of each of these vectors of a name or a description:
    described_vectors: Floats
    model_scores: dict[str, Floats]  # the given model's, by class
    unfamiliar: Flags

    @property
    def is_embedded(self) -> bool:
        return bool(self.vectors.shape[1])

    def train_command(
        self, pool: object, options: InboxOptions, answers: Mapping[int, Answer]
    ) -> str:
        """It names only what is in a file."""
        words = ["attnserve", "train", *filter(is_path, options.labelled_sources())]
        words += [self.sheet.path, "--base", options.base]
        questions = self.sheet.questions()
        answered = [None, *(asked.name for asked in questions)]  # only those can be parents
        questions = [x if x.parent in answered else Asked(x.name) for x in questions]
        named = bool(self.sheet.asked.flag or questions[1:])
        start = f"{self.sheet.asked.name}:" * bool(questions[1:])  # of a label in a flag
        classes = options.classes if questions[0].name == self.sheet.asked.name else None
        for flag, value in (("--unlabelled", pool), ("--classes", classes)):
            if isinstance(value, str | os.PathLike) and os.fspath(value) != "-":
                words += [flag, value]
        if options.text_column or len(self.sheet.layout.text_columns) > 1:
            words += [x for name in self.sheet.layout.text_columns for x in ("--text-column", name)]
        if any(self.other in answer.labels for answer in answers.values()):
            words += ["--abstain-label", start + self.other]
        changes = options.reading().about(self.sheet.asked.name).relabelling
        words += [
            x for pair in changes.renamed.items() for x in ("--rename", start + "=".join(pair))
        ]
        words += [x for label in sorted(changes.removed) for x in ("--remove", start + label)]
        words += [x for asked in questions for x in ("--question", asked)] * named
        words += ["--multi-label"] * (self.sheet.multi_label and not named)
        return shlex.join(map(str, [*words, "--out", "model.onnx"]))


def open_inbox(source: Any, output: Path, options: InboxOptions, reporter: Reporter) -> Inbox:
    predictor = _predictor(options)
    asked, head = _question(options, predictor)
    reading = replace(options.reading().about(asked.name), multi_label=asked.kind == "multi")
    reading = reading.preferring_columns_of(predictor.card, head) if predictor else reading
    changes = reading.relabelling
    listed = {} if options.classes is None else load_classes(options.classes, reporter)
    classes = changes.applied_to(listed)
    if not isinstance(source, str | os.PathLike) and not is_data_frame(source):
        source = many_texts("pool", source)
    with reading_texts(source, replace(reading, labelled=False), reporter) as (table, chosen, rows):
        layout = Layout.of(table, chosen, OurColumns.of(asked.name))
        if options.days:
            day_of = days_of(name_of(source), table, options.time_column, reporter)
            first = first_of_the_last(options.days, (day_of(row.cells) for row in table.rows()))
            rows = ((text, row) for text, row in rows if (day_of(row.cells) or date.min) >= first)
        sample = sample_of(rows, MAX_TEXTS, reporter)
    sheet = Sheet(output, layout, asked, reporter)
    classes = dict.fromkeys(sheet.asked.levels, "") | classes
    if sheet.multi_label and not reading.multi_label:
        reporter.info(f"{output} has lists of labels, so this goes on with --multi-label.")
        reading = replace(reading, multi_label=True)
    texts = [text for text, _ in sample]
    records = [layout.record(text, row.cells) for text, row in sample]
    row_of = {plain_key(text): row for row, text in enumerate(texts)}

    def row_for(text: str, record: Record) -> int:
        if row_of.setdefault(plain_key(text), len(texts)) == len(texts):
            texts.append(text)
            records.append(record)
        return row_of[plain_key(text)]

    stored = predictor and predictor.card.heads[head].decision.abstain_label
    other = reading.abstain_label or stored or OTHER
    own = dict.fromkeys(predictor.card.heads[head].labels if predictor else (), "")
    known = [*classes, *changes.applied_to(own), other]
    labelled, answers = _labelled(options, reading, sheet, known, reporter), {}
    for index, (text, label) in enumerate(zip(labelled.texts, labelled.labels, strict=True)):
        reason = VARIED if index in labelled.chosen else RANDOM
        row = row_for(text, {layout.text_columns[0]: text})
        answers[row] = Answer(names_in(label), reason, index in labelled.model_labelled)
    sheet_rows: dict[int, str] = {}
    spelling = {fold_label(name): name for name in reversed([*known, *labelled.classes])}
    for record in sheet.records:
        if is_blank(text := layout.text_of(record)):
            continue
        sheet_rows[row := row_for(text, record)] = sheet.reason(record)
        names = [x for x in map(changes.name_of, sheet.labels(record)) if not changes.removes(x)]
        labels = tuple(dict.fromkeys(spelling.setdefault(fold_label(x), x) for x in names))
        by, earlier = sheet.said(record, sheet.ours.by), answers.get(row)
        is_overruled = earlier and not earlier.by_model and (is_a_model(by) or not labels)
        if (by or sheet.said(record, sheet.ours.label)) and not is_overruled:
            answers[row] = Answer(labels, sheet_rows[row], is_a_model(by))
    in_sheet = (name for record in sheet.records for name in sheet.labels(record))
    changes.check([*listed, *own, *labelled.written_labels, *in_sheet])
    classes = {name: classes.get(name, "") for name in sorted(spelling.values()) if name != other}

    read = as_read(texts, reporter)
    plain = Rows.empty().added(Role.LABELLED, read, max_tokens=MAX_SUBWORDS)
    return Inbox(
        texts,
        read,
        len(sample),
        records,
        with_copies_grouped(plain, reporter.part("Reading", 0, 1)).group,
        answers,
        sheet,
        sheet_rows,
        classes,
        other,
        reading.multi_label,
        (predictor, head) if predictor else None,
        vectors=np.empty((len(texts), 0), np.float32),
        described=[],
        described_vectors=np.empty((0, 0), np.float32),
        model_scores={},
        unfamiliar=np.zeros(len(texts), bool),
    )


def _predictor(options: InboxOptions) -> Predictor | None:
    if isinstance(options.model, Model):
        return options.model._predictor
    return None if options.model is None else open_predictor(options.model, options.device)


def _question(options: InboxOptions, predictor: Predictor | None) -> tuple[Asked, int]:
    """With the given model's head for it, whose kind it takes. By default, that is its first."""
    asked = Asked.parse(options.question) if options.question else Asked(LABEL)
    head = predictor.card.index_of(asked.name) if predictor and options.question else 0
    if predictor and asked.kind == "single":
        own = predictor.card.heads[head]
        name, flag = (own.name, own.name) if own.named else (asked.name, asked.flag)
        asked = replace(Asked.of(own), name=name, flag=flag, parent=own.question.parent)
    return replace(asked, kind="multi", levels=()) if options.multi_label else asked, head


def _labelled(
    options: InboxOptions, reading: ReadOptions, sheet: Sheet, known: list[str], to: Reporter
) -> Examples:
    if not (sources := options.labelled_sources()):
        return Examples([], [])
    # The flags that say how to read a file are the pool's.
    alone = replace(sheet.asked, kind="multi" if sheet.multi_label else "single", parent=None)
    alike = ReadOptions(
        questions=(alone,) if alone.flag else (),
        multi_label=reading.multi_label and not alone.flag,
        label_separator=reading.label_separator,
        relabelling=reading.relabelling,
        usual_text_columns=tuple(sheet.layout.text_columns),
    )
    return load_several(sources, alike, to, known)
