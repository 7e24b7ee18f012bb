from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import OutOption
from attnserve._cli.terminal import say, showing_progress
from attnserve._system.arguments import file_to_write


def export(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="The folder that `train` left.")
    ],
    out: OutOption,
) -> None:
    """Turn a checkpoint into a model file, verified against PyTorch."""
    from attnserve.export import _export
    from attnserve.models._checkpoint import Checkpoint

    with showing_progress():
        _export.export(Checkpoint.load(checkpoint), file_to_write("--out", out, ".onnx"))
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB). ONNX Runtime agrees with PyTorch.")
