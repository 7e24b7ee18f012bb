"""From tokens to the phrases that a person would point at."""

from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.results import Reply
from attnserve._classify.work import Work, finish
from attnserve._runtime.predictor import Predictor
from attnserve._text.tokenizer import Tokens, is_unspaced, key_of

PhraseDict = dict[str, Any]

# These only echo the words around them, and tell a reader nothing.
_PAUSES = set(",.;:。、")
_MAX_WORDS = 4
_MAX_CHARACTERS_IN_A_WORD = 4
# A neighbour joins a phrase if it has this share of the evidence of the phrase's strongest word.
_JOINS_FROM = 0.3
# A phrase with less than this share of the strongest one's evidence is noise.
_SHOWN_FROM = 0.02
# So is one of function words alone, unless one has this share of the strongest word's evidence.
_FUNCTION_WORD_SHOWN_FROM = 0.5
# The NPMI, in tenths, that makes two characters a word; and that makes a word longer still.
_PAIR_NPMI, _LONG_WORD_NPMI = 2, 5


class _Word(NamedTuple):
    first: int  # token indices
    last: int
    evidence: float


def top_phrases(
    text: str, result: Reply, predictor: Predictor, count: int
) -> Work[tuple[list[PhraseDict], list[PhraseDict]]]:
    """Up to `count` phrases for the result's target, and as many against. None overlap."""
    found = result["tokens"]
    keys, words = [key_of(token["text"]) for token in found], []
    spans = np.array([(token["start"], token["end"]) for token in found])
    npmi = predictor.builder.npmi(Tokens([token["text"] for token in found], spans))
    for first, last in (yield from _word_spans(found, npmi)):
        evidence = sum(token["contribution"] for token in found[first : last + 1])
        words.append(_Word(first, last, evidence))
        yield None

    def touches(left: _Word, right: _Word) -> bool:
        """A phrase stops at punctuation and at the end of a line."""
        gap = text[found[left.last]["end"] : found[right.first]["start"]]
        ends = keys[left.last][:1], keys[right.first][:1]
        return all(map(str.isalnum, ends)) and not set(gap) & set("\r\n<")

    strongest = max(abs(word.evidence) for word in words)

    def starts_a_phrase(word: _Word) -> bool:
        key = keys[word.first]
        says_little = word.first == word.last and key in predictor.function_words
        least = _FUNCTION_WORD_SHOWN_FROM * strongest if says_little else 0
        return key not in _PAUSES and abs(word.evidence) > least

    phrases, taken = [], [False] * len(words)
    for seed in sorted(range(len(words)), key=lambda index: -abs(words[index].evidence)):
        if taken[seed] or not starts_a_phrase(words[seed]):
            continue
        yield None
        low = high = seed
        taken[seed] = True
        while high - low + 1 < _MAX_WORDS:
            shares = {
                side: words[side].evidence / words[seed].evidence
                for side, left in ((low - 1, low - 1), (high + 1, high))
                if 0 <= side < len(words) and not taken[side] and touches(*words[left : left + 2])
            }
            side = max(shares, key=shares.__getitem__, default=None)
            if side is None or shares[side] < _JOINS_FROM:
                break
            low, high, taken[side] = min(low, side), max(high, side), True
        start, end = found[words[low].first]["start"], found[words[high].last]["end"]
        evidence = sum(word.evidence for word in words[low : high + 1])
        phrases.append(
            {"text": text[start:end], "start": start, "end": end, "contribution": evidence}
        )

    phrases.sort(key=lambda phrase: -abs(phrase["contribution"]))
    floor = _SHOWN_FROM * abs(phrases[0]["contribution"]) if phrases else 0
    return (
        [phrase for phrase in phrases if phrase["contribution"] > floor][:count],
        [phrase for phrase in phrases if phrase["contribution"] < -floor][:count],
    )


def evidence_line(text: str, result: Reply, predictor: Predictor, count: int) -> str:
    """The strongest phrases for the result's target, as one cell of a table."""
    phrases, _ = finish(top_phrases(text, result, predictor, count))
    return "; ".join(f"{phrase['text']} ({phrase['contribution']:+.2f})" for phrase in phrases)


def _word_spans(tokens: list[dict[str, Any]], npmi: list[int]) -> Work[list[tuple[int, int]]]:
    """Each word's first and last token. Unspaced characters are joined, highest NPMI first."""
    texts, starts, ends = ([token[key] for token in tokens] for key in ("text", "start", "end"))
    unspaced = list(map(is_unspaced, texts))
    yield None
    joints = [
        index
        for index in range(len(texts) - 1)
        if unspaced[index] and unspaced[index + 1] and ends[index] == starts[index + 1]
    ]
    joints.sort(key=lambda index: -npmi[index])
    other_end = list(range(len(texts)))  # right at both ends of each word

    def join(index: int) -> None:
        first, last = other_end[index], other_end[index + 1]
        other_end[first], other_end[last] = last, first

    left_over = []
    for index in joints:
        size = other_end[index + 1] - other_end[index] + 1
        needed = _PAIR_NPMI if size == 2 else _LONG_WORD_NPMI
        if size <= _MAX_CHARACTERS_IN_A_WORD and npmi[index] >= needed:
            join(index)
        else:
            left_over.append(index)
        yield None
    # A character that is still alone says little, so it goes with its likelier neighbour.
    for index in left_over:
        if other_end[index] == index or other_end[index + 1] == index + 1:
            size = other_end[index + 1] - other_end[index] + 1
            if size <= _MAX_CHARACTERS_IN_A_WORD:
                join(index)

    spans, first = [], 0
    while first < len(texts):
        spans.append((first, other_end[first]))
        first = other_end[first] + 1
    return spans
