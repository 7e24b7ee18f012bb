"""Whether an explanation is true: by its signs, and by ERASER (DeYoung et al., 2020)."""

import json
from collections.abc import Iterable, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.job import classify, logits_even_if_blank, results_for
from attnserve._classify.options import Options
from attnserve._classify.results import Results
from attnserve._classify.work import finish
from attnserve._data.examples import Examples, names_in
from attnserve._errors import AttnserveError, quoted
from attnserve._evaluate.scores import SIGNIFICANT_EFFECT, Faithfulness, SignAgreement
from attnserve._explain.occlusion import leave_one_out
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._system.reporter import Reporter
from attnserve._text.quotes import blanked
from attnserve._text.tokenizer import Tokens, tokenize, without_tags

_SHARES = (0.01, 0.05, 0.1, 0.2, 0.5)


class Explained(NamedTuple):
    """One text, read whole, with the results that explain one of its labels."""

    text: str
    results: Results

    def log_score(self, logits: Floats) -> Floats:
        """Of that label, for variants of the text. [variants, labels] -> [variants]"""
        return self.results.log_scores(0, logits)[:, self.results.contrasts[0].target]

    def scores(self, variants: list[str]) -> Floats:
        logits = logits_even_if_blank(self.results.predictor, variants)[self.results.asked]
        return np.exp(self.log_score(logits))


def explained(
    predictor: Predictor, text: str, head: int = 0, label: str | None = None
) -> Explained:
    """By default, of the label that it is given."""
    options = Options(target=label, question=predictor.card.heads[head].name, whole=True)
    return Explained(text, results_for(predictor, [text], options))


def sample_rows(examples: Examples, count: int) -> list[int]:
    """A fixed random sample. A text of one token has nothing to rank, and is passed over."""
    rows = []
    for row in np.random.default_rng(0).permutation(len(examples.texts)).tolist():
        if len(tokenize(examples.texts[row]).texts) > 1:
            rows.append(row)
            if len(rows) == count:
                break
    if not rows:
        raise AttnserveError("Explanations can be measured only on texts of two or more tokens.")
    return rows


def faithfulness(
    predictor: Predictor, examples: Examples, rows: Sequence[int], reporter: Reporter, head: int = 0
) -> Faithfulness:
    labels, random = predictor.card.heads[head].labels, np.random.default_rng(0)
    measured: dict[str, dict[str, list[float]]] = {}
    marked_texts, contributions, effects, peaks = 0, [], [], []
    for done, row in enumerate(rows, 1):
        text = _as_read(predictor, examples.texts[row])
        truth = next(iter(names_in(examples.labels[row])), "")
        if len((tokens := predictor.tokenize(text)).texts) < 2:
            tokens = predictor.tokenize(text := examples.texts[row])
        rankings = _rankings(predicted := explained(predictor, text, head), random)
        figures = {method: erasure_scores(predicted, r) for method, r in rankings.items()}
        contributions.append(rankings["contribution"])
        effects.append(rankings["leave_one_out"])
        peaks.append(float(rankings["attention"].max() / rankings["attention"].mean()))
        marked = marked_tokens(tokens, examples.rationales.get(row, []))
        if marked.any() and truth in labels:
            # People marked the evidence for the true label, whatever the model predicted.
            marked_texts += 1
            for method, ranking in _rankings(
                explained(predictor, text, head, truth), random
            ).items():
                figures[method]["auprc"] = average_precision(marked, ranking)
        for method in figures:
            for name, value in figures[method].items():
                measured.setdefault(method, {}).setdefault(name, []).append(value)
        reporter.progress("Testing explanations", done, len(rows))
    means = {m: {name: fmean(v) for name, v in measured[m].items()} for m in measured}
    shown, effect = np.concatenate(contributions), np.concatenate(effects)
    sides = sign_agreement(shown, effect), sign_agreement(-shown, -effect)
    return Faithfulness(len(rows), marked_texts, means, *sides, median(peaks))


def _as_read(predictor: Predictor, text: str) -> str:
    """All else is blank, so that taking words out cannot change what is read."""
    [result] = classify(predictor, [text], Options(explain=False))
    return blanked(
        without_tags(text, predictor.card.rules),
        [(span["start"], span["end"]) for span in result.get("unread", ())],
    )


def sign_agreement(contributions: Floats, effects: Floats) -> SignAgreement:
    """Of the tokens with a significant positive effect."""
    agrees = contributions[effects > SIGNIFICANT_EFFECT] > 0
    return SignAgreement(len(agrees), float(agrees.mean()) if len(agrees) else None)


def _rankings(found: Explained, random: np.random.Generator) -> dict[str, Floats]:
    predictor, tokens = found.results.predictor, found.results.tokens
    assert tokens
    whole = predictor.tokenize(found.text)
    left_out = finish(leave_one_out(predictor, whole, found.results.asked, found.log_score))
    return {
        "random": random.random(len(tokens.texts)),
        "attention": tokens.attention,
        "contribution": tokens.contributions,
        "leave_one_out": found.scores([found.text]) - np.exp(left_out),
    }


def erasure_scores(found: Explained, ranking: Floats) -> dict[str, float]:
    """The fall in the label's probability without the top tokens, and with only them."""
    text, order = found.text, np.argsort(-ranking, kind="stable").tolist()
    tokens = found.results.predictor.tokenize(text)
    sizes = [min(max(1, round(share * len(order))), len(order) - 1) for share in _SHARES]
    texts = [text]
    texts += [erased(text, tokens, order[:size]) for size in sizes]
    texts += [erased(text, tokens, order[size:]) for size in sizes]
    probabilities = found.scores(texts)
    drops = probabilities[0] - probabilities[1:]
    return {
        "comprehensiveness": float(drops[: len(sizes)].mean()),
        "sufficiency": float(drops[len(sizes) :].mean()),
    }


def erased(text: str, tokens: Tokens, indices: Iterable[int]) -> str:
    """The text with a space in place of each of these tokens."""
    parts, end = [], 0
    for start, stop in tokens.spans[sorted(indices)].tolist():
        parts.append(text[end:start])
        end = stop
    return " ".join([*parts, text[end:]])


def marked_tokens(tokens: Tokens, rationales: Any) -> np.typing.NDArray[np.bool_]:
    """Which tokens overlap one of the [start, end) spans."""
    starts, ends = tokens.spans.T
    marked = np.zeros(len(starts), bool)
    try:
        for start, end in json.loads(rationales) if isinstance(rationales, str) else rationales:
            marked |= (starts < int(end)) & (ends > int(start))
    except (ValueError, TypeError, OverflowError):
        raise AttnserveError(
            f"The column 'rationales' must hold lists of [start, end] character spans, not "
            f"{quoted(rationales)}."
        ) from None
    return marked


def average_precision(marked: np.typing.NDArray[np.bool_], ranking: Floats) -> float:
    """The area under the precision-recall curve. Tied tokens count as ranked together."""
    everyone, hits = np.sort(-ranking), np.sort(-ranking[marked])
    precision = hits.searchsorted(hits, "right") / everyone.searchsorted(hits, "right")
    return float(precision.mean())
