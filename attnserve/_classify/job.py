"""Texts on their way to results: tokenise, run their windows, join those, decide."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, repeat

import numpy as np

from attnserve._classify.options import (
    MAX_TOP_K,
    Options,
    check_count,
    check_min_score,
    check_texts,
    label_index,
    only_markup,
)
from attnserve._classify.read_tokens import ReadTokens
from attnserve._classify.results import Reply, Results
from attnserve._classify.token_columns import TokenColumns
from attnserve._classify.work import Inference, Work, finish
from attnserve._runtime.decision import best_label, best_labels
from attnserve._runtime.familiarity import Signals
from attnserve._runtime.predictor import Floats, Predictor, WindowOutput
from attnserve._runtime.reading import evidence_of
from attnserve._text.tokenizer import is_blank, tokenize_all
from attnserve._text.windows import Window

# A text's label is known only once all its windows have run. Keeping every label's contributions
# until then would take [tokens, classes], so a window keeps those of its own likeliest labels,
# and runs again in the rare case that its text's label is not among them.
_LIKELY_LABELS = 8
_POSITIONS_A_STEP = 1024

_Tokens = tuple[Floats, Floats]  # attention and contributions, for one label


class Job:
    """Call `read` and then `run`. The texts must have passed `check_text`."""

    def __init__(self, predictor: Predictor, texts: Sequence[str], options: Options) -> None:
        check_count("top_k", options.top_k, MAX_TOP_K)
        check_min_score(options.min_score)
        self.predictor, self._texts, self._options = predictor, texts, options
        self._labels = predictor.card.labels
        self._target = label_index(self._labels, "target", options.target)
        self._versus = label_index(self._labels, "versus", options.versus)
        self.windows: list[Window] = []
        self.positions = 0  # that the network reads, also in windows that others then replace
        self._first_windows = [0]  # text i has the windows from this [i] to the next
        # For each text, of the tokens that are read.
        self._sizes, self._unknown = [0] * len(texts), [0] * len(texts)

    def read(self, check: Callable[[int, int], None] = lambda *_: None) -> Work[None]:
        """`check` hears the tokens so far, and the positions of the network, and may refuse."""
        rules, find_threads = self.predictor.card.rules, not self._options.whole
        found = yield from tokenize_all(self._texts, lambda n: check(n, 0), rules, find_threads)
        self.tokens, self.bounds, self._as_sent = found.tokens, found.bounds, found.as_sent
        self._check, self._paused_at = check, 0
        for index, (start, end) in enumerate(pairwise(self.bounds)):
            if start == end:
                raise only_markup(index if len(self._texts) > 1 else None)
        self.read_tokens = ReadTokens(found)
        yield from self._add_windows(range(len(self._texts)))

    def _add_windows(self, texts: Iterable[int]) -> Work[None]:
        for text in texts:
            unknown, own = 0, self.read_tokens.of(text)
            for window in self.predictor.builder.windows(own):
                self.windows.append(window)
                unknown += window.unknown
                self.positions += window.length
                if self.positions > self._paused_at + _POSITIONS_A_STEP:
                    self._paused_at = self.positions
                    self._check(self.bounds[-1], self.positions)
                    yield None
            self._first_windows.append(len(self.windows))
            self._sizes[text], self._unknown[text] = len(own.texts), unknown

    def run(self) -> Work[Results]:
        count, classes, decision = len(self.windows), len(self._labels), self.predictor.decision
        self._logits = np.empty((count, classes), np.float32)
        self._weights = np.empty((count, classes) if decision.multi_label else count)
        self._signals = np.empty((count, len(self.predictor.signals)))
        self._kept: dict[int, dict[int, _Tokens]] = {}  # by window, and then by label
        yield Inference(self.predictor, self.windows, self._take, self._options.explain)
        while self.read_tokens.undecided:
            yield from self._read_further()

        sizes, (shares, logits, signals) = self._sizes, self._join_windows()
        best = best_label(logits).tolist()
        targets = best if self._target is None else [self._target] * len(best)
        columns = (yield from self._columns(targets, shares)) if self._options.explain else None
        coverage = [(size - lost) / size for size, lost in zip(sizes, self._unknown, strict=True)]
        ranks = decision.familiarity(logits, signals, sizes) if decision.familiarity else None
        familiarity = [None] * len(best) if ranks is None else ranks.tolist()
        in_doubt = self.read_tokens.in_doubt()
        abstain = decision.abstentions(logits, ranks, self._options.min_score, in_doubt)
        facts = (logits, signals, best, targets, coverage, familiarity, abstain, sizes, self.bounds)
        read = self.read_tokens.unread(), in_doubt
        return Results(self.predictor, self._options.top_k, self._versus, *facts, *read, columns)

    def _read_further(self) -> Work[None]:
        """Where a thread's present reading says nothing, the next takes its windows' place."""
        _, logits, signals = self._join_windows()
        decision, typical = self.predictor.decision, self.predictor.card.training.median_tokens
        evidence = evidence_of(decision, typical, logits, signals, self._sizes)
        for text in self.read_tokens.undecided:
            self.read_tokens.decide(text, evidence[text])
            yield None
        if not (undecided := self.read_tokens.undecided):
            return
        windows, firsts, kept = self.windows, self._first_windows, self._kept
        self.windows, self._first_windows, sources = (
            [],
            [0],
            list[int](),
        )  # each one's old place, or -1
        for text, (first, last) in enumerate(pairwise(firsts)):
            if text in undecided:
                yield from self._add_windows([text])
                sources += [-1] * (len(self.windows) - len(sources))
            else:
                self.windows += windows[first:last]
                self._first_windows.append(len(self.windows))
                sources += range(first, last)
        self._logits, self._weights = self._logits[sources], self._weights[sources]
        self._signals = self._signals[sources]
        self._kept = {new: kept[old] for new, old in enumerate(sources) if old in kept}
        yield self._inference([new for new, old in enumerate(sources) if old < 0], self._take)

    def _inference(self, some: list[int], take: Callable[[int, WindowOutput], None]) -> Inference:
        """Of these windows, each of which `take` knows by its index among all."""
        windows, explain = [self.windows[index] for index in some], self._options.explain
        return Inference(self.predictor, windows, lambda at, found: take(some[at], found), explain)

    def _take(self, index: int, output: WindowOutput) -> None:
        self._logits[index], self._weights[index] = output.logits, output.weight
        self._signals[index] = output.signals
        if not self._options.explain:
            return
        if self._target is not None:
            self._keep(index, output, [self._target])
        elif len(self._labels) == 2 and output.attention.ndim == 1:  # choosing would cost more
            size = len(self.windows[index].tokens)
            paid, given = output.attention[:size], output.contributions
            self._kept[index] = {0: (paid, given[:size, 0]), 1: (paid, given[:size, 1])}
        else:
            likely = 1 if len(self.windows) == len(self._texts) else _LIKELY_LABELS
            self._keep(index, output, best_labels(output.logits, likely).tolist())

    def _keep(self, index: int, output: WindowOutput, labels: list[int]) -> None:
        size = len(self.windows[index].tokens)
        labels = labels if self._versus is None else [*labels, self._versus]
        attention, kept = output.attention[:size], output.contributions[:size].take(labels, 1).T
        paid = attention.take(labels, 1).T if attention.ndim > 1 else repeat(attention)
        self._kept[index] = dict(zip(labels, zip(paid, kept, strict=False), strict=True))

    def _join_windows(self) -> tuple[Floats | None, Floats, Signals]:
        """The windows' shares of their texts, unless all are 1; and the texts' own outputs."""
        shares, logits, signals = None, self._logits, self._signals
        if len(self.windows) > len(self._texts):
            firsts, counts = self._first_windows[:-1], np.diff(self._first_windows)
            weights = self._weights.reshape(len(self.windows), -1)  # [windows, classes or 1]
            claims = np.exp(weights - np.maximum.reduceat(weights, firsts).repeat(counts, 0))
            shares = claims / np.add.reduceat(claims, firsts).repeat(counts, 0)
            lengths = np.array([[len(window.tokens)] for window in self.windows])
            logits = np.add.reduceat(shares * logits, firsts)
            signals = np.add.reduceat(signals * lengths, firsts) / np.array(self._sizes)[:, None]
            shares = np.broadcast_to(shares, self._logits.shape)
        return shares, logits, dict(zip(self.predictor.signals, signals.T, strict=True))

    def _columns(self, targets: list[int], shares: Floats | None) -> Work[TokenColumns]:
        if shares is not None:
            targets = np.repeat(targets, np.diff(self._first_windows)).tolist()  # for each window
        kept = self._kept
        if again := [index for index, target in enumerate(targets) if target not in kept[index]]:
            yield self._inference(again, lambda at, output: self._keep(at, output, [targets[at]]))
        attention, contributions = self._joined(targets, shares)
        if self._versus is not None:
            contributions -= self._joined([self._versus] * len(targets), shares)[1]
        kept.clear()
        weights = map(self.read_tokens.spread, (attention, contributions))
        return TokenColumns(self._as_sent, self.tokens.spans, *weights)

    def _joined(self, labels: list[int], shares: Floats | None) -> _Tokens:
        """Of all tokens, given a label for each window."""
        parts = [self._kept[index][label] for index, label in enumerate(labels)]
        attention, contributions = map(np.concatenate, zip(*parts, strict=True))
        if shares is None:
            return attention, contributions
        scale = shares[np.arange(len(labels)), labels].astype(np.float32)
        scale = scale.repeat([len(window.tokens) for window in self.windows])
        return scale * attention, scale * contributions


def results_for(predictor: Predictor, texts: Sequence[str], options: Options) -> Results:
    """Here and now, without a batcher."""
    job = Job(predictor, texts, options)
    check_texts(texts)
    finish(job.read())
    return finish(job.run())


def classify(predictor: Predictor, texts: Sequence[str], options: Options) -> list[Reply]:
    return finish(results_for(predictor, texts, options).replies()) if texts else []


def predict(predictor: Predictor, texts: Sequence[str]) -> Floats:
    """Log probabilities [texts, classes], of texts that are read whole."""
    return predictor.decision.log_scores(logits_even_if_blank(predictor, texts))


def logits_even_if_blank(predictor: Predictor, texts: Sequence[str]) -> Floats:
    """For texts cut from others, which are read whole, and may by chance spell only a tag."""
    filled = ["\ufffd" if is_blank(text, predictor.card.rules) else text for text in texts]
    return results_for(predictor, filled, Options(explain=False, whole=True)).logits
