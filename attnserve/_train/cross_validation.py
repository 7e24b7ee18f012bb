"""Scoring every labelled row with models that never saw it."""

import shutil
from dataclasses import replace
from typing import Any

import numpy as np

from attnserve._classify.job import classify, results_for
from attnserve._classify.options import Options
from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, quoted
from attnserve._evaluate.calibration import fit_scores
from attnserve._evaluate.predictions import Predictions
from attnserve._explain.phrases import evidence_line
from attnserve._runtime.decision import Decision, Outputs
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._train.pipeline import learn
from attnserve._train.run import Run
from attnserve._train.split import stratified_folds
from attnserve._train.workspace import fingerprint
from attnserve.export._export import export
from attnserve.models._fit.rows import Role, Rows

_FOLDS = 5
# Few rows are cheap to learn, and a model of them is much swayed by chance. So they are split
# again and again, until about this many tokens have been scored.
_MAX_ROUNDS, _ENOUGH_TOKENS = 3, 30_000
_CHUNK, _PHRASES = 256, 3


def doubted_rows(rows: Rows, run: Run) -> list[dict[int, tuple[Any, ...]]]:
    """For each question, by its examples' rows: the fields of each `Suspect`, the worst first."""
    labelled, reporter, seed = rows.having(Role.LABELLED), run.reporter, run.options.seed
    if run.teacher and run.teacher.has_learned(labelled):
        raise AttnserveError(
            "The teacher has learned from these rows, and would vouch for their wrong labels. "
            "Audit with --base auto, or without a teacher."
        )
    if run.teacher:
        reporter.warn("If the teacher has learned from these rows, wrong labels may be missed.")
    affordable = 1 if run.options.pretrained else _ENOUGH_TOKENS // labelled.lengths.sum()
    rounds = [
        stratified_folds(labelled, _FOLDS, seed + number, every_row=True)
        for number in range(np.clip(affordable, 1, _MAX_ROUNDS))
    ]
    if len(rounds[0]) < 2:
        raise AttnserveError(
            "All rows have the same text or the same group, so none can be held out. Give rows "
            "with different texts, or of several groups."
        )
    folds = [fold for one_round in rounds for fold in one_round]
    reporter.info(f"Training {len(folds)} models, each without the rows that it will score.")

    paths = [run.folder / f"{fingerprint(fold)}.onnx" for fold in folds]
    raw = [np.zeros(own.values.shape, np.float32) for own in labelled.answers]
    for number, (fold, path) in enumerate(zip(folds, paths, strict=True)):
        if not path.exists():
            part = reporter.part("Model", number, len(folds))
            inner = replace(run, folder=path.with_suffix(""), reporter=part)
            inner.folder.mkdir(exist_ok=True)
            export(learn(rows.apart_from(rows.where(Role.LABELLED)[fold]), inner, False), path)
            shutil.rmtree(inner.folder)
        for sums, logits in zip(
            raw, _logits(open_predictor(path, "cpu"), labelled[fold]), strict=True
        ):
            sums[fold] += logits / len(rounds)

    each, found = [], [dict[int, tuple[Any, ...]]() for _ in raw]
    for index, own in enumerate(labelled.by_question):
        own, logits = own[known := np.array(run.dataset.rows_of(index))], raw[index][known]
        calibration, question = fit_scores(logits, own.targets.toarray(), own.question)
        # Whatever a parent question says, or each of its mistakes would be listed twice.
        answers = Decision(question)(Outputs.of(calibration(logits), {}, own.lengths))
        each.append(Predictions.of(own.classes, own.truth, answers))
    doubted = sum(int((~predictions.correct).sum()) for predictions in each)
    for fold, path in zip(rounds[0], paths, strict=False):
        predictor = open_predictor(path, "cpu")
        for index, (examples, predictions) in enumerate(
            zip(run.dataset.by_question, each, strict=True)
        ):
            wrong = np.isin(run.dataset.rows_of(index), fold) & ~predictions.correct
            for row in np.flatnonzero(wrong).tolist():
                reporter.progress("Finding the evidence", sum(map(len, found)), doubted)
                found[index][row] = _suspect(predictor, examples, predictions, row)
    worst_first = (np.argsort(-predictions.doubt, kind="stable").tolist() for predictions in each)
    return [
        {row: own[row] for row in order if row in own}
        for own, order in zip(found, worst_first, strict=True)
    ]


def _logits(predictor: Predictor, rows: Rows) -> list[Floats]:
    chunks = (rows.read[start : start + _CHUNK].tolist() for start in range(0, len(rows), _CHUNK))
    options = Options(explain=False, whole=True)
    found = [results_for(predictor, chunk, options).outputs for chunk in chunks]
    return [Outputs.joined(own).logits for own in zip(*found, strict=True)]


def _suspect(
    predictor: Predictor, examples: Examples, predictions: Predictions, row: int
) -> tuple[Any, ...]:
    text, several = examples.texts[row], examples.multi_label
    own, suggested = map(predictions.names, (predictions.truth[row], predictions.predicted[row]))

    def evidence(label: str) -> str:
        options = Options(1, True, label, None if several else own[0], None, examples.question.name)
        [result] = classify(predictor, [text], options)
        return evidence_line(text, result, predictor, _PHRASES)

    score, place = round(float(predictions.doubt[row]), 6), examples.places[row]
    if not several:
        return text, own[0], suggested[0], place, score, evidence(suggested[0])
    reasons = [f"For {quoted(x)}: {evidence(x)}." for x in suggested if x not in own]
    reasons += [f"Too little speaks for {quoted(x)}." for x in own if x not in suggested]
    return text, own, suggested, place, score, " ".join(reasons)
