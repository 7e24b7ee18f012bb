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


def doubted_rows(rows: Rows, run: Run) -> dict[int, tuple[Any, ...]]:
    """By row: the fields of each `Suspect`, the worst first."""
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
        raise AttnserveError("All rows have one text or one group, so none can be held out.")
    folds = [fold for one_round in rounds for fold in one_round]
    reporter.info(f"Training {len(folds)} models, each without the rows that it will score.")

    paths = [run.folder / f"{fingerprint(fold)}.onnx" for fold in folds]
    raw = np.zeros(labelled.targets.shape, np.float32)
    for number, (fold, path) in enumerate(zip(folds, paths, strict=True)):
        if not path.exists():
            part = reporter.part("Model", number, len(folds))
            own = replace(run, folder=path.with_suffix(""), reporter=part)
            own.folder.mkdir(exist_ok=True)
            export(learn(rows.apart_from(rows.where(Role.LABELLED)[fold]), own, False), path)
            shutil.rmtree(own.folder)
        raw[fold] += _logits(open_predictor(path, "cpu"), labelled[fold]) / len(rounds)

    calibration, decision = fit_scores(raw, labelled.targets.toarray(), rows.multi_label)
    predictions = Predictions.of(rows.classes, labelled.truth, decision, calibration(raw))
    doubted, found = ~predictions.correct, dict[int, tuple[Any, ...]]()
    for fold, path in zip(rounds[0], paths, strict=False):
        predictor = open_predictor(path, "cpu")
        for row in fold[doubted[fold]].tolist():
            reporter.progress("Finding the evidence", len(found), doubted.sum())
            found[row] = _suspect(predictor, run.examples, predictions, row)
    return dict(sorted(found.items(), key=lambda item: (-predictions.doubt[item[0]], item[0])))


def _logits(predictor: Predictor, rows: Rows) -> Floats:
    chunks = (rows.read[start : start + _CHUNK].tolist() for start in range(0, len(rows), _CHUNK))
    options = Options(explain=False, whole=True)
    return np.concatenate([results_for(predictor, chunk, options).logits for chunk in chunks])


def _suspect(
    predictor: Predictor, examples: Examples, predictions: Predictions, row: int
) -> tuple[Any, ...]:
    text, several = examples.texts[row], examples.multi_label
    own, suggested = map(predictions.names, (predictions.truth[row], predictions.predicted[row]))

    def evidence(label: str) -> str:
        [result] = classify(predictor, [text], Options(1, True, label, None if several else own[0]))
        return evidence_line(text, result, predictor, _PHRASES)

    score, place = round(float(predictions.doubt[row]), 6), examples.places[row]
    if not several:
        return text, own[0], suggested[0], place, score, evidence(suggested[0])
    reasons = [f"For {quoted(x)}: {evidence(x)}." for x in suggested if x not in own]
    reasons += [f"Too little speaks for {quoted(x)}." for x in own if x not in suggested]
    return text, own, suggested, place, score, " ".join(reasons)
