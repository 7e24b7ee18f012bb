"""`attnserve.evaluate`: scoring a model on labelled texts, through the runtime that serves it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from attnserve._classify.decision import ranked
from attnserve._classify.job import predict
from attnserve._data.examples import Data, Examples, load_examples
from attnserve._data.table import Column, read_options
from attnserve._errors import listed
from attnserve._evaluate import metrics
from attnserve._evaluate.faithfulness import faithfulness, sample_rows
from attnserve._evaluate.overlap import digest_of, overlap
from attnserve._evaluate.scores import Evaluation
from attnserve._model import Model, load
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Device
from attnserve._system import arguments
from attnserve._system.files import write_whole
from attnserve._system.reporter import Progress, Reporter

_CHUNK = 256


@arguments.user_errors()
def evaluate(
    model: Model | str | Path,
    data: Data,
    *,
    explanations: bool = False,
    sample: int = 200,
    report: str | Path | None = None,
    device: Device = "auto",
    text_column: Column | Sequence[Column] | None = None,
    label_column: Column | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """Score a model on labelled texts. A label that the model lacks counts as a mistake.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        model: A `Model`, the path of a model file, or the name of a built-in model.
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        explanations: Also measure how true the explanations are.
        sample: How many texts `explanations` uses.
        report: An `.html` file to write, with the mistakes and each class's strongest phrases.
        device: Where to run a model that is not loaded yet.
        text_column, label_column: A name, or a number from 1. Several text columns are joined.
            Default: those that the model was trained on, or else chosen as in `train`.
        encoding, separator, header, sheet: How to read a file. Default: found from its contents.
        progress: Called often, with the step's name and the share of it that is done.

    Raises:
        AttnserveError: For an argument, a model, data or a file that cannot be used.
    """
    if not isinstance(model, Model | str | Path):
        raise arguments.wrong_argument("model", "a Model, a path or a built-in name", model)
    arguments.check_choice("explanations", explanations, True, False)
    sample, reporter = arguments.whole_number("sample", sample, 1), Reporter(progress)
    reading = read_options(text_column, label_column, None, encoding, separator, header, sheet)
    if report is not None:
        report = arguments.file_to_write("--report", report, ".html", ".htm")
    model = model if isinstance(model, Model) else load(model, device=device)
    predictor, card = model._predictor, model._predictor.card

    examples = load_examples(data, reading.preferring_columns_of(card), reporter, card.labels)
    predictions = predictions_for(predictor, examples, reporter)
    found = _evaluation(predictor, examples, predictions, reporter)
    if explanations:
        rows = sample_rows(examples, sample)
        found = replace(found, explanations=faithfulness(predictor, examples, rows, reporter))
    if report is not None:
        from attnserve._evaluate.report import report_page  # late: it loads the template engine

        write_whole(report, report_page(model, examples, predictions, found))
        reporter.info(f"Wrote {report}.")
    return found


def predictions_for(
    predictor: Predictor, examples: Examples, reporter: Reporter
) -> metrics.Predictions:
    """Labels that the model does not have follow its own, so their rows count as mistakes."""
    labels = list(dict.fromkeys([*predictor.card.labels, *examples.labels]))
    index = {label: place for place, label in enumerate(labels)}
    predicted, score = np.zeros(len(examples.texts), np.int64), np.zeros(len(examples.texts))
    # Sorted by length, so that each chunk fills its batches with little padding.
    order = np.argsort(list(map(len, examples.texts)), kind="stable")
    for start in range(0, len(order), _CHUNK):
        rows = order[start : start + _CHUNK]
        best, scores = ranked(predict(predictor, [examples.texts[row] for row in rows]))
        predicted[rows], score[rows] = best[:, 0], scores[:, 0]
        reporter.progress("Scoring", start + len(rows), len(order))
    truth = np.array([index[label] for label in examples.labels])
    return metrics.Predictions(labels, truth, predicted, score)


def _evaluation(
    predictor: Predictor, examples: Examples, predictions: metrics.Predictions, reporter: Reporter
) -> Evaluation:
    card, known = predictor.card, set(predictor.card.labels)
    if unknown := Counter(label for label in examples.labels if label not in known):
        reporter.warn(
            f"{unknown.total():,} rows have labels that the model does not know, and count as "
            f"mistakes: {listed(list(unknown))}. It knows {listed(card.labels)}."
        )
    learned = card.training.get("texts_digest")  # older files have none
    if learned and overlap(learned, digest_of(examples.texts)):
        reporter.warn(
            "The model learned from these rows, or from many of them, so the figures flatter it. "
            "Evaluate on rows that it has not seen, or go by the verdict of `train`."
        )
    return Evaluation(
        **vars(metrics.summary(predictions)),
        model=predictor.name,
        version=predictor.version,
        confused=metrics.confused_pairs(predictions),
        calibration=metrics.calibration_bins(predictions),
        thresholds=metrics.thresholds(predictions),
        unknown_labels=dict(unknown),
        warnings=reporter.warnings,
    )
