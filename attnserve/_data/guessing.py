"""Which column is the text and which the label, where nobody has said.

A text is prose, and mostly distinct. A label is short, and repeats. An object is neither, though
its fields may be. Among the columns that fit, names decide, and a tie is an error.
"""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

from attnserve._data.profile import LABEL_NAMES, TEXT_NAMES, Profile, fold, is_yes, name_rank
from attnserve._data.table import text_in
from attnserve._errors import listed, quoted

_NUMBERING = re.compile(r"[\s_.]*\d+$")
_TITLES = ("title", "subject", "summary", "short_description")
_PERSON = re.compile(r"(?i)(?:.*[\W_])?(?:annotator|author|sender|user|from|by)(?:[\W_].*)?")
_WORDS_IN_A_SENTENCE = 5
_JOINS = "--text-column, which can also join several"


class Column(Profile):
    def __init__(self, index: int, name: str, is_field: bool, cells: Iterable[Any]) -> None:
        super().__init__(cells := list(cells))
        self._cells = cells
        self.index, self.name, self.is_field = index, name, is_field and "." in name
        self.parent, _, self.leaf = name.rpartition(".")
        self.stem = fold(_NUMBERING.sub("", name))

    def rank(self, known: frozenset[str]) -> float:
        """Up to 3. A field gets less than a column, and may go by the name of its object."""
        if not self.is_field:
            return name_rank(self.name, known) + (fold(self.leaf) in known & {"text", "label"})
        share = 0.75 if self.leaf == "name" else 0.5 * (self.leaf != "id")
        inherited = share * name_rank(self.parent.rpartition(".")[2], known)
        return max(0.75 * name_rank(self.leaf, known), inherited)

    def text_score(self, most_texts: int) -> float:
        """`most_texts` is how many different ones any column has."""
        if (rank := self.rank(TEXT_NAMES)) > 2 and not self.objects:
            return rank
        if not self.wordiness or (self.novelty < 0.1 and 3 * len(self.counts) <= most_texts):
            return 0.01 * bool(self.wordiness)  # a survey's few questions are prose too
        # A known word counts only for prose: "Review id" and "Comment date" are not text.
        plain = 0.9 if self.wordiness >= 3 and not self.is_field else 0.1
        return max(rank * (rank >= 2 or self.wordiness >= 2), 0.01 if self.categorical else plain)

    def label_score(self, several: bool) -> float:
        rank = self.rank(LABEL_NAMES)
        if self.objects or (not rank and _PERSON.fullmatch(self.name)):
            return 0
        # "Target date" and "Class notes" hold a known word, but no classes. In a very small file
        # nothing repeats much, and nor do sets of labels.
        repeats = self.label_like and (len(self.counts) > 1 or not self.is_field)
        may_repeat = self.filled >= 0.5 and (len(self.values) < 50 or several)
        may_repeat &= not (self.codes and self.length >= 8)
        plain = (0.1 if self.is_field or self.sentences else 0.9) * self.could_be_labels
        return max(
            rank * (rank >= 1.5 or repeats or several), plain, 0.02 * repeats, 0.01 * may_repeat
        )

    @property
    def could_be_a_question(self) -> bool:
        """Which may be answered in few rows."""
        return (
            self.label_like
            and len(self.counts) > 1
            and self.label_score(False) > 0
            and not self.sentences
        )

    def as_written(self, value: str) -> str:
        return text_in(self._cells[self.values.index(value)]).strip()

    def shares_values_with(self, others: Sequence[Profile]) -> bool:
        return any(self.counts.keys() & other.counts for other in others)


class UnclearColumns(Exception):
    """`choose_columns` turns it into an error that lists the columns."""

    def __init__(self, problem: str, candidates: Sequence[Column] = ()) -> None:
        self.problem, self.candidates = problem, candidates


def _names_of(columns: Iterable[Column]) -> str:
    return listed([column.name for column in columns])


def _best(scores: dict[Column, float], least: float = 0) -> list[Column]:
    top = max(scores.values(), default=0)
    return [column for column, score in scores.items() if score == top > 0 and top >= least]


def guess_text(candidates: list[Column], is_nested: bool, notices: list[str]) -> list[Column]:
    most = max((len(x.counts) for x in candidates if x.wordiness >= 3), default=0)
    scores = {column: column.text_score(most) for column in candidates}
    # A record of a ticket system has a title beside its body, and either may say it all.
    titles = [x for x in candidates if is_nested and fold(x.leaf) in _TITLES and scores[x] > 0.01]
    if not (tied := _best({x: scores[x] for x in scores if x not in titles}, 1) or _best(scores)):
        raise UnclearColumns("No column looks like text. Name it with --text-column")
    best = max(tied, key=lambda column: column.wordiness)
    # The longer of two named columns of sentences may as well be an agent's reply.
    least = _WORDS_IN_A_SENTENCE if scores[best] < 1 and not best.name.isdigit() else math.inf
    alike = [column for column in tied if column.wordiness > min(least, best.wordiness / 1.5)]
    if any(column.values != best.values for column in alike):
        raise UnclearColumns(
            f"The text could be any of {_names_of(alike)}. Name it with {_JOINS}", alike
        )
    text = [*[x for x in titles if x is not best and best.name.startswith(x.parent)][:1], best]
    least = min(3, max(1.5, best.wordiness / 2))
    rivals = (x for x in scores if x.wordiness >= (4 if x.categorical else least) or scores[x] >= 2)
    if names := _names_of(x for x in rivals if x not in text):
        notices.append(f"There is text in other columns too: {names}. See {_JOINS}.")
    return text


def guess_labels(candidates: list[Column], several: bool, least: float = 0) -> list[Column]:
    """None, unless one scores the `least`."""
    best = _best({column: column.label_score(several) for column in candidates}, least)
    if not best or best[0].rank(LABEL_NAMES) < 2:
        flags = [column for column in candidates if column.flags]
        if (len(flags) > 2 or several) and are_flags(flags, several):
            return flags
    return _one_of(best, several) if best else []


def _one_of(tied: list[Column], several: bool) -> list[Column]:
    if several and tied[0].stem and all(column.stem == tied[0].stem for column in tied):
        return tied[:1]
    if not all(map(tied[0].same_classes_as, tied)):
        fix = "or if a text has all of them, name them all and add --multi-label"
        problem = f"The label could be any of {_names_of(tied)}. Name it with --label-column; {fix}"
        raise UnclearColumns(problem, tied)
    return [min(tied, key=lambda column: column.codes)]  # people would rather read a code's name


def are_flags(labels: list[Column], several: bool) -> bool:
    """Whether each is named for a label, and says if a row has it. With one a row, exactly one."""
    if len(labels) < 2 or not all(column.flags or not column.counts for column in labels):
        return False
    rows = zip(*(column.values for column in labels), strict=True)
    return several or all(sum(map(is_yes, row)) == 1 for row in rows)


def with_siblings(
    first: Column, others: list[Column], several: bool, guessed: bool
) -> list[Column]:
    """Such as "tag1" and "tag2", or the same name twice."""
    if not first.stem or (not guessed and first.stem != fold(first.name)):
        return [first]
    labels = [first, *(x for x in others if x is not first and x.counts and x.stem == first.stem)]
    if several or (guessed and are_flags(labels, several)):
        return labels
    return _one_of(labels, several) if guessed else [first]


def label_rivals(chosen: Column, others: list[Column]) -> Iterable[str]:
    """Notices of those that are less likely, since their names say less."""
    for other in others:
        may = ""
        if chosen.same_classes_as(other):
            are_codes = chosen.codes and not other.codes and not other.objects
            may = "has the names of the labels, which are codes. To use those, give" * are_codes
        elif other.could_be_labels and not other.sentences and other.label_score(False):
            may = "could be the label too. To read it, give"
        elif other.filled < 0.5 and other.shares_values_with([chosen]):
            may = "may correct some labels. To read it, give the label's column and then"
        if may and other.name.partition(".")[0] != chosen.name.partition(".")[0]:
            flags = " --multi-label reads columns of 0 and 1." * (chosen.flags and other.flags)
            yield f"{quoted(other.name)} {may} it to --label-column.{flags}"
