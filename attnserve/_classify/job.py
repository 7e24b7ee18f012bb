"""Texts on their way to results: tokenise, run their windows, join those, decide."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from attnserve._classify.decision import best_label, best_labels, log_probabilities
from attnserve._classify.options import (
    MOST_TOP_K,
    Options,
    check_count,
    check_texts,
    label_index,
    only_markup,
)
from attnserve._classify.results import Reply, Results
from attnserve._classify.token_columns import TokenColumns
from attnserve._classify.work import Inference, Work, finish
from attnserve._runtime.predictor import Floats, Predictor, WindowOutput
from attnserve._text.tokenizer import is_blank, tokenize_all
from attnserve._text.windows import Window

# A text's label is known only once all its windows have run. Keeping every label's contributions
# until then would take [tokens, classes], so a window keeps those of its own likeliest labels,
# and runs again in the rare case that its text's label is not among them.
_LIKELY_LABELS = 8


class Job:
    """Call `read` and then `run`. The texts must have passed `check_text`."""

    def __init__(self, predictor: Predictor, texts: Sequence[str], options: Options) -> None:
        check_count("top_k", options.top_k, MOST_TOP_K)
        self.predictor, self._texts, self._options = predictor, texts, options
        self._labels = predictor.card.labels
        self._target = label_index(self._labels, "target", options.target)
        self._versus = label_index(self._labels, "versus", options.versus)
        self.windows: list[Window] = []
        self._first_windows = [0]  # text i has the windows from this [i] to the next
        self._unknown: list[int] = []  # for each text

    def read(self, check_tokens: Callable[[int], None] = lambda _: None) -> Work[None]:
        """`check_tokens` hears the count so far, and may refuse it."""
        rules = self.predictor.card.rules
        self.tokens, self.bounds = yield from tokenize_all(self._texts, check_tokens, rules)
        for index, (start, end) in enumerate(pairwise(self.bounds)):
            if start == end:
                raise only_markup(index if len(self._texts) > 1 else None)
            unknown = 0
            for window in self.predictor.builder.windows(self.tokens.part(start, end)):
                self.windows.append(window)
                unknown += window.unknown
                if len(self.windows) % 8 == 0:
                    yield None
            self._first_windows.append(len(self.windows))
            self._unknown.append(unknown)

    def run(self) -> Work[Results]:
        count = len(self.windows)
        self._logits = np.empty((count, len(self._labels)), np.float32)
        self._weights = np.empty(count)
        self._attention: dict[int, Floats] = {}  # by window
        self._contributions: dict[int, dict[int, Floats]] = {}  # by window, and then by label
        yield Inference(self.predictor, self.windows, self._take)

        shares, logits = self._join_windows()
        best = best_label(logits).tolist()
        targets = best if self._target is None else [self._target] * len(best)
        columns = (yield from self._columns(targets, shares)) if self._options.explain else None
        sizes = [end - start for start, end in pairwise(self.bounds)]
        coverage = [(size - lost) / size for size, lost in zip(sizes, self._unknown, strict=True)]
        facts = (logits, best, targets, coverage, self.bounds, columns)
        return Results(self.predictor, self._options.top_k, self._versus, *facts)

    def _take(self, index: int, output: WindowOutput) -> None:
        self._logits[index], self._weights[index] = output.logits, output.weight
        if not self._options.explain:
            return
        if self._target is not None:
            self._keep(index, output, [self._target])
        elif len(self._labels) <= 2:  # choosing would cost more than keeping both
            self._keep(index, output, [0, 1])
        else:
            likely = 1 if len(self.windows) == len(self._texts) else _LIKELY_LABELS
            self._keep(index, output, best_labels(output.logits, likely).tolist())

    def _keep(self, index: int, output: WindowOutput, labels: list[int]) -> None:
        size = len(self.windows[index].tokens)
        kept = output.contributions[:size].take(labels, 1)  # already less the mean over classes
        if self._versus is not None:
            kept -= output.contributions[:size, self._versus, None]
        self._attention[index] = output.attention[:size]
        self._contributions[index] = dict(zip(labels, kept.T, strict=True))

    def _join_windows(self) -> tuple[Floats | None, Floats]:
        """Each window's share of its text, unless all are 1; and the logits [texts, classes]."""
        if len(self.windows) == len(self._texts):
            return None, self._logits
        firsts, counts = self._first_windows[:-1], np.diff(self._first_windows)
        claims = np.exp(self._weights - np.maximum.reduceat(self._weights, firsts).repeat(counts))
        shares = claims / np.add.reduceat(claims, firsts).repeat(counts)
        return shares, np.add.reduceat(shares[:, None] * self._logits, firsts)

    def _columns(self, targets: list[int], shares: Floats | None) -> Work[TokenColumns]:
        if shares is not None:
            targets = np.repeat(targets, np.diff(self._first_windows)).tolist()  # for each window
        kept = self._contributions
        if again := [index for index, target in enumerate(targets) if target not in kept[index]]:

            def take(place: int, output: WindowOutput) -> None:
                self._keep(again[place], output, [targets[again[place]]])

            yield Inference(self.predictor, [self.windows[index] for index in again], take)
        attention = np.concatenate([self._attention.pop(index) for index in range(len(targets))])
        contributions = np.concatenate([kept.pop(i)[target] for i, target in enumerate(targets)])
        if shares is not None:
            scale = shares.astype(np.float32).repeat([len(w.tokens) for w in self.windows])
            attention, contributions = scale * attention, scale * contributions
        return TokenColumns(*self.tokens, attention, contributions)


def _results(predictor: Predictor, texts: Sequence[str], options: Options) -> Results:
    job = Job(predictor, texts, options)
    check_texts(texts)
    finish(job.read())
    return finish(job.run())


def classify(predictor: Predictor, texts: Sequence[str], options: Options) -> list[Reply]:
    """Here and now, without a batcher."""
    return finish(_results(predictor, texts, options).replies()) if texts else []


def predict(predictor: Predictor, texts: Sequence[str]) -> Floats:
    """Log probabilities [texts, classes]."""
    return log_probabilities(_results(predictor, texts, Options(explain=False)).logits)


def predict_even_if_blank(predictor: Predictor, texts: Sequence[str]) -> Floats:
    """For texts cut from others, which may by chance spell a tag and nothing else."""
    rules = predictor.card.rules
    return predict(predictor, ["\ufffd" if is_blank(text, rules) else text for text in texts])
