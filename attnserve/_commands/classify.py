from pathlib import Path
from typing import Annotated

import typer

from attnserve._commands.bulk import classify_file
from attnserve._commands.common import (
    DeviceOption,
    JsonOption,
    ModelArgument,
    TargetOption,
    TextArgument,
    TopKOption,
    VersusOption,
    given_text,
    print_json,
)
from attnserve._commands.heat_map import show_result
from attnserve._commands.reading import reads_data
from attnserve._data.table import ReadOptions
from attnserve._data.writers import STANDARD_OUTPUT
from attnserve._errors import AttnserveError
from attnserve._model import load


@reads_data("label_column", "group_column")
def classify(
    model: ModelArgument,
    reading: ReadOptions,
    text: TextArgument = None,
    top_k: TopKOption = 5,
    target: TargetOption = None,
    versus: VersusOption = None,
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
    as_json: JsonOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Classify a text and show why, or classify every row of a file."""
    if source is not None:
        if (text, target, versus) != (None, None, None):
            raise AttnserveError("A text, --target and --versus do not go with --input.")
        classify_file(model, device, source, output or STANDARD_OUTPUT, reading, evidence)
        return
    if output or evidence:
        raise AttnserveError("--output and --evidence need a file to classify. Add --input FILE.")
    loaded = load(model, device=device)
    text = given_text(text)
    result = loaded.classify(text, top_k=top_k, target=target, versus=versus)
    if as_json:
        print_json(result.to_dict())
    else:
        show_result(text, result)
