from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli import verdict
from attnserve._cli.common import FILES, DetailsOption, JsonOption, OutOption, print_json
from attnserve._cli.terminal import interruptible, say, showing_progress
from attnserve._errors import counted, quoted
from attnserve._runtime.verdict import Verdict
from attnserve._system.commands import NextStep, command_line, path_of, unused
from attnserve._train import training as library
from attnserve._train.options import TEACHER_FILE, TrainingOptions, checkpoint_beside

# Under this many rows, of this many tokens, a pretrained encoder is worth several points of
# accuracy. On longer texts it is worth less, and takes far longer.
_FEW_ROWS, _SHORT = 5_000, 80
_GOOD_ENOUGH = 0.95  # a share answered rightly that leaves a pretrained encoder little to gain


def train(
    context: typer.Context,
    out: OutOption,
    data: Annotated[list[Path] | None, FILES] = None,
    details: DetailsOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a model on labelled texts, and write it as one file."""
    with interruptible(), showing_progress() as progress:
        model = library.train(data or None, out, progress=progress, **context.obj)
    heads, options = model._predictor.card.heads, TrainingOptions(**context.obj)
    step = _next_step(model, data or [], options, out)
    if as_json:
        about = {"model": model.name, "version": model.version}
        rest = {"next_step": asdict(step), "warnings": model.warnings}
        print_json(about | verdict.as_json(heads, len(heads)) | rest)
        return
    verdict.show_opening({x.name: verdict.opening_of(x) for x in heads}, step, bool(heads[1:]))
    say()
    if measured := next(filter(None, model.verdicts.values()), None):
        rows = counted(measured.rows, "row")
        source = "--dev" if measured.method.startswith("dev") else "your data"
        say(f"That was measured on {rows} of {source}, each held out of training for its test.")
        say("Real traffic is usually harder: `attnserve calibrate` fits it to a labelled sample.")
    for name, own in model.verdicts.items():
        if own and _is_no_better_than_chance(own):
            subject = f"For {quoted(name)}, it" if heads[1:] else "It"
            say(f"{subject} is not clearly better than one fixed answer.")
    verdict.show_agreement(heads)
    checkpoint = checkpoint_beside(out)
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB) and {checkpoint}.")
    if options.teacher == "auto":
        say(f"The teacher is kept as {checkpoint / TEACHER_FILE}.")
    if details:
        verdict.show_tables(heads, len(heads))
    elif measured:
        say(f"For all of its figures: {command_line('inspect', out)}")


def _next_step(
    model: library.TrainedModel, data: list[Path], options: TrainingOptions, out: Path
) -> NextStep:
    verdicts = list(filter(None, model.verdicts.values()))
    can_repeat = all(map(path_of, data))
    is_good = verdicts and all(
        own.abstentions and own.abstentions.answered_rightly >= _GOOD_ENOUGH for own in verdicts
    )
    suits_fine_tuning = model.rows < _FEW_ROWS and model.median_tokens <= _SHORT
    if can_repeat and suits_fine_tuning and not (options.pretrained or is_good):
        words = [*data, *options.as_flags("resume", "embedding_size", "epochs"), "--base", "auto"]
        return NextStep(
            "With so few rows, start from a pretrained encoder. That is likely to be much more "
            "accurate, and slower.",
            command_line("train", *words, "--out", unused(out.with_stem(f"{out.stem}-base"))),
        )
    if can_repeat and any(map(_is_no_better_than_chance, verdicts)):
        words = [*data, *options.as_flags("resume", "target_accuracy", "dev")]
        return NextStep(
            "Add rows, or look for wrong labels.",
            command_line("audit", *words, "--output", unused(Path("suspects.csv"))),
        )
    reason = "Serve it." if verdicts else "Serve it, and check its answers on texts of your own."
    return NextStep(reason, command_line("serve", out))


def _is_no_better_than_chance(found: Verdict) -> bool:
    knows_order = found.kappa_interval and found.kappa_interval[0] > 0
    return (
        found.accuracy_interval[0] <= found.majority.accuracy
        and found.macro_f1_interval[0] <= found.majority.macro_f1
        and not knows_order
    )
