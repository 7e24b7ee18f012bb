"""Tables of scores, which several commands show."""

from collections.abc import Sized

from attnserve._cli.terminal import say, show_table
from attnserve._errors import quoted
from attnserve._runtime.verdict import Abstentions, PeerScores, Scores, Threshold


def percent(*shares: float | None) -> list[str]:
    return ["-" if share is None else f"{share:.1%}" for share in shares]


def show_question(name: str, among: Sized) -> None:
    """A heading, if there are several."""
    if len(among) > 1:
        say()
        say(f"===== {name} =====", "bold reverse")


def show_served(title: str, scores: Scores, sides: dict[str, Abstentions]) -> None:
    """A column for each side."""
    figures = {
        "Answered rightly": "answered_rightly",
        "Answered wrongly": "answered_wrongly",
        "Given to a person": "given_to_a_person",
        "Accuracy of its answers": "accuracy",
        "On-topic texts whose best guess is right": "in_scope_accuracy",
    }
    if scores.micro_f1 is not None:  # where that is of the best label alone
        del figures["On-topic texts whose best guess is right"]
    if any(side.off_topic_rows for side in sides.values()):
        counts = dict.fromkeys(f"{side.off_topic_rows:,}" for side in sides.values())
        figures[f"Off-topic rows caught, of {' and '.join(counts)}"] = "off_topic_abstained"
    # An older model's own figures went by its best label.
    is_whole = any(side.best_label_accuracy is not None for side in sides.values())
    basis = "By all of its labels" if is_whole else "By its best label, or none"
    show_table(
        title,
        ["" if scores.micro_f1 is None else basis, *sides],
        [
            [scores.worded(name), *percent(*(getattr(side, figure) for side in sides.values()))]
            for name, figure in figures.items()
        ],
    )
    if scores.model_labelled_rows:
        say(scores.agreement_in_words())


def show_headline(title: str, scores: Scores, tfidf: PeerScores | None = None) -> None:
    majority = {f"Always {quoted(scores.majority.label)}": scores.majority}
    peers = {"TF-IDF + SVM": tfidf, **majority} if tfidf else majority
    show_table(
        title,
        ["", "Model", "95% interval", *peers],
        [
            [
                name,
                scores.shown(figure, getattr(scores, figure)),
                " to ".join(scores.shown(figure, x) for x in getattr(scores, f"{figure}_interval")),
                *(scores.shown(figure, getattr(peer, figure)) for peer in peers.values()),
            ]
            for figure, name in scores.figure_names().items()
        ],
    )


def show_thresholds(thresholds: list[Threshold], scores: Scores) -> None:
    show_table(
        "If texts below a score go to a person, as unfamiliar ones do",
        ["Score at least", "Answered", scores.worded("Accuracy of those")],
        [
            [f"{row.threshold:.4f}".removesuffix("00"), *percent(row.answered, row.accuracy)]
            for row in thresholds
        ],
    )


def show_classes(scores: Scores) -> None:
    is_ordered = scores.mean_error is not None
    classes = scores.classes if is_ordered else sorted(scores.classes, key=lambda row: row.f1)
    show_table(
        "By level" if is_ordered else "By class, the lowest F1 first",
        ["Label", "Rows", "Precision", "Recall", "F1"],
        [[x.label, f"{x.rows:,}", *percent(x.precision, x.recall, x.f1)] for x in classes],
    )
