"""Which columns hold the text, the label and the group."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from attnserve._data.annotations import ANSWER_COLUMNS, verdict_columns
from attnserve._data.options import ReadOptions
from attnserve._data.profile import (
    LABEL_NAMES,
    TEXT_NAMES,
    YES,
    Profile,
    fold,
    fold_label,
    name_rank,
)
from attnserve._data.provenance import Provenance
from attnserve._data.table import Row, Table, cell_text
from attnserve._errors import AttnserveError, listed, quoted

_MAX_SHOWN = 30
_MAX_WORDS_IN_A_CLASS_NAME = 6  # on average
_NUMBERING = re.compile(r"[\s_.]*\d+$")


@dataclass(frozen=True)
class ChosenColumns:
    text: list[int]
    labels: list[int]
    group: int | None
    flags: bool = False  # whether each of `labels` is named for a label, and says if a row has it
    verdicts: dict[int, str] = field(default_factory=dict)  # see `verdict_columns`
    absent: list[str] = field(default_factory=list)  # see `ReadOptions.one_of_several`

    def text_of(self, cells: list[Any]) -> str:
        return "\n".join(filter(None, (_text_in(cells[index]) for index in self.text)))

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


def _text_in(cell: Any) -> str:
    lines = isinstance(cell, list) and cell and all(isinstance(item, str) for item in cell)
    return "\n".join(cell) if lines else cell_text(cell)


def choose_columns(table: Table, sample: list[Row], options: ReadOptions) -> ChosenColumns:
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
        asked = [*options.text_columns, *options.label_columns, options.group_column]
        self._absent = [name for name in asked if name and self._index(name) is None]
        self._verdicts = verdict_columns(self._names, sample) if options.labelled else {}
        if not any(self._profiles[index].label_like for index in self._others()):
            self._verdicts = {}  # there is no label to pass a verdict on, so this is the label

    def choose(self) -> ChosenColumns:
        options = self._options
        if options.class_list and len(self._names) == 1:
            return replace(self._class_list(), absent=self._absent)
        text = self._asked(options.text_columns, "--text-column")
        labels = self._asked(options.label_columns, "--label-column")
        group = self._asked(
            [options.group_column] if options.group_column else [], "--group-column"
        )
        if set(labels) & set(text):
            raise self._doubt("One column cannot be both the text and the label")
        text = text or self._usual(options.usual_text_columns, labels)
        if options.labelled:
            labels = labels or self._usual(options.usual_label_columns, text)
        guessed = options.labelled and not labels
        if guessed:
            labels = self._labels_by_name(self._others(*text, *group))
        text = text or [self._text(self._others(*labels, *group))]
        others = self._others(*text, *group)
        if options.labelled:
            labels = labels or self._labels_by_content(others)
            labels = self._with_siblings(labels[0], others) if len(labels) == 1 else labels
        if guessed:
            self._name_label_rivals(labels, others)
        if self._verdicts and guessed and len(self._profiles[labels[0]].counts) == 1:
            verdict = quoted(self._names[next(iter(self._verdicts))])
            self._table.notices.append(
                f"To learn whether this one label was accepted, give {verdict} to --label-column."
            )
        verdicts = {index: value for index, value in self._verdicts.items() if index not in labels}
        flags = self._are_flags(labels)
        return ChosenColumns(text, labels, next(iter(group), None), flags, verdicts, self._absent)

    def _class_list(self) -> ChosenColumns:
        [profile] = self._profiles
        if profile.novelty < 0.9 or not 0 < profile.wordiness <= _MAX_WORDS_IN_A_CLASS_NAME:
            raise self._doubt(
                "There is one column, and it is not a list of short class names. Add a label "
                "column, or name what stands between the columns with --separator"
            )
        names = listed([cell_text(cells[0]) for cells in self._sample])
        self._table.notices.append(
            f"There is one column, so each row is taken for the name of a class: {names}. If the "
            "first is a heading, add --header."
        )
        return ChosenColumns([0], [0], None)

    def _others(self, *taken: int) -> list[int]:
        taken += (*self._verdicts, *Provenance.of(self._names).columns.values())
        return [index for index in range(len(self._names)) if index not in taken]

    def _find(self, name: str) -> int | None:
        for same in (str, fold):
            matches = [i for i, column in enumerate(self._names) if same(column) == same(name)]
            if matches:
                return matches[0]
        return None

    def _index(self, name: str) -> int | None:
        if (index := self._find(name)) is not None:
            return index
        is_number = name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self._names)
        return int(name) - 1 if is_number else None

    def _asked(self, names: Sequence[str], flag: str) -> list[int]:
        absent = [name for name in names if name in self._absent]
        if absent and not self._options.one_of_several:
            name = quoted(absent[0])
            raise self._doubt(f"There is no column {name}. Give {flag} a name or a number")
        return [index for index in map(self._index, names) if index is not None]

    def _usual(self, names: Sequence[str], taken: Sequence[int]) -> list[int]:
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

    def _rank(self, index: int, known: frozenset[str]) -> float:
        """A field inside an object goes by its own name, and yields to any named column."""
        if index < len(self._names) - self._table.nested:
            return name_rank(self._names[index], known)
        parts = self._names[index].split(".")
        rank = max(name_rank(parts[-1], known), name_rank(parts[-2], known) / 2)
        return rank / 3 if self._profiles[index].filled >= 0.5 else 0

    def _by_name(self, candidates: list[int], known: frozenset[str], plainest: str) -> list[int]:
        ranks = {
            index: self._rank(index, known) + (fold(self._names[index]) == plainest)
            for index in candidates
        }
        return [index for index in ranks if 0 < ranks[index] == max(ranks.values())]

    def _labels_by_name(self, candidates: list[int]) -> list[int]:
        names, profiles = self._names, self._profiles
        prodigy = "answer" in (names[index] for index in self._verdicts)
        answers = ANSWER_COLUMNS if prodigy else ANSWER_COLUMNS[:-1]
        if found := [index for index in candidates if names[index] in answers]:
            return found[:1]
        # A list of objects has its labels in one of their fields.
        candidates = [i for i in candidates if not any(v[:2] == "[{" for v in profiles[i].counts)]
        plain = [index for index in candidates if self._rank(index, LABEL_NAMES) == 2]
        if not plain and (flags := self._flag_columns(candidates)):
            return flags
        # "Target date" and "Class notes" hold a known word, but no classes.
        candidates = [
            i
            for i in candidates
            if i in plain or profiles[i].label_like or self._options.multi_label
        ]
        named = self._by_name(candidates, LABEL_NAMES, "label")
        # A field of some object, such as a user's "class", does not overrule a plain column.
        own = len(names) - self._table.nested
        if (
            named
            and named[0] >= own
            and any(i < own and self._could_be_label(i) for i in candidates)
        ):
            return []
        return [self._only_label(named)] if named else []

    def _flag_columns(self, candidates: list[int]) -> list[int]:
        """Without --multi-label, only if they give each row exactly one of several classes."""
        flags = [index for index in candidates if self._profiles[index].flags]
        if self._options.multi_label:
            return flags if len(flags) > 1 else []
        return flags if len(flags) > 2 and self._one_a_row(flags) else []

    def _one_a_row(self, flags: list[int]) -> bool:
        rows = zip(*(self._profiles[index].values for index in flags), strict=True)
        return all(sum(fold_label(value) in YES for value in row) == 1 for row in rows)

    def _are_flags(self, labels: list[int]) -> bool:
        profiles = [self._profiles[index] for index in labels]
        if len(labels) == 1 or not all(p.flags or not p.counts for p in profiles):
            return False
        return self._options.multi_label or self._one_a_row(labels)

    def _could_be_label(self, index: int) -> bool:
        profile = self._profiles[index]
        return profile.label_like and profile.filled >= 0.5 and len(profile.counts) > 1

    def _labels_by_content(self, candidates: list[int]) -> list[int]:
        filled = [index for index in candidates if self._profiles[index].filled >= 0.5]
        likely = list(filter(self._could_be_label, filled))
        own = len(self._names) - self._table.nested
        likely = [index for index in likely if index < own] or likely
        likely = likely or [index for index in filled if self._profiles[index].label_like]
        # In a very small file nothing repeats much, and nor do sets of labels.
        if (
            not likely
            and len(filled) == 1
            and (len(self._sample) < 50 or self._options.multi_label)
        ):
            likely = filled
        # Labelling may have only begun.
        likely = likely or [index for index in candidates if self._profiles[index].label_like]
        if not likely:
            raise self._doubt("No column looks like labels. Name it with --label-column")
        return [self._only_label(likely)]

    def _stem(self, index: int) -> str:
        return fold(_NUMBERING.sub("", self._names[index]))

    def _only_label(self, candidates: list[int]) -> int:
        first, stems = self._profiles[candidates[0]], set(map(self._stem, candidates))
        if self._options.multi_label and len(stems) == 1 and "" not in stems:
            return candidates[0]
        if not all(first.same_classes_as(self._profiles[index]) for index in candidates):
            names = listed([self._names[index] for index in candidates])
            raise self._doubt(
                f"The label could be any of {names}. Name it with --label-column; or if a text "
                "has all of them, repeat that flag and add --multi-label"
            )
        # Of a code and its name, people would rather read the name.
        return min(candidates, key=lambda index: self._profiles[index].numeric)

    def _with_siblings(self, first: int, candidates: list[int]) -> list[int]:
        """Such as "tag1" and "tag2", or the same name twice."""
        asked = self._options.label_columns
        if not self._stem(first) or (asked and _NUMBERING.search(asked[0])):
            return [first]
        siblings = [i for i in candidates if i != first and self._stem(i) == self._stem(first)]
        labels = [first, *(index for index in siblings if self._profiles[index].counts)]
        if len(labels) == 1 or self._options.multi_label or (self._are_flags(labels) and not asked):
            return labels
        unread = listed([self._names[index] for index in labels[1:]])
        self._table.notices.append(
            f"There are labels in {unread} too, which are not read. --multi-label reads them all."
        )
        return [first]

    def _name_label_rivals(self, labels: list[int], candidates: list[int]) -> None:
        chosen, name = self._profiles[labels[0]], self._names[labels[0]]
        # Nor a field that the label is in, or that is in it; nor a tool's own bookkeeping.
        rivals = [
            index
            for index in filter(self._could_be_label, candidates)
            if index not in labels
            and not (self._stem(index) and self._stem(index) == self._stem(labels[0]))
            and not name.startswith(f"{self._names[index]}.")
            and not self._names[index].startswith(f"{name}.")
            and (name not in ANSWER_COLUMNS or self._rank(index, LABEL_NAMES))
        ]
        equivalent = [index for index in rivals if chosen.same_classes_as(self._profiles[index])]
        names = [self._names[index] for index in equivalent if not self._profiles[index].numeric]
        if names and (chosen.numeric or chosen.dates_or_ids):
            self._table.notices.append(
                f"The labels are codes, and {quoted(names[0])} has their names. To use those, give "
                "it to --label-column."
            )
        for index in set(candidates) - {*labels, *rivals}:
            if self._corrects(self._profiles[index], chosen):
                self._table.notices.append(
                    f"{quoted(self._names[index])} may correct some labels, but is not read. To "
                    f"read it, give --label-column twice: {quoted(name)}, and then that column."
                )
        if rivals := [index for index in rivals if index not in equivalent]:
            others = listed([self._names[index] for index in rivals])
            flags = chosen.flags and any(self._profiles[index].flags for index in rivals)
            self._table.notices.append(
                f"Other columns could be the label too: {others}. --label-column chooses."
                + " --multi-label reads columns of 0 and 1." * flags
            )

    @staticmethod
    def _corrects(other: Profile, labels: Profile) -> bool:
        shared = sum(count for value, count in other.counts.items() if value in labels.counts)
        return other.filled < 0.5 and shared > other.counts.total() / 2

    def _text(self, candidates: list[int]) -> int:
        profiles = self._profiles
        if len(self._names) == 1 and candidates:
            return 0
        varied = [index for index in candidates if not profiles[index].categorical]
        prose = [index for index in varied if profiles[index].wordiness] or [
            index for index in candidates if profiles[index].wordiness
        ]
        # Words in a known name count only for prose: "Review id" and "Comment date" are not text.
        named = self._by_name(
            [
                index
                for index in candidates
                if fold(self._names[index]) == "text"
                or (self._rank(index, TEXT_NAMES) == 2 and profiles[index].wordiness)
                or profiles[index].wordiness >= 2
            ],
            TEXT_NAMES,
            "text",
        )
        # A field of some object, such as a user's "description", does not overrule plain prose.
        own = len(self._names) - self._table.nested
        if plain := [index for index in prose if index < own and profiles[index].wordiness >= 3]:
            named, prose = [index for index in named if index < own], plain
        if not named and not prose:
            raise self._doubt("No column looks like text. Name it with --text-column")
        wordiest = max(named or prose, key=lambda index: profiles[index].wordiness)
        least = min(3, max(1.5, profiles[wordiest].wordiness / 2))
        if rivals := [
            self._names[index]
            for index in candidates
            if index != wordiest and profiles[index].wordiness >= (least if index in varied else 4)
        ]:
            self._table.notices.append(
                f"There is text in other columns too: {listed(rivals)}. --text-column chooses; "
                "give it twice to join two."
            )
        return wordiest

    def _doubt(self, problem: str) -> AttnserveError:
        lines = [f"{problem}. The columns are:"]
        for index, name in enumerate(self._names[:_MAX_SHOWN]):
            values = (cell_text(cells[index]) for cells in self._sample)
            example = quoted(next(filter(None, values), ""))
            distinct = len(self._profiles[index].counts)
            shown = f"{quoted(name)}: " if self._table.named else ""
            lines.append(f"  {index + 1}. {shown}{distinct:,} different values, such as {example}")
        if len(self._names) > _MAX_SHOWN:
            lines.append(f"  and {len(self._names) - _MAX_SHOWN:,} more")
        return AttnserveError("\n".join(lines))
