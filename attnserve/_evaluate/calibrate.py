"""`attnserve.calibrate`: a model's scores and abstaining, fitted anew on labelled real traffic."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from attnserve._data.examples import Data, Examples
from attnserve._data.options import DataOptions
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate import metrics
from attnserve._evaluate.abstaining import MIN_ROWS, check_target, fit_familiarity, with_target
from attnserve._evaluate.calibration import fit_temperature, sigmoid
from attnserve._evaluate.evaluation import has_learned, loaded, own_answers, read_for
from attnserve._evaluate.overlap import digests_of
from attnserve._evaluate.predictions import Outputs, Predictions, outputs_for
from attnserve._model import Model
from attnserve._runtime.card import Card
from attnserve._runtime.decision import Decision, log_odds
from attnserve._runtime.loading import open_content
from attnserve._runtime.model_file import with_card
from attnserve._runtime.session import Device
from attnserve._runtime.verdict import Abstentions, Verdict
from attnserve._system.arguments import file_to_write, user_errors
from attnserve._system.files import write_whole
from attnserve._system.reporter import Progress, Reporter


class CalibratedModel(Model):
    """What `calibrate` returns: a `Model`, and what changed on the rows that it was given.

    Attributes:
        verdict: Its scores on those rows. `verdict.abstentions` is what it does with them now.
        before: What the model did with them before.
        warnings: What in the data was skipped or guessed at, and what could not be fitted.
        path: The model file.
    """

    verdict: Verdict
    before: Abstentions
    warnings: list[str]
    path: Path

    def __getstate__(self) -> tuple[Any, ...]:
        return super().__getstate__(), self.verdict, self.before, self.warnings, self.path

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        model, self.verdict, self.before, self.warnings, self.path = state
        super().__setstate__(model)


@user_errors()
def calibrate(
    model: Model | str | Path,
    data: Data,
    out: str | Path,
    *,
    target_accuracy: float | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Any,
) -> CalibratedModel:
    """Fit a model's scores and abstaining anew on labelled real traffic. Nothing is trained.

    The new model gives the same labels. Rows whose label the model lacks are off-topic.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`. A mistake in an
    argument, the data or a file raises `AttnserveError`, and so does a target that is out of reach.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs. Draw the
            rows from real traffic at random, whether or not the model answered them.
        out: The `.onnx` file to write. It may be the model's own.
        target_accuracy: What its answers are to reach, such as 0.95. Default: the model's own.
        device, progress: As in `evaluate`.
        options: `abstain_label`, and how to read the data, as in `evaluate`.
    """
    check_target(target_accuracy)
    reporter, path = Reporter(progress), file_to_write("--out", out, ".onnx")
    given, predictor = DataOptions(**options), loaded("model", model, device)._predictor
    card = predictor.card
    examples, abstain_label = read_for([card], data, given, reporter)
    if abstain_label in card.labels:
        raise AttnserveError(
            f"{quoted(abstain_label)} is one of this model's classes, and calibrating changes no "
            "label. Train it again, with --abstain-label."
        )
    if has_learned(card, examples):
        raise AttnserveError(
            "The model learned from these rows, or from many of them, so it would become too "
            "sure of itself. Calibrate on rows that it has not seen."
        )
    if examples.chosen:
        reporter.warn(
            f"{len(examples.chosen):,} rows were picked for being hard or unusual, and are left "
            "out. Only rows that were drawn at random show what the traffic is like."
        )
        examples = examples.at(x for x in range(len(examples.texts)) if x not in examples.chosen)
    _check_scope(card, examples, abstain_label, reporter)
    if not predictor.signals:
        reporter.warn(
            "This model has no familiarity, as format 1 and the built-ins have none. Its scores "
            "and its target are fitted, but only a low score can show that a text is off-topic. "
            "Train it anew, and it can tell."
        )

    outputs = outputs_for(predictor, examples.texts, reporter)
    labels = list(dict.fromkeys([*card.labels, *examples.counts]))
    truth = examples.truth(labels)

    def judged(decision: Decision, outputs: Outputs) -> Predictions:
        found = outputs.logits, outputs.familiarity(decision)
        return Predictions.of(labels, truth, decision, *found, in_doubt=outputs.in_doubt)

    old = replace(card.decision, abstain_label=abstain_label)
    before = judged(old, outputs)
    if own_answers(examples, before) == len(examples.texts):
        raise AttnserveError(
            "These labels are the model's own answers, so it would take itself to be always "
            "right. Calibrate on a person's labels."
        )
    decision, outputs = _rescaled(old, outputs, before)
    familiarity = fit_familiarity(outputs, before, card.architecture)
    decision = replace(decision, familiarity=familiarity)
    after = judged(decision, outputs)
    if target := target_accuracy or old.target_accuracy:
        decision, after = with_target(decision, after, len(card.labels), target)
    verdict = metrics.verdict(after, decision, "calibration rows")
    verdict = replace(verdict, model_labelled_rows=len(examples.model_labelled))

    training = replace(card.training, calibration_digest=digests_of(examples.texts))
    card = replace(card, training=training, verdict=verdict, decision=decision)
    metadata = predictor.session.get_modelmeta().custom_metadata_map
    content = with_card(predictor.content, metadata, card)
    new = CalibratedModel(open_content(content, path, predictor.runtime))
    write_whole(path, content)
    new.verdict, new.before = verdict, metrics.abstentions(before, old)
    new.warnings, new.path = reporter.warnings, path
    return new


def _check_scope(
    card: Card, examples: Examples, abstain_label: str | None, reporter: Reporter
) -> None:
    if (rows := sum(not off for off in examples.off_topic(card.labels))) < MIN_ROWS:
        labels = (
            f" The model knows {listed(card.labels)}, and the data has {listed(examples.classes)}."
        )
        labels *= rows < len(examples.texts)
        raise AttnserveError(
            f"Calibrating needs at least {MIN_ROWS} rows of the model's own classes, each another "
            f"text and drawn at random, and a few hundred are better. The data has {rows}.{labels}"
        )
    if unknown := [x for x in examples.classes if x not in (*card.labels, abstain_label)]:
        reporter.warn(f"The model lacks these labels, so they are off-topic: {listed(unknown)}.")


def _rescaled(old: Decision, outputs: Outputs, judged: Predictions) -> tuple[Decision, Outputs]:
    """With a temperature that suits the rows in scope, and with no rule for abstaining yet."""
    classes, rows = outputs.logits.shape[1], ~judged.off_topic
    truth = judged.truth[rows]
    targets = truth[:, :classes] if old.multi_label else truth[:, None] == np.arange(classes)
    scale = fit_temperature(outputs.logits[rows], targets.astype(float), old.multi_label)
    thresholds = old.label_thresholds
    decision = Decision(
        # They move with the scores, so that each text keeps its labels.
        None if thresholds is None else sigmoid(scale(log_odds(thresholds))),
        abstain_label=old.abstain_label,
        temperature=old.temperature * scale.temperature,
        shift=scale(old.shift),
        as_trained=old.as_trained
        or Decision(familiarity=old.familiarity, temperature=old.temperature, shift=old.shift),
    )
    return decision, outputs._replace(logits=scale(outputs.logits))
