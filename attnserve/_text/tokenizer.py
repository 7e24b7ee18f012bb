"""Text to tokens, for training and serving alike.

A token always stands for a slice of the text as it was sent. Normalising only makes its key.
"""

import re
import unicodedata
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import accumulate, compress, islice
from typing import NamedTuple, TypeVar

import numpy as np
import regex
from numpy.typing import NDArray

from attnserve._text.markup import Shifts, unescaped, without_line_break_tags, without_markup
from attnserve._text.plain_words import Mask, plain_edges
from attnserve._text.quotes import Thread

# Stored in each model file. Rules that would split or key a text differently need a new number.
# The first know only HTML's line breaks. The second pass over all markup, and read entities.
# The third look for earlier messages that a text quotes.
FIRST_RULES, _QUOTE_RULES, NEWEST_RULES = 1, 3, 3
TOKENIZER_SETTINGS = {
    rules: {"rules": rules, "normalisation": "NFKC, case-folded", "long_number_digits": 5}
    for rules in range(FIRST_RULES, NEWEST_RULES + 1)
}

URL, EMAIL, NUMBER = PLACEHOLDERS = ("<url>", "<email>", "<number>")

_UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Tibetan}\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}\p{Tai_Viet}\p{Javanese}\p{Balinese}"
    r"\u30fc\uff70]"
)
_INVISIBLE = r"[\s\p{Z}\p{Cc}\p{Cf}\p{Cs}\p{Default_Ignorable_Code_Point}]"
_MARK = r"[\p{M}\p{Grapheme_Extend}\p{Emoji_Modifier}\u0e33\u0eb3]"
_LETTER = rf"[[\p{{L}}\p{{Nd}}]--{_UNSPACED}--{_INVISIBLE}]"
# Apostrophes, joiners and the soft hyphen hold a word together only between letters.
_JOINER = r"['\u2019\uff07\u200c\u200d\u2060\xad]"
_WORD = rf"{_LETTER}[{_LETTER}\p{{M}}]*+(?:(?:\u2060++|{_JOINER})[{_LETTER}\p{{M}}]++)*+"
_URL = r"(?:[Hh][Tt][Tt][Pp][Ss]?://|[Ww]{3}\.)[[!-~]--[<>\"]]*[A-Za-z0-9/=]"
# Bounded repeats keep the search linear in texts such as "a.a.a.a…".
_EMAIL = (
    rf"{_LETTER}[{_LETTER}\p{{M}}._%+\-]{{0,63}}+@[{_LETTER}\p{{M}}\-]{{1,63}}+"
    rf"(?:\.[{_LETTER}\p{{M}}\-]{{1,63}}+){{1,8}}"
)
_GROUPED_DIGITS = r"\d++(?:[.,\-]\d++)++"
_FLAG = r"\p{Regional_Indicator}{2}"
_CHARACTER = rf"[^{_INVISIBLE}]{_MARK}*+(?:\u200d\p{{Extended_Pictographic}}{_MARK}*+)*+"


def _compile(*alternatives: str) -> regex.Pattern[str]:
    return regex.compile(f"({'|'.join(alternatives)})", regex.VERSION1)


_PLAIN = (_GROUPED_DIGITS, _WORD, _FLAG, _CHARACTER)
_TOKEN = _compile(_URL, _EMAIL, *_PLAIN)
# Looking for an e-mail address reads every word twice, and most texts have no "@".
_TOKEN_WITHOUT_EMAIL = _compile(_URL, *_PLAIN)
_IS_URL, _IS_EMAIL, _IS_UNSPACED, _IGNORED = map(_compile, (_URL, _EMAIL, _UNSPACED, _INVISIBLE))
_VISIBLE = _compile(f"[^{_INVISIBLE}]")
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013", "'''\"\"--")
_POINTS = re.compile("[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u0652\u0670]")
_LONGEST_KEY = 48
# No token reaches across a space, or into a Chinese character, a kana or a Thai consonant.
_SAFE_CUT = re.compile(r"[\s\u4e00-\u9fff\u3041-\u3096\u30a1-\u30fa\u0e01-\u0e2e]")
_SLICE_CHARACTERS = 8192
_ARRAYS_FROM = 200  # ASCII characters. On fewer, calls to NumPy cost more than they save.

_T = TypeVar("_T")

Spans = NDArray[np.int64]  # [tokens, 2] each one's start and end


class Tokens(NamedTuple):
    texts: list[str]
    spans: Spans

    def part(self, start: int, end: int) -> "Tokens":
        return Tokens(self.texts[start:end], self.spans[start:end])

    def where(self, kept: Mask) -> "Tokens":
        return Tokens(list(compress(self.texts, kept)), self.spans[kept])

    def without(self, place: int) -> "Tokens":
        return Tokens(self.texts[:place] + self.texts[place + 1 :], np.delete(self.spans, place, 0))


def pointed_key(token: str) -> str:
    """As vocabularies of the first two rules hold it."""
    if not _IS_URL.match(token):  # the only token of the first rules that can hold an entity
        token = unescaped(token)
    # Cut first: normalising a long run of combining marks takes quadratic time.
    token = token[: 8 * _LONGEST_KEY]
    if _IS_URL.match(token):
        return URL
    if _IS_EMAIL.match(token):
        return EMAIL
    key = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", token).casefold())
    if sum(map(str.isdigit, key)) >= 5:
        return NUMBER
    return (_IGNORED.sub("", key) or key).translate(_PLAIN_PUNCTUATION)[:_LONGEST_KEY]


class Cache(dict[str, _T]):
    """A dict, not `lru_cache`, so that a hit costs one look-up and long strings are not kept."""

    def __init__(self, compute: Callable[[str], _T]) -> None:
        self._compute = compute

    def __missing__(self, text: str) -> _T:
        value = self._compute(text)
        if len(text) <= 24:
            if len(self) >= 100_000:
                self.clear()
            self[text] = value
        return value


def _may_have_tags(text: str) -> bool:
    return "<" in text or "&lt;" in text


def _without_tags(text: str, rules: int) -> Generator[None, None, str]:
    if rules == FIRST_RULES or not _may_have_tags(text):
        return without_line_break_tags(text)
    return (yield from without_markup(text))


def _finished(steps: Generator[None, None, str]) -> str:
    try:
        while True:
            next(steps)
    except StopIteration as stop:
        return str(stop.value)


def unpointed(text: str) -> str:
    """Without the vowel marks of Arabic and Hebrew, and the tatweel, which writers may omit."""
    return text if text.isascii() else _POINTS.sub("", text) or text


def _unpointed_key(token: str) -> str:
    return unpointed(pointed_key(token))


key_of = Cache(_unpointed_key).__getitem__


def _spans_by_rules(text: str) -> Spans:
    # Gaps and tokens in turn. Adding up their lengths is cheaper than a match object for each.
    parts = (_TOKEN if "@" in text else _TOKEN_WITHOUT_EMAIL).split(text)
    return np.fromiter(accumulate(map(len, parts)), np.int64, len(parts) - 1).reshape(-1, 2)


def _spans(text: str) -> Spans:
    if len(text.encode("ascii", "ignore")) < _ARRAYS_FROM:
        return _spans_by_rules(text)
    codes = np.frombuffer(f" {text} ".encode("utf-32-le", "surrogatepass"), "<u4")
    starts, ends, left_over = plain_edges(codes)
    places = np.flatnonzero(left_over)
    rest = codes[1:][places].tobytes().decode("utf-32-le", "surrogatepass")
    found = places[_spans_by_rules(rest)]
    starts[found[:, 0]] = ends[found[:, 1]] = True
    return np.column_stack([np.flatnonzero(starts), np.flatnonzero(ends)])


def _spans_in_steps(text: str) -> Iterator[Spans]:
    if len(text) <= 2 * _SLICE_CHARACTERS:
        yield _spans(text)
        return
    yield np.empty((0, 2), np.int64)
    found = _TOKEN.finditer(text)  # of a text with nowhere to cut it
    for first in found:
        yield np.array([x.span() for x in (first, *islice(found, _SLICE_CHARACTERS // 4))])


def _slices(text: str, rules: int) -> Iterator[Tokens]:
    """Of a text that has lost its tags."""
    start = 0
    while start <= len(text):
        cut = _SAFE_CUT.search(text, start + _SLICE_CHARACTERS)
        part = text[start : cut.start() if cut else None]
        plain = part if rules == FIRST_RULES else unescaped(part)
        shifts = None if len(plain) == len(part) else Shifts.of(part)
        for found in _spans_in_steps(plain):
            spans = (shifts.as_sent(found) if shifts else found) + start
            yield Tokens([text[a:b] for a, b in zip(*spans.T.tolist(), strict=True)], spans)
        start = cut.start() if cut else len(text) + 1


def without_tags(text: str, rules: int = NEWEST_RULES) -> str:
    """They are blank, so that every offset still fits the text."""
    return _finished(_without_tags(text, rules))


def thread_in(text: str) -> Thread | None:
    return Thread.found_in(without_tags(text))


def plain_text(text: str) -> str:
    """For a model that knows nothing of HTML."""
    return " ".join(unescaped(without_tags(text)).split())


def tokenize(text: str, rules: int = NEWEST_RULES) -> Tokens:
    """All of them, quoted or not."""
    texts, spans = zip(*_slices(without_tags(text, rules), rules), strict=True)
    return Tokens([token for part in texts for token in part], np.concatenate(spans))


class Tokenized(NamedTuple):
    tokens: Tokens  # of all texts, end to end
    bounds: list[int]  # text i has those from bounds[i] to the next
    threads: dict[int, Thread]  # by text
    as_sent: list[str]  # each token, with any tag that stands inside it


def tokenize_all(
    texts: Sequence[str],
    check_count: Callable[[int], None],
    rules: int = NEWEST_RULES,
    find_threads: bool = True,
) -> Generator[None, None, Tokenized]:
    """Many texts as one, with a pause and a `check_count` of the tokens after each slice."""
    offsets = [0, *accumulate(len(text) + 1 for text in texts)]
    bare, tokens, parts, threads = list(texts), list[str](), [], dict[int, Thread]()
    for index, text in enumerate(texts):  # one by one, since none may reach into the next
        if _may_have_tags(text):
            bare[index] = yield from _without_tags(text, rules)
            yield
        if find_threads and rules >= _QUOTE_RULES:
            threads |= {index: thread} if (thread := Thread.found_in(bare[index])) else {}
            yield
    sent, joined = "\n".join(texts), "\n".join(bare)
    as_sent = tokens if sent == joined else list[str]()
    for part in _slices(joined, rules):
        tokens += part.texts
        parts.append(part.spans)
        if as_sent is not tokens:
            as_sent += [sent[start:end] for start, end in part.spans.tolist()]
        check_count(len(tokens))
        yield
    spans = np.concatenate(parts)
    bounds = spans[:, 0].searchsorted(offsets)
    spans -= np.repeat(offsets[:-1], bounds[1:] - bounds[:-1])[:, None]
    return Tokenized(Tokens(tokens, spans), bounds.tolist(), threads, as_sent)


def token_keys(text: str) -> list[str]:
    parts = _slices(without_tags(text), NEWEST_RULES)
    return [key_of(token) for part in parts for token in part.texts]


def is_unspaced(token: str) -> bool:
    """Whether this is a character of a script that puts no spaces between its words."""
    return _IS_UNSPACED.match(token) is not None


def is_blank(text: str, rules: int = NEWEST_RULES) -> bool:
    text = without_tags(text, rules)
    return _VISIBLE.search(text if rules == FIRST_RULES else unescaped(text)) is None


def is_invisible(text: str) -> bool:
    return _VISIBLE.search(text) is None
