"""Columns that look like further questions: ordered levels, or labels under another column's."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from attnserve._data.asked import Asked
from attnserve._data.guessing import Column
from attnserve._runtime.questions import number_in

_SCALES = [
    scale.split(",")
    for scale in (
        "none,lowest,very low,trivial,minor,low,normal,medium,moderate,major,high,very high,"
        "severe,urgent,highest,critical,blocker",
        "very negative,negative,neutral,positive,very positive",
        "terrible,very bad,very poor,bad,poor,fair,ok,average,good,very good,great,excellent",
        "strongly disagree,disagree,neutral,agree,strongly agree",
        "very dissatisfied,dissatisfied,neutral,satisfied,very satisfied",
        "never,rarely,sometimes,often,always",
        "p5,p4,p3,p2,p1,p0",
        "niedrig,normal,mittel,hoch,dringend,kritisch",
        "basse,faible,normale,moyenne,haute,élevée,urgente,critique",
        "baja,normal,media,alta,urgente,crítica",
        "低,普通,中,高,紧急",
    )
]
_MIN_LEVELS, _MAX_LEVELS = 3, 11
_MIN_ROWS, _NEARLY_ALL = 20, 0.95
_MAX_COLUMNS = 30  # of which every pair is compared


def likely_question(column: Column, others: Sequence[Column]) -> Asked:
    """Of the kind that its values suggest."""
    parents = [x for x in others[:_MAX_COLUMNS] if x is not column and _is_under(column, x)]
    if parents:  # of a parent and a grandparent, the parent has more values
        return Asked(column.name, "under", parent=max(parents, key=lambda x: len(x.counts)).name)
    counts, most = column.counts, _NEARLY_ALL * column.counts.total()
    for scale in _SCALES:
        levels = [level for level in scale if level in counts]
        if len(levels) >= _MIN_LEVELS and sum(map(counts.__getitem__, levels)) >= most:
            return Asked(column.name, "ordered", tuple(map(column.as_written, levels)))
    numbers = [rows for value, rows in counts.most_common() if number_in(value) is not None]
    is_scale = len(numbers) >= _MIN_LEVELS and sum(numbers[:_MAX_LEVELS]) >= most
    return Asked(column.name, "ordered" if is_scale else "single")


def likely_questions(candidates: Sequence[Column], labels: Sequence[Column]) -> list[Asked]:
    """The label's column, those that look ordered or nested, and their parents. Or else none."""
    candidates = list(dict.fromkeys([*labels, *(x for x in candidates if x.could_be_a_question)]))
    found = [likely_question(column, candidates) for column in candidates[:_MAX_COLUMNS]]
    wanted = {name for x in found if x.kind != "single" for name in (x.name, x.parent)}
    wanted |= {column.name for column in labels or candidates if wanted}
    return sorted(
        (x for x in found if x.name in wanted), key=lambda x: not labels and bool(x.parent)
    )


def _is_under(child: Column, parent: Column) -> bool:
    """Whether each of its values goes with one of the parent's, which is not so by default."""
    parents_of: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for own, above in zip(child.values, parent.values, strict=True):
        if own and above and child.counts[own] > 1:
            parents_of[own][above] += 1
    rows = sum(seen.total() for seen in parents_of.values())
    usual = sum(max(seen.values()) for seen in parents_of.values())
    is_finer = len(parents_of) > len({seen.most_common(1)[0][0] for seen in parents_of.values()})
    varies = max(parent.counts.values(), default=0) < 0.85 * parent.counts.total()
    is_finer &= len(child.counts) > len(parent.counts) or child.filled < parent.filled
    return is_finer and varies and rows >= _MIN_ROWS and usual >= _NEARLY_ALL * rows
