import shlex
from pathlib import Path
from typing import Annotated

import typer

from attnserve._cli.common import FILES, OutOption
from attnserve._cli.scores import (
    show_classes,
    show_headline,
    show_question,
    show_served,
    show_stored_target,
    show_thresholds,
)
from attnserve._cli.terminal import interruptible, say, showing_progress
from attnserve._errors import counted
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._train import training as library
from attnserve._train.options import TEACHER_FILE

# Under this many rows, of this many tokens, a base is worth several points of accuracy. On longer
# texts it is worth less, and takes far longer.
_FEW_ROWS, _SHORT = 5_000, 80


def train(
    context: typer.Context, out: OutOption, data: Annotated[list[Path] | None, FILES] = None
) -> None:
    """Train a model on labelled texts, and write it as one verified file."""
    with interruptible(), showing_progress() as progress:
        model = library.train(data or None, out, progress=progress, **context.obj)
    base, teacher = context.obj["base"], context.obj["teacher"]
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB) and {model.checkpoint}.")
    for head in (heads := model._predictor.card.heads):
        show_question(head.name, heads)
        if head.verdict:
            _show_verdict(head.verdict)
        elif not head.teacher:
            say("Nothing could be measured. Check its answers, and train again with those as rows.")
        if head.teacher:
            _show_teaching(head.teacher)
    if verdict := next(filter(None, model.verdicts.values()), None):
        like = "the --dev file" if verdict.method == "dev file" else "the training file"
        say(
            f"These figures hold for traffic like {like}. For real traffic, run "
            "attnserve calibrate."
        )
    if teacher == "auto":
        say(f"The teacher is kept as {model.checkpoint / TEACHER_FILE}.")
    if not (base or teacher) and model.rows < _FEW_ROWS and model.median_tokens <= _SHORT:
        say("With so few rows, --base auto is likely to be much more accurate, and slower.")
    say(f"Serve it with: attnserve serve {shlex.quote(str(out))}", "bold")


def _show_teaching(teaching: Teaching) -> None:
    if teaching.accuracy is not None:
        name = "agreement with a model's labels" if teaching.model_labelled else "accuracy"
        say(f"Its teacher's {name} on unseen rows is {teaching.accuracy:.1%}.")
    if teaching.agreement is not None:
        share = f"{teaching.agreement:.1%} of {teaching.rows:,}"
        say(f"It agrees with its teacher on {share} held-out texts.")


def _show_verdict(verdict: Verdict) -> None:
    title = f"Scored on {counted(verdict.rows, 'unseen row')} ({verdict.method})"
    show_headline(title, verdict, verdict.tfidf)
    weakest = sorted(verdict.classes, key=lambda row: row.f1)[:5]
    if verdict.mean_error is not None:
        show_classes("By level", verdict.classes)
    elif weakest := [row for row in weakest if row.f1 < 1]:
        show_classes("Weakest classes", weakest)
    show_thresholds(verdict.thresholds, verdict)
    if served := verdict.abstentions:
        title = f"{counted(served.rows, 'unseen row')}, as served"
        show_served(title, verdict, {"Share": served})
        say()
        show_stored_target(served, verdict)
    if verdict.accuracy_without_label is not None:
        figure = verdict.accuracy_without_label
        masked = f"With its own label taken out of each text, accuracy is {figure:.1%}."
        say(verdict.worded(masked), "bold")
    (low, high), majority = verdict.accuracy_interval, verdict.majority
    knows_order = verdict.kappa_interval and verdict.kappa_interval[0] > 0
    if (
        low <= majority.accuracy
        and verdict.macro_f1_interval[0] <= majority.macro_f1
        and not knows_order
    ):
        say("This is not clearly better than one fixed answer. Add rows, or check the labels.")
    elif high - low > 0.1:
        say("So few rows give only a rough figure. More rows would sharpen it, and the model.")
