import os
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from attnserve._bulk.added_columns import AddedColumns
from attnserve._bulk.tables import classify_file
from attnserve._cli.common import (
    DeviceOption,
    ExamplesOption,
    JsonOption,
    MinScoreOption,
    ModelArgument,
    QuestionOption,
    SimilarOption,
    TargetOption,
    TextArgument,
    VersusOption,
    given_text,
    naming_flags,
    print_json,
    similar_count,
)
from attnserve._cli.heat_map import show_result
from attnserve._cli.terminal import showing_progress
from attnserve._data.options import DataOptions
from attnserve._data.writers import STANDARD_OUTPUT, check_distinct, output_format
from attnserve._errors import AttnserveError, quoted
from attnserve._model import load
from attnserve._system.arguments import file_to_write
from attnserve._system.processes import usable_cores
from attnserve._system.reporter import Reporter


def classify(
    context: typer.Context,
    model: ModelArgument,
    text: TextArgument = None,
    top_k: Annotated[
        int | None, typer.Option(help="How many labels to show. Default: 5, or with --input, 1.")
    ] = None,
    target: TargetOption = None,
    versus: VersusOption = None,
    min_score: MinScoreOption = None,
    question: QuestionOption = None,
    source: Annotated[
        Path | None, typer.Option("--input", help="A file of texts, or - for standard input.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(help="A .csv, .jsonl or .parquet file. Default: JSON Lines, printed."),
    ] = None,
    evidence: Annotated[
        int, typer.Option(min=0, help="With --input: add this many of the strongest phrases.")
    ] = 0,
    examples: ExamplesOption = None,
    similar: SimilarOption = None,
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Classify a text and show why, or classify every row of a file."""
    similar = similar_count(similar, examples)
    if source is not None:
        if (text, target, versus) != (None, None, None):
            raise AttnserveError("A text, --target and --versus do not go with --input.")
        with naming_flags():
            added = AddedColumns(1 if top_k is None else top_k, evidence, min_score, question)
        output = output or STANDARD_OUTPUT
        output_format(output)
        if output != STANDARD_OUTPUT:
            file_to_write("--output", output)
            for file in examples or ():
                check_distinct(file, output)
        with showing_progress():
            loaded = load(model, device=device, examples=examples or None)
        predictor = loaded._predictor
        added = replace(added, similar=similar, examples=loaded._examples)
        # An orderly exit removes the temporary files, which the default action would leave.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        workers = usable_cores() if predictor.device == "cpu" else 1
        with showing_progress() as progress:
            options, reporter = DataOptions(**context.obj).reading(), Reporter(progress)
            classify_file(predictor, source, output, options, added, reporter, workers)
        return
    if text and Path(text).suffix and os.path.isfile(text):  # noqa: PTH113 (never raises)
        raise AttnserveError(f"{quoted(text)} is a file. To classify its rows, give it to --input.")
    if output or evidence:
        raise AttnserveError("--output and --evidence need a file to classify. Add --input FILE.")
    with showing_progress():
        loaded = load(model, device=device, examples=examples or None)
    text = given_text(text, context.obj["encoding"])
    top_k = 5 if top_k is None else top_k
    with naming_flags():
        result = loaded.classify(
            text,
            top_k=top_k,
            target=target,
            versus=versus,
            min_score=min_score,
            question=question,
            similar=similar,
        )
    if as_json:
        print_json(result.to_dict())
    else:
        show_result(text, result)
