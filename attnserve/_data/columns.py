"""The columns to read: those that were named, or else the model's own, or else a guess."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from attnserve._data import guessing
from attnserve._data.asked import KINDS_IN_WORDS, Asked
from attnserve._data.guessing import Column, UnclearColumns
from attnserve._data.noticing import likely_question, likely_questions
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold
from attnserve._data.provenance import Provenance
from attnserve._data.table import Row, Table, text_in
from attnserve._errors import AttnserveError, listed, quoted

_MAX_SHOWN = 30
_MAX_WORDS_IN_A_CLASS_NAME = 6  # on average


@dataclass(frozen=True)
class ChosenColumns:
    text: list[int]
    labels: list[int]
    group: int | None
    flags: bool = False  # whether each of `labels` is named for a label, and says if a row has it
    absent: Sequence[str] = ()  # see `ReadOptions.one_of_several`
    noticed: Sequence[Asked] = ()  # see `ReadOptions.noticing`

    def text_of(self, cells: list[Any]) -> str:
        return "\n".join(filter(None, (text_in(cells[index]) for index in self.text)))

    def describe(self, table: Table) -> str:
        def names(indices: list[int]) -> str:
            if not table.named:
                return " and ".join(f"column {index + 1}" for index in indices)
            some = [table.columns[index] for index in indices]
            return listed(some) if len(some) > 2 else " and ".join(map(quoted, some))

        parts = [f"text from {names(self.text)}"]
        parts += [f"label from {names(self.labels)}"] if self.labels else []
        parts += [f"groups from {names([self.group])}"] if self.group is not None else []
        return ", ".join(parts)


class SeveralQuestions(Exception):
    """No one column is the label, but several look like questions."""

    def __init__(self, noticed: list[Asked]) -> None:
        self.noticed = noticed


def choose_columns(table: Table, sample: list[Row], options: ReadOptions) -> ChosenColumns:
    rows = [row.cells for row in sample if not row.fault] or [row.cells for row in sample]
    own, named = len(table.own_columns), zip(table.columns, zip(*rows, strict=True), strict=True)
    columns = [Column(at, name, at >= own, cells) for at, (name, cells) in enumerate(named)]
    try:
        return _Chooser(table, columns, options).choose()
    except UnclearColumns as unclear:
        # Of many columns it shows the candidates, and then those with the most to say.
        shown = dict.fromkeys([*unclear.candidates, *sorted(columns, key=lambda x: -x.wordiness)])
        lines = [f"{unclear.problem}. The columns are:"]
        for column in sorted(list(shown)[:_MAX_SHOWN], key=columns.index):
            value = quoted(next(filter(None, (text_in(row[column.index]) for row in rows)), ""))
            start = f"  {column.index + 1}. " + f"{quoted(column.name)}: " * table.named
            lines.append(f"{start}{len(column.counts):,} different values, such as {value}")
        lines += [f"  and {len(columns) - _MAX_SHOWN:,} more"] * (len(columns) > _MAX_SHOWN)
        raise AttnserveError("\n".join(lines)) from None


def _is_another_question(column: Column, label: Column) -> bool:
    """Whether it plainly answers another question than the label does."""
    asked = likely_question(column, [label])
    return bool(asked.parent or asked.levels) and fold(label.name) == "label"


class _Chooser:
    def __init__(self, table: Table, columns: list[Column], options: ReadOptions) -> None:
        self._table, self._columns, self._options = table, columns, options
        self._ours, self._absent = Provenance(table.columns), list[str]()
        self._label_flag = "--question" if options.questions else "--label-column"

    def choose(self) -> ChosenColumns:
        options, table, several = self._options, self._table, self._options.multi_label
        text = self._asked(options.text_columns, "--text-column", self._text)
        labels = self._asked(options.label_columns, self._label_flag, self._labels)
        group = self._asked(list(filter(None, [options.group_column])), "--group-column")
        if options.class_list and len(self._columns) == 1:
            return self._class_list()
        if set(labels) & set(text):
            raise UnclearColumns("One column cannot be both the text and the label")
        if not table.is_record:
            text = text or self._usual(options.usual_text_columns, labels, insist=True)
        if table.is_record and options.labelled and len(table.labels_among) == 1:
            labels = labels or self._free(table.labels_among)
        if options.labelled and len(table.labels_among) != 1 and not labels:
            usual = self._usual(options.usual_label_columns, text)
            labels = [] if any(x.index in self._ours.written for x in usual) else usual
        if guessed := options.labelled and not labels:  # by a name, before the text is sought
            labels = guessing.guess_labels(
                self._free(table.labels_among, *text, *group), several, 1
            )
        text = text or self._text(self._free(table.text_among, *labels, *group))
        others = self._free(table.labels_among, *text, *group)
        if guessed and not labels:
            labels = self._unless_questions(others)
        if options.labelled and len(labels) == 1:
            labels = guessing.with_siblings(labels[0], others, several, guessed)
        noticed = likely_questions(others, labels) if options.noticing and not labels[1:] else []
        if guessed:
            asked = [x.name for x in noticed]
            rivals = [x for x in others if x not in labels and x.name not in asked][:_MAX_SHOWN]
            rivals = [column for column in rivals if not _is_another_question(column, labels[0])]
            table.notices += guessing.label_rivals(labels[0], rivals)
        text_at, labels_at, group_at = ([x.index for x in some] for some in (text, labels, group))
        flags = guessing.are_flags(labels, several) and self._ours.written.isdisjoint(labels_at)
        found = text_at, labels_at, next(iter(group_at), None), flags
        return ChosenColumns(*found, self._absent, noticed)

    def _unless_questions(self, candidates: list[Column]) -> list[Column]:
        """Where no one column is the label, `inspect` goes on with the questions it notices."""
        try:
            return self._labels(self._unless_only_answers(candidates))
        except UnclearColumns as unclear:
            noticed = likely_questions(candidates, []) if unclear.candidates else []
            if noticed and self._options.noticing and any(x.parent or x.levels for x in noticed):
                raise SeveralQuestions(noticed) from None
            if noticed:
                flags = shlex.join(word for x in noticed for word in ("--question", str(x)))
                unclear.problem += f". To answer a question for each, give {flags}"
            raise

    def _text(self, candidates: list[Column]) -> list[Column]:
        if len(candidates) == 1 and (self._table.text_among or len(self._columns) == 1):
            return candidates
        return guessing.guess_text(candidates, bool(self._table.nested), self._table.notices)

    def _labels(self, candidates: list[Column]) -> list[Column]:
        if len(candidates) == len(self._table.labels_among) == 1:
            return candidates
        if not (labels := guessing.guess_labels(candidates, self._options.multi_label)):
            raise UnclearColumns(
                "No column looks like labels. Name it with --label-column, or if there are none "
                "yet, start with `attnserve label`"
            )
        return labels

    def _unless_only_answers(self, candidates: list[Column]) -> list[Column]:
        """Beside a model's answers, only a full column of the same classes is a person's labels."""
        answers = [self._columns[index] for index in sorted(self._ours.predictions)]
        alike = [column for column in candidates if column.shares_values_with(answers)]
        if (full := [column for column in alike if column.could_be_labels]) or not answers:
            return full or candidates
        name, fix = quoted(answers[0].name), "Fill in a column `label`, or give --label-column"
        for last in (quoted(column.name) for column in alike[-1:]):
            fix = f"If {last} corrects it, give --label-column {name} --label-column {last}"
        raise UnclearColumns(
            f"{name} holds a model's answers, and no column is a person's labels. {fix}"
        )

    def _class_list(self) -> ChosenColumns:
        [only] = self._columns
        if only.novelty < 0.9 or not 0 < only.wordiness <= _MAX_WORDS_IN_A_CLASS_NAME:
            raise UnclearColumns(
                "There is one column, and it is not a list of short class names. Add a label "
                "column, or name what stands between the columns with --separator"
            )
        self._table.notices.append(
            f"There is one column, so each row is taken for the name of a class: "
            f"{listed(only.values)}. If the first is a heading, add --header."
        )
        return ChosenColumns([0], [0], None, False, self._absent)

    def _free(self, among: list[int], *taken: Column) -> list[Column]:
        """Never one that attnserve wrote."""
        some = [self._columns[index] for index in among] or self._columns
        return [x for x in some if x not in taken and x.index not in self._ours.written]

    def _find(self, name: str) -> Column | None:
        """Of one name, an adapter's column hides an older one."""
        exact = (column for column in reversed(self._columns) if column.name == name)
        return next(exact, next((x for x in self._columns if fold(x.name) == fold(name)), None))

    def _asked(
        self, names: Sequence[str], flag: str, guess: Callable[[list[Column]], Any] | None = None
    ) -> list[Column]:
        """The name of an object stands for the field that `guess` finds in it."""
        numbered, found = {str(x.index + 1): x for x in self._columns}, []
        for name in dict.fromkeys(names):
            column = self._find(name) or numbered.get(name)
            fields = self._table.fields_of(column.name if column else name)
            if guess and fields and (not column or column.objects):
                found += guess([self._columns[index] for index in fields])
            elif column:
                found.append(column)
            elif self._options.one_of_several and flag != "--question":
                self._absent.append(name)
            else:
                kinds = f", and after a colon {KINDS_IN_WORDS}" * (flag == "--question")
                raise UnclearColumns(
                    f"There is no column {quoted(name)}. Give {flag} a name or a number{kinds}"
                )
        return found

    def _usual(
        self, names: Sequence[str], taken: list[Column], insist: bool = False
    ) -> list[Column]:
        # A number says which column only in the very file that the model was trained on, where
        # the contents say so too. But contents never join columns, so several numbers do count.
        found = [x for x in map(self._find, names) if x and x not in taken and not x.objects]
        if insist and 0 < len(found) < len(names):
            missing = listed([name for name in names if self._find(name) not in found])
            raise UnclearColumns(
                f"The model was trained on {listed(list(names))}, and the file lacks {missing}. "
                "Add it, or name the columns to read with --text-column"
            )
        return found if len(found) == len(names) and (self._table.named or found[1:]) else []
