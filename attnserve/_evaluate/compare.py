"""`attnserve.compare`: whether a new model is better than the one that it would replace."""

import math
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from attnserve._data.examples import Data, Examples
from attnserve._data.options import DataOptions
from attnserve._data.writers import STRINGS, table_to_write, write_table
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate import metrics
from attnserve._evaluate.comparison import ChangedRow, ClassChange, Comparison, Difference, Side
from attnserve._evaluate.evaluation import (
    has_learned,
    labels_of,
    loaded,
    read_for,
    was_calibrated_on,
)
from attnserve._evaluate.predictions import Predictions, places_among, predictions_for
from attnserve._model import Model
from attnserve._runtime.card import Card
from attnserve._runtime.decision import Flags
from attnserve._runtime.session import Device
from attnserve._system.arguments import user_errors
from attnserve._system.reporter import Progress, Reporter

# How far another seed alone moves a figure between two models: its standard deviation, times the
# root of their training rows. A target moves these two further, by the rows that it was fitted on.
_SEED_SPREAD = 0.25
_TARGET_SPREADS = {"answered_rightly": 1.0, "answered_wrongly": 0.3}
_SIDES = ("old", "new")
_CHANGES = ("broken", "fixed", "still wrong", "removed class", "added class", "unknown class")


@user_errors()
def compare(
    old: Model | str | Path,
    new: Model | str | Path,
    data: Data,
    *,
    output: str | Path | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Any,
) -> Comparison:
    """Judge two models as they would serve the same texts, which neither should have seen.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        old, new: Each is a `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        output: A `.csv`, `.jsonl` or `.parquet` file to write, with the rows that changed.
        device, progress: As in `evaluate`.
        options: `abstain_label`, and how to read the data, as in `evaluate`.

    Raises:
        AttnserveError: For an argument, a model, data or a file that cannot be used.
    """
    reporter, path = Reporter(progress), None if output is None else table_to_write(output, data)
    models = loaded("old", old, device), loaded("new", new, device)
    cards = [model._predictor.card for model in models]
    examples, abstain_label = read_for(cards, data, DataOptions(**options), reporter)
    labels = list(dict.fromkeys([*labels_of(cards), *examples.counts]))
    if all(examples.off_topic(labels_of(cards))):
        olds, news = (listed(list(model.labels)) for model in models)
        raise AttnserveError(
            f"No row has a label that either model knows. The old one has {olds}, the new one "
            f"{news}, and the data {listed(examples.classes)}."
        )
    decisions = (replace(card.decision, abstain_label=abstain_label) for card in cards)
    before, after = (
        predictions_for(model._predictor, examples, reporter, None, labels, decision)
        for model, decision in zip(models, decisions, strict=True)
    )
    had, has = (np.isin(range(len(labels)), places_among(labels, m.labels)) for m in models)
    had, has = (own | [label == abstain_label for label in labels] for own in (had, has))

    differences = list(_differences(before, after, cards))
    gained, lost = _class_changes(before, after, list(compress(labels, had & has)))
    learned = [
        side for side, card in zip(_SIDES, cards, strict=True) if has_learned(card, examples)
    ]
    reporter.warn(*_warnings(cards, examples, list(compress(labels, ~(had | has))), learned))
    found = Comparison(
        _side(models[0], before),
        _side(models[1], after),
        differences,
        _verdict(differences),
        gained,
        lost,
        added=[ClassChange(*row[:2], None, row[2]) for row in _f1(after, has & ~had)],
        removed=[ClassChange(*row, None) for row in _f1(before, had & ~has)],
        changed=_changed_rows(examples, before, after, had, has),
        learned=learned,
        warnings=reporter.warnings,
    )
    if path:
        _write(path, found.changed, examples)
        reporter.info(f"Wrote the rows that changed ({len(found.changed):,}) to {path}.")
    return found


def _side(model: Model, predictions: Predictions) -> Side:
    served = metrics.abstentions(predictions, model._predictor.decision)
    scores = vars(metrics.summary(predictions))
    return Side(
        **scores,
        model=model.name,
        version=model.version,
        answered=served.answered,
        abstentions=served,
    )


def _differences(old: Predictions, new: Predictions, cards: list[Card]) -> Iterator[Difference]:
    size, targets = len(old.truth), {card.decision.target_accuracy for card in cards}
    # By the larger, or a model of very few rows would be forgiven anything.
    of_seeds = _SEED_SPREAD / max(card.training.rows for card in cards) ** 0.5
    fitted_on = max(card.verdict.rows if card.verdict else 1 for card in cards)

    def difference(name: str, gain: Callable[[Any], float]) -> Difference:
        of_target = _TARGET_SPREADS.get(name, 0) * (len(targets) == 1 and any(targets))
        # As if one more row had changed, or a few rows that agree would prove a tie for certain.
        of_rows = metrics.standard_error(gain, size, 500), 1 / size
        half = metrics.Z * math.hypot(*of_rows, of_seeds, of_target / fitted_on**0.5)
        centre = gain(slice(None))
        return Difference(name, centre, [max(-1, centre - half), min(1, centre + half)])

    def gain_in(measure: metrics.Measure, rows: Any) -> float:
        own = old.truth[rows]
        return measure(own, new.predicted[rows]) - measure(own, old.predicted[rows])

    def mean_of(changes: Any, rows: Any) -> float:
        return float(changes[rows].mean())

    for measure in [metrics.micro_f1] * old.multi_label + [metrics.accuracy, metrics.macro_f1]:
        yield difference(measure.__name__, partial(gain_in, measure))
    for name in ("answered_rightly", "answered_wrongly"):
        changes = getattr(new, name).astype(int) - getattr(old, name)
        yield difference(name, partial(mean_of, changes))


def _verdict(differences: list[Difference]) -> Literal["better", "worse", "may be chance"]:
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
) -> list[ChangedRow]:
    was_right, is_right, changed = old.correct, new.correct, []
    differs = (old.predicted != new.predicted).reshape(len(old.truth), -1).any(1)
    for row in np.flatnonzero(differs):
        own = old.truth[row]
        change: Any = "fixed" if is_right[row] else "broken" if was_right[row] else "still wrong"
        if not (had & has)[own].all():
            only = "added" if has[own].all() else "removed" if had[own].all() else "unknown"
            change = f"{only} class"
        label, before, after = (
            old.names(answer) if old.multi_label else old.labels[answer]
            for answer in (own, old.predicted[row], new.predicted[row])
        )
        scores = [round(float(side.score[row]), 6) for side in (old, new)]
        text, place = examples.texts[row], examples.places[row]
        changed.append(ChangedRow(text, label, place, change, before, scores[0], after, scores[1]))
    return sorted(changed, key=lambda row: (_CHANGES.index(row.change), -row.new_score))


def _warnings(
    cards: list[Card], examples: Examples, unknown: list[str], learned: list[str]
) -> Iterator[str]:
    if unknown:
        yield f"Neither model knows these labels, so they are off-topic: {listed(unknown)}."
    for side, card in zip(_SIDES, cards, strict=True):
        if side in learned:
            yield (
                f"The {side} model learned from these rows, or from many of them, so the figures "
                "flatter it. Compare on rows that neither has seen."
            )
        if was_calibrated_on(card, examples):
            yield f"The {side} model was calibrated on these rows, which flatters its abstaining."


def _write(path: Path, rows: list[ChangedRow], examples: Examples) -> None:
    label = STRINGS if examples.multi_label else "string"
    types = {"text": "string", "label": label, **examples.place_column(), "change": "string"}
    for side in _SIDES:
        types |= {f"{side}_label": label, f"{side}_score": "float64"}
    write_table(path, types, [list(astuple(row)) for row in rows])
