"""`attnserve.evaluate`: scoring a model on labelled texts, through the runtime that serves it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from attnserve._classify.options import check_min_score
from attnserve._data.examples import Data, Examples, load_examples, names_in
from attnserve._data.options import Columns, DataOptions
from attnserve._errors import listed
from attnserve._evaluate import metrics
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._evaluate.overlap import digest_of, overlap
from attnserve._evaluate.predictions import Predictions, predictions_for
from attnserve._evaluate.scores import Evaluation
from attnserve._model import Model, load
from attnserve._runtime.predictor import Predictor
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
    text_column: Columns | None = None,
    label_column: Columns | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a model on labelled texts. A label that the model lacks counts as a mistake.

    The data of a multi-label model is read as with `multi_label=True` in `train`.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        explanations: Also measure how true the explanations are.
        sample: How many texts `explanations` uses.
        report: An `.html` file to write, with the mistakes and each class's strongest phrases.
        min_score: Count a text under this score as an abstention. Default: the model's own.
        device: Where to run a model that is not loaded yet.
        text_column, label_column: A name, or a number from 1. Several text columns are joined.
            Default: those that the model was trained on, or else chosen as in `train`.
        label_separator, encoding, separator, header, sheet: How to read a file. Default: found from
            its contents.
        progress: Called often, with the step's name and the share of it that is done.

    Raises:
        AttnserveError: For an argument, a model, data or a file that cannot be used.
    """
    check_min_score(min_score)
    arguments.check_choice("explanations", explanations, True, False)
    sample, reporter = arguments.whole_number("sample", sample, 1), Reporter(progress)
    reading = DataOptions(
        text_column=text_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
        separator=separator,
        header=header,
        sheet=sheet,
    ).reading()
    if report is not None:
        report = arguments.file_to_write("--report", report, ".html", ".htm")
    model = loaded("model", model, device)
    predictor, card = model._predictor, model._predictor.card

    examples = load_examples(data, reading.preferring_columns_of(card), reporter, card.labels)
    predictions = predictions_for(predictor, examples, reporter, min_score)
    found = _evaluation(model, examples, predictions, min_score, reporter)
    if explanations:
        rows = sample_rows(examples, sample)
        found = replace(found, explanations=faithfulness(predictor, examples, rows, reporter))
    if report is not None:
        from attnserve._evaluate.report import report_page  # late: it loads the template engine

        write_whole(report, report_page(model, examples, predictions, found))
        reporter.info(f"Wrote {report}.")
    return found


def loaded(argument: str, model: Model | str | Path, device: Device) -> Model:
    if not isinstance(model, Model | str | Path):
        raise arguments.wrong_argument(argument, "a Model, a path or a built-in name", model)
    return model if isinstance(model, Model) else load(model, device=device)


def has_learned(predictor: Predictor, examples: Examples) -> bool:
    learned = predictor.card.training.texts_digest  # format 1 has none
    return bool(learned and overlap(learned, digest_of(examples.texts)))


def _evaluation(
    model: Model,
    examples: Examples,
    predictions: Predictions,
    min_score: float | None,
    reporter: Reporter,
) -> Evaluation:
    known, least = set(model.labels), model.min_score if min_score is None else min_score
    off_topic = np.array([bool(row) and known.isdisjoint(names_in(row)) for row in examples.labels])
    if unknown := {label: rows for label, rows in examples.counts.items() if label not in known}:
        rows = sum(not known.issuperset(names_in(row)) for row in examples.labels)
        reporter.warn(
            f"{rows:,} rows have labels that the model does not know, and count as "
            f"mistakes: {listed(list(unknown))}. It knows {listed(list(model.labels))}."
        )
    if has_learned(model._predictor, examples):
        reporter.warn(
            "The model learned from these rows, or from many of them, so the figures flatter it. "
            "Evaluate on rows that it has not seen, or go by the verdict of `train`. To find wrong "
            "labels in these, use `audit`."
        )
    return Evaluation(
        **vars(metrics.summary(predictions)),
        model=model.name,
        version=model.version,
        confused=metrics.confused_pairs(predictions),
        calibration=metrics.calibration_bins(predictions),
        thresholds=metrics.thresholds(predictions, least),
        abstentions=metrics.abstentions(predictions, off_topic, least),
        unknown_labels=unknown,
        warnings=reporter.warnings,
    )
