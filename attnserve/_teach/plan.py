"""From the files and flags that `teach` was given to what each head is to learn."""

import difflib
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import regex

from attnserve._data.classes import class_names
from attnserve._data.dataset import Dataset
from attnserve._data.examples import Examples
from attnserve._data.for_models import ReadingFor
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, fold_label
from attnserve._data.provenance import OTHER
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._evaluate.judged_rows import each_once
from attnserve._runtime.card import Card, Head
from attnserve._runtime.questions import Nested
from attnserve._system.reporter import Reporter
from attnserve._teach.classes import ClassChanges, class_changes, names_after
from attnserve._text.tokenizer import is_blank

FEWEST_TO_BE_MEANT = 3  # rows of a new class that nobody has named
_TYPO_LIKENESS = 0.82  # how alike two names are, by difflib


class Plan(NamedTuple):
    """For one head."""

    changes: ClassChanges
    examples: Examples
    descriptions: list[tuple[str, str]]  # of the new classes, and their names, each with its label
    named: list[str]  # the new classes that a flag names

    @property
    def needs_fitting(self) -> bool:
        return bool(self.examples.texts) or not self.changes.only_renames


class _Flags(NamedTuple):
    """What is known of a head before any row is read."""

    names: dict[str, str | None]
    abstain_label: str | None
    levels: tuple[str, ...]
    listed: dict[str, str]  # the new classes that are named, with any descriptions

    @property
    def labels(self) -> list[str]:
        kept = (x for x in self.names.values() if x and x != self.abstain_label)
        return list(self.levels or dict.fromkeys([*kept, *self.listed]))


def plans_for(
    card: Card, sources: list[Any], classes: dict[str, str], given: ReadOptions, reporter: Reporter
) -> list[Plan]:
    """`classes` are the first question's."""
    reading, flags = ReadingFor([card], given), []
    for index, head in enumerate(card.heads):
        described = classes if index == reading.places[0][0] else {}
        asked = (x.levels for x in given.questions if fold(x.name) == fold(head.name))
        with reporter.about(head.name, card.heads):
            flags.append(
                _flags_for(head, reading.flags.about(head.name), described, next(asked, ()))
            )
    dataset = _rows_for(card, flags, sources, given, reporter)

    plans: dict[int | None, Plan] = {}
    for index, parent in card.order:
        head, examples, own = card.heads[index], dataset.by_question[index], flags[index]
        with reporter.about(head.name, card.heads) as about:
            changes = reading.flags.about(head.name).relabelling
            aside = filter(None, [head.decision.abstain_label])
            changes.check([*head.labels, *aside, *head.former_labels, *examples.written_labels])
            own = own._replace(abstain_label=_abstain_label(head, own, examples, about))
            above = plans[parent].changes if head.question.parent else None
            plans[index] = _plan(head, own, examples, above, _pairs(dataset, parent, index), about)
    return [plans[index] for index in range(len(card.heads))]


def _flags_for(
    head: Head, reading: ReadOptions, classes: dict[str, str], levels: tuple[str, ...]
) -> _Flags:
    changes, stored = reading.relabelling, head.decision.abstain_label
    if stored and changes.removes(stored):
        raise AttnserveError(
            f"{quoted(stored)} is the abstain label and not a class, so it cannot be removed."
        )
    aside = changes.name_of(stored) if stored else reading.abstain_label
    if aside and fold_label(reading.abstain_label or aside) != fold_label(aside):
        raise AttnserveError(
            f"This model's abstain label is {quoted(aside)}. In place of --abstain-label, give "
            f"--rename {quoted(f'{reading.abstain_label}={aside}')}."
        )
    names = names_after(head, changes, aside)
    if stored and aside != stored and names.get(aside or "") == aside:
        raise AttnserveError(
            f"{quoted(stored)} is the abstain label, and cannot join the class {quoted(aside)}. "
            "Teach its texts with that label."
        )
    unchanged = [label for label in head.labels if names[label] == label]
    for old, name in names.items():
        is_new = name not in head.labels and fold_label(name or "") not in map(fold_label, classes)
        if name and is_new and (near := _much_like(name, unchanged)):
            raise AttnserveError(
                f"The new name {quoted(name)} is much like the class {quoted(near)}. To merge the "
                f"two, give --rename {quoted(f'{old}={near}', 200)}. To keep them apart, name it "
                "in --classes."
            )
    kept = {fold_label(x): x for x in (*names.values(), aside) if x}
    new = {x: text for x, text in changes.applied_to(classes).items() if fold_label(x) not in kept}
    if head.question.kind != "ordered":
        return _Flags(names, aside, (), new)
    levels = tuple(kept.get(fold_label(level), level) for level in levels)
    if lacking := [
        x for x in (*kept.values(), *new) if x not in (*levels, aside) and (levels or x in new)
    ]:
        raise AttnserveError(
            f"Nothing says where {listed(lacking)} stands among the levels. Name them all from the "
            f"lowest up, as in --question {quoted(f'{head.name}:ordered=low,normal,high')}."
        )
    return _Flags(names, aside, levels, {x: "" for x in levels if fold_label(x) not in kept} | new)


def _rows_for(
    card: Card, flags: list[_Flags], sources: list[Any], given: ReadOptions, reporter: Reporter
) -> Dataset:
    """For every head. They are read as for the old model and one that has the new names."""
    found, renamed = [Examples([], []) for _ in card.heads], card
    for index, (head, own) in enumerate(zip(card.heads, flags, strict=True)):
        question = replace(head.question, labels=own.labels)
        decision = replace(head.decision, question=question, abstain_label=own.abstain_label)
        renamed = renamed.with_head(index, decision=decision)
    if sources:
        reading = ReadingFor([card, renamed], given)
        read = reading.read(sources, reporter).by_question
        for (index, _), examples in zip(reading.places, read, strict=True):
            found[index] = examples
    return Dataset([_without_the_sample(examples, reporter) for examples in found])


def _without_the_sample(examples: Examples, reporter: Reporter) -> Examples:
    """A record's random sample is what the new model will be calibrated on."""
    if examples.sampled:
        rows = counted(len(examples.sampled), "row")
        reporter.info(
            f"The record's random sample is kept for calibrating, and not taught: {rows}."
        )
    if by_people := len(examples.sampled - examples.model_labelled.keys()):
        reporter.warn(
            f"That sample has {by_people:,} of your own rows, which are not taught either. To "
            "teach them, give your file alone to `teach`, once the model is calibrated."
        )
    if examples.texts and len(examples.sampled) == len(examples.texts):
        reporter.warn(
            "The record has nothing else to teach, since the model passed no other text to the "
            "LLM. It does that once it has a target: give --target-accuracy to `calibrate`."
        )
    return examples.at(row for row in range(len(examples.texts)) if row not in examples.sampled)


def _pairs(dataset: Dataset, parent: int | None, child: int) -> set[tuple[Any, Any]]:
    """Of the labels that rows give to both."""
    if parent is None:
        return set()
    above = dict(zip(dataset.rows_of(parent), dataset.by_question[parent].labels, strict=True))
    own = zip(dataset.rows_of(child), dataset.by_question[child].labels, strict=True)
    return {(above.get(row), label) for row, label in own}


def _abstain_label(head: Head, flags: _Flags, examples: Examples, reporter: Reporter) -> str | None:
    if not (label := flags.abstain_label) and OTHER not in map(fold_label, flags.labels):
        if label := examples.set_apart(OTHER):
            reporter.info(
                f"{quoted(label)} is not a class of this model, so its rows are off-topic. To make "
                "it a class, name it in --classes."
            )
        return label
    found = label and examples.set_apart(label)
    if label and not (found or head.decision.abstain_label or label in flags.names.values()):
        raise AttnserveError(
            f"No row and no class has the --abstain-label {quoted(label)}. There are "
            f"{listed(sorted({*head.labels, *examples.counts}))}."
        )
    return label


def _plan(
    head: Head,
    flags: _Flags,
    examples: Examples,
    parent: ClassChanges | None,
    pairs: set[tuple[str, str]],
    reporter: Reporter,
) -> Plan:
    examples = each_once(examples, reporter)
    counts, known = examples.counts, [*flags.labels, *filter(None, [flags.abstain_label])]
    unlisted = sorted(counts.keys() - known)
    _check_meant(unlisted, known, examples)
    added = [*flags.listed, *unlisted]
    texts = [*class_names(added).items(), *flags.listed.items()]
    descriptions = [(text, label) for label, text in texts if not is_blank(text)]
    described = {label for _, label in descriptions}
    if undescribed := [x for x in added if x not in counts and x not in described]:
        raise AttnserveError(
            f"Nothing says what {listed(undescribed)} means. Give it some rows, a description, or "
            "a name in words."
        )
    changes = class_changes(
        head, flags.names, flags.abstain_label, added, flags.levels, parent, pairs
    )
    if isinstance(old := head.question, Nested) and parent:
        known_pairs = {
            (parent.names[x], flags.names[y]) for x in old.children for y in old.children[x]
        }
        for above, label in sorted(pairs - known_pairs, key=str):
            if above in parent.question.labels and label in flags.names.values():
                reporter.warn(
                    f"By these rows, {quoted(label)} now belongs under {quoted(above)} too."
                )
    return Plan(changes, examples, descriptions, [*flags.listed])


def _much_like(label: str, known: Iterable[str], likeness: float = _TYPO_LIKENESS) -> str | None:
    """Labels that have other numbers in them are no typos of each other."""

    def bare(label: str) -> str:
        return regex.sub(r"[\p{P}\s]|s$", "", fold_label(label))

    numbers = partial(regex.findall, r"\d+")
    spelled = {bare(x): x for x in known if numbers(x) == numbers(label)}
    return next(
        (spelled[x] for x in difflib.get_close_matches(bare(label), spelled, 1, likeness)), None
    )


def _check_meant(new: list[str], known: list[str], examples: Examples) -> None:
    """A typo, or the wrong column, would otherwise become a class."""
    counts = examples.counts
    for label in new:
        likeness = _TYPO_LIKENESS if counts[label] < FEWEST_TO_BE_MEANT else 1
        if near := _much_like(label, known, likeness):
            raise perhaps_meant(label, near, f"is much like {quoted(near)}")
    if len(new) >= FEWEST_TO_BE_MEANT and 2 * sum(map(counts.__getitem__, new)) < 3 * len(new):
        raise AttnserveError(
            f"{len(new):,} labels are not classes of this model, and most have one row: "
            f"{listed(new)}. Check that the labels are in the column that was read. If these are "
            "new classes, name them in --classes."
        )


def perhaps_meant(label: str, near: str, reason: str) -> AttnserveError:
    return AttnserveError(
        f"{quoted(label)} is not a class of this model, but {reason}. If you meant that, give "
        f"--rename {quoted(f'{label}={near}', 200)}. For a new class, name it in --classes."
    )
