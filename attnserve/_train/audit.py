"""`attnserve.audit`: the rows whose label a model that never saw them doubts most."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from attnserve._data.dataset import LABELS, write_listed
from attnserve._data.examples import Data
from attnserve._data.several import sources_in
from attnserve._data.writers import STANDARD_OUTPUT, check_nothing_added, table_to_write
from attnserve._errors import AttnserveError
from attnserve._system.public import public
from attnserve._system.reporter import Progress, Reporter
from attnserve._train.options import TrainingKeywords, TrainingOptions


@dataclass(frozen=True)
class Suspect:
    """A row whose label may be wrong. With several labels a text, both labels are lists."""

    text: str
    label: str | list[str]
    suggested_label: str | list[str]
    place: int | str
    """Its line or row, from 1, or its file's name."""
    score: float
    """From 0 to 1: how unlikely the model finds its label."""
    evidence: str
    """The phrases that speak for the suggestion."""
    question: str | None = None
    """The question that the label answers. None unless there are several."""


@dataclass(frozen=True)
class Audit:
    """What `audit` found.

    Attributes:
        suspects: Each row for which the model suggests another label, the likeliest error first.
            With several questions, one question's follow another's.
        rows: How many rows were scored.
        unit: What a suspect's `place` counts: "line", "row", "item" or "file". With several
            files it is "place", and each names its file too.
        warnings: What in the data was skipped or guessed at.
    """

    suspects: list[Suspect]
    rows: int
    unit: str
    warnings: list[str]


@public(TrainingOptions)
def audit(
    data: Data,
    output: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **options: Unpack[TrainingKeywords],
) -> Audit:
    """Find the labels that are most likely wrong, by cross-validation. Needs the `train` extra.

    It trains several models as `train` would, and has each score the rows that it did not learn
    from. An interrupted audit can be resumed only if it has an `output`.

    Args:
        data: As for `train`.
        output: A `.csv`, `.jsonl` or `.parquet` file to write the suspects to.
        progress: Called often, with the step's name and the share done.
        target_accuracy: It changes nothing here.
        abstain_label: It changes nothing here, since every label is checked as a class.
    """
    options["target_accuracy"] = options["abstain_label"] = None
    settings, reporter = TrainingOptions(**options), Reporter(progress)
    sources = sources_in(data)
    path = None if output is None else table_to_write(output, *sources)
    if path:
        check_nothing_added(path, ())

    # Late, so that `import attnserve` and serving need no training extra.
    from attnserve._train import cross_validation, run, workspace

    def work(rows: Any, own: run.Run) -> Audit:
        doubted = cross_validation.doubted_rows(rows, own)
        each, several = list(zip(own.dataset.by_question, doubted, strict=True)), bool(doubted[1:])
        suspects = [
            replace(Suspect(*cells), question=examples.question.name if several else None)
            for examples, found in each
            for cells in found.values()
        ]
        if path:
            types = {"text": "string", "label": LABELS, "suggested_label": LABELS}
            types |= each[0][0].place_column() | {"score": "float64", "evidence": "string"}
            write_listed(path, types, each, several)
        return Audit(suspects, len(own.dataset.texts), each[0][0].unit, reporter.warnings)

    with ExitStack() as stack:
        if path and path != STANDARD_OUTPUT:
            stack.enter_context(workspace.exclusive(path))
            folder = path.with_name(f"{path.name}.unfinished")
        elif settings.resume:
            raise AttnserveError("--resume needs the --output of the interrupted audit.")
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "unfinished"
        return run.carry_out(work, sources, settings, folder, reporter)
