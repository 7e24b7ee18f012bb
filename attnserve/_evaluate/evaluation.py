"""Scoring a model file on labelled texts, through the runtime that serves it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from attnserve._classify.job import predict
from attnserve._data.examples import Examples
from attnserve._evaluate.metrics import Predictions, report
from attnserve._runtime.predictor import Predictor

_CHUNK = 256


def predictions_for(
    predictor: Predictor, examples: Examples, on_rows: Callable[[int], None] = lambda _: None
) -> Predictions:
    """Labels that the model does not have follow its own, so their rows count as mistakes."""
    labels = list(dict.fromkeys([*predictor.card.labels, *examples.labels]))
    index = {label: place for place, label in enumerate(labels)}
    predicted, score = np.zeros(len(examples.texts), np.int64), np.zeros(len(examples.texts))
    # Sorted by length, so that each chunk fills its batches with little padding.
    order = np.argsort(list(map(len, examples.texts)), kind="stable")
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        log_probabilities = predict(predictor, [examples.texts[row] for row in rows])
        predicted[rows], score[rows] = log_probabilities.argmax(1), np.exp(log_probabilities.max(1))
        on_rows(len(rows))
    return Predictions(
        labels, np.array([index[label] for label in examples.labels]), predicted, score
    )


def evaluation(predictor: Predictor, predictions: Predictions) -> dict[str, Any]:
    unknown = predictions.truth[predictions.truth >= len(predictor.card.labels)]
    return {
        "model": predictor.name,
        "version": predictor.version,
        **report(predictions),
        "unknown_labels": dict(Counter(predictions.labels[label] for label in unknown)),
    }
