"""The report's two pictures, as inline SVG."""

from collections import Counter
from html import escape
from typing import Any

import numpy as np

from attnserve._evaluate.metrics import Predictions

_MOST_CLASSES = 24


def confusion_matrix(predictions: Predictions) -> str:
    truth, predicted, labels = predictions.truth, predictions.predicted, predictions.labels
    counts = Counter(zip(truth.tolist(), predicted.tolist(), strict=True))
    totals = np.bincount(truth, minlength=len(labels))
    # Of many classes, those of the most confused pairs.
    by_mistakes = sorted(counts, key=lambda pair: (pair[0] == pair[1], -counts[pair]))
    occurring = list(dict.fromkeys(label for pair in by_mistakes for label in pair))
    shown = sorted(occurring[:_MOST_CLASSES])
    names = [labels[i] if len(labels[i]) <= 22 else labels[i][:21] + "…" for i in shown]
    cell = min(90, max(28, 400 // len(shown)))
    margin = 16 + max(sum(7 if c.isascii() else 12 for c in name) for name in names)
    parts = []
    for place, (actual, name) in enumerate(zip(shown, names, strict=True)):
        middle = margin + (place + 0.5) * cell
        parts.append(f'<text x="{margin - 8}" y="{middle}" text-anchor="end">{escape(name)}</text>')
        parts.append(
            f'<text transform="translate({middle} {margin - 8}) rotate(-90)">{escape(name)}</text>'
        )
        for column, given in enumerate(shown):
            count = counts[actual, given]
            x, y = margin + column * cell, margin + place * cell
            kind = "for" if actual == given else "against"
            title = escape(f"{labels[actual]} taken for {labels[given]}: {count:,}")
            opacity = 0.04 + 0.8 * (count / max(1, totals[actual])) ** 0.5
            parts.append(
                f'<g transform="translate({x} {y})"><title>{title}</title><rect class="{kind}" '
                f'width="{cell - 1}" height="{cell - 1}" rx="3" opacity="{opacity:.2f}"/>'
                f'<text x="{cell / 2}" y="{cell / 2}" text-anchor="middle">{count or ""}</text></g>'
            )
    note = "Rows are labels, and columns are the model's answers."
    if len(shown) < len(occurring):
        note += f" Shown: the {len(shown)} most confused of {len(occurring)} classes."
    return _figure(note, margin + len(shown) * cell, parts)


def calibration_plot(bins: list[dict[str, Any]]) -> str:
    def x(share: float) -> float:
        return round(60 + 320 * share, 1)

    def y(share: float) -> float:
        return round(340 - 320 * share, 1)

    parts = [f'<path class="ideal" d="M{x(0)} {y(0)} {x(1)} {y(1)}"/>']
    for tick in (0, 0.25, 0.5, 0.75, 1):
        parts.append(
            f'<path class="grid" d="M{x(0)} {y(tick)}H{x(1)}M{x(tick)} {y(0)}V{y(1)}"/>'
            f'<text x="52" y="{y(tick)}" text-anchor="end">{tick:.0%}</text>'
            f'<text x="{x(tick)}" y="354" text-anchor="middle">{tick:.0%}</text>'
        )
    largest = max(group["rows"] for group in bins)
    parts += [
        f'<circle class="for" cx="{x(group["score"])}" cy="{y(group["accuracy"])}" opacity=".8" '
        f'r="{3 + 11 * (group["rows"] / largest) ** 0.5:.1f}"><title>{group["rows"]:,} rows: score '
        f"{group['score']:.1%}, accuracy {group['accuracy']:.1%}</title></circle>"
        for group in bins
    ]
    parts.append('<text x="220" y="378" text-anchor="middle">Score</text>')
    parts.append(
        '<text transform="translate(9 180) rotate(-90)" text-anchor="middle">Accuracy</text>'
    )
    return _figure(
        "Under the diagonal, the model is too sure. A larger dot has more rows.", 400, parts
    )


def _figure(note: str, size: int, parts: list[str]) -> str:
    return (
        f'<p class="note">{note}</p><svg viewBox="0 0 {size} {size}" width="{size}" role="img" '
        f'aria-label="{note}">{"".join(parts)}</svg>'
    )
