import os
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from attnserve import _train
from attnserve._cli.common import DataArgument, DeviceOption, OutOption
from attnserve._cli.reading import ReadingFlags, reads_data
from attnserve._cli.scores import show_classes, show_headline
from attnserve._cli.terminal import notify, say, showing_progress
from attnserve._evaluate.scores import Teaching, Verdict
from attnserve._train import BOUNDS, TEACHER_FILE, Arch, Cell

_FROM_DATA = "Default: chosen from the data."
# Under this many rows, a base is worth several points of accuracy.
_FEW_ROWS = 5_000


def _network_flag(description: str, *names: str, **checks: Any) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Network", **checks)


def _bounds(name: str) -> dict[str, Any]:
    return dict(zip(("min", "max"), BOUNDS[name], strict=True))


@reads_data()
def train(
    data: DataArgument,
    out: OutOption,
    reading: ReadingFlags,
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
    """Train a model on labelled texts, and write it as one verified file."""
    if base is not None or teacher == "auto":
        # oneDNN keeps kernels for the last 1,024 shapes, which takes a GB, and a batch's shape
        # seldom returns. These last for a whole process, so the library leaves them to its caller.
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, "32")
    try:
        with showing_progress() as progress:
            model = _train.train(
                data,
                out,
                base=base,
                teacher=teacher,
                unlabelled=unlabelled or None,
                dev=dev,
                seed=seed,
                device=device,
                resume=resume,
                arch=arch,
                cell=cell,
                layers=layers,
                bidirectional=bidirectional,
                embedding_size=embedding_size,
                hidden_size=hidden_size,
                epochs=epochs,
                progress=progress,
                **reading,
            )
    except KeyboardInterrupt:
        notify("Interrupted. To go on, repeat the command with --resume.")
        raise typer.Exit(130) from None
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB) and {model.checkpoint}.")
    if model.verdict:
        _show_verdict(model.verdict)
    elif not model.teacher:
        say("Nothing could be measured. Check its answers, and train again with those as rows.")
    if model.teacher:
        _show_teaching(model.teacher)
    if teacher == "auto":
        say(f"The teacher is kept as {model.checkpoint / TEACHER_FILE}.")
    if base is None and teacher is None and model.rows < _FEW_ROWS:
        say("With so few rows, --base auto is likely to be much more accurate, and slower.")
    say(f"Serve it with: attnserve serve {shlex.quote(str(out))}", "bold")


def _show_teaching(teaching: Teaching) -> None:
    if teaching.accuracy is not None:
        say(f"Its teacher's accuracy on unseen rows is {teaching.accuracy:.1%}.")
    if teaching.agreement is not None:
        share = f"{teaching.agreement:.1%} of {teaching.rows:,}"
        say(f"It agrees with its teacher on {share} held-out texts.")


def _show_verdict(verdict: Verdict) -> None:
    show_headline(f"Scored on {verdict.rows:,} unseen rows ({verdict.method})", verdict)
    weakest = sorted(verdict.classes, key=lambda row: row.f1)[:5]
    if weakest := [row for row in weakest if row.f1 < 1]:
        show_classes("Weakest classes", weakest)
    say()
    (low, high), majority = verdict.accuracy_interval, verdict.majority
    if low <= majority.accuracy and verdict.macro_f1_interval[0] <= majority.macro_f1:
        say("This is not clearly better than one fixed answer. Add rows, or check the labels.")
    elif high - low > 0.1:
        say("So few rows give only a rough figure. More rows would sharpen it, and the model.")
