"""`attnserve.compare`: whether a new model is better than the one that it would replace."""

import math
from collections.abc import Iterator
from dataclasses import astuple, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from attnserve._data.examples import Data, Examples, load_examples
from attnserve._data.options import Columns, DataOptions
from attnserve._data.profile import fold_label
from attnserve._data.writers import STRINGS, table_to_write, write_table
from attnserve._errors import AttnserveError, listed
from attnserve._evaluate import metrics
from attnserve._evaluate.comparison import ChangedRow, ClassChange, Comparison, Difference, Side
from attnserve._evaluate.evaluation import has_learned, loaded
from attnserve._evaluate.predictions import Predictions, places_among, predictions_for
from attnserve._model import Model
from attnserve._runtime.decision import Flags
from attnserve._runtime.session import Device
from attnserve._system.arguments import user_errors
from attnserve._system.reporter import Progress, Reporter

# On up to this many training rows, another seed alone often moves a figure by up to this much.
_FEW_ROWS, _SEED_SWING = 5_000, 0.03
_CHANGES = ("broken", "fixed", "still wrong", "removed class", "added class", "unknown class")


@user_errors()
def compare(
    old: Model | str | Path,
    new: Model | str | Path,
    data: Data,
    *,
    output: str | Path | None = None,
    device: Device = "auto",
    text_column: Columns | None = None,
    label_column: Columns | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Score two models on the same labelled texts, which neither should have learned from.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        old, new: Each is a `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        output: A `.csv`, `.jsonl` or `.parquet` file to write, with the rows that changed.
        device, progress: As in `evaluate`.
        text_column, label_column, label_separator, encoding, separator, header, sheet: Likewise.

    Raises:
        AttnserveError: For an argument, a model, data or a file that cannot be used.
    """
    reporter, path = Reporter(progress), None if output is None else table_to_write(output, data)
    models = loaded("old", old, device), loaded("new", new, device)
    reading = DataOptions(
        text_column=text_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
        separator=separator,
        header=header,
        sheet=sheet,
    ).reading()
    for model in models:
        reading = reading.preferring_columns_of(model._predictor.card)
    newest = set(map(fold_label, models[1].labels))
    known = [*models[1].labels, *(x for x in models[0].labels if fold_label(x) not in newest)]
    examples = load_examples(data, reading, reporter, known)
    labels = list(dict.fromkeys([*known, *examples.counts]))
    before, after = (
        predictions_for(m._predictor, examples, reporter, None, labels) for m in models
    )
    had, has = (np.isin(range(len(labels)), places_among(labels, m.labels)) for m in models)

    first, second = (_of_classes(predictions, had & has) for predictions in (before, after))
    if not first.truth.size:
        olds, news = (listed(list(model.labels)) for model in models)
        raise AttnserveError(
            f"No row has a label that both models know. The old one has {olds}, the new one "
            f"{news}, and the data {listed(examples.classes)}."
        )
    differences = list(_differences(first, second))
    low, high = differences[0].interval
    gained, lost = _class_changes(first, second, list(compress(labels, had & has)))
    reporter.warn(*_warnings(models, examples, set(known), differences[0]))
    found = Comparison(
        _side(models[0], first),
        _side(models[1], second),
        differences,
        "better" if low > 0 else "worse" if high < 0 else "may be chance",
        gained,
        lost,
        added=[ClassChange(*row[:2], None, row[2]) for row in _f1(after, has & ~had)],
        removed=[ClassChange(*row, None) for row in _f1(before, had & ~has)],
        changed=_changed_rows(examples, before, after, had, has),
        warnings=reporter.warnings,
    )
    if path:
        _write(path, found.changed, examples)
        reporter.info(f"Wrote the rows that changed ({len(found.changed):,}) to {path}.")
    return found


def _of_classes(predictions: Predictions, classes: Flags) -> Predictions:
    """The rows of these classes; or with several labels a text, all rows but only these labels."""
    if not predictions.multi_label:
        return predictions.at(classes[predictions.truth])
    return replace(
        predictions,
        labels=list(compress(predictions.labels, classes)),
        truth=predictions.truth[:, classes],
        predicted=predictions.predicted[:, classes],
    )


def _side(model: Model, predictions: Predictions) -> Side:
    answered = float(1 - predictions.abstain.astype(bool).mean())
    scores = vars(metrics.summary(predictions))
    return Side(**scores, model=model.name, version=model.version, answered=answered)


def _differences(old: Predictions, new: Predictions) -> Iterator[Difference]:
    truth, size = old.truth, len(old.truth)
    for measure in [metrics.micro_f1] * old.multi_label + [metrics.accuracy, metrics.macro_f1]:

        def gain(rows: Any, measure: metrics.Measure = measure) -> float:
            own = truth[rows]
            return measure(own, new.predicted[rows]) - measure(own, old.predicted[rows])

        # As if one more row had changed, or a few rows that agree would prove a tie for certain.
        half = metrics.Z * math.hypot(metrics.standard_error(gain, size, 500), 1 / size)
        centre = gain(slice(None))
        yield Difference(measure.__name__, centre, [max(-1, centre - half), min(1, centre + half)])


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
    models: tuple[Model, Model], examples: Examples, known: set[str], headline: Difference
) -> Iterator[str]:
    if unknown := [label for label in examples.counts if label not in known]:
        yield f"Neither model knows these labels, so they are not scored: {listed(unknown)}."
    for side, model in zip(("old", "new"), models, strict=True):
        if has_learned(model._predictor, examples):
            yield (
                f"The {side} model learned from these rows, or from many of them, so the figures "
                "flatter it. Compare on rows that neither has seen."
            )
    rows = min(model._predictor.card.training.rows for model in models)
    low, high = headline.interval
    if low * high > 0 and rows < _FEW_ROWS and abs(headline.difference) <= _SEED_SWING:
        yield (
            f"These two files do differ, but the cause may be chance: with {rows:,} training rows, "
            "another --seed alone can make a difference of this size."
        )


def _write(path: Path, rows: list[ChangedRow], examples: Examples) -> None:
    label = STRINGS if examples.multi_label else "string"
    types = {"text": "string", "label": label, **examples.place_column(), "change": "string"}
    for side in ("old", "new"):
        types |= {f"{side}_label": label, f"{side}_score": "float64"}
    write_table(path, types, [list(astuple(row)) for row in rows])
