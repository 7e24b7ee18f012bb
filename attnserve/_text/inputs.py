"""From tokens to the inputs of a network with its own embedding table."""

from collections.abc import Iterable, Sequence
from operator import itemgetter

import numpy as np

from attnserve._text.tokenizer import Cache, Tokens, key_of, pointed_key
from attnserve._text.vocabulary import NOTHING, UNKNOWN, Vocabulary, rows_from
from attnserve._text.windows import Inputs, Window, window_spans

_NOTHING, _UNKNOWN = chr(NOTHING), chr(UNKNOWN)


class VocabularyInputs:
    def __init__(self, vocabulary: Vocabulary, window: int, spell_known: bool = False) -> None:
        """Export adds a known word's pieces into its row, so only training needs `spell_known`."""
        self.vocabulary, self.longest = vocabulary, window
        self._last_spelled_row = vocabulary.size if spell_known else UNKNOWN
        # One look-up from a token to its row, not two: each is likely to miss the CPU's cache.
        rows = vocabulary.row_of_word
        self._row = Cache(
            lambda token: chr(
                (not token.isascii() and rows.get(pointed_key(token)))
                or rows.get(key_of(token), UNKNOWN)
            )
        )
        self._spelling = Cache(lambda token: vocabulary.spelling(key_of(token)))

    def window(self, tokens: Tokens, before: str | None = None, offset: int = 0) -> Window:
        return self._window(tokens.texts, before)

    def _window(self, tokens: list[str], before: str | None = None) -> Window:
        """Its codes are table rows, as code points: of the token `before` it, and of its own."""
        rows = "".join(itemgetter(*tokens)(self._row))
        left = _NOTHING if before is None else self._row[before]
        return Window(tokens, len(tokens), rows.count(_UNKNOWN), left + rows)

    def windows(self, tokens: Tokens) -> Iterable[Window]:
        texts = tokens.texts
        if len(texts) <= self.longest:
            return [self._window(texts)]
        return (
            self._window(texts[start:end], texts[start - 1] if start else None)
            for start, end in window_spans(len(texts), self.longest)
        )

    def inputs(self, windows: Sequence[Window], width: int) -> Inputs:
        rows = rows_from([window.codes for window in windows], 1 + width)  # [W, 1 + T]
        words = rows[:, 1:].copy()
        spelled = np.nonzero((words != NOTHING) & (words <= self._last_spelled_row))
        places: dict[str, int] = {}  # in `pieces`, whose first row serves all other words
        spelling = np.zeros(words.shape, np.int32)
        spelling[spelled] = [
            places.setdefault(windows[window].tokens[token], len(places) + 1)
            for window, token in zip(spelled[0].tolist(), spelled[1].tolist(), strict=True)
        ]
        return {
            "words": words,
            "pairs": self.vocabulary.pair_rows(rows[:, :-1], words),
            "spelling": spelling,
            "pieces": rows_from(["", *map(self._spelling.__getitem__, places)]),
            "lengths": np.array([window.length for window in windows], np.int32),
        }

    def npmi(self, tokens: Tokens) -> list[int]:
        return self.vocabulary.npmi(list(map(key_of, tokens.texts)))

    def common_words(self) -> list[str]:
        return self.vocabulary.words[:200]
