"""How training reads a thread: its newest message or, if that says nothing, the one before.

Serving asks the model, which is not there yet. So the labels show what kind of opening says
nothing. Held-out rows are then read again by serving's own rule, so that the verdict is serving's.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import MultiLabelBinarizer

from attnserve._runtime.reading import Choice, Evidence
from attnserve._system.reporter import Reporter
from attnserve._text.quotes import Reading, Sign, Thread
from attnserve._text.stock_words import count_words
from attnserve._text.tokenizer import thread_in, token_keys

_MAX_ROWS, _MAX_CHARACTERS = 5_000, 2_000  # that the labels' evidence is taken from
_MIN_THREADS = 20  # with labels
_MIN_COPIES, _MIN_SHARE = 3, 0.02  # of an opening that is taken for a template without them
_MARGIN, _PENALTY = 2.0, 2.0


def as_read(
    texts: Sequence[str], reporter: Reporter, labels: Sequence[Sequence[str]] = ()
) -> list[str]:
    """With blanks for what is not read. `labels` are those of the first texts."""
    threads = {row: x for row, text in enumerate(texts) if (x := thread_in(text))}
    read = [threads[row].own if row in threads else text for row, text in enumerate(texts)]
    threads = {row: thread for row, thread in threads.items() if thread.quoted}
    if not threads:
        return read
    keys = {row: _keys(read[row]) for row in threads}
    if sum(row < len(labels) for row in threads) >= _MIN_THREADS:
        is_silent = _tells_less_than_its_quote(read, threads, labels)
    else:
        copies = Counter(map(tuple, keys.values()))
        least = max(_MIN_COPIES, _MIN_SHARE * len(threads))
        is_silent = [copies[tuple(own)] >= least for own in keys.values()]
    for (row, thread), silent in zip(threads.items(), is_silent, strict=True):
        if silent:
            read[row] = thread.read(Reading.QUOTED)
        elif thread.sign is Sign.FORM or not count_words(thread.written)[1]:
            read[row] = thread.read(Reading.BOTH)
    quotes = sum(read[row] is not thread.own for row, thread in threads.items())
    reporter.info(
        f"Texts that seem to quote an earlier message: {len(threads):,}. The quote is read in "
        f"{quotes:,}, where the rest says too little."
    )
    return read


def _keys(text: str) -> list[str]:
    return [x for x in token_keys(text.lstrip()[:_MAX_CHARACTERS]) if x[:1].isalpha()] or [""]


def _tells_less_than_its_quote(
    read: list[str], threads: dict[int, Thread], labels: Sequence[Sequence[str]]
) -> Any:
    """For each thread, going by its own label and those of the threads that open alike."""
    shuffled = np.random.default_rng(0).permutation(len(labels)).tolist()
    rows = sorted(shuffled, key=lambda row: row not in threads)[:_MAX_ROWS]
    quotes = [threads[row].read(Reading.QUOTED) for row in rows if row in threads]
    words, count = TfidfVectorizer(analyzer=_keys, sublinear_tf=True), len(quotes)
    parts = words.fit_transform([*(read[row] for row in rows), *quotes])
    own, quoted = parts[:count], parts[len(rows) :]
    targets = MultiLabelBinarizer().fit_transform([labels[row] for row in rows])
    targets = targets - targets.mean(0)  # [rows, classes]
    by_part = np.concatenate([targets, targets[:count]])

    def support(some: Any) -> Any:
        """How much more like the other rows of its class each is than like any row."""
        with_itself = np.asarray(some.multiply(own + quoted).sum(1))
        alike = some @ (parts.T @ by_part) - with_itself * targets[:count]
        return (alike * targets[:count]).sum(1)

    ours, theirs = support(own), support(quoted)
    gain = (theirs - _MARGIN * ours) / (np.abs(ours).mean() + np.abs(theirs).mean() + 1e-9)
    smoothed = Ridge(_PENALTY).fit(own, gain.clip(-1, 1))
    return smoothed.predict(words.transform([read[row] for row in threads])) > 0


def as_served(
    threads: dict[int, Thread], evidence_for: Callable[[list[str]], list[Evidence]]
) -> dict[int, Choice]:
    """For each, what a server would settle on."""
    choices = {row: Choice(thread) for row, thread in threads.items()}
    while undecided := [row for row in choices if not choices[row].is_settled]:
        texts = [threads[row].read(choices[row].reading) for row in undecided]
        for row, evidence in zip(undecided, evidence_for(texts), strict=True):
            choices[row].weigh(evidence)
    return choices
