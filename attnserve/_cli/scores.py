"""Tables of scores, which `train` and `evaluate` both show."""

from typing import Any

from attnserve._cli.terminal import show_table
from attnserve._errors import quoted


def show_headline(title: str, scores: dict[str, Any]) -> None:
    majority = scores["majority"]
    show_table(
        title,
        ["", "Model", "95% interval", f"Always {quoted(majority['label'])}"],
        [
            [
                name,
                f"{scores[key]:.1%}",
                "{:.1%} to {:.1%}".format(*scores[f"{key}_interval"]),
                f"{majority[key]:.1%}",
            ]
            for name, key in (("Accuracy", "accuracy"), ("Macro F1", "macro_f1"))
        ],
    )


def show_classes(title: str, classes: list[dict[str, Any]]) -> None:
    shares = ("precision", "recall", "f1")
    show_table(
        title,
        ["Label", "Rows", "Precision", "Recall", "F1"],
        [
            [row["label"], f"{row['rows']:,}", *(f"{row[share]:.1%}" for share in shares)]
            for row in classes
        ],
    )
