"""What a column's name and contents say about its job."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from attnserve._data.table import has_fields, text_in


def _names(words: str) -> frozenset[str]:
    return frozenset(words.split())


TEXT_NAMES = _names(
    "text texts sentence review content message body comment description title subject headline "
    "summary tweet sms query question utterance document feedback narrative input "
    "texte commentaire avis texto mensaje comentario testo tekst nachricht inhalt kommentar "
    "beschreibung текст сообщение отзыв 文本 内容 內容 正文 评论 評論 标题 標題 句子 描述 问题 "
    "评论内容 テキスト 本文 텍스트 내용"
)
LABEL_NAMES = _names(
    "label labels class category categories target intent sentiment topic tag tags polarity cats "
    "étiquette catégorie classe etiqueta categoría categoria clase rótulo etichetta kategorie "
    "klasse метка класс категория 标签 標籤 类别 類別 分类 分類 情感 意图 ラベル カテゴリ 라벨 분류"
)

_YES, _NO = _names("1 true yes y x"), _names("0 false no n")

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)")
_NUMBER_OR_DATE = re.compile(r"[-+$€£]?\d[\d\s.,:/+%TZeE-]*|[0-9a-fA-F-]{16,}")
# A few words beside two numbers, of which one is a year or a time; or one word with digits in it.
_DATE_OR_ID = re.compile(
    r"(?=.{,45}$)(?=.*(?:\b(?:19|20)\d\d(?!\d)|\d:\d\d))\D{,18}(?:\d+\D{1,16})+?\d+\D{,12}"
    r"|\d\d?[-/ ]\w{3,9}[-/ ]\d\d|(?=.*\d)[!-~]{1,60}"
)
_WHOLE_FLOAT = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_NOT_PROSE = re.compile(
    r"(?:https?://|[^\s@]+@)\S+|[^\s,]+(?:,[^\s,]{1,12}){2,}|\[[\[{\"'\d].*|\{\".*"
)
_WORDS = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
_NO_WORD = re.compile(r".*\d.*|[!-@]+")
# Objects that are labels as they stand: a score for each class, or Label Studio's several choices.
_LABELS = re.compile(
    r'\{"choices":|\{(?!"id")(?:"[^"]*": ?(?:[-\d.e]+|true|false)(?:, ?|\}))+(?:$|(?<=.{800}))'
)


def fold(name: str) -> str:
    """Names and labels that differ only in case or surrounding spaces fold to the same string."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def fold_label(label: str) -> str:
    """Nor do width and a final full stop count. A program may turn 1 into 1.0."""
    whole = _WHOLE_FLOAT.fullmatch(label := fold(unicodedata.normalize("NFKC", label)))
    return whole[1] if whole else label.rstrip(".。 ") or label


def name_rank(name: str, known: frozenset[str]) -> int:
    """2 for one of the known names, 1 for a short name that holds one, as `review_text` does."""
    if fold(name) in known:
        return 2
    words = _WORD_BREAK.split(name.strip()) if len(name) <= 40 else []
    return int(len(words) <= 3 and any(fold(word) in known for word in words))


def is_yes(value: str) -> bool:
    return fold_label(value) in _YES


def is_number(text: str) -> bool:
    """Or a date, or a hexadecimal id."""
    return len(text) <= 40 and _NUMBER_OR_DATE.fullmatch(text.strip()) is not None


def _start_of(text: str) -> str:
    """With its last characters, which close any JSON."""
    return text if len(text) <= 1000 else text[:998] + text[-2:]


class Profile:
    def __init__(self, cells: Iterable[Any]) -> None:
        self.values = [fold(_start_of(text_in(cell))) for cell in cells]
        filled = list(filter(None, self.values))
        self.counts = Counter(filled)
        self.filled = len(filled) / max(1, len(self.values))
        count = max(1, len(filled))
        self.numeric = sum(map(is_number, filled)) > 0.9 * count
        # Good-Turing: about the chance that the next row brings a value not seen so far.
        self.novelty = sum(seen == 1 for seen in self.counts.values()) / count
        self.length = sum(map(len, filled)) / count
        self.dates_or_ids = sum(bool(_DATE_OR_ID.fullmatch(v)) for v in filled) > 0.9 * count
        self.objects = sum(has_fields(v) and not _LABELS.match(v) for v in filled) > count / 2
        self.sentences = sum(v.count(" ") > 3 or v[-1] in "?？" for v in filled) > count / 2

    @cached_property
    def wordiness(self) -> float:
        """Words a row, without numbers, codes, addresses, lists of keywords and JSON."""
        prose = (value for value in self.values if not _NOT_PROSE.fullmatch(value))
        words = sum(not _NO_WORD.fullmatch(word) for v in prose for word in _WORDS.findall(v))
        return 0 if self.dates_or_ids or self.objects else words / max(1, len(self.values))

    @property
    def codes(self) -> bool:
        return self.numeric or self.dates_or_ids or all("://" in value for value in self.counts)

    @property
    def categorical(self) -> bool:
        """Short values that repeat."""
        repeats = self.novelty <= 0.5 and len(self.counts) <= 0.7 * self.counts.total()
        return bool(self.counts) and repeats and self.length <= 60

    @property
    def label_like(self) -> bool:
        """Dates and addresses repeat too, but nobody classifies by them."""
        longest = max(self.counts, key=len, default="")
        digits = sum(map(str.isdigit, longest))
        dates = (self.numeric and self.length >= 8) or (self.dates_or_ids and digits >= 6)
        return self.categorical and not dates and not all("@" in v for v in self.counts)

    @property
    def could_be_labels(self) -> bool:
        return self.label_like and self.filled >= 0.5 and len(self.counts) > 1

    @property
    def flags(self) -> bool:
        """Such as 0 and 1, or x and nothing."""
        return all(fold_label(value) in _YES | _NO for value in self.counts) and bool(self.counts)

    def same_classes_as(self, other: "Profile") -> bool:
        """True of a code and its name."""
        pairs = set(zip(self.values, other.values, strict=True))
        return len(pairs) == len(set(self.values)) == len(set(other.values))
