"""Tables of scores, which several commands show."""

from attnserve._cli.terminal import show_table
from attnserve._errors import quoted
from attnserve._runtime.verdict import ClassScores, PeerScores, Scores, Threshold


def percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{share:.1%}" for share in shares]


def figure_names(scores: Scores) -> dict[str, str]:
    if scores.micro_f1 is None:
        return {"accuracy": "Accuracy", "macro_f1": "Macro F1"}
    return {"micro_f1": "Micro F1", "macro_f1": "Macro F1", "accuracy": "All labels right"}


def show_headline(title: str, scores: Scores, tfidf: PeerScores | None = None) -> None:
    majority = {f"Always {quoted(scores.majority.label)}": scores.majority}
    peers = {"TF-IDF + SVM": tfidf, **majority} if tfidf else majority
    show_table(
        title,
        ["", "Model", "95% interval", *peers],
        [
            [
                name,
                *percent(getattr(scores, figure)),
                " to ".join(percent(*getattr(scores, f"{figure}_interval"))),
                *percent(*(getattr(peer, figure) for peer in peers.values())),
            ]
            for figure, name in figure_names(scores).items()
        ],
    )


def show_thresholds(thresholds: list[Threshold], scores: Scores) -> None:
    accuracy = "Accuracy of those" if scores.micro_f1 is None else "Best label right in those"
    show_table(
        "If texts below a score go to a person",
        ["Score at least", "Answered", accuracy],
        [
            [f"{row.threshold:.4f}".removesuffix("00"), *percent(row.answered, row.accuracy)]
            for row in thresholds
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
