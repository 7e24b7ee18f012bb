"""How to read a data file: what a user can say, and what the readers go by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any, Self, TypedDict

from attnserve._data.asked import KINDS_IN_WORDS, Asked, about_question, parsed_questions
from attnserve._data.profile import fold
from attnserve._data.relabelling import Relabelling
from attnserve._errors import AttnserveError, listed
from attnserve._runtime.card import Card
from attnserve._system.arguments import wrong_argument
from attnserve._system.options import DeclaredOptions, option

Column = str | int  # a name, or a number from 1
Columns = Column | Sequence[Column]

_option = partial(option, panel="Reading the data")


@dataclass(frozen=True)
class ReadOptions:
    text_columns: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    group_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header: bool | None = None
    sheet: str | None = None
    multi_label: bool = False
    label_separator: str | None = None
    relabelling: Relabelling = field(default_factory=Relabelling)
    abstain_labels: tuple[str, ...] = ()
    questions: tuple[Asked, ...] = ()  # each has its own column, in place of `label_columns`
    question_names: Sequence[str] = ()  # that flags may name, if there are more than are read
    question: Asked | None = None  # the one that is being read, if more is known of it
    labelled: bool = True
    class_list: bool = False  # whether a single column may be the names of the classes
    one_of_several: bool = False  # if so, a column that was asked for may be another file's
    noticing: bool = False  # whether to look for columns that could be questions
    # The columns that a model was trained on. They win over guesses, and lose to the above.
    usual_text_columns: tuple[str, ...] = ()
    usual_label_columns: tuple[str, ...] = ()
    usual_labels: tuple[str, ...] = ()  # of its first question, by which a record's part is known

    def preferring_columns_of(self, card: Card, head: int = 0) -> Self:
        own = card.heads[head]
        return replace(
            self,
            usual_text_columns=tuple(card.training.text_columns),
            usual_label_columns=tuple(own.label_columns),
            usual_labels=(*card.heads[0].labels, *card.heads[0].former_labels),
            multi_label=self.multi_label or own.question.multi_label,
        )

    def about(self, question: str = "") -> Self:
        """With only this question's part of the flags that name one. By default, the first's."""
        names = self.question_names or [asked.name for asked in self.questions] or [question]
        index = next((at for at, name in enumerate(names) if fold(name) == fold(question)), 0)
        aside = about_question(self.abstain_labels, names, index)
        if len(set(aside.values())) > 1:
            raise AttnserveError(
                f"--abstain-label gives one question {listed(list(aside))}. Keep one, and merge "
                "the others into it with --rename."
            )
        changes = self.relabelling.about(names, index)
        return replace(self, relabelling=changes, abstain_labels=tuple(aside.values()))

    @property
    def abstain_label(self) -> str | None:
        """Of options that are `about` one question."""
        return next(iter(self.abstain_labels), None)


class FileKeywords(TypedDict, total=False):
    """For type checkers, which cannot take a function's keywords from a dataclass."""

    text_column: Columns | None
    encoding: str | None
    separator: str | None
    header: bool | None
    sheet: str | None


class LabelKeywords(FileKeywords, total=False):
    label_column: Columns | None
    multi_label: bool
    label_separator: str | None
    rename: Mapping[str, str] | Sequence[str] | None
    remove: Sequence[str] | None
    abstain_label: str | Sequence[str] | None


class QuestionKeywords(LabelKeywords, total=False):
    questions: Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class DataOptions(DeclaredOptions):
    text_column: Columns | None = _option(
        None,
        "The column with the texts: its name, or its number from 1. Several columns are joined, "
        "such as a subject and a body. Default: found automatically.",
        flag_type=list[str] | None,
        metavar="COLUMN",
    )
    label_column: Columns | None = _option(
        None,
        "The column with the labels. Of several columns, the last that is filled in counts, or "
        "with --multi-label, all do. Default: found automatically.",
        flag_type=list[str] | None,
        metavar="COLUMN",
    )
    questions: Sequence[str] | None = _option(
        None,
        "A column that answers one of several questions about each text, such as its queue or "
        f"its urgency. After a colon may come its kind: {KINDS_IN_WORDS}.",
        in_python='For example: `["queue", "stars:ordered"]`.',
        flag_type=list[str] | None,
        flag="--question",
        metavar="COLUMN[:KIND]",
    )
    multi_label: bool = _option(False, "A text can have any number of labels, or none.")
    label_separator: str | None = _option(
        None, "What stands between the labels in one cell. Default: found automatically."
    )
    rename: Mapping[str, str] | Sequence[str] | None = _option(
        None,
        "Give a class another name. A name that exists already merges the two classes. With "
        "several questions, write a class as QUESTION:LABEL.",
        in_python='For example: `{"bills": "billing"}`.',
        flag_type=list[str] | None,
        metavar="OLD=NEW",
    )
    remove: Sequence[str] | None = _option(
        None,
        "Leave out a class. Unless a text can have several labels, its rows are left out too.",
        flag_type=list[str] | None,
        metavar="LABEL",
    )
    abstain_label: str | Sequence[str] | None = _option(
        None,
        "The label of off-topic texts, such as other. The model gives such texts to a person.",
        flag_type=list[str] | None,
        metavar="LABEL",
    )
    group_column: Column | None = _option(
        None,
        "A column such as a thread or a customer. Rows that share its value are held out "
        "together, so that the measured accuracy is not too high.",
        flag_type=str | None,
        metavar="COLUMN",
    )
    encoding: str | None = _option(
        None, "The file's encoding, such as utf-8 or cp1252. Default: found automatically."
    )
    separator: str | None = _option(
        None, "What stands between columns, or 'tab', or 'space'. Default: found automatically."
    )
    header: bool | None = _option(
        None,
        "Whether the first row names the columns. Default: found automatically.",
        flag="--header/--no-header",
    )
    sheet: str | None = _option(
        None,
        "The part to read: a sheet of a workbook, a list in a JSON file, or one model's traffic "
        "in a record.",
    )

    def reading(self) -> ReadOptions:
        if self.separator in ("", '"', "\n", "\r"):
            raise AttnserveError("--separator cannot be empty, a quote or a line end.")
        if self.label_separator == "":
            raise AttnserveError("--label-separator cannot be empty.")
        given: Any = self.abstain_label
        aside = given if isinstance(given, list | tuple) else [] if given is None else [given]
        if not all(isinstance(label, str) and label for label in aside):
            raise wrong_argument("--abstain-label", "one of the data's labels", self.abstain_label)
        return ReadOptions(
            _names("text_column", self.text_column),
            _names("label_column", self.label_column),
            _name("group_column", self.group_column),
            _name("encoding", self.encoding),
            _separator("separator", self.separator),
            self.header,
            _name("sheet", self.sheet),
            self.multi_label,
            _separator("label_separator", self.label_separator),
            Relabelling.of(self.rename, self.remove),
            tuple(aside),
            parsed_questions(self.questions),
        )


def _names(argument: str, value: object) -> tuple[str, ...]:
    columns = value if isinstance(value, list | tuple) else [value]
    return tuple(filter(None, (_name(argument, column) for column in columns)))


def _separator(argument: str, value: object) -> str | None:
    name = _name(argument, value)
    return name and {"tab": "\t", r"\t": "\t", "space": " "}.get(name, name)


def _name(argument: str, value: object) -> str | None:
    if isinstance(value, bool) or not isinstance(value, str | Integral | None):
        raise wrong_argument(argument, "a string", value)
    return None if value is None else str(value)
