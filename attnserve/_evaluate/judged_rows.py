"""Labelled rows to judge models by: reading them, and what would make them no fair test."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from attnserve._data.asked import Asked
from attnserve._data.dataset import Dataset
from attnserve._data.examples import Data, Examples, name_of
from attnserve._data.options import DataOptions, ReadOptions
from attnserve._data.profile import fold, fold_label
from attnserve._data.provenance import is_a_prediction
from attnserve._data.several import load_dataset
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._evaluate.overlap import first_copies, has_seen
from attnserve._evaluate.predictions import Judged, Predictions
from attnserve._model import Model, load
from attnserve._runtime.card import Card, Head
from attnserve._runtime.session import Device
from attnserve._system import arguments
from attnserve._system.reporter import Reporter


class Read(NamedTuple):
    dataset: Dataset  # with each text once for a question
    judged: list[list[Judged]]  # for each model, and then for each of the dataset's questions
    absent: list[str]  # the questions that the data does not answer


def loaded(argument: str, model: Model | str | Path, device: Device) -> Model:
    if not isinstance(model, Model | str | Path):
        raise arguments.wrong_argument(argument, "a Model, a path or a built-in name", model)
    return model if isinstance(model, Model) else load(model, device=device)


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


def read_for(cards: list[Card], data: Data, options: DataOptions, reporter: Reporter) -> Read:
    reading, places = options.reading(), counterparts(cards)
    wanted = [places[index] for index in wanted_heads(cards, reading)]
    heads = [[card.heads[at] for card, at in zip(cards, own, strict=True)] for own in wanted]
    names = [head.name for head in cards[-1].heads]
    for own, alike in zip(wanted, heads, strict=True):  # a column has the name of a --question
        names[own[-1]] = next((x for x in reversed(alike) if x.named), alike[-1]).name
    first = names[wanted[0][-1]]  # which a flag means if it names none
    reading = replace(reading, questions=(), question_names=sorted(names, key=first.__ne__))
    asked = [_asked(names[own[-1]], x, reading) for own, x in zip(wanted, heads, strict=True)]

    whole = replace(reading, questions=tuple(asked))
    if reading.label_columns or not any(card.heads[1:] for card in cards):
        whole = replace(reading.about(asked[0].name), question=asked[0])
    for card, head in zip(cards, wanted[0], strict=True):
        whole = whole.preferring_columns_of(card, head)
    whole = replace(whole, multi_label=whole.multi_label and not whole.questions)
    dataset = load_dataset([data], whole, reporter, list(map(_known_labels, heads)), partly=True)

    found = Read(Dataset([]), [[] for _ in cards], [])
    for examples, question, own, alike in zip(
        dataset.by_question, asked, wanted, heads, strict=True
    ):
        flags, examples.question = reading.about(question.name), question
        if not examples.texts:
            if question.name == first and (flags.abstain_label or flags.relabelling):
                raise AttnserveError(
                    f"A flag names a label of {quoted(first)}, which no row answers. For another "
                    "question's label, write QUESTION:LABEL."
                )
            found.absent.append(question.name)
            continue
        with reporter.about(question.name, names) as about:
            aside = _set_apart(examples, alike, flags, about)
            found.dataset.by_question.append(_each_once(examples, about))
        older = [list(map(flags.relabelling.name_of, head.labels)) for head in alike[:-1]]
        labels = list(dict.fromkeys([*labels_of([*older, alike[-1].labels]), *examples.counts]))
        for judged, head in zip(found.judged[:-1], own, strict=False):
            judged.append(Judged(head, labels, aside, flags.relabelling))
        found.judged[-1].append(Judged(own[-1], labels, aside))
    if found.absent:
        reporter.warn(
            f"No row of {name_of(data)} answers {listed(found.absent)}. That is left out."
        )
    return found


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
        raise AttnserveError("--label-column holds the answers to one --question. Give one.")
    return wanted[:1] if reading.label_columns else wanted


def _asked(name: str, heads: list[Head], reading: ReadOptions) -> Asked:
    """As the newest has it, with any levels or abstain label that only an older one has."""
    stored = (head.decision.abstain_label for head in reversed(heads))
    asked = replace(Asked.of(heads[-1]), name=name, abstain_label=next(filter(None, stored), None))
    if any(head.question.multi_label for head in heads):
        return replace(asked, kind="multi", levels=())
    older = [list(map(reading.about(name).relabelling.name_of, x.labels)) for x in heads[:-1]]
    return replace(asked, levels=asked.levels and tuple(labels_of([*older, [*asked.levels]])))


def _known_labels(heads: list[Head]) -> list[str]:
    stored = filter(None, (head.decision.abstain_label for head in heads))
    return [*stored, *labels_of([head.labels for head in heads])]


def _set_apart(
    examples: Examples, heads: list[Head], reading: ReadOptions, reporter: Reporter
) -> str | None:
    """Checks the flags that name labels. Returns the abstain label as the data spells it."""
    older = (label for head in heads[:-1] for label in head.labels)
    reading.relabelling.check([*examples.written_labels, *older])
    if kept := [x for x in heads[-1].labels if reading.relabelling.name_of(x) != x]:
        reporter.warn(
            f"--rename changes the data's labels, and {'the new' if heads[1:] else 'this'} model "
            f"still answers {listed(kept)}. Those answers now count as mistakes."
        )
    label = reading.abstain_label or examples.question.abstain_label
    found = examples.set_apart(label) if label else None
    if reading.abstain_label and not found and label not in _known_labels(heads):
        raise AttnserveError(
            f"No row has the --abstain-label {quoted(label)}. There are {listed(examples.classes)}."
        )
    return found or label


def _each_once(examples: Examples, reporter: Reporter) -> Examples:
    if copies := len(examples.texts) - len(rows := first_copies(examples.texts, examples.labels)):
        reporter.warn(f"Copies of a text count once, which leaves out {counted(copies, 'row')}.")
    return examples.at(rows)


def has_learned(card: Card, examples: Examples) -> bool:
    return has_seen(card.training.texts_digest, card.training.rows, examples.texts)


def was_calibrated_on(head: Head, examples: Examples) -> bool:
    rows = head.verdict.abstentions.rows if head.verdict and head.verdict.abstentions else 0
    return has_seen(head.calibration_digest, rows, examples.texts)


def own_answers(examples: Examples, predictions: Predictions) -> int:
    """How many of the labels are this model's own answers, read back from a file of results."""
    rows = [row for row, by in examples.model_labelled.items() if is_a_prediction(by)]
    same = predictions.truth[rows] == predictions.given[rows]
    return len(rows) if rows and same.reshape(len(rows), -1).all(1).mean() > 0.99 else 0


def warn_of_chosen_rows(examples: Examples, reporter: Reporter) -> None:
    if examples.chosen:
        reporter.warn(
            f"{len(examples.chosen):,} of these rows were picked for being hard or unusual, so the "
            "figures do not hold for your traffic. For that, give rows that were drawn at random."
        )
