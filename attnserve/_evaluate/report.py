"""`evaluate --report`: one page for whoever is responsible for the answers. It has no script.

Every row has one outcome: it is answered rightly, answered wrongly, or given to a person. Each of
the last two is listed once, in full.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.options import MAX_TOP_K
from attnserve._data.table import where
from attnserve._evaluate import class_phrases
from attnserve._evaluate.advice import Advice, Case
from attnserve._evaluate.metrics import mistakes
from attnserve._evaluate.report_plots import accuracy_curve, confusion_matrix
from attnserve._evaluate.scores import Evaluation
from attnserve._evaluate.summary import weakest_first
from attnserve._html.heat_map import HeatMap, heat_map
from attnserve._html.rendering import render
from attnserve._model import Model

_HEAT_MAPS = 100


class _Row(NamedTuple):
    place: str
    text: str
    own: list[str]
    given: list[str]
    score: float
    abstain: str | None


class _Group(NamedTuple):
    """Rows with one kind of outcome."""

    number: int  # in its list
    missed: tuple[str, ...]  # the labels that its rows have, and did not get
    wrongly_given: tuple[str, ...]
    is_off_topic: bool
    rows: list[_Row]


class _Doubt(NamedTuple):
    row: _Row
    explained: str  # the label that the heat map speaks for
    score: float  # of that label
    heat: HeatMap


def report_page(
    model: Model, source: str, whole: Evaluation, parts: list[tuple[Case, Advice, Evaluation]]
) -> bytes:
    """With a part for each question."""
    return render(
        "_evaluate/templates/report.html",
        source=Path(source).name or source,
        date=date.today().isoformat(),
        whole=whole,
        parts=[_part(model, *part) for part in parts],
    ).encode(errors="replace")


def _part(model: Model, case: Case, advice: Advice, found: Evaluation) -> dict[str, Any]:
    predictions, served, target = case.predictions, case.served, advice.target
    wrong = _grouped(case, mistakes(predictions))
    left = np.flatnonzero(~predictions.answered).tolist()
    passed_on = _grouped(case, ((x, predictions.names(predictions.truth[x]), []) for x in left))
    by_class = {
        kind: defaultdict[str, list[_Group]](list) for kind in ("missed", "claimed", "left")
    }
    for kind, groups in (("missed", wrong), ("claimed", wrong), ("left", passed_on)):
        for group in groups:
            for label in group.wrongly_given if kind == "claimed" else group.missed:
                by_class[kind][label].append(group)
    marked = (served.accuracy, target and target.served.accuracy, served.target_accuracy)
    in_scope = list(compress(case.examples.texts, ~predictions.off_topic))
    doubted = _doubted(case)
    return {
        "found": found,
        "min_score": case.min_score,
        "can_tell_unfamiliar": bool(case.head.decision.familiarity or served.unfamiliar),
        "target": target,
        "curve": accuracy_curve(predictions, [x for x in marked if x is not None]),
        "classes": weakest_first(found.classes),
        "by_class": by_class,
        "phrases": class_phrases.class_phrases(model, found.question, in_scope),
        "phrase_texts": class_phrases.MAX_TEXTS,
        "wrong": wrong,
        "passed_on": passed_on,
        "doubts": [_doubt(model, found.question, case, row) for row in doubted[:_HEAT_MAPS]],
        "matrix": None if predictions.multi_label else confusion_matrix(predictions),
    }


def _grouped(case: Case, rows: Iterable[tuple[int, list[str], list[str]]]) -> list[_Group]:
    """The largest group first, and in each the surest row."""
    predictions, found = case.predictions, defaultdict(list)
    for row, missed, wrongly_given in rows:
        found[tuple(missed), tuple(wrongly_given), bool(predictions.off_topic[row])].append(row)
    by_size = sorted(found.items(), key=lambda item: -len(item[1]))
    return [
        _Group(number, *key, sorted((_row(case, row) for row in own), key=lambda x: -x.score))
        for number, (key, own) in enumerate(by_size, 1)
    ]


def _row(case: Case, row: int) -> _Row:
    examples, predictions = case.examples, case.predictions
    own, given = map(predictions.names, (predictions.truth[row], predictions.given[row]))
    place = where(examples.unit.capitalize(), examples.places[row])
    score = predictions.sureness[row]
    return _Row(place, examples.texts[row], own, given, score, predictions.abstain[row])


def _doubted(case: Case) -> list[int]:
    """The wrong answers that are about one of the model's own labels, the most doubtful first."""
    predictions = case.predictions
    differs = predictions.truth != predictions.given
    if predictions.multi_label:
        differs = differs[np.arange(len(differs)), predictions.disputed]
    wrong = np.flatnonzero(differs & predictions.answered & ~predictions.off_topic).tolist()
    return sorted(wrong, key=lambda row: -predictions.doubt[row])


def _doubt(model: Model, question: str | None, case: Case, row: int) -> _Doubt:
    predictions, own = case.predictions, _row(case, row)
    disputed = predictions.labels[predictions.disputed[row]]
    contrasts = bool(own.given) and not predictions.multi_label
    target, versus = (own.given[0], disputed) if contrasts else (disputed, None)
    asked: dict[str, Any] = {"target": target, "versus": versus, "question": question}
    result = model.classify(own.text, top_k=MAX_TOP_K, **asked)
    score = next((entry.score for entry in result.scores if entry.label == target), result.score)
    return _Doubt(
        own, target, own.score if contrasts else score, heat_map(result.tokens or [], own.text)
    )
