"""Which base `auto` stands for."""

from collections.abc import Sequence

from attnserve._text.tokenizer import token_keys

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# So that a new commit by their makers changes nobody's model.
PINNED = {
    ENGLISH: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}

# Frequent in English, and rare as words of other languages: so no "a", "in", "is", "to" or "was".
_ENGLISH_WORDS = (
    "the and of with that this you your my it for not have has can how what why when from be been "
    "but they would there which about please does don't can't it's i'm after its are at by"
)
_MARKERS = frozenset(_ENGLISH_WORDS.split())
_MAX_TEXTS = 2000
# English prose has about 0.2 of these words, and headlines half as many.
_MIN_MARKER_SHARE = 0.05
# A text this long with none of them is probably in another language.
_TELLING_LENGTH = 12
_MAX_FOREIGN_SHARE = 0.15


def choose_base(texts: Sequence[str]) -> tuple[str, str]:
    """Its name, and the reason. In doubt the multilingual one, which reads English too."""
    sample = texts[:: -(-len(texts) // _MAX_TEXTS)]
    worded = [[key for key in token_keys(text[:2000]) if key[0].isalpha()] for text in sample]
    markers = sum(word in _MARKERS for words in worded for word in words)
    if markers <= _MIN_MARKER_SHARE * sum(map(len, worded)):
        return MULTILINGUAL, "The texts are not plainly English"
    if sum(map(_is_foreign, worded)) > _MAX_FOREIGN_SHARE * len(worded):
        return MULTILINGUAL, "Not all of the texts are English"
    return ENGLISH, "The texts are English"


def _is_foreign(words: list[str]) -> bool:
    accented = sum(not word.isascii() for word in words)
    telling = len(words) >= _TELLING_LENGTH or accented > 0
    return accented > len(words) / 2 or (telling and _MARKERS.isdisjoint(words))
