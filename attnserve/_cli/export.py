from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import OutOption, prepare_model_output
from attnserve._cli.terminal import say


def export(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="The folder that `train` left.")
    ],
    out: OutOption,
) -> None:
    """Turn a checkpoint into a model file, verified against PyTorch."""
    from attnserve.export import _export
    from attnserve.models._checkpoint import Checkpoint

    prepare_model_output(out)
    _export.export(Checkpoint.load(checkpoint), out)
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB). ONNX Runtime agrees with PyTorch.")
