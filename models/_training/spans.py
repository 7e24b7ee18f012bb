"""Short spans cut from texts, from which a student learns what a word or a phrase means alone."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from attnserve._text.markup import plain_text
from attnserve._text.tokenizer import is_blank, key_of, tokenize
from attnserve.models._training.corpus import Indices

_LONGEST = 12  # tokens
_CLAUSE_ENDS = frozenset(".,;:!?()。、…")
# Labelling them is most of a teacher's work.
_SPANS_A_TEXT, _FEWEST, _MOST = 3, 4_000, 30_000


def cut_spans(texts: Sequence[str], lengths: Indices, seed: int) -> dict[str, int]:
    """Distinct spans, each with the text that it is from. A longer text gives more of them."""
    random = np.random.default_rng(seed)
    wanted = int(np.clip(_SPANS_A_TEXT * len(texts), _FEWEST, _MOST))
    draws = Counter(random.choice(len(texts), wanted, p=lengths / lengths.sum()).tolist())
    spans: dict[str, int] = {}
    for source, count in sorted(draws.items()):
        for span in _spans_of(texts[source], count, random):
            if not is_blank(span):
                spans.setdefault(span, source)
    return spans


def _spans_of(text: str, count: int, random: np.random.Generator) -> Iterator[str]:
    """Half are whole clauses, where the text has short ones. The others start anywhere."""
    words, places = tokenize(text)
    ends = [place + 1 for place, word in enumerate(words) if key_of(word) in _CLAUSE_ENDS]
    clauses = [
        (start, end - int(random.random() < 0.5))  # people often leave the full stop out
        for start, end in pairwise([0, *ends])
        if 3 <= end - start <= _LONGEST
    ]
    chosen = [clauses[index] for index in random.permutation(len(clauses))[: count // 2]]
    for size in random.integers(1, min(_LONGEST, len(words)) + 1, count - len(chosen)):
        start = int(random.integers(len(words) - size + 1))
        chosen.append((start, start + size))
    return (plain_text(text[places[start, 0] : places[end - 1, 1]]) for start, end in chosen)
