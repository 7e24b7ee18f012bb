"""The flags that `train` and `audit` share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from attnserve._cli.common import DeviceOption
from attnserve._cli.flag_groups import Flags, with_flags
from attnserve._cli.terminal import notify, showing_progress
from attnserve._system.reporter import Progress
from attnserve._train.options import BOUNDS, Arch, Cell

_FROM_DATA = "Default: chosen from the data."


def _network_flag(description: str, *names: str, **checks: Any) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Network", **checks)


def _bounds(name: str) -> dict[str, Any]:
    return dict(zip(("min", "max"), BOUNDS[name], strict=True))


def _training_flags(
    base: Annotated[
        str | None,
        typer.Option(
            metavar="auto|NAME|FOLDER",
            help="Start from a pretrained encoder, which learns far more from few rows.",
        ),
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(
            metavar="auto|MODEL",
            help="Make a small model that also learns from this one: a model file, a Hugging Face "
            "classifier's name or folder, or auto, which first trains one with --base auto.",
        ),
    ] = None,
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Texts for the teacher to label. Repeatable."),
    ] = None,
    target_accuracy: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            help="Such as 0.95: abstain under the score where held-out answers were this accurate.",
        ),
    ] = None,
    dev: Annotated[
        Path | None, typer.Option(help="Labelled texts to choose the epoch and calibrate on.")
    ] = None,
    seed: Annotated[
        int, typer.Option(help="The same seed, the same model.", **_bounds("seed"))
    ] = 0,
    device: DeviceOption = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    arch: Annotated[Arch, _network_flag("The architecture.")] = "textrnn-att",
    cell: Annotated[Cell | None, _network_flag("For textrnn-att. Default: lstm.")] = None,
    layers: Annotated[
        int | None, _network_flag("For textrnn-att. Default: 1.", **_bounds("layers"))
    ] = None,
    bidirectional: Annotated[
        bool | None,
        _network_flag("For textrnn-att. Default: both ways.", "--bidirectional/--unidirectional"),
    ] = None,
    embedding_size: Annotated[
        int | None, _network_flag(_FROM_DATA, **_bounds("embedding_size"))
    ] = None,
    hidden_size: Annotated[int | None, _network_flag(_FROM_DATA, **_bounds("hidden_size"))] = None,
    epochs: Annotated[int | None, _network_flag(_FROM_DATA, **_bounds("epochs"))] = None,
) -> None:
    """Only its signature is used."""


trains = with_flags("training", _training_flags)


@contextmanager
def running(training: Flags) -> Iterator[Progress]:
    """Around a training with these flags. Yields its `progress` argument."""
    if training["base"] is not None or training["teacher"] == "auto":
        # oneDNN keeps kernels for the last 1,024 shapes, which takes a GB, and a batch's shape
        # seldom returns. These last for a whole process, so the library leaves them to its caller.
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, "32")
    training["unlabelled"] = training["unlabelled"] or None
    try:
        with showing_progress() as progress:
            yield progress
    except KeyboardInterrupt:
        notify("Interrupted. To go on, repeat the command with --resume.")
        raise typer.Exit(130) from None
