"""`attnserve.compare`: whether a new model is better than the one that it would replace."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np

from attnserve._data.dataset import LABELS, write_listed
from attnserve._data.examples import Data, Examples
from attnserve._data.for_models import counterparts, labels_of
from attnserve._data.options import DataOptions, QuestionKeywords
from attnserve._data.writers import check_nothing_added, table_to_write
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate import metrics
from attnserve._evaluate.comparison import (
    ChangedRow,
    ClassChange,
    Comparison,
    Difference,
    Finding,
    Side,
)
from attnserve._evaluate.judged_rows import (
    FEWEST_ROWS,
    loaded,
    own_answers,
    read_for,
    warn_of_chosen_rows,
    was_calibrated_on,
)
from attnserve._evaluate.overlap import has_learned, was_taught
from attnserve._evaluate.predictions import Judged, Predictions, places_among, predictions_for
from attnserve._model import Model
from attnserve._runtime.card import Card, Head
from attnserve._runtime.questions import Flags
from attnserve._runtime.session import Device
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter

# How far another seed alone moves a figure between two models: its standard deviation, times the
# root of their training rows. A target moves these two further, by the rows that it was fitted on.
_SEED_SPREAD = 0.25
_TARGET_SPREADS = {"answered_rightly": 1.0, "answered_wrongly": 0.3}
_FIGURES = ("micro_f1", "mean_error", "kappa", "accuracy", "macro_f1")
_SIDES = ("old", "new")
_CHANGES = ("broken", "fixed", "still wrong", "removed class", "added class", "unknown class")


@public(DataOptions)
def compare(
    old: Model | str | Path,
    new: Model | str | Path,
    data: Data,
    *,
    output: str | Path | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Unpack[QuestionKeywords],
) -> Comparison:
    """Score two models on the same labelled texts, and say whether the new one is better.

    Neither model should have seen the texts. A model of several questions is worse if it is worse
    on any of them, or lacks one. `rename` and `remove` apply to the old model's answers too, as do
    the renamings and removals that `teach` made in the new model.

    Args:
        old: The model in use: a `Model`, the path of a model file, or a built-in model's name.
        new: The model that would replace it, in any of the same forms.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        output: A `.csv`, `.jsonl` or `.parquet` file to write, with the rows that changed.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
    """
    reporter, path = Reporter(progress), None if output is None else table_to_write(output, data)
    if path:
        check_nothing_added(path, ())
    models = loaded("old", old, device), loaded("new", new, device)
    cards = [model._predictor.card for model in models]
    given = DataOptions(**options)
    dataset, judged, absent = read_for(cards, data, given, reporter)
    sides = [
        predictions_for(model._predictor, dataset, own, reporter)
        for model, own in zip(models, judged, strict=True)
    ]
    each, changed = {}, []
    for examples, *parts in zip(dataset.by_question, *judged, *sides, strict=True):
        with reporter.about(name := examples.question.name, cards[1].heads) as about:
            each[name], rows = _comparison(models, parts[:2], parts[2:], examples, about)
        changed.append((examples, rows))
    found = _of_all(
        each, cards, [] if given.questions or given.label_column else absent, given, reporter
    )
    if path:
        types = {"text": "string", "label": LABELS, **examples.place_column(), "change": "string"}
        for side in _SIDES:
            types |= {f"{side}_label": LABELS, f"{side}_score": "float64"}
        cells = [(own, {row: list(astuple(x)) for row, x in rows.items()}) for own, rows in changed]
        count = write_listed(path, types, cells, by_question=bool(cards[1].heads[1:]))
        reporter.info(f"Wrote the rows that changed ({count:,}) to {path}.")
    return found


def _of_all(
    each: dict[str, Comparison],
    cards: list[Card],
    absent: list[str],
    given: DataOptions,
    reporter: Reporter,
) -> Comparison:
    """The first question's, with the verdict and the objections of all."""
    first, shared = next(iter(each.values())), counterparts(cards)
    if not any(card.heads[1:] for card in cards):
        return first
    kept = {old for old, _ in shared.values()}
    lacking = [
        x.name for at, x in enumerate(cards[0].heads) if at not in kept and not given.questions
    ]
    objections = [f"Question {quoted(x)}: {said}" for x in each for said in each[x].objections]
    if absent:
        objections.append(
            f"The data does not answer {listed(absent)}. Add that, or name the questions to "
            "compare with --question."
        )
    if shared.get(0, [None])[0] != 0:
        old, new = (quoted(card.heads[0].name) for card in cards)
        reporter.warn(f"A request that names no question gets {old} now, and would get {new}.")
    verdicts = {"worse"} if lacking else {found.verdict for found in each.values()}
    return replace(
        first,
        verdict=next((x for x in get_args(Finding) if x in verdicts), first.verdict),
        objections=objections,
        questions=each,
        missing_questions=lacking,
    )


def _comparison(
    models: Sequence[Model],
    judged: list[Judged],
    sides: list[Predictions],
    examples: Examples,
    reporter: Reporter,
) -> tuple[Comparison, dict[int, ChangedRow]]:
    """On one question. The rows that changed come by their number too."""
    cards = [model._predictor.card for model in models]
    heads = [card.heads[own.head] for card, own in zip(cards, judged, strict=True)]
    (_, labels, abstain_label, changes), (before, after) = judged[0], sides
    before, after = before.beside(after), after.beside(before)
    own = [list(map(changes.name_of, heads[0].labels)), heads[1].labels]
    if all(examples.off_topic(labels_of(own))):
        raise AttnserveError(
            f"No row has a label that either model knows. The old one has {listed(own[0])}, the "
            f"new one {listed(own[1])}, and the data {listed(examples.classes)}."
        )
    had, has = (np.isin(range(len(labels)), places_among(labels, names)) for names in own)
    had, has = (flags | [label == abstain_label for label in labels] for flags in (had, has))

    differences = list(differences_between(before, after, cards, heads))
    gained, lost = _class_changes(before, after, list(compress(labels, had & has)))
    # A few corrections are lost among all rows, but stand out among those that only one gets right.
    only_right = before.correct & ~after.correct, after.correct & ~before.correct
    learned = [
        side
        for side, card, rows in zip(_SIDES, cards, only_right, strict=True)
        if has_learned(card, examples.texts) or was_taught(card, [*compress(examples.texts, rows)])
    ]
    objections = list(_objections(heads, sides, examples, learned))
    missing = [label for label in compress(labels, had & ~has) if not changes.removes(label)]
    if unknown := list(compress(labels, ~(had | has))):
        reporter.warn(
            f"Neither model knows these labels, so they are off-topic: {listed(unknown)}."
        )
    warn_of_chosen_rows(examples, reporter)
    reporter.warn(*objections)
    changed = _changed_rows(examples, before, after, had, has)
    found = Comparison(
        _side(models[0], heads[0], before, examples),
        _side(models[1], heads[1], after, examples),
        differences,
        "worse" if missing else _verdict(differences),
        gained,
        lost,
        added=[ClassChange(*row[:2], None, row[2]) for row in _f1(after, has & ~had)],
        removed=[ClassChange(*row, None) for row in _f1(before, had & ~has)],
        missing={label: _successor(label, before, after, has & ~had) for label in missing},
        changed=list(changed.values()),
        learned=learned,
        objections=objections,
        warnings=reporter.warnings,
    )
    return found, changed


def _successor(label: str, old: Predictions, new: Predictions, added: Flags) -> str | None:
    """The added class that gets most of the texts which the old model gave this label."""
    index = old.labels.index(label)
    answers = new.given[old.given[:, index] if old.multi_label else old.given == index]
    counts = (
        answers.sum(0)
        if old.multi_label
        else np.bincount(answers[answers >= 0], minlength=len(added))
    )
    best = int((counts * added).argmax())
    return new.labels[best] if added[best] and 2 * counts[best] > len(answers) else None


def _side(model: Model, head: Head, predictions: Predictions, examples: Examples) -> Side:
    served = metrics.abstentions(predictions, head.decision)
    scores: dict[str, Any] = vars(metrics.summary(predictions)) | {
        "model_labelled_rows": len(examples.model_labelled)
    }
    return Side(
        **scores,
        model=model.name,
        version=model.version,
        answered=served.answered,
        abstentions=served,
    )


def differences_between(
    old: Predictions, new: Predictions, cards: list[Card], heads: list[Head]
) -> Iterator[Difference]:
    size, targets = len(old.truth), {head.decision.target_accuracy for head in heads}
    # By the larger, or a model of very few rows would be forgiven anything.
    of_seeds = _SEED_SPREAD / max(card.training.rows for card in cards) ** 0.5
    if cards[0].training == cards[1].training and any(head.lessons for head in heads):
        of_seeds = 0  # one network, which was taught
    fitted_on = max(head.verdict.rows if head.verdict else 1 for head in heads)
    # A model that lacks the levels' order is measured in the other's.
    measures = metrics.measures(ordered := old if new.values is None else new)

    def difference(name: str, gain: Callable[[Any], float]) -> Difference:
        of_target = _TARGET_SPREADS.get(name, 0) * (len(targets) == 1 and any(targets))
        # As if one more row had changed, or a few rows that agree would prove a tie for certain.
        of_rows = metrics.standard_error(gain, size, 500), 1 / size
        unit = _span(ordered) if name == "mean_error" else 1
        half = metrics.Z * math.hypot(*of_rows, of_seeds * unit**0.5, of_target / fitted_on**0.5)
        centre = gain(slice(None))
        return Difference(name, centre, [max(-unit, centre - half), min(unit, centre + half)])

    def gain_in(measure: metrics.Measure, rows: Any) -> float:
        own = old.truth[rows]
        return measure(own, new.counted[rows]) - measure(own, old.counted[rows])

    def mean_of(changes: Any, rows: Any) -> float:
        return float(changes[rows].mean())

    measures["accuracy"] = metrics.accuracy
    for name in filter(measures.__contains__, _FIGURES):
        yield difference(name, partial(gain_in, measures[name]))
    for name in ("answered_rightly", "answered_wrongly"):
        changes = getattr(new, name).astype(int) - getattr(old, name)
        yield difference(name, partial(mean_of, changes))


def _span(predictions: Predictions) -> float:
    """From the lowest level to the highest."""
    assert predictions.values is not None
    return float(np.nanmax(predictions.values) - np.nanmin(predictions.values))


def _verdict(differences: list[Difference]) -> Finding:
    signs = {row.direction for row in differences if row.figure != "macro_f1"}
    return "worse" if -1 in signs else "better" if 1 in signs else "may be chance"


def _f1(predictions: Predictions, classes: Flags) -> list[tuple[str, int, float | None]]:
    """Each one's label, rows, and F1 if it has rows."""
    found = {row.label: row for row in metrics.by_class(predictions) if row.rows}
    return [
        (label, found[label].rows, found[label].f1) if label in found else (label, 0, None)
        for label in compress(predictions.labels, classes)
    ]


def _class_changes(
    old: Predictions, new: Predictions, labels: list[str]
) -> tuple[list[ClassChange], list[ClassChange]]:
    before, after = (_f1(side, np.isin(side.labels, labels)) for side in (old, new))
    changes = [ClassChange(*first, second[2]) for first, second in zip(before, after, strict=True)]
    gains = {change: (change.new_f1 or 0) - (change.old_f1 or 0) for change in changes}
    changes.sort(key=lambda change: -abs(gains[change]))
    return [c for c in changes if gains[c] > 0], [c for c in changes if gains[c] < 0]


def _changed_rows(
    examples: Examples, old: Predictions, new: Predictions, had: Flags, has: Flags
) -> dict[int, ChangedRow]:
    was_right, is_right, changed = old.correct, new.correct, {}
    differs = (old.predicted != new.predicted).reshape(len(old.truth), -1).any(1)
    for row in np.flatnonzero(differs & ~(old.caught & new.caught)).tolist():
        own = old.truth[row]
        change: Any = "fixed" if is_right[row] else "broken" if was_right[row] else "still wrong"
        if not (had & has)[own].all():
            only = "added" if has[own].all() else "removed" if had[own].all() else "unknown"
            change = f"{only} class"
        label, before, after = (
            old.names(answer) if old.multi_label else "".join(old.names(answer))
            for answer in (own, old.predicted[row], new.predicted[row])
        )
        scores = [round(float(side.score[row]), 6) for side in (old, new)]
        text, place = examples.texts[row], examples.places[row]
        changed[row] = ChangedRow(text, label, place, change, before, scores[0], after, scores[1])
    return dict(
        sorted(changed.items(), key=lambda x: (_CHANGES.index(x[1].change), -x[1].new_score))
    )


def _objections(
    heads: list[Head], sides: list[Predictions], examples: Examples, learned: list[str]
) -> Iterator[str]:
    rows, fix = len(examples.texts), "Compare on rows that neither has seen."
    for side, head, predictions in zip(_SIDES, heads, sides, strict=True):
        if side in learned:
            yield (
                f"The {side} model learned from these rows, or from many of them, so the figures "
                f"flatter it. {fix}"
            )
        if was_calibrated_on(head, examples):
            yield f"The {side} model was calibrated on these rows, which flatters it. {fix}"
        if 2 * own_answers(examples, predictions) > rows:
            yield f"These labels are the {side} model's own answers. Compare on a person's labels."
    if rows < FEWEST_ROWS:
        yield (
            f"Too few rows to tell two models apart: {rows}. Give at least {FEWEST_ROWS} different "
            "texts, and better several hundred."
        )
