"""From a pool, its flags and the files beside it to an `Inbox`. Importing this loads torch."""

import os
from collections import Counter
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnserve._data.asked import Asked
from attnserve._data.classes import load_classes
from attnserve._data.examples import Examples, name_of, names_in, plain_key
from attnserve._data.memory import is_data_frame
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, fold_label
from attnserve._data.provenance import OTHER, PERSON, RANDOM, VARIED, is_a_record, record_column
from attnserve._data.relabelling import Relabelling
from attnserve._data.several import load_dataset
from attnserve._data.unlabelled import reading_texts, sample_of
from attnserve._errors import AttnserveError, quoted
from attnserve._inbox.answer_columns import AnswerColumns
from attnserve._inbox.class_list import ClassList, last_entry
from attnserve._inbox.inbox import Hints, Inbox
from attnserve._inbox.journal import Journal
from attnserve._inbox.layout import LABEL, Layout, Record, cell_in
from attnserve._inbox.options import InboxOptions
from attnserve._inbox.proposals import proposal_in, questions_answered_in
from attnserve._inbox.question import Answer, InboxQuestion
from attnserve._inbox.sheet import Sheet
from attnserve._model import Model
from attnserve._monitor.days import days_of, first_of_the_last
from attnserve._runtime.card import Card, Head
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Predictor
from attnserve._system.arguments import many_texts
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank
from attnserve._train.near_duplicates import with_copies_grouped
from attnserve._train.readings import as_read
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._hyperparameters import MAX_SUBWORDS

MAX_TEXTS = 10_000  # of a pool


class _Pool(NamedTuple):
    texts: list[str]
    records: list[Record]  # as they stand in the output
    cells: list[Record]  # by the pool's own names
    layout: Layout
    questions: list[tuple[Asked, Head | None]]


def open_inbox(
    source: Any,
    output: Path,
    options: InboxOptions,
    reporter: Reporter,
    every_question: bool = False,
) -> Inbox:
    """Without --question, it asks `every_question` that there is, or else the first."""
    predictor, journal = _predictor(options), Journal(output, reporter)
    listed = {} if options.classes is None else load_classes(options.classes, reporter)
    card = predictor.card if predictor else None
    pool = _read_pool(source, options, card, journal if every_question else None, reporter)
    sheet = Sheet(journal, pool.layout, [asked for asked, _ in pool.questions], reporter)
    reading = replace(options.reading(), question_names=[x.name for x, _ in pool.questions])
    questions, listed_for = list[InboxQuestion](), _whose_classes(listed, sheet)
    for columns, (asked, head) in zip(sheet.columns, pool.questions, strict=True):
        if columns.multi_label and asked.kind != "multi":
            reporter.info(f"{output} has lists of labels, so this goes on with --multi-label.")
        own = listed if fold(asked.name) == fold(listed_for) else {}
        questions.append(_question(sheet, columns, head, own, reading.about(asked.name), pool))

    texts, records = list(pool.texts), list(pool.records)
    row_of = {plain_key(text): row for row, text in enumerate(texts)}

    def row_for(text: str, record: Record) -> int:
        if row_of.setdefault(plain_key(text), len(texts)) == len(texts):
            texts.append(text)
            records.append(record)
        return row_of[plain_key(text)]

    for question, labelled in zip(
        questions, _labelled(options, reading, sheet, questions, reporter), strict=True
    ):
        question.in_files = labelled.written_labels
        for index, (text, label) in enumerate(zip(labelled.texts, labelled.labels, strict=True)):
            row = row_for(text, {pool.layout.text_columns[0]: text})
            reason = VARIED if index in labelled.chosen else RANDOM
            by = labelled.model_labelled.get(index, PERSON)
            question.given[row] = Answer(names_in(label), reason, by, is_elsewhere=True)
        in_sheet = (x for record in sheet.records for x in question.columns.labels(record) or ())
        elsewhere = (*question.classes.listed, *question.in_model, *question.in_files)
        question.flags.check([*elsewhere, *in_sheet])
    for record in sheet.records:
        if not is_blank(text := pool.layout.text_of(record)):
            row_for(text, record)

    read = as_read(texts, reporter)
    plain = Rows.empty().added(Role.LABELLED, read, max_tokens=MAX_SUBWORDS)
    inbox = Inbox(
        texts,
        read,
        row_of,
        len(pool.texts),
        records,
        with_copies_grouped(plain, reporter.part("Reading", 0, 1)).group,
        sheet,
        questions,
        sheet.questions()[0] == sheet.columns[0].asked,
        {
            x.name: ClassList.opened(journal, x, {}, Relabelling())
            for x in sheet.questions()
            if all(x != own.asked for own in sheet.columns)
        },
        predictor,
        _recorded_model(pool.cells),
        vectors=np.empty((len(texts), 0), np.float32),
        hints=[Hints([], np.empty((0, 0), np.float32), {}) for _ in questions],
        unfamiliar=np.zeros(len(texts), bool),
    )
    inbox.read_answers(range(len(texts)))
    return inbox


def _predictor(options: InboxOptions) -> Predictor | None:
    if isinstance(options.model, Model):
        return options.model._predictor
    return None if options.model is None else open_predictor(options.model, options.device)


def _read_pool(
    source: Any,
    options: InboxOptions,
    card: Card | None,
    journal: Journal | None,
    reporter: Reporter,
) -> _Pool:
    reading = replace(options.reading(), labelled=False)
    reading = reading.preferring_columns_of(card) if card else reading
    if not isinstance(source, str | os.PathLike) and not is_data_frame(source):
        source = many_texts("pool", source)
    with reading_texts(source, reading, reporter) as (table, chosen, rows):
        questions = _questions(options, card, journal, table.columns)
        layout = Layout.of(table, chosen, [asked.name for asked, _ in questions])
        if options.days:
            day_of = days_of(name_of(source), table, options.time_column, reporter)
            first = first_of_the_last(options.days, (day_of(row.cells) for row in table.rows()))
            rows = ((text, row) for text, row in rows if (day_of(row.cells) or date.min) >= first)
        sample = sample_of(rows, MAX_TEXTS, reporter)
    return _Pool(
        [text for text, _ in sample],
        [layout.record(text, row.cells) for text, row in sample],
        [dict(zip(table.columns, row.cells, strict=False)) for _, row in sample],
        layout,
        questions,
    )


def _questions(
    options: InboxOptions, card: Card | None, journal: Journal | None, columns: list[str]
) -> list[tuple[Asked, Head | None]]:
    """Each with the given model's head for it, whose kind it takes."""
    heads = {head.name: head for head in card.heads} if card else {}
    stored = journal.questions() if journal and journal.sheet.exists() else {}
    found = list(options.asked() or stored.values())
    if not options.asked() and stored.keys() == {LABEL}:
        found = [replace(found[0], flag=None)]
    if not found:
        own = [Asked(x.name, flag=x.name) if x.named else Asked(LABEL) for x in heads.values()]
        found = own or questions_answered_in(columns) or [Asked(LABEL)]
        found = found if journal and not options.multi_label else found[:1]
    if options.multi_label:
        found[0] = replace(found[0], kind="multi", levels=(), parent=None)
    each = [heads.get(asked.name) for asked in found]
    if card and not any(each):
        each[0] = card.heads[card.index_of(found[0].flag and found[0].name)]
    return list(zip(map(_of_its_kind, found, each), each, strict=True))


def _whose_classes(listed: dict[str, str], sheet: Sheet) -> str:
    """The first question's, unless they were another's in an earlier run."""
    for asked in sheet.questions():
        if listed and last_entry(sheet.journal, asked).get("listed", {}).keys() >= listed.keys():
            return asked.name
    first = sheet.columns[0].asked
    levels = set(map(fold_label, (*first.levels, OTHER)))
    if first.levels and (strangers := [x for x in listed if fold_label(x) not in levels]):
        raise AttnserveError(
            f"--classes is for the first question, {quoted(first.name)}, which has no level "
            f"{quoted(strangers[0])}. Leave it out, or put its own --question first."
        )
    return first.name


def _of_its_kind(asked: Asked, head: Head | None) -> Asked:
    if not head or asked.kind != "single":
        return asked
    return replace(Asked.of(head), name=asked.name, flag=asked.flag, parent=head.question.parent)


def _question(
    sheet: Sheet,
    columns: AnswerColumns,
    head: Head | None,
    listed: dict[str, str],
    reading: ReadOptions,
    pool: _Pool,
) -> InboxQuestion:
    asked, flags = columns.asked, reading.relabelling
    # A model of one question writes its answers under no name.
    is_the_only_one = len(pool.questions) == 1 and (bool(head) or fold(asked.name) == LABEL)
    proposals = {
        row: found
        for row, cells in enumerate(pool.cells)
        if (found := proposal_in(cells, asked.name))
        or (is_the_only_one and (found := proposal_in(cells, None)))
    }
    other = reading.abstain_label or (head and head.decision.abstain_label) or OTHER
    proposed = sorted({label for own in proposals.values() for label in own.labels} - {other})
    classes = ClassList.opened(sheet.journal, asked, listed, flags)
    in_model = head.labels if head else proposed
    question = InboxQuestion(
        columns, classes, other, flags, head, {}, proposals, set(), set(in_model)
    )
    # With --classes alone, the pool's answers may be those of a model with other classes.
    names = map(question.name_today, [*asked.levels, *(in_model if head or not listed else ())])
    question.classes = classes.including(filter(None, names)).without(other)
    return question


def _labelled(
    options: InboxOptions,
    reading: ReadOptions,
    sheet: Sheet,
    questions: list[InboxQuestion],
    reporter: Reporter,
) -> list[Examples]:
    if not (sources := options.labelled_sources()):
        return [Examples([], []) for _ in questions]
    asked = tuple(replace(own.columns.asked, parent=None) for own in questions)
    is_named = bool(asked[0].flag or asked[1:])
    # The flags that say how to read a file are the pool's.
    alike = ReadOptions(
        questions=asked if is_named else (),
        multi_label=questions[0].multi_label and not is_named,
        label_separator=reading.label_separator,
        relabelling=reading.relabelling if is_named else questions[0].flags,
        usual_text_columns=tuple(sheet.layout.text_columns),
    )
    known = [list(own.spellings().values()) for own in questions]
    return load_dataset(sources, alike, reporter, known, partly=bool(asked[1:])).by_question


def _recorded_model(cells: list[Record]) -> str | None:
    if not cells or not is_a_record(list(cells[0])):
        return None
    column = record_column("model", cells[0])
    return Counter(cell_in(row, column) for row in cells).most_common(1)[0][0]
