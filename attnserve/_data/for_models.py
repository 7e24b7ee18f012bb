"""Reading labelled texts for models that exist: by their questions, columns and labels."""

from dataclasses import replace
from typing import Any

from attnserve._data.asked import Asked
from attnserve._data.dataset import Dataset
from attnserve._data.options import ReadOptions
from attnserve._data.profile import fold, fold_label
from attnserve._data.several import load_dataset
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.card import Card, Head
from attnserve._system.reporter import Reporter


class ReadingFor:
    """For one model, or for an old one and a new one."""

    def __init__(self, cards: list[Card], reading: ReadOptions) -> None:
        places, self._cards = counterparts(cards), cards
        # For each question that is read: its head's index in each model, and those heads.
        self.places = [places[index] for index in wanted_heads(cards, reading)]
        self.heads = [
            [x.heads[at] for x, at in zip(cards, own, strict=True)] for own in self.places
        ]
        self.names = [head.name for head in cards[-1].heads]
        for own, alike in zip(self.places, self.heads, strict=True):
            # A column has the name of a --question.
            self.names[own[-1]] = next((x for x in reversed(alike) if x.named), alike[-1]).name
        names = [self.names[own[-1]] for own in self.places]
        in_order = sorted(self.names, key=names[0].__ne__)  # a flag that names none means the first
        self.flags = self.options = replace(reading, questions=(), question_names=in_order)
        for name, alike in zip(names, self.heads, strict=True):
            self.options = self._with_former_labels(name, alike[-1])
        self.asked = [_asked(*own, self.options) for own in zip(names, self.heads, strict=True)]

    def _with_former_labels(self, name: str, head: Head) -> ReadOptions:
        """What `teach` changed need not be said again. To one model, a lost class is off-topic."""
        given, flags = self.options.relabelling, self.flags.about(name).relabelling
        former = {f"{name}:{fold_label(old)}": new for old, new in head.former_labels.items()}
        renamed = {old: f"{name}:{flags.name_of(new)}" for old, new in former.items() if new}
        removed = (former.keys() - renamed.keys()) if self._cards[1:] else set()
        changes = replace(given, renamed=renamed | given.renamed, removed=given.removed | removed)
        return replace(self.options, relabelling=changes)

    def read(self, sources: list[Any], reporter: Reporter) -> Dataset:
        """A question that the data does not answer has no rows."""
        whole = replace(self.options, questions=tuple(self.asked))
        if self.options.label_columns or not any(card.heads[1:] for card in self._cards):
            whole = replace(self.options.about(self.asked[0].name), question=self.asked[0])
        for card, head in zip(self._cards, self.places[0], strict=True):
            whole = whole.preferring_columns_of(card, head)
        whole = replace(whole, multi_label=whole.multi_label and not whole.questions)
        known = list(map(known_labels, self.heads))
        dataset = load_dataset(sources, whole, reporter, known, partly=True)
        for examples, asked, alike in zip(dataset.by_question, self.asked, self.heads, strict=True):
            examples.question, written = asked, set(map(fold_label, examples.written_labels))
            with reporter.about(asked.name, self.names) as about:
                for old, new in alike[-1].former_labels.items():
                    if fold_label(old) in written and new:
                        about.info(
                            f"{quoted(old)} is read as {quoted(new)}, as `teach` renamed it."
                        )
                    elif fold_label(old) in written:
                        about.info(f"{quoted(old)} is a class that `teach --remove` took away.")
        return dataset


def labels_of(label_sets: list[list[str]]) -> list[str]:
    """Those of any of the models, each in the spelling of the last that has it."""
    spelled: dict[str, str] = {}
    for label in (label for labels in label_sets[:-1] for label in labels):
        spelled.setdefault(fold_label(label), label)
    newest = set(map(fold_label, label_sets[-1]))
    return [*label_sets[-1], *(label for key, label in spelled.items() if key not in newest)]


def counterparts(cards: list[Card]) -> dict[int, list[int]]:
    """For each head of the last model that all have, its index in each.

    First questions are one and the same if neither model has the other's name, since that is what
    their callers get.
    """
    names = [[fold(head.name) for head in card.heads] for card in cards]
    for own in names[:-1]:
        if own[0] not in names[-1] and names[-1][0] not in own:
            own[0] = names[-1][0]
    shared = (name for name in names[-1] if all(name in own for own in names))
    return {names[-1].index(name): [own.index(name) for own in names] for name in shared}


def wanted_heads(cards: list[Card], reading: ReadOptions) -> list[int]:
    """Of the last model. A question may be named with its kind, or by its --label-column."""
    card, shared = cards[-1], counterparts(cards)
    names = {fold(head.name): head.name for head in card.heads}
    given = [
        names.get(fold(x.flag or ""), names.get(fold(x.name), x.name)) for x in reading.questions
    ] or [names[fold(x)] for x in reading.label_columns[:1] if fold(x) in names]
    wanted = list(dict.fromkeys(map(card.index_of, given))) or list(shared)
    if lacking := [card.heads[index].name for index in wanted if index not in shared]:
        raise AttnserveError(
            f"The old model has no question {listed(lacking)}.", "unknown_question"
        )
    if reading.label_columns and reading.questions[1:]:
        raise AttnserveError(
            "--label-column holds the answers to one question. Name it in --question."
        )
    return wanted[:1] if reading.label_columns else wanted


def _asked(name: str, heads: list[Head], reading: ReadOptions) -> Asked:
    """As the newest has it, with any levels or abstain label that only an older one has."""
    stored = (head.decision.abstain_label for head in reversed(heads))
    asked = replace(Asked.of(heads[-1]), name=name, abstain_label=next(filter(None, stored), None))
    if any(head.question.multi_label for head in heads):
        return replace(asked, kind="multi", levels=())
    older = [list(map(reading.about(name).relabelling.name_of, x.labels)) for x in heads[:-1]]
    return replace(asked, levels=asked.levels and tuple(labels_of([*older, [*asked.levels]])))


def known_labels(heads: list[Head]) -> list[str]:
    stored = filter(None, (head.decision.abstain_label for head in heads))
    return [*stored, *labels_of([head.labels for head in heads])]
