"""Which of a job's tokens are read. Those that are not are still shown, with no weight."""

import numpy as np

from attnserve._runtime.predictor import Floats
from attnserve._runtime.reading import Choice, Evidence
from attnserve._text.plain_words import Mask
from attnserve._text.quotes import Reading
from attnserve._text.tokenizer import Tokenized, Tokens

Unread = list[dict[str, int]]


class ReadTokens:
    def __init__(self, found: Tokenized) -> None:
        self._tokens, self._bounds, self._threads = found.tokens, found.bounds, found.threads
        self._is_read = np.ones(len(found.tokens.texts) if found.threads else 0, bool)
        self._choices = {text: Choice(x) for text, x in found.threads.items() if x.quoted}
        for text in found.threads:
            self._read_as(text, Reading.OWN)

    @property
    def undecided(self) -> set[int]:
        """The texts whose present reading may yet give way to another."""
        return {text for text, choice in self._choices.items() if not choice.is_settled}

    def in_doubt(self) -> Mask:
        doubted = np.zeros(len(self._bounds) - 1, bool)
        for text, choice in self._choices.items():
            doubted[text] = choice.in_doubt
        return doubted

    def of(self, text: int) -> Tokens:
        own = self._tokens.part(self._bounds[text], self._bounds[text + 1])
        return own.where(self._flags(text)) if text in self._threads else own

    def decide(self, text: int, evidence: Evidence) -> None:
        """Given that of its present reading. If it stays `undecided`, it has another one now."""
        (choice := self._choices[text]).weigh(evidence)
        if not choice.is_settled:
            self._read_as(text, choice.reading)

    def unread(self) -> list[Unread]:
        """For each text, the runs of tokens that are not read."""
        found: list[Unread] = [[]] * (len(self._bounds) - 1)
        for text in self._threads:
            edges = np.flatnonzero(np.diff(self._flags(text), prepend=True, append=True))
            spans = self._tokens.spans[self._bounds[text] :]
            runs = zip(
                spans[edges[::2], 0].tolist(), spans[edges[1::2] - 1, 1].tolist(), strict=True
            )
            found[text] = [{"start": start, "end": end} for start, end in runs]
        return found

    def spread(self, values: Floats) -> Floats:
        """From a value for each token that is read, on the last axis, to one for every token."""
        if not self._threads:
            return values
        spread = np.zeros((*values.shape[:-1], len(self._is_read)), values.dtype)
        spread[..., self._is_read] = values
        return spread

    def _flags(self, text: int) -> Mask:
        return self._is_read[self._bounds[text] : self._bounds[text + 1]]

    def _read_as(self, text: int, reading: Reading) -> None:
        content = self._threads[text].read(reading).encode("utf-32-le", "surrogatepass")
        starts = self._tokens.spans[self._bounds[text] : self._bounds[text + 1], 0]
        is_read = np.frombuffer(content, "<u4")[starts] > ord(" ")
        self._flags(text)[:] = is_read if is_read.any() else True
