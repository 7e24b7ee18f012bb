"""The phrases that speak most for each class, in which a model's shortcuts show."""

from collections import defaultdict
from functools import partial

import numpy as np

from attnserve._model import Model

MAX_TEXTS = 3000
_PHRASES_A_CLASS = 12


def class_phrases(
    model: Model, question: str | None, texts: list[str]
) -> dict[str, list[tuple[str, float]]]:
    """For each label, its strongest phrases with their leads, the best first."""
    totals: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for row in np.random.default_rng(0).permutation(len(texts))[:MAX_TEXTS]:
        best = (explain := partial(model.explain, texts[row], top_k=1, question=question))()
        for label in filter(None, [best.label] if best.labels is None else best.labels):
            result = best if label == best.label else explain(target=label)
            for phrase in result.phrases_for:
                totals[phrase.text.casefold()[:60]][label] += phrase.contribution
    # A phrase counts by its lead over the next class. A full stop, which echoes whatever stands
    # before it, would otherwise head every list.
    leads: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)
    for text, by_label in totals.items():
        first, second, *_ = *sorted(by_label.values(), reverse=True), 0
        if first > second and (len(by_label) == 1 or any(map(str.isalnum, text))):
            leads[max(by_label, key=by_label.__getitem__)].append((text, first - second))
    return {
        label: sorted(phrases, key=lambda phrase: -phrase[1])[:_PHRASES_A_CLASS]
        for label, phrases in leads.items()
    }
