"""Which columns hold the text, the label and the group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from attnserve._data.profile import LABEL_NAMES, TEXT_NAMES, Profile, fold, name_rank
from attnserve._data.table import ReadOptions, Row, Table, cell_text
from attnserve._errors import AttnserveError, listed, quoted

_MOST_SHOWN = 30
_MOST_WORDS_IN_A_CLASS_NAME = 6  # on average


@dataclass(frozen=True)
class Columns:
    text: list[int]
    label: int | None
    group: int | None

    def text_of(self, cells: list[Any]) -> str:
        return "\n".join(filter(None, (cell_text(cells[index]) for index in self.text)))

    def describe(self, table: Table) -> str:
        def name(index: int) -> str:
            return quoted(table.columns[index]) if table.named else f"column {index + 1}"

        parts = [f"text from {' and '.join(map(name, self.text))}"]
        parts += [f"label from {name(self.label)}"] if self.label is not None else []
        parts += [f"groups from {name(self.group)}"] if self.group is not None else []
        return ", ".join(parts)


def choose_columns(table: Table, sample: list[Row], options: ReadOptions) -> Columns:
    """Options first, then the model's own columns, then names, then contents."""
    return _Chooser(table, sample, options).choose()


class _Chooser:
    def __init__(self, table: Table, sample: list[Row], options: ReadOptions) -> None:
        self._table, self._options = table, options
        self._sample = [row.cells for row in sample if not row.fault] or [r.cells for r in sample]
        self._names = table.columns
        self._profiles = [
            Profile(cells[index] for cells in self._sample) for index in range(len(self._names))
        ]

    def choose(self) -> Columns:
        options = self._options
        if options.class_list and len(self._names) == 1:
            return self._class_list()
        text = [self._asked(name, "--text-column") for name in options.text_columns]
        label = group = None
        if options.label_column is not None:
            label = self._asked(options.label_column, "--label-column")
        if options.group_column is not None:
            group = self._asked(options.group_column, "--group-column")
        if label in text:
            raise self._doubt("One column cannot be both the text and the label")
        text = text or self._usual(options.usual_text_columns, [label])
        if options.labelled and label is None:
            usual = self._usual([options.usual_label_column or ""], text)
            label = usual[0] if usual else self._label_by_name(self._others(*text, group))
        text = text or [self._text(self._others(label, group))]
        if options.labelled and label is None:
            label = self._label_by_content(self._others(*text, group))
        return Columns(text, label, group)

    def _class_list(self) -> Columns:
        [profile] = self._profiles
        if profile.novelty < 0.9 or not 0 < profile.wordiness <= _MOST_WORDS_IN_A_CLASS_NAME:
            raise self._doubt(
                "There is one column, and it is not a list of short class names. Add a label "
                "column, or name what stands between the columns with --separator"
            )
        names = listed([cell_text(cells[0]) for cells in self._sample])
        self._table.notices.append(
            f"There is one column, so each row is taken for the name of a class: {names}. If the "
            "first is a heading, add --header."
        )
        return Columns([0], 0, None)

    def _others(self, *taken: int | None) -> list[int]:
        return [index for index in range(len(self._names)) if index not in taken]

    def _find(self, name: str) -> int | None:
        for same in (str, fold):
            matches = [i for i, column in enumerate(self._names) if same(column) == same(name)]
            if matches:
                return matches[0]
        return None

    def _asked(self, name: str, flag: str) -> int:
        if (index := self._find(name)) is not None:
            return index
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self._names):
            return int(name) - 1
        raise self._doubt(f"There is no column {quoted(name)}. Give {flag} a name or a number")

    def _usual(self, names: Sequence[str], taken: Sequence[int | None]) -> list[int]:
        # A number says which column only in the very file that the model was trained on, where
        # the contents say so too. But contents never join columns, so several numbers do count.
        if not self._table.named and len(names) < 2:
            return []
        found = [i for i in map(self._find, names) if i is not None and i not in taken]
        if len(found) == len(names):
            return found
        if len(names) > 1:
            self._table.notices.append(
                f"The model was trained on the columns {listed(list(names))}, and not all are here."
            )
        return []

    def _by_name(self, candidates: list[int], known: frozenset[str], plainest: str) -> list[int]:
        ranks = {
            index: name_rank(self._names[index], known) + (fold(self._names[index]) == plainest)
            for index in candidates
        }
        return [index for index in ranks if ranks[index] == max(1, *ranks.values())]

    def _label_by_name(self, candidates: list[int]) -> int | None:
        # "Target date" and "Class notes" hold a known word, but no classes.
        candidates = [
            index
            for index in candidates
            if name_rank(self._names[index], LABEL_NAMES) == 2 or self._profiles[index].label_like
        ]
        named = self._by_name(candidates, LABEL_NAMES, "label")
        return self._only_label(named) if named else None

    def _label_by_content(self, candidates: list[int]) -> int:
        filled = [index for index in candidates if self._profiles[index].filled >= 0.5]
        likely = [index for index in filled if self._profiles[index].label_like]
        likely = [index for index in likely if len(self._profiles[index].counts) > 1] or likely
        # In a very small file nothing repeats much.
        if not likely and len(filled) == 1 and len(self._sample) < 50:
            likely = filled
        if not likely:
            raise self._doubt("No column looks like labels. Name it with --label-column")
        return self._only_label(likely)

    def _only_label(self, candidates: list[int]) -> int:
        first = self._profiles[candidates[0]]
        if not all(first.same_classes_as(self._profiles[index]) for index in candidates):
            names = listed([self._names[index] for index in candidates])
            raise self._doubt(f"The label could be any of {names}. Name it with --label-column")
        # Of a code and its name, people would rather read the name.
        return min(candidates, key=lambda index: self._profiles[index].numeric)

    def _text(self, candidates: list[int]) -> int:
        profiles = self._profiles
        if len(self._names) == 1 and candidates:
            return 0
        # Words in a known name count only for prose: "Review id" and "Comment date" are not text.
        named = self._by_name(
            [
                index
                for index in candidates
                if fold(self._names[index]) == "text"
                or (name_rank(self._names[index], TEXT_NAMES) == 2 and profiles[index].wordiness)
                or profiles[index].wordiness >= 2
            ],
            TEXT_NAMES,
            "text",
        )
        varied = [index for index in candidates if not profiles[index].categorical]
        prose = [index for index in varied if profiles[index].wordiness] or [
            index for index in candidates if profiles[index].wordiness
        ]
        if not named and not prose:
            raise self._doubt("No column looks like text. Name it with --text-column")
        wordiest = max(named or prose, key=lambda index: profiles[index].wordiness)
        rivals = [
            self._names[index]
            for index in varied
            if index != wordiest
            and profiles[index].wordiness >= max(3, profiles[wordiest].wordiness / 10)
        ]
        if rivals:
            self._table.notices.append(
                f"There is text in other columns too: {listed(rivals)}. --text-column chooses; "
                "give it twice to join two."
            )
        return wordiest

    def _doubt(self, problem: str) -> AttnserveError:
        lines = [f"{problem}. The columns are:"]
        for index, name in enumerate(self._names[:_MOST_SHOWN]):
            values = (cell_text(cells[index]) for cells in self._sample)
            example = quoted(next(filter(None, values), ""))
            distinct = len(self._profiles[index].counts)
            shown = f"{quoted(name)}: " if self._table.named else ""
            lines.append(f"  {index + 1}. {shown}{distinct:,} different values, such as {example}")
        if len(self._names) > _MOST_SHOWN:
            lines.append(f"  and {len(self._names) - _MOST_SHOWN:,} more")
        return AttnserveError("\n".join(lines))
