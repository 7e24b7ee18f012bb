import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from attnserve._cli.common import DataArgument, DeviceOption, OutOption, prepare_model_output
from attnserve._cli.reading import read_aloud, reads_data
from attnserve._cli.scores import show_classes, show_headline
from attnserve._cli.terminal import notify, say, warn
from attnserve._data.quality import quality_warnings
from attnserve._data.table import ReadOptions
from attnserve._errors import AttnserveError


def _network_flag(description: str, *names: str, **checks: Any) -> Any:
    return typer.Option(*names, help=description, rich_help_panel="Network", **checks)


@reads_data()
def train(
    data: DataArgument,
    out: OutOption,
    reading: ReadOptions,
    dev: Annotated[
        Path | None, typer.Option(help="Labelled texts to choose the epoch and calibrate on.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="The same seed, the same model.")] = 0,
    device: DeviceOption = "auto",
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    arch: Annotated[
        Literal["textrnn-att", "mixed-attention"], _network_flag("The architecture.")
    ] = "textrnn-att",
    cell: Annotated[
        Literal["lstm", "gru", "rnn"] | None, _network_flag("For textrnn-att. Default: lstm.")
    ] = None,
    layers: Annotated[
        int | None, _network_flag("For textrnn-att. Default: 1.", min=1, max=8)
    ] = None,
    bidirectional: Annotated[
        bool | None,
        _network_flag("For textrnn-att. Default: both ways.", "--bidirectional/--unidirectional"),
    ] = None,
    embedding_size: Annotated[
        int | None, _network_flag("Default: chosen from the data.", min=1, max=1024)
    ] = None,
    hidden_size: Annotated[
        int | None, _network_flag("Default: chosen from the data.", min=1, max=1024)
    ] = None,
    epochs: Annotated[int | None, _network_flag("Default: chosen from the data.", min=1)] = None,
) -> None:
    """Train a model on labelled texts, and write it as one verified file."""
    if arch != "textrnn-att" and (cell, layers, bidirectional) != (None, None, None):
        raise AttnserveError("--cell, --layers and the direction are for --arch textrnn-att only.")
    prepare_model_output(out)
    if dev and reading.group_column:
        raise AttnserveError("--dev is itself the split, so it does not go with --group-column.")
    examples = read_aloud(data, reading)
    for warning in quality_warnings(examples):
        warn(warning)
    like_the_data = replace(
        reading,
        usual_text_columns=tuple(examples.text_columns),
        usual_label_column=examples.label_column,
    )
    dev_examples = read_aloud(dev, like_the_data, examples.labels) if dev else None

    from attnserve.export import _export
    from attnserve.models import _device, _training

    given = {
        "arch": arch,
        "cell": cell,
        "layers": layers,
        "bidirectional": bidirectional,
        "embedding_size": embedding_size,
        "hidden_size": hidden_size,
        "epochs": epochs,
        "seed": seed,
    }
    choices = {name: value for name, value in given.items() if value is not None}
    folder = out.with_suffix(".checkpoint")
    unfinished = folder / "unfinished"
    chosen_device = _device.prepare_device(device)
    notify(f"Training {arch} on {chosen_device}.")
    try:
        checkpoint = _training.train(
            examples, dev_examples, choices, chosen_device, unfinished, resume
        )
        _export.export(checkpoint, out)
        checkpoint.save(folder)
    except KeyboardInterrupt:
        notify("Interrupted. To go on, repeat the command with --resume.")
        raise typer.Exit(130) from None
    shutil.rmtree(unfinished)
    _show_verdict(checkpoint.card.scores, out, folder)


def _show_verdict(scores: dict[str, Any], out: Path, checkpoint: Path) -> None:
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB) and {checkpoint}.")
    show_headline(f"Scored on {scores['rows']:,} unseen rows ({scores['method']})", scores)
    weakest = sorted(scores["classes"], key=lambda row: row["f1"])[:5]
    if weakest := [row for row in weakest if row["f1"] < 1]:
        show_classes("Weakest classes", weakest)
    say()
    (low, high), majority = scores["accuracy_interval"], scores["majority"]
    if low <= majority["accuracy"] and scores["macro_f1_interval"][0] <= majority["macro_f1"]:
        say("This is not clearly better than one fixed answer. Add rows, or check the labels.")
    elif high - low > 0.1:
        say("So few rows give only a rough figure. More rows would sharpen it, and the model.")
    say(f"Serve it with: attnserve serve {shlex.quote(str(out))}", "bold")
