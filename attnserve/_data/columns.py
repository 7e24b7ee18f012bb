"""Which columns hold the text, the label and the group.

Each column gets a score for each job, from its name and its contents. A tie is an error.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from attnserve._data.options import ReadOptions
from attnserve._data.profile import LABEL_NAMES, TEXT_NAMES, Profile, fold, is_yes, name_rank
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
    """Options first, then the model's own columns, the format's, names, and contents."""
    return _Chooser(table, sample, options).choose()


class _Chooser:
    def __init__(self, table: Table, sample: list[Row], options: ReadOptions) -> None:
        self._table, self._options, self._names = table, options, table.columns
        self._sample = [row.cells for row in sample if not row.fault] or [r.cells for r in sample]
        self._profiles = list(map(Profile, zip(*self._sample, strict=True)))
        self._own, self._absent = len(self._names) - table.nested, list[str]()

    def choose(self) -> ChosenColumns:
        options, table = self._options, self._table
        text = self._asked(options.text_columns, "--text-column")
        labels = self._asked(options.label_columns, "--label-column")
        group = self._asked(list(filter(None, [options.group_column])), "--group-column")
        if options.class_list and len(self._names) == 1:
            return self._class_list()
        if set(labels) & set(text):
            raise self._doubt("One column cannot be both the text and the label")
        text = text or self._usual(options.usual_text_columns, labels, insist=True)
        if options.labelled and len(table.labels_among) != 1:
            labels = labels or self._usual(options.usual_label_columns, text)
        if guessed := options.labelled and not labels:  # by a name, before the text is sought
            labels = self._labels(self._others(table.labels_among, *text, *group), least=1)
        text = text or [self._text(self._others(table.text_among, *labels, *group))]
        others = self._others(table.labels_among, *text, *group)
        if guessed and not (labels := labels or self._labels(others)):
            raise self._doubt("No column looks like labels. Name it with --label-column")
        if options.labelled and len(labels) == 1:
            labels = self._with_siblings(labels[0], others, guessed)
        if guessed:
            self._name_label_rivals(labels, others)
        first_group = next(iter(group), None)
        return ChosenColumns(text, labels, first_group, self._are_flags(labels), self._absent)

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
        return ChosenColumns([0], [0], None, absent=self._absent)

    def _others(self, among: list[int], *taken: int) -> list[int]:
        taken += tuple(Provenance.of(self._names).columns.values())
        return [index for index in among or range(len(self._names)) if index not in taken]

    def _find(self, name: str) -> int | None:
        """Of one name, an adapter's column hides an older one."""
        exact = [index for index, column in enumerate(self._names) if column == name]
        alike = [index for index, column in enumerate(self._names) if fold(column) == fold(name)]
        return exact[-1] if exact else next(iter(alike), None)

    def _asked(self, names: Sequence[str], flag: str) -> list[int]:
        numbers = {str(index + 1): index for index in range(len(self._names))}
        found = {x: numbers.get(x) if self._find(x) is None else self._find(x) for x in names}
        self._absent += [name for name in names if found[name] is None]
        if self._absent and not self._options.one_of_several:
            name = quoted(self._absent[0])
            raise self._doubt(f"There is no column {name}. Give {flag} a name or a number")
        return [index for index in found.values() if index is not None]

    def _usual(self, names: Sequence[str], taken: Sequence[int], insist: bool = False) -> list[int]:
        # A number says which column only in the very file that the model was trained on, where
        # the contents say so too. But contents never join columns, so several numbers do count.
        found = [i for i in map(self._find, names) if i is not None and i not in taken]
        if insist and 0 < len(found) < len(names):
            missing = listed([name for name in names if self._find(name) not in found])
            raise self._doubt(
                f"The model was trained on {listed(list(names))}, and the file lacks {missing}. "
                "Add it, or name the columns to read with --text-column"
            )
        return found if len(found) == len(names) and (self._table.named or found[1:]) else []

    def _rank(self, index: int, known: frozenset[str]) -> float:
        """From 1 for a known name. A field inside an object, whose name may stand in, gets less."""
        parent, _, name = self._names[index].rpartition(".")
        if index < self._own or not parent:
            plainest = fold(name) in known & {"text", "label"}
            return name_rank(self._names[index], known) + plainest
        # An object's id is no label or text, whatever the object is called.
        profile, inherited = self._profiles[index], name_rank(parent.rpartition(".")[2], known) / 2
        inherited *= 1.5 if name == "name" else not profile.dates_or_ids and name != "id"
        return max(name_rank(name, known), inherited) / 3 if profile.filled >= 0.5 else 0

    def _label_score(self, index: int) -> float:
        profile, rank = self._profiles[index], self._rank(index, LABEL_NAMES)
        if self._table.labels_among == [index]:
            return 1
        if any(value[:2] == "[{" for value in profile.counts):  # its labels are in a field
            return 0
        # "Target date" and "Class notes" hold a known word, but no classes. In a very small file
        # nothing repeats much, and nor do sets of labels.
        is_named = rank >= 2 or profile.label_like or self._options.multi_label
        may_repeat = profile.filled >= 0.5 and (len(self._sample) < 50 or self._options.multi_label)
        plain = (0.9 if index < self._own else 0.1) * profile.could_be_labels
        return max(rank * is_named, plain, 0.02 * profile.label_like, 0.01 * may_repeat)

    def _text_score(self, index: int) -> float:
        profile, rank = self._profiles[index], self._rank(index, TEXT_NAMES)
        if rank > 2 or self._table.text_among == [index] or len(self._names) == 1:
            return 3
        # A known word counts only for prose: "Review id" and "Comment date" are not text.
        is_named, words = rank > 1 or profile.wordiness >= 2, profile.wordiness
        plain = 0.01 if profile.categorical else 0.9 if index < self._own and words >= 3 else 0.1
        return max(rank * is_named, plain) if words else 0

    @staticmethod
    def _best(candidates: list[int], score: Callable[[int], float], least: float = 0) -> list[int]:
        scores = {index: score(index) for index in candidates}
        top = max(scores.values(), default=0)
        return [index for index in candidates if scores[index] == top > 0 and top >= least]

    def _labels(self, candidates: list[int], least: float = 0) -> list[int]:
        best, flags = self._best(candidates, self._label_score, least), []
        if not best or self._rank(best[0], LABEL_NAMES) < 2:
            flags = [index for index in candidates if self._profiles[index].flags]
        if (len(flags) > 2 or self._options.multi_label) and self._are_flags(flags):
            return flags
        return self._one_of(best) if best else []

    def _one_of(self, tied: list[int]) -> list[int]:
        first, stems = self._profiles[tied[0]], set(map(self._stem, tied))
        if self._options.multi_label and len(stems) == 1 and "" not in stems:
            return tied[:1]
        if not all(first.same_classes_as(self._profiles[index]) for index in tied):
            raise self._doubt(
                f"The label could be any of {self._listed(tied)}. Name it with --label-column; or "
                "if a text has all of them, repeat that flag and add --multi-label"
            )
        # Of a code and its name, people would rather read the name.
        return [min(tied, key=lambda index: self._profiles[index].numeric)]

    def _are_flags(self, labels: list[int]) -> bool:
        """Without --multi-label, only if they give each row exactly one class."""
        profiles = [self._profiles[index] for index in labels]
        if len(labels) < 2 or not all(p.flags or not p.counts for p in profiles):
            return False
        rows = zip(*(profile.values for profile in profiles), strict=True)
        return self._options.multi_label or all(sum(map(is_yes, row)) == 1 for row in rows)

    def _stem(self, index: int) -> str:
        return fold(_NUMBERING.sub("", self._names[index]))

    def _with_siblings(self, first: int, candidates: list[int], guessed: bool) -> list[int]:
        """Such as "tag1" and "tag2", or the same name twice."""
        if not (stem := self._stem(first)) or (not guessed and stem != fold(self._names[first])):
            return [first]
        filled = (index for index in candidates if index != first and self._profiles[index].counts)
        labels = [first, *(index for index in filled if self._stem(index) == stem)]
        if self._options.multi_label or (guessed and self._are_flags(labels)):
            return labels
        return self._one_of(labels) if guessed else [first]

    def _name_label_rivals(self, labels: list[int], candidates: list[int]) -> None:
        """Those that are less likely, since their names say less."""
        chosen, stem = self._profiles[labels[0]], self._names[labels[0]].partition(".")[0]
        for index in sorted(set(candidates) - {*labels})[:_MAX_SHOWN]:
            other, name, may = self._profiles[index], self._names[index], ""
            if chosen.same_classes_as(other):
                are_codes = (chosen.numeric or chosen.dates_or_ids) and not other.numeric
                may = "has the names of the labels, which are codes. To use those, give" * are_codes
            elif other.could_be_labels:
                may = "could be the label too. To read it, give"
            elif other.filled < 0.5 and other.counts.keys() & chosen.counts.keys():
                may = "may correct some labels. To read it, give the label's column and then"
            if may and name.partition(".")[0] != stem:
                flags = " --multi-label reads columns of 0 and 1." * (chosen.flags and other.flags)
                self._table.notices.append(f"{quoted(name)} {may} it to --label-column.{flags}")

    def _text(self, candidates: list[int]) -> int:
        words = {index: self._profiles[index].wordiness for index in candidates}
        if not (tied := self._best(candidates, self._text_score)):
            raise self._doubt("No column looks like text. Name it with --text-column")
        best, how = max(tied, key=words.__getitem__), "--text-column, which given twice joins two"
        if len(alike := [index for index in tied if 1.5 * words[index] > words[best]]) > 1:
            raise self._doubt(f"The text could be any of {self._listed(alike)}. Name it with {how}")
        least = min(3, max(1.5, words[best] / 2))
        rivals = (i for i in words if words[i] >= (4 if self._profiles[i].categorical else least))
        if names := self._listed([index for index in rivals if index != best]):
            self._table.notices.append(f"There is text in other columns too: {names}. See {how}.")
        return best

    def _listed(self, indices: list[int]) -> str:
        return listed([self._names[index] for index in indices])

    def _doubt(self, problem: str) -> AttnserveError:
        lines = [f"{problem}. The columns are:"]
        for index, name in enumerate(self._names[:_MAX_SHOWN]):
            example = quoted(next(filter(None, (cell_text(x[index]) for x in self._sample)), ""))
            distinct = len(self._profiles[index].counts)
            shown = f"{quoted(name)}: " if self._table.named else ""
            lines.append(f"  {index + 1}. {shown}{distinct:,} different values, such as {example}")
        if len(self._names) > _MAX_SHOWN:
            lines.append(f"  and {len(self._names) - _MAX_SHOWN:,} more")
        return AttnserveError("\n".join(lines))
