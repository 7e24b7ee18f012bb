"""`attnserve.audit`: the rows whose label a model that never saw them doubts most."""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from attnserve._data.examples import Data
from attnserve._data.writers import STANDARD_OUTPUT, STRINGS, table_to_write, write_table
from attnserve._errors import AttnserveError
from attnserve._system.arguments import user_errors
from attnserve._system.reporter import Progress, Reporter
from attnserve._train.inputs import read_inputs
from attnserve._train.options import TrainingOptions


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


@dataclass(frozen=True)
class Audit:
    """What `audit` found.

    Attributes:
        suspects: Each row for which the model suggests another label, the likeliest error first.
        rows: How many rows were scored.
        unit: What a suspect's `place` counts: "line", "row", "item" or "file".
        warnings: What in the data was skipped or guessed at.
    """

    suspects: list[Suspect]
    rows: int
    unit: str
    warnings: list[str]


@user_errors()
def audit(
    data: Data,
    output: str | Path | None = None,
    *,
    progress: Progress | None = None,
    **training: Any,
) -> Audit:
    """Find the labels that are most likely wrong, by cross-validation. Needs the `train` extra.

    Nothing is printed. Notices and warnings go to the logger `attnserve.notices`.

    Args:
        data: The path of a file or a folder, a pandas DataFrame, or (text, label) pairs.
        output: A `.csv`, `.jsonl` or `.parquet` file to write the suspects to.
        progress: Called often, with the step's name and the share done.
        training: Any keywords of `train`, such as `base` or `multi_label`. `resume` needs an
            `output`, beside which the work is kept. `target_accuracy` changes nothing here.

    Raises:
        AttnserveError: For an argument, data or a file that cannot be used, or a missing extra.
    """
    training.pop("target_accuracy", None)
    options, reporter = TrainingOptions(**training), Reporter(progress)
    path = None if output is None else table_to_write(output, data)
    if options.resume and path in (None, STANDARD_OUTPUT):
        raise AttnserveError("--resume needs the --output of the interrupted audit.")
    inputs = read_inputs(data, options, reporter)
    examples = inputs.examples

    from attnserve._train.cross_validation import doubted_rows  # late: it loads torch

    with ExitStack() as stack:
        if path is None or path == STANDARD_OUTPUT:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "unfinished"
        else:
            folder = path.with_name(f"{path.name}.unfinished")
        suspects = [Suspect(*row) for row in doubted_rows(inputs, options, folder, reporter)]
        if path:
            label = STRINGS if examples.multi_label else "string"
            types = {"text": "string", "label": label, "suggested_label": label}
            types |= examples.place_column() | {"score": "float64", "evidence": "string"}
            write_table(path, types, [list(astuple(suspect)) for suspect in suspects])
        shutil.rmtree(folder)
    return Audit(suspects, len(examples.texts), examples.unit, reporter.warnings)
