"""`evaluate --report`: one page that shows wrong labels and shortcuts. It has no script."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from attnserve._classify.options import MAX_TOP_K
from attnserve._data.examples import Examples
from attnserve._data.table import where
from attnserve._evaluate.metrics import confusions
from attnserve._evaluate.predictions import Predictions
from attnserve._evaluate.scores import Evaluation
from attnserve._html.heat_map import HeatMap, heat_map
from attnserve._html.rendering import render
from attnserve._model import Model

_PHRASE_TEXTS = 3000
_PHRASES_A_CLASS = 12
_MISTAKES, _ROWS_A_CONFUSION = 100, 50
_MATRIX_CLASSES = 24


class _Matrix(NamedTuple):
    labels: list[str]
    names: list[str]  # the labels, cut to fit
    margin: int  # in pixels, for the names
    counts: list[list[int]]  # [label, answer]
    totals: list[int]  # each label's rows, with those taken for a class that is not shown
    classes: int  # how many there are, shown or not


class _Mistake(NamedTuple):
    place: str
    own: list[str]
    given: list[str]
    explained: str  # the label that the heat map speaks for
    score: float  # of that label
    heat: HeatMap


def report_page(
    model: Model, examples: Examples, predictions: Predictions, found: Evaluation
) -> bytes:
    def listed(rows: list[int]) -> list[tuple[str, str]]:
        return [(_place(examples, row), examples.texts[row]) for row in rows[:_ROWS_A_CONFUSION]]

    return render(
        "_evaluate/templates/report.html",
        found=found,
        confusions=[(*pair, len(r), listed(r)) for pair, r in confusions(predictions).items()],
        mistake_count=int((~predictions.correct).sum()),
        mistakes=[_mistake(model, examples, predictions, r) for r in _doubted(model, predictions)],
        matrix=None if predictions.multi_label else _confusion_matrix(predictions),
        phrase_texts=_PHRASE_TEXTS,
        phrases=_class_phrases(model, examples),
    ).encode(errors="replace")


def _place(examples: Examples, row: int) -> str:
    return where(examples.unit.capitalize(), examples.places[row])


def _confusion_matrix(predictions: Predictions) -> _Matrix:
    counts = Counter(zip(predictions.truth.tolist(), predictions.predicted.tolist(), strict=True))
    # Of many classes, those of the most confused pairs.
    by_mistakes = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair]))
    occurring = list(dict.fromkeys(label for pair in by_mistakes for label in pair))
    shown = sorted(occurring[:_MATRIX_CLASSES])
    labels = [predictions.labels[index] for index in shown]
    # Cut in the middle, since long names often differ only at their ends.
    names = [label if len(label) <= 24 else f"{label[:11]}…{label[-12:]}" for label in labels]
    return _Matrix(
        labels,
        names,
        margin=16 + max(sum(7 if c.isascii() else 12 for c in name) for name in names),
        counts=[[counts[actual, given] for given in shown] for actual in shown],
        totals=np.bincount(predictions.truth, minlength=len(predictions.labels))[shown].tolist(),
        classes=len(occurring),
    )


def _class_phrases(model: Model, examples: Examples) -> dict[str, list[tuple[str, float]]]:
    """For each label, its strongest phrases with their leads, the best first."""
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in np.random.default_rng(0).permutation(len(examples.texts))[:_PHRASE_TEXTS]:
        best = model.explain(text := examples.texts[row], top_k=1)
        for label in [best.label] if best.labels is None else best.labels:
            result = best if label == best.label else model.explain(text, top_k=1, target=label)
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


def _doubted(model: Model, predictions: Predictions) -> list[int]:
    """A label that the model lacks is no likelier to be wrong for that, and so comes last."""
    known, wrong = set(model.labels), np.flatnonzero(~predictions.correct).tolist()

    def rank(row: int) -> tuple[bool, float]:
        own = predictions.names(predictions.truth[row])
        return not known.issuperset(own), -predictions.doubt[row]

    return sorted(wrong, key=rank)[:_MISTAKES]


def _mistake(model: Model, examples: Examples, predictions: Predictions, row: int) -> _Mistake:
    own, given = map(predictions.names, (predictions.truth[row], predictions.predicted[row]))
    known = [label for label in own if label in model.labels]
    disputed = [x for x in given if x not in own] + [x for x in known if x not in given]
    text, versus = examples.texts[row], None if model.multi_label else next(iter(known), None)
    result = model.classify(text, top_k=MAX_TOP_K, target=next(iter(disputed), None), versus=versus)
    score = next(entry.score for entry in result.scores if entry.label == result.target)
    heat = heat_map(result.tokens or [], text)
    return _Mistake(_place(examples, row), own, given, result.target, score, heat)
