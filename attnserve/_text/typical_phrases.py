"""The phrases by which a group of texts can be named."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from attnserve._text.stock_words import FUNCTION_WORDS
from attnserve._text.tokenizer import is_unspaced, token_keys

_MAX_TOKENS, _MAX_PHRASES, _CANDIDATES = 80, 3, 50


def _phrases_in(text: str) -> set[str]:
    keys = token_keys(text.lstrip()[: 20 * _MAX_TOKENS])[:_MAX_TOKENS]
    runs = (
        keys[start : start + size] for size in (1, 2, 3) for start in range(len(keys) - size + 1)
    )
    worded = (run for run in runs if all(key[0].isalpha() for key in run))
    telling = (run for run in worded if FUNCTION_WORDS.isdisjoint((run[0], run[-1])))
    return {("" if is_unspaced(run[0]) else " ").join(run) for run in telling}


def typical_phrases(texts: list[str], groups: Sequence[Collection[int]]) -> list[list[str]]:
    """For each group of these texts: those that many of its own have, and few others."""
    each = [Counter(x for row in group for x in _phrases_in(texts[row])) for group in groups]
    repeated = {phrase for own in each for phrase, count in own.items() if count > 1}
    overall = Counter(x for text in texts * bool(repeated) for x in _phrases_in(text) & repeated)
    found = []
    for own, group in zip(each, groups, strict=True):
        shares = {phrase: own[phrase] / len(group) for phrase in sorted(own.keys() & repeated)}
        typical = {
            phrase: share * math.log(share * len(texts) / overall[phrase]) * len(phrase) ** 0.5
            for phrase, share in shares.items()
            if own[phrase] > 1
        }
        kept: list[str] = []
        for phrase in sorted(typical, key=typical.__getitem__, reverse=True)[:_CANDIDATES]:
            is_new = not any(
                set(phrase.split()) & set(x.split()) or phrase in x or x in phrase for x in kept
            )
            if is_new and typical[phrase] > 0:
                kept.append(phrase)
        found.append(kept[:_MAX_PHRASES])
    return found
