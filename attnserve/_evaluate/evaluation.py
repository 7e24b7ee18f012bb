"""`attnserve.evaluate`: scoring a model on labelled texts, through the runtime that serves it."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

from attnserve._classify.options import check_min_score
from attnserve._data.examples import Data, Examples, name_of, names_in
from attnserve._data.options import DataOptions, QuestionKeywords
from attnserve._errors import counted, listed
from attnserve._evaluate import metrics
from attnserve._evaluate.advice import Advice, Case, Commands, advice_on
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._evaluate.judged_rows import (
    loaded,
    own_answers,
    read_for,
    unknown_labels,
    warn_of_chosen_rows,
    was_calibrated_on,
)
from attnserve._evaluate.overlap import has_learned
from attnserve._evaluate.predictions import Judged, Predictions, predictions_for
from attnserve._evaluate.scores import Evaluation
from attnserve._evaluate.summary import plain_sentences
from attnserve._model import Model
from attnserve._runtime.session import Device
from attnserve._system import arguments
from attnserve._system.commands import path_of
from attnserve._system.files import write_whole
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter


@public(DataOptions)
def evaluate(
    model: Model | str | Path,
    data: Data,
    *,
    explanations: bool = False,
    sample: int = 200,
    report: str | Path | None = None,
    min_score: float | None = None,
    device: Device = "auto",
    progress: Progress | None = None,
    **options: Unpack[QuestionKeywords],
) -> Evaluation:
    """Score a model on labelled texts, as it would serve them.

    A row whose label the model lacks is off-topic. The data of a multi-label model is read as with
    `multi_label=True` in `train`. A model of several questions is judged on each one that the data
    has a column for.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        explanations: Also measure how faithful the explanations are to the model.
        sample: How many texts `explanations` uses.
        report: An `.html` file to write: what to do next, each class, and every mistake.
        min_score: Abstain on any text with a lower score. Default: the model's own rule.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
        questions: The names of the questions to score. With `label_column`, give only one.
        abstain_label: The label of the rows that belong with a person. Default: the model's own.
    """
    check_min_score(min_score)
    arguments.check_choice("explanations", explanations, True, False)
    sample, reporter = arguments.whole_number("sample", sample, 1), Reporter(progress)
    given = DataOptions(**options)
    if report is not None:
        report = arguments.file_to_write("--report", report, ".html", ".htm")
    named, model = model, loaded("model", model, device)
    predictor = model._predictor

    dataset, [judged], _ = read_for([predictor.card], data, given, reporter)
    each = predictions_for(predictor, dataset, judged, reporter, min_score)
    commands = Commands(path_of(named) or str(predictor.source), path_of(data), given)
    parts = []
    for examples, own, predictions in zip(dataset.by_question, judged, each, strict=True):
        with reporter.about(examples.question.name, model.questions) as about:
            is_fair = _is_a_fair_test(model, own, examples, predictions, about)
            case = Case(predictor, own, examples, predictions, min_score, is_fair)
            advice = advice_on(case, commands)
            found = _evaluation(model, case, advice, about)
            if explanations:
                rows = sample_rows(examples, sample)
                measured = faithfulness(predictor, examples, rows, about, own.head)
                found = replace(found, explanations=measured)
        parts.append((case, advice, found))
    by_name = {found.question: found for *_, found in parts if found.question}
    most_urgent = max((advice for _, advice, _ in parts), key=lambda advice: advice.urgency)
    whole = replace(parts[0][-1], questions=by_name or None, next_step=most_urgent.step)
    if report is not None:
        from attnserve._evaluate.report import report_page  # late: it loads the template engine

        write_whole(report, report_page(model, name_of(data), whole, parts))
        reporter.info(f"Wrote {report}.")
    return whole


def _is_a_fair_test(
    model: Model, judged: Judged, examples: Examples, predictions: Predictions, reporter: Reporter
) -> bool:
    """Warns of everything about these rows that would make the figures misleading."""
    card = model._predictor.card
    head = card.heads[judged.head]
    if unknown := unknown_labels(examples, head, judged):
        rows = sum(not unknown.keys().isdisjoint(names_in(row)) for row in examples.labels)
        own = f" It knows {listed(head.labels)}." * (2 * rows > len(examples.texts))
        reporter.warn(
            f"The model does not know the label of {counted(rows, 'row')}: {listed(list(unknown))}."
            f" A text with none of its labels is off-topic.{own}"
        )
    if is_learned := has_learned(card, examples.texts):
        reporter.warn(
            "The model learned from these rows, or from many of them, so the figures flatter it. "
            "Evaluate on rows that it has not seen, or go by the held-out accuracy that `train` "
            "reported. To find wrong labels in these, use `audit`."
        )
    if is_calibrated := was_calibrated_on(head, examples):
        reporter.warn(
            "The model was calibrated on these rows, or on many of them, so they are no test of "
            "its scores or its target."
        )
    if echoed := own_answers(examples, predictions):
        reporter.warn(
            f"{echoed:,} of the labels are this model's own answers, and so test nothing."
        )
    warn_of_chosen_rows(examples, reporter)
    are_chosen = 2 * len(examples.chosen) > len(examples.texts)
    return not (is_learned or is_calibrated or echoed or are_chosen)


def _evaluation(model: Model, case: Case, advice: Advice, reporter: Reporter) -> Evaluation:
    predictions, by_model = case.predictions, len(case.examples.model_labelled)
    scores = replace(metrics.summary(predictions), model_labelled_rows=by_model)
    return Evaluation(
        **vars(scores),
        model=model.name,
        version=model.version,
        summary=plain_sentences(scores, case.served, case.min_score),
        next_step=advice.step,
        confused=metrics.confused_pairs(predictions),
        calibration=metrics.calibration_bins(predictions),
        thresholds=metrics.thresholds(predictions, case.min_score),
        abstentions=case.served,
        unknown_labels=unknown_labels(case.examples, case.head, case.judged),
        warnings=reporter.warnings,
        question=case.head.name if len(model.questions) > 1 else None,
    )
