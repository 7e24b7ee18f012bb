"""A question's labels after renaming, merging, removing and adding."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from attnserve._data.profile import fold_label
from attnserve._data.relabelling import Relabelling
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.card import Head
from attnserve._runtime.decision import Decision
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import Flags, MultiLabel, Nested, Ordered, Question, number_in
from attnserve._runtime.verdict import Verdict


@dataclass(frozen=True)
class ClassChanges:
    question: Question  # after them
    names: dict[str, str | None]  # for each old label: a label, the abstain label, or None
    old_abstain_label: str | None
    abstain_label: str | None

    @property
    def renamed(self) -> dict[str, str]:
        names = self.names | {self.old_abstain_label or "": self.abstain_label}
        return {old: new for old, new in names.items() if old and new and new != old}

    @property
    def removed(self) -> list[str]:
        return [
            x
            for x in self.names
            if x not in self.renamed and self.names[x] not in self.question.labels
        ]

    @property
    def new_labels(self) -> list[str]:
        return [label for label, new in zip(self.question.labels, self.added, strict=True) if new]

    @property
    def only_renames(self) -> bool:
        return list(self.names.values()) == self.question.labels

    @cached_property
    def successors(self) -> Flags:
        """[old labels, labels]"""
        places = {label: place for place, label in enumerate(self.question.labels)}
        own = np.array([places.get(new or "", -1) for new in self.names.values()])
        return np.asarray(own[:, None] == np.arange(len(places)))

    @cached_property
    def added(self) -> Flags:
        return ~np.asarray(self.successors.any(0))

    @cached_property
    def gone(self) -> Flags:
        """Of the old labels."""
        return ~np.asarray(self.successors.any(1))

    @cached_property
    def merged(self) -> Flags:
        return np.asarray(self.successors.sum(0) > 1)

    @cached_property
    def columns(self) -> Floats:
        """[old labels, labels]: what takes anything with a column for each old label to the new.

        A merged label starts from the mean of its parts. With several labels a text, it starts
        from one of them, since their own attentions do not average.
        """
        parts = self.successors
        if self.question.multi_label:
            parts = parts & (parts.cumsum(0) == 1)
        return np.asarray(parts / parts.sum(0).clip(min=1), np.float32)

    def applied_to(self, head: Head) -> Head:
        """Its figures stay only if no answer changes but by its name."""
        verdict = head.verdict and _renamed(head.verdict, self.renamed)
        usual = head.usual and head.usual.renamed(self.renamed)
        head = replace(head, decision=self._decision(head.decision), verdict=verdict, usual=usual)
        return head if self.only_renames else without_figures(head)

    def _decision(self, old: Decision) -> Decision:
        offsets = old.answer_offsets
        if offsets and not self.only_renames:  # a new label is trusted as a typical one is
            carried = np.where(self.added, np.median(offsets), offsets[:-1] @ self.columns)
            offsets = [*carried.round(4).tolist(), offsets[-1]]
        earlier = old.as_trained and replace(old.as_trained, question=self.question)
        return replace(
            old,
            question=self.question,
            abstain_label=self.abstain_label,
            answer_offsets=offsets,
            as_trained=earlier,
        )


def without_figures(head: Head) -> Head:
    teacher = head.teacher and replace(head.teacher, agreement=None, rows=0)
    return replace(head, verdict=None, teacher=teacher)


def _renamed(verdict: Verdict, names: Mapping[str, str]) -> Verdict:
    commonest = verdict.majority.label
    return replace(
        verdict,
        majority=replace(verdict.majority, label=names.get(commonest, commonest)),
        classes=[replace(x, label=names.get(x.label, x.label)) for x in verdict.classes],
    )


def names_after(head: Head, flags: Relabelling, abstain_label: str | None) -> dict[str, str | None]:
    """For each of its labels. One that becomes the abstain label is no class any more."""
    names: dict[str, str | None] = {}
    spelled = {fold_label(x): x for x in head.labels if fold_label(x) not in flags.renamed}
    for label in head.labels:
        new = flags.name_of(label)
        new = new if new == label else spelled.setdefault(fold_label(new), new)
        new = (
            abstain_label if abstain_label and fold_label(new) == fold_label(abstain_label) else new
        )
        names[label] = None if flags.removes(new) else new
    return names


def class_changes(
    head: Head,
    names: dict[str, str | None],
    abstain_label: str | None,
    added: Sequence[str] = (),
    levels: Sequence[str] = (),
    parent: ClassChanges | None = None,
    pairs: Collection[tuple[str, str]] = (),
) -> ClassChanges:
    """`levels` are any that were given in their order, and `pairs` the rows' parents and labels."""
    old, kept = head.question, (x for x in names.values() if x and x != abstain_label)
    labels = [*dict.fromkeys(kept), *added]
    if len(labels) < 2 - old.multi_label:
        raise AttnserveError(
            f"Only {listed(labels) or 'no class'} would be left, and a model needs "
            f"{'a label' if old.multi_label else 'two classes to choose between'}."
        )
    question = replace(old, labels=labels)
    if isinstance(old, Ordered):
        question = replace(old, labels=_in_order(old, names, labels, levels))
    elif isinstance(old, MultiLabel) and old.thresholds:
        own = dict(reversed(list(zip(names.values(), old.thresholds, strict=True))))
        question = replace(old, labels=labels, thresholds=[own.get(x, 0.5) for x in labels])
    elif isinstance(old, Nested) and parent:
        known = {(parent.names[x], names[y]) for x, own in old.children.items() for y in own}
        known |= {*pairs}
        children = {x: [y for y in labels if (x, y) in known] for x in parent.question.labels}
        if orphans := [x for x in added if not any(x in own for own in children.values())]:
            raise AttnserveError(
                f"Nothing says what {listed(orphans)} belongs under. Give its rows an answer to "
                f"{quoted(old.parent)} too."
            )
        question = replace(old, labels=labels, children=children)
    return ClassChanges(question, names, head.decision.abstain_label, abstain_label)


def _in_order(
    old: Ordered, names: dict[str, str | None], labels: list[str], levels: Sequence[str]
) -> list[str]:
    kept = [name for name, _ in groupby(x for x in names.values() if x in labels)]
    numbers = list(map(number_in, labels))
    if levels:
        labels = [level for level in levels if level in labels]
    elif None not in numbers:
        labels = sorted(labels, key=lambda label: number_in(label) or 0)
    if [label for label in labels if label in kept] != kept:
        raise AttnserveError(
            f"That would change the order of the levels, {listed(old.labels)}. Only neighbours "
            "can be merged, and a number must keep its place."
        )
    return labels
