"""Which messages of a thread are read: the newest, unless the model finds that it says nothing.

Familiarity alone does not tell. To a model of a few hundred tickets, "Can you take this one?" is
as familiar as any. So a message is also weighed by its score, its length, and its words beyond
those that any mail has. The weights were chosen on held-out rows of seven data sets.
"""

import math
from typing import NamedTuple

import numpy as np

from attnserve._runtime.decision import Decision, Outputs
from attnserve._runtime.familiarity import UNFAMILIAR_UNDER
from attnserve._text.quotes import Reading, Sign, Thread
from attnserve._text.stock_words import count_words

_SOMETHING, _CLEAR = -0.4, 1.4  # weights from which a message says something, and clearly so
_SURE = 0.9
_WITHOUT_FAMILIARITY = 0.2  # stands in, for a model that has none
# So many words that the model cannot use may be a new problem, or another language.
_MORE_THAN_A_NOTE = {Sign.MARKS: 2, Sign.HEADER: 4}


class Evidence(NamedTuple):
    """What a model found of a message."""

    familiarity: float
    lead: float  # of its best score: 0 at chance, and 1 at certainty
    label: int
    length: float  # over that of a typical training text

    def weight(self, stock: int, words: int) -> float:
        if not words:
            return -math.inf
        words = min(words, max(2, (stock + words) // 2))  # in a language that the list lacks
        told = 1.5 * math.log(words + 0.5) + math.log(min(1, max(0.2, self.length)))
        return math.log(self.familiarity + 0.01) + 2 * self.lead + told


def evidence_of(decision: Decision, typical_length: int, outputs: Outputs) -> list[Evidence]:
    """For each text, by the model's first question, as it was before any `calibrate`."""
    older, question = decision.as_trained or decision, decision.question
    logits, lengths = outputs.logits, outputs.lengths
    logits = (logits - decision.shift) * decision.temperature / older.temperature + older.shift
    chance = 0 if question.multi_label else 1 / logits.shape[1]
    leads = (np.exp(question.log_scores(logits).max(1)) - chance) / (1 - chance)
    if (ranks := older.ranks(outputs._replace(logits=logits))) is None:
        ranks = np.full(len(leads), _WITHOUT_FAMILIARITY)
    columns = ranks, leads, logits.argmax(1), np.divide(lengths, max(1, typical_length))
    return list(map(Evidence, *(column.tolist() for column in columns)))


class Choice:
    """Of one thread. Score its `reading`, and call `weigh`, until it `is_settled`."""

    def __init__(self, thread: Thread) -> None:
        self.reading, self.is_settled = Reading.OWN, False
        self.in_doubt = False  # of whether the message that is read is the one that matters
        self._thread, self._sign = thread, thread.sign
        self._own: Evidence | None = None  # if it says something, though not clearly

    def weigh(self, found: Evidence) -> None:
        is_own = self.reading is Reading.OWN
        stock, words = count_words(
            self._thread.written if is_own else self._thread.read(self.reading)
        )
        weight, is_familiar = found.weight(stock, words), found.familiarity >= UNFAMILIAR_UNDER
        # The list of words alone never has a message left out.
        is_of_use = is_familiar and found.lead >= _SURE
        is_short_answer = is_of_use and words > 0 and self._sign is not Sign.FORM
        match self.reading:
            case Reading.OWN if self._sign is Sign.FORM and weight >= _SOMETHING:
                self.reading = Reading.BOTH
            case Reading.OWN if self._own or weight >= (_CLEAR if is_familiar else _SOMETHING):
                self.is_settled = True
            case Reading.OWN if weight >= _SOMETHING or is_short_answer:
                self.reading, self._own = Reading.QUOTED, found
            case Reading.OWN if is_of_use:
                self.reading = Reading.BOTH
            case Reading.OWN:
                self.reading = Reading.QUOTED
                self.in_doubt = words >= _MORE_THAN_A_NOTE.get(self._sign, math.inf)
            case Reading.QUOTED if self._own:
                self.in_doubt = weight >= _CLEAR and is_familiar and found.label != self._own.label
                self.reading = Reading.OWN
            case Reading.QUOTED | Reading.BOTH if weight < _SOMETHING and not is_of_use:
                self.reading = Reading.WHOLE
            case _:
                self.is_settled = True
