"""Leave-one-out: the model's answer to a text without each of its tokens in turn.

All these texts have n - 1 tokens, and so the same window spans. Windows left of the missing token
are as in the text, and those right of it are shifted by one. Running both sets once leaves one new
window for each token: the exact answers, at a cost that is linear in n.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice

import numpy as np

from attnserve._classify.work import Inference, Work
from attnserve._runtime.predictor import Floats, Predictor, WindowOutput
from attnserve._text.tokenizer import Tokens
from attnserve._text.windows import Window, window_spans


def leave_one_out(
    predictor: Predictor, tokens: Tokens, head: int, log_scores: Callable[[Floats], Floats]
) -> Work[Floats]:
    """[tokens, …]: what `log_scores` keeps of this head's logits."""
    builder, texts, run = predictor.builder, tokens.texts, partial(_run, predictor, head)
    if len(texts) == 1:  # a text is never emptied: its only token gives way to an unknown one
        _, logits = yield from run([builder.window(Tokens([""], tokens.spans))])
        return log_scores(logits)

    plain = yield from run(builder.windows(tokens.part(0, len(texts) - 1)))
    shifted = yield from run(builder.windows(tokens.part(1, len(texts))))
    found = []
    for place, (start, end) in enumerate(window_spans(len(texts) - 1, predictor.window)):
        weights, logits = (
            np.concatenate([left[:place], right[place + 1 :]])
            for left, right in zip(plain, shifted, strict=True)
        )
        longer, before = tokens.part(start, end + 1), texts[start - 1] if start else None
        # Leaving out the one token more belongs to the next window, if there is one.
        gaps = range(end - start + (end == len(texts) - 1))
        own_weights, own_logits = yield from run(
            builder.window(longer.without(gap), before, start) for gap in gaps
        )
        top = np.concatenate([weights, own_weights]).max(0)
        claims, own_claims = np.exp(weights - top), np.exp(own_weights - top)
        joined = ((claims * logits).sum(0) + own_claims * own_logits) / (claims.sum(0) + own_claims)
        found.append(log_scores(joined))
    return np.concatenate(found)


def _run(predictor: Predictor, head: int, windows: Iterable[Window]) -> Work[tuple[Floats, Floats]]:
    """Weights and logits, both [windows, classes]. A batch at a time, so others get turns."""
    rows: list[Floats] = []
    remaining, own = iter(windows), predictor.card.columns[head]
    attentions = np.array(predictor.attention_of[own])
    for first in remaining:
        batch = [first, *islice(remaining, max(0, predictor.batching.tokens // first.length - 1))]
        rows.append(np.empty((len(batch), 2, len(attentions))))

        def take(index: int, output: WindowOutput) -> None:
            rows[-1][index, 0], rows[-1][index, 1] = output.weights[attentions], output.logits[own]

        yield Inference(predictor, batch, take)
    joined = np.concatenate(rows)
    return joined[:, 0], joined[:, 1]
