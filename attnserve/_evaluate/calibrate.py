"""`attnserve.calibrate`: a model's scores and abstaining, fitted anew on labelled real traffic."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from attnserve._data.dataset import Dataset
from attnserve._data.examples import Data, Examples
from attnserve._data.for_models import wanted_heads
from attnserve._data.options import DataOptions, QuestionKeywords
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate import metrics
from attnserve._evaluate.abstaining import (
    MIN_ROWS,
    Accuracies,
    fit_familiarity,
    parsed_targets,
    targets_for,
    with_target,
)
from attnserve._evaluate.calibration import fit_temperature, max_score_for, sigmoid
from attnserve._evaluate.judged_rows import loaded, own_answers, random_rows, read_for
from attnserve._evaluate.overlap import digests_of, has_learned
from attnserve._evaluate.predictions import Judged, Predictions, outputs_for
from attnserve._model import UNSAVED, Model
from attnserve._runtime.card import Card, Head
from attnserve._runtime.decision import Decision, Outputs, log_odds
from attnserve._runtime.loading import open_content
from attnserve._runtime.model_file import with_card
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import Labels, MultiLabel
from attnserve._runtime.session import Device
from attnserve._runtime.tally import Tally
from attnserve._runtime.verdict import Abstentions, Verdict
from attnserve._system.arguments import file_to_write
from attnserve._system.files import write_whole
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter

_NEARLY_ALL, _USUALLY_ABSTAINS = 0.9, 0.7


class CalibratedModel(Model):
    """What `calibrate` returns: a `Model`, and what changed on the rows that it was given.

    Attributes:
        verdict: The accuracy and other figures that were measured on those rows.
            `verdict.abstentions` says how many it now answers, and how many it gives to a person.
        before: The same as `verdict.abstentions`, for the model before it was calibrated.
        verdicts, before_by_question: Those two for each question that the rows answer, by its name.
            `verdict` and `before` are the first question's.
        warnings: What in the data was skipped or guessed at, and what could not be fitted.
        path: The model file, if there was an `out`.
    """

    verdicts: dict[str, Verdict]
    before_by_question: dict[str, Abstentions]
    warnings: list[str]
    path: Path | None

    @property
    def verdict(self) -> Verdict:
        return next(iter(self.verdicts.values()))

    @property
    def before(self) -> Abstentions:
        return next(iter(self.before_by_question.values()))


@public(DataOptions)
def calibrate(
    model: Model | str | Path,
    data: Data,
    out: str | Path | None = None,
    *,
    target_accuracy: Accuracies = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Unpack[QuestionKeywords],
) -> CalibratedModel:
    """Fit a model's scores, and when it abstains, to a labelled sample of real traffic.

    Nothing is trained, so the new model gives the same labels. The one exception is a question of
    ordered levels, whose answer is the median level and moves with the scores. A row whose label
    the model lacks is off-topic.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs. Draw the
            rows from real traffic at random, whether or not the model answered them.
        out: The `.onnx` file to write. It may be the model's own. Without it, nothing is written.
        target_accuracy: The share of its answers that must be right, such as 0.95. With several
            questions, it may be a dictionary by their names. Default: the model's own target.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
    """
    parsed_targets(target_accuracy)
    reporter = Reporter(progress)
    path = None if out is None else file_to_write("--out", out, ".onnx")
    given, predictor = DataOptions(**options), loaded("model", model, device)._predictor
    targets = targets_of(predictor.card, target_accuracy, given)
    dataset, [judged], _ = read_for([predictor.card], data, given, reporter)
    card, before = calibrated(predictor, dataset, judged, targets, reporter)
    content = with_card(predictor.content, card)
    new = CalibratedModel(open_content(content, path or UNSAVED, predictor.runtime))
    if path:
        write_whole(path, content)
    heads = {own.head: card.heads[own.head] for own in judged}
    new.verdicts = {head.name: head.verdict for head in heads.values() if head.verdict}
    new.before_by_question = {head.name: before[index] for index, head in heads.items()}
    new.warnings, new.path = reporter.warnings, path
    return new


def targets_of(card: Card, given: Accuracies, options: DataOptions) -> list[float | None]:
    first = wanted_heads([card], options.reading())[0]
    return targets_for(given, [head.name for head in card.heads], first)


def calibrated(
    predictor: Predictor,
    dataset: Dataset,
    judged: list[Judged],
    targets: list[float | None],
    reporter: Reporter,
) -> tuple[Card, dict[int, Abstentions]]:
    """With what each head that the rows answer did with them before."""
    old = card = predictor.card
    places, usable = {own.head: place for place, own in enumerate(judged)}, []
    if idle := [x.name for at, x in enumerate(card.heads) if targets[at] and at not in places]:
        raise AttnserveError(
            f"--target-accuracy needs rows that answer {listed(idle)}. For another question, "
            "write QUESTION=SHARE."
        )
    for examples, own in zip(dataset.by_question, judged, strict=True):
        with reporter.about(card.heads[own.head].name, card.heads) as about:
            usable.append(_fair_rows(card, own, examples, about))
    if not predictor.signals:
        reporter.warn(
            "This model has no familiarity: like the built-in models and files of format 1, it "
            "cannot tell that a text is unlike its training data. Its scores and its target are "
            "fitted, but only a low score can show that a text is off-topic. A newly trained model "
            "can tell."
        )

    dataset = Dataset(usable)
    outputs = outputs_for(predictor, dataset.texts, reporter)
    as_it_was, before = old.answers(outputs), dict[int, Abstentions]()
    for index, parent in card.order:
        if index not in places:
            _check_unaffected(card.heads[index], parent in before)
            continue
        examples, rows = usable[places[index]], np.array(dataset.rows_of(places[index]))
        _, labels, abstain_label, _ = judged[places[index]]
        of = partial(Predictions.of, labels, examples.truth(labels), abstain_label=abstain_label)
        earlier = of(as_it_was[index].at(rows))
        with reporter.about(card.heads[index].name, card.heads) as about:
            if own_answers(examples, earlier) == len(examples.texts):
                raise AttnserveError(
                    "These labels are the model's own answers, so it would take itself to be "
                    "always right. Calibrate on a person's labels."
                )
            was = replace(card.heads[index].decision, abstain_label=abstain_label)
            before[index] = metrics.abstentions(earlier, was)
            _warn_if_passed_on(before[index], card.heads[index], about)
            decision, outputs[index] = _rescaled(was, outputs[index], rows, earlier)
            ranks = fit_familiarity(outputs[index].at(rows), earlier, bool(card.base))
            decision = replace(decision, familiarity=ranks)
            card = card.with_head(index, decision=decision)
            after = of(card.answers(outputs)[index].at(rows))
            if target := targets[index] or was.target_accuracy:
                decision, after = _with_target(decision, after, target, examples)
        verdict = metrics.verdict(after, decision, "calibration rows")
        card = card.with_head(
            index,
            decision=decision,
            verdict=replace(verdict, model_labelled_rows=len(examples.model_labelled)),
            calibration_digest=digests_of(examples.texts),
            usual=Tally.of(after, labels),
        )
    return card, before


def _warn_if_passed_on(before: Abstentions, head: Head, reporter: Reporter) -> None:
    """Such rows may have lost the columns that say so."""
    usual = (head.usual.abstained or 0) / head.usual.rows if head.usual else 1.0
    if usual < _USUALLY_ABSTAINS and before.given_to_a_person > _NEARLY_ALL:
        reporter.warn(
            f"The model abstains on {before.given_to_a_person:.0%} of these rows, and usually on "
            f"{usual:.0%}. If these are the texts that it gave to a person, they are no "
            "sample of the traffic, and its new threshold will be wrong."
        )


def _with_target(
    decision: Decision, judged: Predictions, target: float, examples: Examples
) -> tuple[Decision, Predictions]:
    try:
        return with_target(decision, judged, target)
    except AttnserveError as error:
        if not examples.model_labelled:
            raise
        raise AttnserveError(
            f"{error} A lower target may well be enough, since these labels are an LLM's, whose "
            "own mistakes count against the model.",
            error.code,
        ) from None


def _check_unaffected(head: Head, parent_has_changed: bool) -> None:
    if parent_has_changed and head.decision.target_accuracy:
        raise AttnserveError(
            f"The target of {quoted(head.name)} rests on the scores of its parent, and would no "
            "longer hold. Calibrate on rows that answer both."
        )


def _fair_rows(card: Card, judged: Judged, examples: Examples, reporter: Reporter) -> Examples:
    head = card.heads[judged.head]
    if judged.abstain_label in head.labels:
        raise AttnserveError(
            f"{quoted(judged.abstain_label)} is one of this model's classes, and calibrating "
            "changes no label. Train it again, with --abstain-label."
        )
    examples = random_rows(examples, reporter)
    if has_learned(card, examples.texts):
        raise AttnserveError(
            "The model learned from these rows, or from many of them, so it would become too "
            "sure of itself. Calibrate on rows that it has not seen."
        )
    _check_scope(head, examples, judged.abstain_label, reporter)
    return examples


def _check_scope(
    head: Head, examples: Examples, abstain_label: str | None, reporter: Reporter
) -> None:
    if (rows := sum(not off for off in examples.off_topic(head.labels))) < MIN_ROWS:
        labels = (
            f" The model knows {listed(head.labels)}, and the data has {listed(examples.classes)}."
        )
        labels *= rows < len(examples.texts)
        labels += " Wait until more texts are sampled." * examples.from_a_record
        raise AttnserveError(
            f"Calibrating needs at least {MIN_ROWS} rows of the model's own classes, with "
            "different texts drawn at random, and a few hundred are better. The data has "
            f"{rows}.{labels}"
        )
    if unknown := [x for x in examples.classes if x not in (*head.labels, abstain_label)]:
        reporter.warn(f"The model lacks these labels, so they are off-topic: {listed(unknown)}.")


def _rescaled(
    old: Decision, outputs: Outputs, rows: Labels, judged: Predictions
) -> tuple[Decision, Outputs]:
    """With a temperature that suits those `rows` that are in scope, and no rule for abstaining."""
    question, truth = old.question, judged.truth[~judged.off_topic]
    labels, logits = len(question.labels), outputs.logits[rows[~judged.off_topic]]
    targets = truth[:, :labels] if question.multi_label else truth[:, None] == np.arange(labels)
    scale = fit_temperature(logits, targets.astype(float), question.multi_label)
    if isinstance(question, MultiLabel):  # they move with the scores, so that no label changes
        question = replace(question, thresholds=sigmoid(scale(log_odds(question.cuts))).tolist())
    decision = Decision(
        question,
        abstain_label=old.abstain_label,
        max_score=max_score_for(len(logits)),
        temperature=old.temperature * scale.temperature,
        shift=scale(old.shift),
        as_trained=old.as_trained
        or Decision(question, old.familiarity, temperature=old.temperature, shift=old.shift),
    )
    return decision, outputs._replace(logits=scale(outputs.logits))
