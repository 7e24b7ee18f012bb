"""The levels of an ordered question, and the values that are none."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise

from attnserve._data.examples import Examples, names_in
from attnserve._data.profile import fold_label
from attnserve._data.table import where
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._runtime.questions import number_in
from attnserve._system.reporter import Reporter

_MAX_LEVELS, _MAX_STRAY_SHARE, _COMMON_SHARE = 101, 0.2, 0.01


def only_levels(examples: Examples, abstain_label: str | None, reporter: Reporter) -> Examples:
    """Each label in its level's spelling, and without the rows of any other value."""
    asked, counts = examples.question, examples.counts
    aside = [label for label in counts if fold_label(label) == fold_label(abstain_label or "")]
    counts = Counter({label: rows for label, rows in counts.items() if label not in aside})
    levels = asked.levels or _numbered_levels(counts)
    spelled = {_key(level): level for level in levels}
    stray = [label for label, _ in counts.most_common() if _key(label) not in spelled]
    rows = sum(counts[label] for label in stray)
    name_them = f"--question {quoted(f'{asked.name}:ordered=low,normal,high')}"
    if len(levels) > _MAX_LEVELS:
        raise AttnserveError(
            f"{quoted(asked.name)} has {len(levels):,} different numbers, and an ordered question "
            f"takes up to {_MAX_LEVELS} levels. Round them to a few."
        )
    if counts and (len(levels) < 2 or rows > max(2, _MAX_STRAY_SHARE * counts.total())):
        raise AttnserveError(
            f"{rows:,} of the {counts.total():,} values of {quoted(asked.name)} are no level: "
            f"{listed(stray) or 'none'}. The levels are {listed(list(levels)) or 'not numbers'}. "
            f"Name them all from the lowest up, as in {name_them}, or use --rename or --remove "
            f"with {examples.question.name}:LABEL."
        )
    kept = [row for row, label in enumerate(examples.labels) if names_in(label)[0] not in stray]
    places = [
        where(examples.unit, examples.places[x])
        for x in sorted({*range(len(examples.texts))} - {*kept})
    ]
    for place in places:
        examples.skips.add("has a value that is no level", place)
    if stray:
        reporter.warn(
            f"Skipped {counted(rows, 'value')} that {'is' if rows == 1 else 'are'} no level, first "
            f"at {places[0]}: {listed(stray)}. The levels are {listed(list(levels))}."
        )
    found = replace(examples.at(kept), question=replace(asked, levels=levels))
    found.relabel(lambda label: spelled.get(_key(label), label))
    return found


def _numbered_levels(counts: Counter[str]) -> tuple[str, ...]:
    """A rare number is a slip if it lies further from the others than any of them do."""
    rows = Counter[float]()
    for label, count in counts.items():
        if (number := number_in(label)) is not None:
            rows[number] += count
    numbers = sorted(rows)
    common = [x for x in numbers if rows[x] >= max(2, _COMMON_SHARE * rows.total())]
    if len(common) > 1:
        step = 1.001 * max(high - low for low, high in pairwise(common))
        gaps = [(low, high) for low, high in pairwise(numbers) if high - low > step]
        least = max((high for _, high in gaps if high <= common[0]), default=numbers[0])
        most = min((low for low, _ in gaps if low >= common[-1]), default=numbers[-1])
        numbers = [number for number in numbers if least <= number <= most]
    return tuple(f"{number:.15g}" for number in numbers)


def _key(label: str) -> float | str:
    return fold_label(label) if (number := number_in(label)) is None else number
