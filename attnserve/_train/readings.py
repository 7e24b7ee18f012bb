"""How training reads a thread: its newest message or, if that says nothing, the one before.

Serving asks the model, which is not there yet. But an opening that many texts share, whatever their
labels, says nothing. Held-out rows are read again by serving's rule, so that the verdict is true.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

from attnserve._runtime.reading import Choice, Evidence
from attnserve._system.reporter import Reporter
from attnserve._text.quotes import Reading, Sign, Thread
from attnserve._text.stock_words import count_words, opening_words
from attnserve._text.tokenizer import thread_in

_MIN_COPIES, _MIN_SHARE = 3, 0.02
_MAX_RARE = 0.3  # of a template's words, such as names
_ONE_CLASS = 0.8  # an opening of which so many copies have one label does say something


def as_read(texts: Sequence[str], reporter: Reporter, labels: Sequence[Hashable] = ()) -> list[str]:
    """With blanks for what is not read. `labels` are those of the first texts."""
    threads = {row: x for row, text in enumerate(texts) if (x := thread_in(text))}
    read = [threads[row].own if row in threads else text for row, text in enumerate(texts)]
    threads = {row: thread for row, thread in threads.items() if thread.quoted}
    templates = _with_a_template(threads, labels)
    for row, thread in threads.items():
        if row in templates:
            read[row] = thread.read(Reading.QUOTED)
        elif thread.sign is Sign.FORM or not count_words(thread.written)[1]:
            read[row] = thread.read(Reading.BOTH)
    if threads:
        quotes = sum(read[row] is not thread.own for row, thread in threads.items())
        reporter.info(
            f"Texts that seem to quote an earlier message: {len(threads):,}. The quote is read in "
            f"{quotes:,}, where the rest says too little."
        )
    return read


def _with_a_template(threads: dict[int, Thread], labels: Sequence[Hashable]) -> set[int]:
    """The rows that open as others do, but for a few rare words, and then say different things."""
    openings = {row: opening_words(thread.own) for row, thread in threads.items()}
    seen_in = Counter(word for words in openings.values() for word in set(words))
    alike: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for row, words in openings.items():
        # Beside a template's own words, even a name that comes again is rare.
        least = max(_MIN_COPIES, sorted([0, *map(seen_in.__getitem__, words)])[len(words) // 2] / 3)
        usual = tuple(word for word in words if seen_in[word] >= least)
        alike[usual if len(usual) >= (1 - _MAX_RARE) * len(words) else tuple(words)].append(row)
    found: set[int] = set()
    for rows in alike.values():
        given = Counter(labels[row] for row in rows if row < len(labels))
        tells = given.total() > 1 and max(given.values()) >= _ONE_CLASS * given.total()
        # Among thousands of short texts, a few differ in only one word by chance.
        varies = any(openings[row] != openings[rows[0]] for row in rows)
        least = max(_MIN_COPIES, varies * _MIN_SHARE * len(threads))
        if len({threads[row].text for row in rows}) >= least and not tells:
            found.update(rows)
    return found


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
