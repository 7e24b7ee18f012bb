"""Tables of scores, which `train` and `evaluate` both show."""

from attnserve._cli.terminal import show_table
from attnserve._errors import quoted
from attnserve._evaluate.scores import ClassScores, Scores


def show_headline(title: str, scores: Scores) -> None:
    majority = scores.majority
    rows = (
        ("Accuracy", scores.accuracy, scores.accuracy_interval, majority.accuracy),
        ("Macro F1", scores.macro_f1, scores.macro_f1_interval, majority.macro_f1),
    )
    show_table(
        title,
        ["", "Model", "95% interval", f"Always {quoted(majority.label)}"],
        [
            [name, f"{share:.1%}", f"{low:.1%} to {high:.1%}", f"{baseline:.1%}"]
            for name, share, (low, high), baseline in rows
        ],
    )


def show_classes(title: str, classes: list[ClassScores]) -> None:
    show_table(
        title,
        ["Label", "Rows", "Precision", "Recall", "F1"],
        [
            [c.label, f"{c.rows:,}", f"{c.precision:.1%}", f"{c.recall:.1%}", f"{c.f1:.1%}"]
            for c in classes
        ],
    )
