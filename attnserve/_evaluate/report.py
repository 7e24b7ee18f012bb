"""`evaluate --report`: one page that shows wrong labels and shortcuts. It has no script."""

from collections import Counter, defaultdict
from datetime import date
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.options import MAX_TOP_K
from attnserve._data.examples import Examples
from attnserve._data.table import where
from attnserve._evaluate.metrics import confusions, mistakes
from attnserve._evaluate.predictions import Predictions
from attnserve._evaluate.scores import Evaluation
from attnserve._html.heat_map import HeatMap, heat_map
from attnserve._html.rendering import render
from attnserve._model import Model

_PHRASE_TEXTS = 3000
_PHRASES_A_CLASS = 12
_MISTAKES, _ROWS_A_CONFUSION, _ROWS_A_CLASS = 100, 50, 20
_MATRIX_CLASSES = 24


class _Matrix(NamedTuple):
    labels: list[str]
    names: list[str]  # the labels, cut to fit
    counts: list[list[int]]  # [label, answer]
    totals: list[int]  # each label's rows, with those taken for a class that is not shown
    classes: int  # how many there are, shown or not


class _Mistake(NamedTuple):
    place: str
    own: list[str]
    given: list[str]
    explained: str  # the label that the heat map speaks for
    score: float  # of that label
    abstain: str | None
    heat: HeatMap


class _Listed(NamedTuple):
    place: str
    text: str
    given: list[str]
    abstain: str | None


class _Listing(NamedTuple):
    total: int
    first: list[_Listed]


def report_page(
    model: Model, source: str, parts: list[tuple[Examples, Predictions, Evaluation]]
) -> bytes:
    """With a part for each question."""
    return render(
        "_evaluate/templates/report.html",
        source=Path(source).name or source,
        date=date.today().isoformat(),
        parts=[_part(model, *part) for part in parts],
        phrase_texts=_PHRASE_TEXTS,
    ).encode(errors="replace")


def _part(
    model: Model, examples: Examples, predictions: Predictions, found: Evaluation
) -> dict[str, Any]:
    def listing(rows: Any, most: int = _ROWS_A_CONFUSION) -> _Listing:
        surest = sorted(rows, key=lambda row: -predictions.score[row])[:most]
        shown = [
            _Listed(_place(examples, row), examples.texts[row], given, predictions.abstain[row])
            for row in surest
            for given in [predictions.names(predictions.given[row])]
        ]
        return _Listing(len(rows), shown)

    doubted = _doubted(predictions)
    missed, claimed = _rows_by_class(predictions)
    in_scope = list(compress(examples.texts, ~predictions.off_topic))
    mistake = partial(_mistake, model, found.question, examples, predictions)
    return {
        "found": found,
        "confusions": [(*pair, listing(rows)) for pair, rows in confusions(predictions).items()],
        "off_topic": listing(np.flatnonzero(predictions.off_topic & predictions.answered)),
        "mistake_count": len(doubted),
        "mistakes": list(map(mistake, doubted[:_MISTAKES])),
        "classes": [row for row in found.classes if row.label not in found.unknown_labels],
        "missed": {label: listing(rows, _ROWS_A_CLASS) for label, rows in missed.items()},
        "claimed": {label: listing(rows, _ROWS_A_CLASS) for label, rows in claimed.items()},
        "matrix": None if predictions.multi_label else _confusion_matrix(predictions),
        "phrases": _class_phrases(model, found.question, in_scope),
    }


def _rows_by_class(predictions: Predictions) -> list[dict[str, list[int]]]:
    """For each label, the rows where it was missed; and those where it was given wrongly."""
    missed, claimed = defaultdict(list), defaultdict(list)
    for row, lacking, wrong in mistakes(predictions):
        for label in lacking:
            missed[label].append(row)
        for label in wrong:
            claimed[label].append(row)
    return [missed, claimed]


def _place(examples: Examples, row: int) -> str:
    return where(examples.unit.capitalize(), examples.places[row])


def _confusion_matrix(predictions: Predictions) -> _Matrix:
    counts = Counter(zip(predictions.truth.tolist(), predictions.predicted.tolist(), strict=True))
    # Of many classes, those of the most confused pairs.
    by_mistakes = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair]))
    occurring = list(dict.fromkeys(label for pair in by_mistakes for label in pair if label >= 0))
    shown = sorted(occurring[:_MATRIX_CLASSES])
    labels = [predictions.labels[index] for index in shown]
    # Cut in the middle, since long names often differ only at their ends.
    names = [label if len(label) <= 20 else f"{label[:9]}…{label[-10:]}" for label in labels]
    return _Matrix(
        labels,
        names,
        counts=[[counts[actual, given] for given in shown] for actual in shown],
        totals=np.bincount(predictions.truth, minlength=len(predictions.labels))[shown].tolist(),
        classes=len(occurring),
    )


def _class_phrases(
    model: Model, question: str | None, texts: list[str]
) -> dict[str, list[tuple[str, float]]]:
    """For each label, its strongest phrases with their leads, the best first."""
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in np.random.default_rng(0).permutation(len(texts))[:_PHRASE_TEXTS]:
        best = (explain := partial(model.explain, texts[row], top_k=1, question=question))()
        for label in filter(None, [best.label] if best.labels is None else best.labels):
            result = best if label == best.label else explain(target=label)
            for phrase in result.phrases_for:
                totals[phrase.text.casefold()[:60]][label] += phrase.contribution
    # A phrase counts by its lead over the next class. A full stop, which echoes whatever stands
    # before it, would otherwise head every list.
    leads: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)
    for text, by_label in totals.items():
        first, second, *_ = *sorted(by_label.values(), reverse=True), 0
        if first > second and (len(by_label) == 1 or any(map(str.isalnum, text))):
            leads[max(by_label, key=by_label.__getitem__)].append((text, first - second))
    return {
        label: sorted(phrases, key=lambda phrase: -phrase[1])[:_PHRASES_A_CLASS]
        for label, phrases in leads.items()
    }


def _doubted(predictions: Predictions) -> list[int]:
    """The rows where it disagrees about one of its own labels, the most doubtful first."""
    rows, disputed = np.arange(len(predictions.truth)), predictions.disputed
    differs = predictions.truth != predictions.given
    differs = differs[rows, disputed] if predictions.multi_label else differs
    wrong = np.flatnonzero(differs & ~predictions.off_topic).tolist()
    return sorted(wrong, key=lambda row: -predictions.doubt[row])


def _mistake(
    model: Model, question: str | None, examples: Examples, predictions: Predictions, row: int
) -> _Mistake:
    own, given = map(predictions.names, (predictions.truth[row], predictions.given[row]))
    text, disputed = examples.texts[row], predictions.labels[predictions.disputed[row]]
    target, versus = (
        (disputed, None) if predictions.multi_label or not given else (given[0], disputed)
    )
    result = model.classify(text, top_k=MAX_TOP_K, target=target, versus=versus, question=question)
    score = next((entry.score for entry in result.scores if entry.label == target), result.score)
    heat = heat_map(result.tokens or [], text)
    return _Mistake(
        _place(examples, row), own, given, target, score, predictions.abstain[row], heat
    )
