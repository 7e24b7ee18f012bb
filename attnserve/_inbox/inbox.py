"""Everything that choosing and labelling rows starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from attnserve._inbox.class_list import ClassList
from attnserve._inbox.layout import Record
from attnserve._inbox.question import InboxQuestion
from attnserve._inbox.sheet import Sheet
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import Flags, Labels


class Hints(NamedTuple):
    """What tells of one question's classes, before any text has an answer."""

    described: list[str]  # the class of each of these vectors of a name or a description:
    vectors: Floats
    model_scores: dict[str, Floats]  # a given model's, by class


@dataclass(frozen=True)
class Inbox:
    """Its rows are the pool's different texts, and then those of the other files."""

    texts: list[str]
    read: list[str]  # the same, as a model would read them
    row_of: dict[str, int]  # by a text's `plain_key`
    pool_size: int
    records: list[Record]
    copies: Labels  # near-duplicates share a number
    sheet: Sheet
    questions: list[InboxQuestion]
    asks_the_first: bool  # whether they begin with the output's first, which says what is ours
    other_classes: dict[str, ClassList]  # of the output's other questions, by their names
    predictor: Predictor | None  # a given model
    recorded_model: str | None  # if the pool is a record of traffic: whose

    # These say nothing until it is `embedded`.
    vectors: Floats
    hints: list[Hints]  # for each question
    unfamiliar: Flags

    @property
    def is_embedded(self) -> bool:
        return bool(self.vectors.shape[1])

    def read_answers(self, rows: Iterable[int]) -> None:
        records = {row: self.records[row] for row in rows}
        for question in self.questions:
            question.read(self.sheet, records)

    def answered_rows(self) -> list[int]:
        """For any question, or skipped."""
        return list({row: None for own in self.questions for row in list(own.answers)})

    def sheet_rows(self) -> dict[int, Record]:
        """In the output's order."""
        each = ((self.row_of.get(key), found[0]) for key, found in self.sheet.by_text.items())
        return {row: record for row, record in each if row is not None}

    def is_skipped(self, row: int) -> bool:
        """Or it has lost its first question's label, when that class was removed."""
        asked = self.questions[:1] if self.asks_the_first else self.questions
        answers = [own.answers[row] for own in asked if row in own.answers]
        return bool(answers) and all(answer.labels is None for answer in answers)

    def parent_of(self, question: InboxQuestion) -> int | None:
        """If it is among the questions that are asked now."""
        names, parent = [own.name for own in self.questions], question.asked.parent
        return names.index(parent) if parent and parent in names else None
