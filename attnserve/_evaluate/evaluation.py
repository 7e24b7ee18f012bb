"""`attnserve.evaluate`: scoring a model on labelled texts, through the runtime that serves it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from attnserve._classify.options import check_min_score
from attnserve._data.examples import Data, Examples, name_of, names_in
from attnserve._data.options import DataOptions
from attnserve._data.profile import fold_label
from attnserve._data.provenance import is_a_prediction
from attnserve._data.several import load_several
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._evaluate import metrics
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._evaluate.overlap import first_copies, has_seen
from attnserve._evaluate.predictions import Predictions, predictions_for
from attnserve._evaluate.scores import Evaluation
from attnserve._model import Model, load
from attnserve._runtime.card import Card
from attnserve._runtime.decision import Decision
from attnserve._runtime.session import Device
from attnserve._system import arguments
from attnserve._system.files import write_whole
from attnserve._system.reporter import Progress, Reporter


@arguments.user_errors()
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
    **options: Any,
) -> Evaluation:
    """Score a model on labelled texts, as it would serve them.

    Rows whose label the model lacks are off-topic. The data of a multi-label model is read as with
    `multi_label=True` in `train`.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        explanations: Also measure how true the explanations are.
        sample: How many texts `explanations` uses.
        report: An `.html` file to write, with the mistakes and each class's strongest phrases.
        min_score: Count a text under this score as an abstention. Default: the model's own.
        device: Where to run a model that is not loaded yet.
        progress: Called often, with the step's name and the share of it that is done.
        options: Any of the following.
            abstain_label: The label of the rows that a person must get. Default: the model's own.
            text_column, label_column: A name, or a number from 1. Several text columns are joined.
                Default: those that the model was trained on, or else chosen as in `train`.
            rename, remove: Read a label under another name, as `{"old": "new"}`; or leave it out.
            label_separator, encoding, separator, header, sheet: How to read a file. Default: found
                from its contents.

    Raises:
        AttnserveError: For an argument, a model, data or a file that cannot be used.
    """
    check_min_score(min_score)
    arguments.check_choice("explanations", explanations, True, False)
    sample, reporter = arguments.whole_number("sample", sample, 1), Reporter(progress)
    given = DataOptions(**options)
    if report is not None:
        report = arguments.file_to_write("--report", report, ".html", ".htm")
    model = loaded("model", model, device)
    predictor, card = model._predictor, model._predictor.card

    examples, abstain_label = read_for([card], data, given, reporter)
    decision = replace(card.decision, abstain_label=abstain_label)
    predictions = predictions_for(predictor, examples, reporter, min_score, decision=decision)
    found = _evaluation(model, examples, predictions, decision, min_score, reporter)
    if explanations:
        rows = sample_rows(examples, sample)
        found = replace(found, explanations=faithfulness(predictor, examples, rows, reporter))
    if report is not None:
        from attnserve._evaluate.report import report_page  # late: it loads the template engine

        write_whole(report, report_page(model, name_of(data), examples, predictions, found))
        reporter.info(f"Wrote {report}.")
    return found


def loaded(argument: str, model: Model | str | Path, device: Device) -> Model:
    if not isinstance(model, Model | str | Path):
        raise arguments.wrong_argument(argument, "a Model, a path or a built-in name", model)
    return model if isinstance(model, Model) else load(model, device=device)


def labels_of(label_sets: list[list[str]]) -> list[str]:
    """Those of any of the models, each in the spelling of the last that has it."""
    spelled: dict[str, str] = {}
    for label in (label for labels in label_sets[:-1] for label in labels):
        spelled.setdefault(fold_label(label), label)
    newest = set(map(fold_label, label_sets[-1]))
    return [*label_sets[-1], *(label for key, label in spelled.items() if key not in newest)]


def read_for(
    cards: list[Card], data: Data, options: DataOptions, reporter: Reporter
) -> tuple[Examples, str | None]:
    """Rows to judge these models by, each once; and the abstain label that was given or stored."""
    reading = options.reading()
    for card in cards:
        reading = reading.preferring_columns_of(card)
    stored = [label for card in cards if (label := card.decision.abstain_label)]
    known = [*stored, *labels_of([card.labels for card in cards])]
    examples = load_several([data], reading, reporter, known)
    older = (label for card in cards[:-1] for label in card.labels)
    reading.relabelling.check([*examples.written_labels, *older])
    if kept := [x for x in cards[-1].labels if reading.relabelling.name_of(x) != x]:
        reporter.warn(
            f"--rename changes the data's labels, and {'the new' if cards[1:] else 'this'} model "
            f"still answers {listed(kept)}. Those answers now count as mistakes."
        )
    label = options.abstain_label or (stored[-1] if stored else None)
    found = examples.set_apart(label) if label else None
    if options.abstain_label and not found and label not in known:
        raise AttnserveError(
            f"No row has the --abstain-label {quoted(label)}. There are {listed(examples.classes)}."
        )
    if copies := len(examples.texts) - len(rows := first_copies(examples.texts, examples.labels)):
        reporter.warn(f"Copies of a text count once, which leaves out {counted(copies, 'row')}.")
    return examples.at(rows), found or label


def has_learned(card: Card, examples: Examples) -> bool:
    return has_seen(card.training.texts_digest, card.training.rows, examples.texts)


def was_calibrated_on(card: Card, examples: Examples) -> bool:
    rows = card.verdict.abstentions.rows if card.verdict and card.verdict.abstentions else 0
    return has_seen(card.training.calibration_digest, rows, examples.texts)


def own_answers(examples: Examples, predictions: Predictions) -> int:
    """How many of the labels are this model's own answers, read back from a file of results."""
    rows = [row for row, by in examples.model_labelled.items() if is_a_prediction(by)]
    same = predictions.truth[rows] == predictions.given[rows]
    return len(rows) if rows and same.reshape(len(rows), -1).all(1).mean() > 0.99 else 0


def warn_of_chosen_rows(examples: Examples, reporter: Reporter) -> None:
    if examples.chosen:
        reporter.warn(
            f"{len(examples.chosen):,} of these rows were picked for being hard or unusual, so the "
            "figures do not hold for your traffic. For that, give rows that were drawn at random."
        )


def _evaluation(
    model: Model,
    examples: Examples,
    predictions: Predictions,
    decision: Decision,
    min_score: float | None,
    reporter: Reporter,
) -> Evaluation:
    known, card = {*model.labels, decision.abstain_label}, model._predictor.card
    if unknown := {label: rows for label, rows in examples.counts.items() if label not in known}:
        rows = sum(not known.issuperset(names_in(row)) for row in examples.labels)
        own = f" It knows {listed(list(model.labels))}." * (2 * rows > len(examples.texts))
        reporter.warn(
            f"The model does not know the label of {counted(rows, 'row')}: {listed(list(unknown))}."
            f" A text with none of its labels is off-topic.{own}"
        )
    if has_learned(card, examples):
        reporter.warn(
            "The model learned from these rows, or from many of them, so the figures flatter it. "
            "Evaluate on rows that it has not seen, or go by the verdict of `train`. To find wrong "
            "labels in these, use `audit`."
        )
    if was_calibrated_on(card, examples):
        reporter.warn(
            "The model was calibrated on these rows, or on many of them, so they are no test of "
            "its scores or its target."
        )
    if echoed := own_answers(examples, predictions):
        reporter.warn(
            f"{echoed:,} of the labels are this model's own answers, and so test nothing."
        )
    warn_of_chosen_rows(examples, reporter)
    classes = metrics.by_class(predictions.at(metrics.counts_for_classes(predictions, decision)))
    scores = replace(metrics.summary(predictions), classes=classes)
    return Evaluation(
        **vars(replace(scores, model_labelled_rows=len(examples.model_labelled))),
        model=model.name,
        version=model.version,
        confused=metrics.confused_pairs(predictions),
        calibration=metrics.calibration_bins(predictions),
        thresholds=metrics.thresholds(predictions, min_score),
        abstentions=metrics.abstentions(predictions, decision, min_score),
        unknown_labels=unknown,
        warnings=reporter.warnings,
    )
