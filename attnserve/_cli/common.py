"""Arguments and checks that several commands share."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.terminal import warn
from attnserve._data.encoding import choose_encoding, decoded
from attnserve._errors import AttnserveError
from attnserve._runtime.session import Device

_SIMILAR = 3
_REQUEST_FIELDS = ("top_k", "target", "versus", "similar", "phrases")

ModelArgument = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or the name of a built-in model.")
]
DataArgument = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="Labelled texts: a file, a folder, or - for standard input."
    ),
]
FILES = typer.Argument(
    metavar="DATA",
    help="Labelled texts: files, folders, or - for standard input. Where two have one text, the "
    "later label counts.",
)
FilesArgument = Annotated[list[Path], FILES]
UnlabelledArgument = Annotated[
    Path, typer.Argument(metavar="TEXTS", help="Texts without labels: a file or a folder.")
]
LabelFileOption = Annotated[
    Path, typer.Option(metavar="FILE", help="The .csv, .jsonl or .parquet file to write.")
]
DeviceOption = Annotated[Device, typer.Option(help="auto takes a GPU if one can be used.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
DetailsOption = Annotated[bool, typer.Option("--details", help="Also print the tables of figures.")]
OutOption = Annotated[Path, typer.Option(metavar="NAME.onnx", help="The model file to write.")]
TextArgument = Annotated[
    str | None, typer.Argument(metavar="TEXT", help="Default: standard input.")
]
TopKOption = Annotated[int, typer.Option(help="How many labels to show.")]
TargetOption = Annotated[
    str | None, typer.Option(help="The label to explain. Default: the predicted one.")
]
QuestionOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The question to explain, if it has several. Default: the first."
    ),
]
MinScoreOption = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Abstain under this score. Default: the model's own rule."),
]
ExamplesOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Labelled texts. The most similar are shown. Repeatable."),
]
SimilarOption = Annotated[
    int | None, typer.Option(min=0, help="How many of the --examples to show. Default: 3.")
]
VersusOption = Annotated[
    str | None, typer.Option(help="Explain why the target, and not this label.")
]


def similar_count(similar: int | None, examples: list[Path] | None) -> int:
    return _SIMILAR * bool(examples) if similar is None else similar


@contextmanager
def naming_flags() -> Iterator[None]:
    """The checks of a request are shared with Python and HTTP, and so open with a field's name."""
    try:
        yield
    except AttnserveError as error:
        field, _, rest = str(error).partition(" ")
        if field in _REQUEST_FIELDS:
            error.args = (f"--{field.replace('_', '-')} {rest}",)
        raise


def given_text(text: str | None, encoding: str | None = None) -> str:
    if text is not None:
        return text
    if sys.stdin.isatty():
        raise AttnserveError("There is no text. Give one after the model's name, or pipe it in.")
    content = sys.stdin.buffer.read()
    chosen, notices = choose_encoding(content, encoding)
    for notice in notices:
        warn(notice)
    return decoded("The text", content, chosen)


def print_json(content: object) -> None:
    # Escaped for a terminal, which would obey some of the characters that JSON lets through.
    text = json.dumps(content, ensure_ascii=sys.stdout.isatty())
    sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
