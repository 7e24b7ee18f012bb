"""`evaluate --report`: one page that shows wrong labels and shortcuts. It has no script."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from attnserve._classify.job import Job, Options
from attnserve._data.examples import Examples
from attnserve._evaluate.metrics import Predictions
from attnserve._evaluate.report_plots import calibration_plot, confusion_matrix
from attnserve._evaluate.scores import Evaluation
from attnserve._explain.phrases import top_phrases
from attnserve._runtime.predictor import Predictor

_PHRASE_TEXTS = 3000
_PHRASES_A_CLASS = 12
_MISTAKES = 20
_TOKENS_SHOWN = 1500


def report_page(
    predictor: Predictor, examples: Examples, predictions: Predictions, found: Evaluation
) -> bytes:
    scores = found.to_dict()
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    page = f"""<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{escape(predictor.name)}: evaluation</title><style>{style}</style>
<main><h1>{escape(predictor.name)} on {scores["rows"]:,} rows</h1>
{_headline(scores)}
<div class="pair">
<section><h2>Confusion matrix</h2>{confusion_matrix(predictions)}</section>
<section><h2>Calibration</h2>{calibration_plot(scores["calibration"])}</section></div>
<section><h2>Strongest phrases of each class</h2>
<p class="note">By their summed contribution, in up to {_PHRASE_TEXTS:,} texts. A name, a date or
a signature here is a shortcut that will not hold on new texts.</p>
{_classes(predictor, examples, scores)}</section>
<section><h2>Most confident mistakes</h2>
<p class="note">Often it is the label that is wrong. <mark class="for">Blue</mark> speaks for the
model's answer, and <mark class="against">orange, underlined</mark> for the label.</p>
{_mistakes(predictor, examples, predictions)}</section></main></html>"""
    return page.encode(errors="replace")


def _headline(scores: dict[str, Any]) -> str:
    def interval(key: str) -> str:
        return "95% interval {:.1%} to {:.1%}".format(*scores[f"{key}_interval"])

    majority = scores["majority"]
    tiles = [
        ("Accuracy", f"{scores['accuracy']:.1%}", interval("accuracy")),
        ("Macro F1", f"{scores['macro_f1']:.1%}", interval("macro_f1")),
        ("Calibration error", f"{scores['ece']:.3f}", "ECE, 15 bins"),
        ("One fixed answer", f"{majority['accuracy']:.1%}", f"always {majority['label']}"),
    ]
    unknown = escape(", ".join(list(scores["unknown_labels"])[:20]))
    return (
        '<dl class="tiles">'
        + "".join(f"<div><dt>{a}<dd><b>{b}</b><dd>{escape(c)}</div>" for a, b, c in tiles)
        + "</dl>"
        + (f"<p>Unknown to the model, and counted as mistakes: {unknown}.</p>" if unknown else "")
    )


def _class_phrases(predictor: Predictor, examples: Examples) -> dict[str, Counter[str]]:
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    rows = np.random.default_rng(0).permutation(len(examples.texts))[:_PHRASE_TEXTS].tolist()
    for start in range(0, len(rows), 64):
        texts = [examples.texts[row] for row in rows[start : start + 64]]
        job = Job(predictor, texts, Options(top_k=1))
        for index, (text, result) in enumerate(zip(texts, job.run(), strict=True)):
            for phrase in top_phrases(text, result, job.tokens_of(index), predictor, 5)[0]:
                totals[phrase["text"].casefold()[:60]][result["label"]] += phrase["contribution"]
    # A phrase counts by its lead over the next class. A full stop, which echoes whatever stands
    # before it, would otherwise head every list.
    leads: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for text, by_label in totals.items():
        first, second, *_ = *sorted(by_label.values(), reverse=True), 0
        if first > second and (len(by_label) == 1 or any(map(str.isalnum, text))):
            leads[max(by_label, key=by_label.__getitem__)][text] = first - second
    return {label: Counter(phrases) for label, phrases in leads.items()}


def _classes(predictor: Predictor, examples: Examples, scores: dict[str, Any]) -> str:
    phrases = _class_phrases(predictor, examples)
    rows = []
    for row in scores["classes"]:
        best = phrases.get(row["label"], Counter()).most_common(_PHRASES_A_CLASS)
        chips = " ".join(_mark(text, total / best[0][1]) for text, total in best)
        shares = "".join(f"<td>{row[key]:.1%}" for key in ("precision", "recall", "f1"))
        label = escape(row["label"])
        rows.append(f'<tr><th>{label}<td>{row["rows"]:,}{shares}<td class="chips">{chips}')
    head = '<tr><th>Label<td>Rows<td>Precision<td>Recall<td>F1<td class="chips">Phrases'
    return f'<div class="scroll"><table><thead>{head}<tbody>{"".join(rows)}</table></div>'


def _mistakes(predictor: Predictor, examples: Examples, predictions: Predictions) -> str:
    wrong = np.flatnonzero(~predictions.correct)
    cards = []
    for row in wrong[np.argsort(-predictions.score[wrong], kind="stable")][:_MISTAKES]:
        text, label = examples.texts[row], examples.labels[row]
        versus = label if label in predictor.card.labels else None
        [result] = Job(predictor, text, Options(versus=versus)).run()
        cards.append(
            f"<article><h3>Labelled <bdi>{escape(label)}</bdi>, but the model says "
            f"<bdi>{escape(result['label'])}</bdi> ({result['score']:.1%})</h3>"
            f'<p class="heat" dir="auto">{"".join(_heat_map(text, result["tokens"]))}</p></article>'
        )
    return "\n".join(cards) or "<p>There are none.</p>"


def _heat_map(text: str, tokens: list[dict[str, Any]]) -> Iterable[str]:
    scale, end = max(abs(token["contribution"]) for token in tokens) or 1.0, 0
    for token in tokens[:_TOKENS_SHOWN]:
        yield escape(text[end : token["start"]])
        yield _mark(token["text"], token["contribution"] / scale, f"{token['contribution']:+.3f}")
        end = token["end"]
    if len(tokens) > _TOKENS_SHOWN:
        yield f" <i>… and {len(tokens) - _TOKENS_SHOWN:,} more tokens</i>"


def _mark(text: str, strength: float, title: str = "") -> str:
    if abs(strength) < 0.03 and title:
        return escape(text)
    side = "for" if strength > 0 else "against"
    style = f"--strength:{abs(strength) ** 0.7:.2f}"
    return f'<mark class="{side}" style="{style}" title="{title}">{escape(text)}</mark>'
