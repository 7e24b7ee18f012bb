import shlex

import typer

from attnserve._cli.common import FilesArgument, OutOption
from attnserve._cli.scores import percent, show_classes, show_headline, show_thresholds
from attnserve._cli.terminal import interruptible, say, showing_progress
from attnserve._evaluate.metrics import wilson_interval
from attnserve._runtime.verdict import Teaching, Verdict
from attnserve._train import training as library
from attnserve._train.options import TEACHER_FILE

# Under this many rows, a base is worth several points of accuracy.
_FEW_ROWS = 5_000


def train(context: typer.Context, data: FilesArgument, out: OutOption) -> None:
    """Train a model on labelled texts, and write it as one verified file."""
    with interruptible(), showing_progress() as progress:
        model = library.train(data, out, progress=progress, **context.obj)
    base, teacher = context.obj["base"], context.obj["teacher"]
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
    title = f"Scored on {verdict.rows:,} unseen rows ({verdict.method})"
    show_headline(title, verdict, verdict.tfidf)
    weakest = sorted(verdict.classes, key=lambda row: row.f1)[:5]
    if weakest := [row for row in weakest if row.f1 < 1]:
        show_classes("Weakest classes", weakest)
    show_thresholds(verdict.thresholds, verdict)
    say()
    if verdict.min_score is not None:
        [row] = [row for row in verdict.thresholds if row.threshold == verdict.min_score]
        answered = round(row.answered * verdict.rows)
        bounds = percent(*wilson_interval(round((row.accuracy or 0) * answered), answered))
        say(
            f"Stored the threshold {row.threshold:g}, under which it abstains. It answered "
            f"{row.answered:.1%} of these rows, and {row.accuracy:.1%} of those rightly (95% "
            f"interval {' to '.join(bounds)})."
        )
    (low, high), majority = verdict.accuracy_interval, verdict.majority
    if low <= majority.accuracy and verdict.macro_f1_interval[0] <= majority.macro_f1:
        say("This is not clearly better than one fixed answer. Add rows, or check the labels.")
    elif high - low > 0.1:
        say("So few rows give only a rough figure. More rows would sharpen it, and the model.")
