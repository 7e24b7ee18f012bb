"""`evaluate --report`: one page that shows wrong labels and shortcuts. It has no script."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from attnserve._data.examples import Examples
from attnserve._evaluate.predictions import Predictions
from attnserve._evaluate.scores import Evaluation
from attnserve._html.heat_map import HeatMap, heat_map
from attnserve._html.rendering import render
from attnserve._model import Model
from attnserve._result import Result

_PHRASE_TEXTS = 3000
_PHRASES_A_CLASS = 12
_MISTAKES = 20
_MATRIX_CLASSES = 24


class _Matrix(NamedTuple):
    labels: list[str]
    names: list[str]  # the labels, cut to fit
    margin: int  # in pixels, for the names
    counts: list[list[int]]  # [label, answer]
    totals: list[int]  # each label's rows, with those taken for a class that is not shown
    classes: int  # how many there are, shown or not


def report_page(
    model: Model, examples: Examples, predictions: Predictions, found: Evaluation
) -> bytes:
    return render(
        "_evaluate/templates/report.html",
        found=found,
        matrix=_confusion_matrix(predictions),
        phrase_texts=_PHRASE_TEXTS,
        phrases=_class_phrases(model, examples),
        mistakes=_mistakes(model, examples, predictions),
    ).encode(errors="replace")


def _confusion_matrix(predictions: Predictions) -> _Matrix:
    counts = Counter(zip(predictions.truth.tolist(), predictions.predicted.tolist(), strict=True))
    # Of many classes, those of the most confused pairs.
    by_mistakes = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair]))
    occurring = list(dict.fromkeys(label for pair in by_mistakes for label in pair))
    shown = sorted(occurring[:_MATRIX_CLASSES])
    labels = [predictions.labels[index] for index in shown]
    names = [label if len(label) <= 22 else label[:21] + "…" for label in labels]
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
        result = model.explain(examples.texts[row], top_k=1)
        for phrase in result.phrases_for:
            totals[phrase.text.casefold()[:60]][result.label] += phrase.contribution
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


def _mistakes(
    model: Model, examples: Examples, predictions: Predictions
) -> Iterator[tuple[str, Result, HeatMap]]:
    wrong = np.flatnonzero(~predictions.correct)
    for row in wrong[np.argsort(-predictions.score[wrong], kind="stable")][:_MISTAKES]:
        text, label = examples.texts[row], examples.labels[row]
        result = model.classify(text, versus=label if label in model.labels else None)
        yield label, result, heat_map(result.tokens or [], text)
