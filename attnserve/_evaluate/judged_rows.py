"""Labelled rows to judge models by: reading them, and what would make them no fair test."""

from pathlib import Path
from typing import NamedTuple

from attnserve._data.dataset import Dataset
from attnserve._data.examples import Data, Examples, name_of
from attnserve._data.for_models import ReadingFor, known_labels, labels_of
from attnserve._data.options import DataOptions
from attnserve._data.provenance import is_a_prediction
from attnserve._data.relabelling import Relabelling
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._evaluate.overlap import first_copies, has_seen
from attnserve._evaluate.predictions import Judged, Predictions
from attnserve._model import Model, load
from attnserve._runtime.card import Card, Head
from attnserve._runtime.session import Device
from attnserve._system import arguments
from attnserve._system.reporter import Reporter

FEWEST_ROWS = 30  # that can show how good a model is


class Read(NamedTuple):
    dataset: Dataset  # with each text once for a question
    judged: list[list[Judged]]  # for each model, and then for each of the dataset's questions
    absent: list[str]  # the questions that the data does not answer


def loaded(argument: str, model: Model | str | Path, device: Device) -> Model:
    if isinstance(getattr(model, "model_", None), Model):
        raise AttnserveError(f"{argument} is an estimator. Give its `model_`.")
    if not isinstance(model, Model | str | Path):
        raise arguments.wrong_argument(argument, "a Model, a path or a built-in name", model)
    return model if isinstance(model, Model) else load(model, device=device)


def read_for(
    cards: list[Card], data: Data, options: DataOptions, reporter: Reporter, check: bool = True
) -> Read:
    """Without `check`, flags may name labels that these rows lack."""
    reading = ReadingFor(cards, options.reading())
    dataset, found = reading.read([data], reporter), Read(Dataset([]), [[] for _ in cards], [])
    for examples, own, alike in zip(
        dataset.by_question, reading.places, reading.heads, strict=True
    ):
        name = examples.question.name
        given, changes = reading.flags.about(name), reading.options.about(name).relabelling
        if not examples.texts:
            if check and own is reading.places[0] and (given.abstain_label or given.relabelling):
                raise AttnserveError(
                    f"--abstain-label, --rename or --remove names a label of {quoted(name)}, which "
                    "no row answers. For another question's label, write QUESTION:LABEL."
                )
            found.absent.append(name)
            continue
        with reporter.about(name, reading.names) as about:
            if check:
                _check_relabelling(examples, alike, given.relabelling, about)
            aside = _set_apart(examples, alike, given.abstain_label)
            examples = random_rows(examples, about) if examples.sampled else examples
            found.dataset.by_question.append(each_once(examples, about))
        older = [list(map(changes.name_of, head.labels)) for head in alike[:-1]]
        labels = list(dict.fromkeys([*labels_of([*older, alike[-1].labels]), *examples.counts]))
        for judged, head in zip(found.judged[:-1], own, strict=False):
            judged.append(Judged(head, labels, aside, changes))
        found.judged[-1].append(Judged(own[-1], labels, aside))
    if found.absent:
        reporter.warn(
            f"No row of {name_of(data)} answers {listed(found.absent)}, which is left out."
        )
    return found


def _check_relabelling(
    examples: Examples, heads: list[Head], flags: Relabelling, reporter: Reporter
) -> None:
    older = (label for head in heads[:-1] for label in head.labels)
    flags.check([*examples.written_labels, *older, *heads[-1].former_labels])
    if kept := [x for x in heads[-1].labels if flags.name_of(x) != x]:
        reporter.warn(
            f"--rename changes the data's labels, and {'the new' if heads[1:] else 'this'} model "
            f"still answers {listed(kept)}. Those answers now count as mistakes."
        )


def _set_apart(examples: Examples, heads: list[Head], given: str | None) -> str | None:
    """Returns the abstain label, the `given` one or the models' own, as the data spells it."""
    label = given or examples.question.abstain_label
    found = examples.set_apart(label) if label else None
    if given and not found and label not in known_labels(heads):
        raise AttnserveError(
            f"No row has the --abstain-label {quoted(label)}. There are {listed(examples.classes)}."
        )
    return found or label


def each_once(examples: Examples, reporter: Reporter) -> Examples:
    if copies := len(examples.texts) - len(rows := first_copies(examples.texts, examples.labels)):
        reporter.warn(f"Copies of a text count once, which leaves out {counted(copies, 'row')}.")
    return examples.at(rows)


def unknown_labels(examples: Examples, head: Head, judged: Judged) -> dict[str, int]:
    """Each with its number of rows."""
    known = {*head.labels, judged.abstain_label}
    return {label: rows for label, rows in examples.counts.items() if label not in known}


def was_calibrated_on(head: Head, examples: Examples) -> bool:
    rows = head.verdict.abstentions.rows if head.verdict and head.verdict.abstentions else 0
    return has_seen(head.calibration_digest, rows, examples.texts)


def own_answers(examples: Examples, predictions: Predictions) -> int:
    """How many of the labels are this model's own answers, read back from a file of results."""
    rows = [row for row, by in examples.model_labelled.items() if is_a_prediction(by)]
    same = predictions.truth[rows] == predictions.given[rows]
    return len(rows) if rows and same.reshape(len(rows), -1).all(1).mean() > 0.99 else 0


def random_rows(examples: Examples, reporter: Reporter) -> Examples:
    """Only those show what the traffic is like."""
    kept = [row for row in range(len(examples.texts)) if row not in examples.chosen]
    if examples.from_a_record and not kept:
        raise AttnserveError(
            "The LLM got these texts because the model gave up on them, so they are no sample of "
            "the traffic. To collect one, run `attnserve serve --llm-sample 0.2`."
        )
    if examples.from_a_record and examples.chosen:
        reporter.info(f"Only the record's random sample is used: {counted(len(kept), 'row')}.")
    elif examples.chosen:
        reporter.warn(
            f"{len(examples.chosen):,} rows were picked for being hard or unusual, and are left "
            "out. Only rows that were drawn at random show what the traffic is like."
        )
    return examples.at(kept)


def warn_of_chosen_rows(examples: Examples, reporter: Reporter) -> None:
    if examples.chosen:
        reporter.warn(
            f"{len(examples.chosen):,} of these rows were picked for being hard or unusual, so the "
            "figures do not hold for your traffic. For that, give rows that were drawn at random."
        )
