"""Text to tokens, for training and serving alike.

A token is always a slice of the text as it was sent. Normalising only makes its look-up key.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
import regex
from numpy.typing import NDArray

from attnserve._text.plain_ascii import split_plain

# Stored in each model file. Rules that would split or key a text differently need a new number.
TOKENIZER_SETTINGS = {"rules": 1, "normalisation": "NFKC, case-folded", "long_number_digits": 5}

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
_WORD = rf"{_LETTER}[{_LETTER}\p{{M}}]*+(?:{_JOINER}[{_LETTER}\p{{M}}]++)*+"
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
# The same rules where there is only ASCII, for the standard engine, which is far faster. Its first
# line is a shortcut for plain words, punctuation and spaces. No group is possessive, since
# before Python 3.11.5 this engine gets those wrong.
_ASCII_TOKEN = re.compile(
    r"([A-Za-z]++(?![0-9':.])|[!-/:-@]|(?=[!-~])"
    r"(?:(?:[Hh][Tt][Tt][Pp][Ss]?://|[Ww]{3}\.)[!#-;=?-~]*[A-Za-z0-9/=]|[0-9]++(?:[.,-][0-9]++)+"
    r"|[A-Za-z0-9]++(?:'[A-Za-z0-9]++)*|[!-~]))"
)
_LINE_BREAK_TAG = re.compile(r"<(?:/?[Bb][Rr]\s{0,2}/?|/?[Pp])>")
_IS_URL, _IS_EMAIL, _IS_UNSPACED, _IGNORED = map(_compile, (_URL, _EMAIL, _UNSPACED, _INVISIBLE))
_PLAIN_PUNCTUATION = str.maketrans("\u2018\u2019\u02bc\u201c\u201d\u2010\u2013", "'''\"\"--")
_LONGEST_KEY = 48
# No token reaches across a space, or into a Chinese character, a kana or a Thai consonant.
_SAFE_CUT = re.compile(r"[\s\u4e00-\u9fff\u3041-\u3096\u30a1-\u30fa\u0e01-\u0e2e]")
# Other text is cut finer, so that one curly quote does not slow down a whole English page.
_ASCII_SLICE, _OTHER_SLICE = 4096, 128
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PLAIN_FROM = 300  # characters. On fewer, calls to NumPy cost more than they save.

_T = TypeVar("_T")

Spans = NDArray[np.int64]  # [tokens, 2] each one's start and end


class Tokens(NamedTuple):
    texts: list[str]
    spans: Spans


def _key(token: str) -> str:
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


def _pattern_for(text: str) -> regex.Pattern[str] | re.Pattern[str]:
    return _TOKEN if "@" in text else _ASCII_TOKEN if text.isascii() else _TOKEN_WITHOUT_EMAIL


def _without_tags(text: str) -> str:
    """HTML's line breaks become as many spaces, which keeps every offset."""
    return _LINE_BREAK_TAG.sub(lambda tag: " " * len(tag[0]), text) if "<" in text else text


key_of = Cache(_key).__getitem__


def _slice_size(text: str, start: int) -> int:
    """A long run of ASCII ends a word or two before other characters, if it can."""
    other = None if text.isascii() else _NOT_ASCII.search(text, start, start + _ASCII_SLICE)
    return max(_OTHER_SLICE, other.start() - start - 24) if other else _ASCII_SLICE


def slices_of(text: str) -> Iterator[tuple[int, str]]:
    """Parts of a long text, with their offsets, which give the same tokens as the whole."""
    text, start = _without_tags(text), 0
    while cut := _SAFE_CUT.search(text, start + _slice_size(text, start)):
        yield start, text[start : cut.start()]
        start = cut.start()
    yield start, text[start:]


def _split_plain(text: str) -> tuple[list[str], Spans] | None:
    return split_plain(text) if len(text) >= _PLAIN_FROM and text.isascii() else None


def tokenize(text: str, offset: int = 0) -> Tokens:
    text = _without_tags(text)
    if plain := _split_plain(text):
        texts, spans = plain
    else:
        # Gaps and tokens in turn. Adding up their lengths is cheaper than a match object for each.
        parts = _pattern_for(text).split(text)
        sizes = np.fromiter(map(len, parts), np.int64, len(parts) - 1)
        texts, spans = parts[1::2], np.add.accumulate(sizes).reshape(-1, 2)
    return Tokens(texts, spans + offset if offset else spans)


def token_texts(text: str) -> list[str]:
    """`tokenize(text).texts`, but faster."""
    text = _without_tags(text)
    plain = _split_plain(text)
    return plain[0] if plain else _pattern_for(text).findall(text)


def token_keys(text: str) -> list[str]:
    return [key_of(token) for _, part in slices_of(text) for token in token_texts(part)]


def is_unspaced(token: str) -> bool:
    """Whether this is a character of a script that puts no spaces between its words."""
    return _IS_UNSPACED.match(token) is not None


def is_blank(text: str) -> bool:
    return _TOKEN_WITHOUT_EMAIL.search(_without_tags(text)) is None
