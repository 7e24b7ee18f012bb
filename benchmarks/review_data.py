"""The files that the English built-ins learn from, and those that choose their temperature."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from attnserve._data.examples import Examples
from attnserve._text.tokenizer import key_of, tokenize
from benchmarks import common

_HELD_OUT_REVIEWS = 600
# These only choose which passages the teacher is asked about. It alone says what they mean.
_NEGATIONS = {"not", "no", "never", "nothing", "hardly", "cannot", "neither", "nor", "without"}
_CONTRASTS = {"but", "yet", "although", "though", "however", "despite"}
_SENTENCE_ENDS, _CLAUSE_ENDS = set(".!?"), set(',;:()"-')
_WORDS_BEFORE, _WORDS_AFTER, _LONGEST_CONTRAST = 4, 4, 16
_MIN_LOG_ODDS, _STRONG_LOG_ODDS, _SWAPS = 0.6, 0.9, 3


class Files(NamedTuple):
    train: Path
    dev: Path
    unlabelled: Path


def write_files(data: Path, folder: Path) -> Files:
    reviews, dev = common.read_split(data, "imdb", "train"), common.read_split(data, "sst2", "dev")
    rows = list(zip(reviews.texts, reviews.labels, strict=True))
    random.Random(0).shuffle(rows)
    held_out, rows = rows[:_HELD_OUT_REVIEWS], rows[_HELD_OUT_REVIEWS:]
    phrases = common.read_split(data, "sst2", "phrases")
    polar = [row for row in zip(phrases.texts, phrases.labels, strict=True) if row[1] != "neutral"]
    passages = _passages(Examples(*map(list, zip(*rows, strict=True))))
    held_out += zip(dev.texts, dev.labels, strict=True)
    return Files(
        common.write_rows(folder / "train.jsonl", *zip(*rows, *polar, strict=True)),
        common.write_rows(folder / "dev.jsonl", *zip(*held_out, strict=True)),
        common.write_rows(folder / "passages.jsonl", passages, [""] * len(passages)),
    )


def _passages(reviews: Examples) -> list[str]:
    """Where a review denies or qualifies a word of opinion, which is what whole reviews hide.

    Reviewers deny praise far more often than complaints. So each denial also comes with its word
    swapped for one of the other side, as in Tang et al. (2019) with parts of speech.
    """
    tokens = list(map(tokenize, reviews.texts))
    keys = [list(map(key_of, texts)) for texts, _ in tokens]
    opinions, found, chance = _opinion_words(keys, reviews.labels), {}, random.Random(0)
    followers = _followers(keys, opinions)
    for text, words, (_, spans) in zip(reviews.texts, keys, tokens, strict=True):
        for start, end in (*_denials(words, opinions), *_contrasts(words, opinions)):
            found.setdefault(tuple(words[start:end]), text[spans[start, 0] : spans[end - 1, 1]])
        for start, end in _denials(words, opinions, reach=2):
            last = max(place for place in range(start, end) if words[place] in opinions)
            if others := followers.get((words[last - 1], opinions[words[last]] < 0)):
                for other in chance.choices(list(others), list(others.values()), k=_SWAPS):
                    swapped = text[spans[start, 0] : spans[last, 0]] + other
                    found.setdefault((*words[start:last], other), swapped)
    return list(found.values())


def _opinion_words(keys: list[list[str]], labels: list[str]) -> dict[str, float]:
    """Each with its log-odds between the two classes."""
    seen = {label: Counter() for label in labels}
    for words, label in zip(keys, labels, strict=True):
        seen[label].update(set(words))
    one, other = seen.values()
    odds = {word: math.log((one[word] + 10) / (other[word] + 10)) for word in one | other}
    return {w: lead for w, lead in odds.items() if w.isalpha() and abs(lead) >= _MIN_LOG_ODDS}


def _followers(keys: list[list[str]], opinions: dict[str, float]) -> dict[tuple, dict[str, float]]:
    """For a word and a side, the strong words that came after it, with weights to draw them by."""
    strong = {word for word, odds in opinions.items() if abs(odds) >= _STRONG_LOG_ODDS}
    pairs = Counter(pair for words in keys for pair in pairwise(words) if pair[1] in strong)
    found = defaultdict(dict)
    for (before, word), count in sorted(pairs.items()):
        found[before, opinions[word] > 0][word] = count**0.75
    return found


def _parts(words: list[str], ends: set[str]) -> Iterator[tuple[int, int]]:
    start = 0
    for place, word in enumerate([*words, "."]):
        if word in ends:
            yield start, place
            start = place + 1


def _denials(
    words: list[str], opinions: dict[str, float], reach: int = _WORDS_AFTER
) -> Iterator[tuple[int, int]]:
    for start, end in _parts(words, _SENTENCE_ENDS | _CLAUSE_ENDS):
        for place in range(start, end):
            if words[place] in _NEGATIONS or words[place].endswith("n't"):
                stop = min(end, place + 1 + reach)
                if opinions.keys() & words[place + 1 : stop]:
                    yield max(start, place - _WORDS_BEFORE), stop


def _contrasts(words: list[str], opinions: dict[str, float]) -> Iterator[tuple[int, int]]:
    for start, end in _parts(words, _SENTENCE_ENDS):
        is_contrast = end - start <= _LONGEST_CONTRAST and _CONTRASTS & set(words[start + 1 : end])
        if is_contrast and opinions.keys() & words[start:end]:
            yield start, end
