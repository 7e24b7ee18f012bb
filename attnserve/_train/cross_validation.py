"""Scoring every row with models that never saw it."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np

from attnserve._classify.job import classify, results_for
from attnserve._classify.options import Options
from attnserve._data.examples import Examples
from attnserve._errors import AttnserveError, quoted
from attnserve._evaluate.overlap import digest_of, overlap
from attnserve._evaluate.predictions import Predictions
from attnserve._explain.phrases import evidence_line
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._system.reporter import Reporter
from attnserve._train.inputs import Inputs
from attnserve._train.learner import Learner
from attnserve._train.options import TrainingOptions
from attnserve.export._export import export
from attnserve.models._training.corpus import Corpus, Indices
from attnserve.models._training.deciding import fit_decision
from attnserve.models._training.procedure import fingerprint_of
from attnserve.models._training.runs import open_state
from attnserve.models._training.split import linked_groups, stratified_folds

_FOLDS = 5
# Few rows are cheap to learn, and a model of them is much swayed by chance. So they are split
# again and again, until about this many tokens have been scored.
_MOST_ROUNDS, _ENOUGH_TOKENS = 3, 30_000
_CHUNK, _PHRASES = 256, 3


def doubted_rows(
    inputs: Inputs, options: TrainingOptions, folder: Path, reporter: Reporter
) -> list[tuple[Any, ...]]:
    """The fields of each `Suspect`, the worst first."""
    examples, learner = inputs.examples, Learner(inputs, options, reporter)
    _check_teacher(learner, examples, reporter)
    rounds = _rounds(examples, options)
    folds = [held_out for one_round in rounds for held_out in one_round]
    settings = [
        options.choices(),
        options.base,
        options.teacher == "auto" or (learner.teacher and learner.teacher.revision),
        examples.labels,
    ]
    texts = [*examples.texts, *(inputs.dev.texts if inputs.dev else []), *inputs.unlabelled]
    open_state(folder, fingerprint_of(settings, texts, folds), options.resume, reporter)
    reporter.info(f"Training {len(folds)} models, each without the rows that it will score.")

    paths = [folder / f"{number}.onnx" for number in range(len(folds))]
    logits = np.zeros((len(examples.texts), len(examples.classes)), np.float32)
    for number, (held_out, path) in enumerate(zip(folds, paths, strict=True)):
        if not path.exists():
            rest = np.setdiff1d(np.arange(len(logits)), held_out).tolist()
            state, part = path.with_suffix(""), reporter.part("Model", number, len(folds))
            export(learner.learn(examples.part(rest), state, part, measured=False)[0], path)
            shutil.rmtree(state)
        logits[held_out] += _logits(open_predictor(path, "cpu"), examples, held_out) / len(rounds)

    truth = examples.truth(examples.classes)
    predictions = Predictions.of(examples.classes, truth, *fit_decision(logits, truth))
    doubted, found = ~predictions.correct, dict[int, tuple[Any, ...]]()
    for held_out, path in zip(rounds[0], paths, strict=False):
        predictor = open_predictor(path, "cpu")
        for row in held_out[doubted[held_out]].tolist():
            reporter.progress("Finding the evidence", len(found), doubted.sum())
            found[row] = _suspect(predictor, examples, predictions, row)
    return [found[row] for row in sorted(found, key=lambda row: (-predictions.doubt[row], row))]


def _check_teacher(learner: Learner, examples: Examples, reporter: Reporter) -> None:
    if teacher := learner.teacher:
        if teacher.texts_digest and overlap(teacher.texts_digest, digest_of(examples.texts)):
            raise AttnserveError(
                "The teacher has learned from these rows, and would vouch for their wrong labels. "
                "Audit with --base auto, or without a teacher."
            )
        reporter.warn(
            "If the teacher has learned from these rows, their wrong labels may be missed."
        )


def _rounds(examples: Examples, options: TrainingOptions) -> list[list[Indices]]:
    """In each, every row is in one fold."""
    corpus, truth = Corpus.of(examples.texts), examples.truth(examples.classes)
    groups = linked_groups(corpus.twins(), examples.groups)
    if len(set(groups)) < 2:
        raise AttnserveError("All rows have one text or one group, so none can be held out.")
    slow = options.base is not None or options.teacher is not None
    count = 1 if slow else np.clip(_ENOUGH_TOKENS // corpus.lengths.sum(), 1, _MOST_ROUNDS)
    splits = (
        stratified_folds(truth, groups, _FOLDS, options.seed + number, every_row=True)
        for number in range(count)
    )
    return [[np.flatnonzero(folds == fold) for fold in np.unique(folds)] for folds in splits]


def _logits(predictor: Predictor, examples: Examples, rows: Indices) -> Floats:
    chunks = (
        [examples.texts[row] for row in rows[at : at + _CHUNK]]
        for at in range(0, len(rows), _CHUNK)
    )
    return np.concatenate(
        [results_for(predictor, c, Options(explain=False)).logits for c in chunks]
    )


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
