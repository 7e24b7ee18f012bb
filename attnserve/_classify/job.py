"""Texts on their way to results: tokenise, run their windows, join those, decide."""

from collections.abc import Callable, Sequence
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
from attnserve._classify.results import Reply, Results
from attnserve._classify.token_columns import TokenColumns
from attnserve._classify.work import Inference, Work, finish
from attnserve._runtime.decision import best_label, best_labels
from attnserve._runtime.predictor import Floats, Predictor, WindowOutput
from attnserve._text.tokenizer import Tokens, is_blank, tokenize_all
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
        self.positions = 0  # that the network reads in them
        self._first_windows = [0]  # text i has the windows from this [i] to the next
        # For each text, of its writer's own tokens. Quoted ones are shown, but have no weight.
        self._sizes: list[int] = []
        self._unknown: list[int] = []

    def read(self, check: Callable[[int, int], None] = lambda *_: None) -> Work[None]:
        """`check` hears the tokens so far, and the positions of the network, and may refuse."""
        rules, paused_at = self.predictor.card.rules, 0
        self.tokens, self.bounds, self._own = yield from tokenize_all(
            self._texts, lambda n: check(n, 0), rules
        )
        for index, (start, end) in enumerate(pairwise(self.bounds)):
            if start == end:
                raise only_markup(index if len(self._texts) > 1 else None)
            unknown, own = 0, self.own_tokens(start, end)
            self._sizes.append(len(own.texts))
            for window in self.predictor.builder.windows(own):
                self.windows.append(window)
                unknown += window.unknown
                self.positions += window.length
                if self.positions > paused_at + _POSITIONS_A_STEP:
                    check(self.bounds[-1], paused_at := self.positions)
                    yield None
            self._first_windows.append(len(self.windows))
            self._unknown.append(unknown)

    def own_tokens(self, start: int, end: int) -> Tokens:
        tokens = self.tokens.part(start, end)
        return tokens if self._own is None else tokens.where(self._own[start:end])

    def for_all_tokens(self, values: Floats) -> Floats:
        """From a value for each own token, on the last axis. The quoted ones get 0."""
        if self._own is None:
            return values
        spread = np.zeros((*values.shape[:-1], len(self._own)), values.dtype)
        spread[..., self._own] = values
        return spread

    def run(self) -> Work[Results]:
        count, classes, decision = len(self.windows), len(self._labels), self.predictor.decision
        self._logits = np.empty((count, classes), np.float32)
        self._weights = np.empty((count, classes) if decision.multi_label else count)
        self._signals = np.empty((count, len(self.predictor.signals)))
        self._kept: dict[int, dict[int, _Tokens]] = {}  # by window, and then by label
        yield Inference(self.predictor, self.windows, self._take, self._options.explain)

        sizes = self._sizes
        shares, logits, joined = self._join_windows(sizes)
        signals = dict(zip(self.predictor.signals, joined.T, strict=True))
        best = best_label(logits).tolist()
        targets = best if self._target is None else [self._target] * len(best)
        columns = (yield from self._columns(targets, shares)) if self._options.explain else None
        coverage = [(size - lost) / size for size, lost in zip(sizes, self._unknown, strict=True)]
        ranks = decision.familiarity(logits, signals, sizes) if decision.familiarity else None
        familiarity = [None] * len(best) if ranks is None else ranks.tolist()
        abstain = decision.abstentions(logits, ranks, self._options.min_score)
        facts = (logits, signals, best, targets, coverage, familiarity, abstain, sizes, self.bounds)
        return Results(self.predictor, self._options.top_k, self._versus, *facts, columns)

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

    def _join_windows(self, sizes: list[int]) -> tuple[Floats | None, Floats, Floats]:
        """The windows' shares of their texts, unless all are 1; and the texts' own outputs."""
        if len(self.windows) == len(self._texts):
            return None, self._logits, self._signals
        firsts, counts = self._first_windows[:-1], np.diff(self._first_windows)
        weights = self._weights.reshape(len(self.windows), -1)  # [windows, classes or 1]
        claims = np.exp(weights - np.maximum.reduceat(weights, firsts).repeat(counts, 0))
        shares = claims / np.add.reduceat(claims, firsts).repeat(counts, 0)
        lengths = np.array([[len(window.tokens)] for window in self.windows])
        return (
            np.broadcast_to(shares, self._logits.shape),
            np.add.reduceat(shares * self._logits, firsts),
            np.add.reduceat(self._signals * lengths, firsts) / np.array(sizes)[:, None],
        )

    def _columns(self, targets: list[int], shares: Floats | None) -> Work[TokenColumns]:
        if shares is not None:
            targets = np.repeat(targets, np.diff(self._first_windows)).tolist()  # for each window
        kept = self._kept
        if again := [index for index, target in enumerate(targets) if target not in kept[index]]:

            def take(place: int, output: WindowOutput) -> None:
                self._keep(again[place], output, [targets[again[place]]])

            yield Inference(self.predictor, [self.windows[index] for index in again], take, True)
        attention, contributions = self._joined(targets, shares)
        if self._versus is not None:
            contributions -= self._joined([self._versus] * len(targets), shares)[1]
        kept.clear()
        return TokenColumns(*self.tokens, *map(self.for_all_tokens, (attention, contributions)))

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
    """Log probabilities [texts, classes]."""
    logits = results_for(predictor, texts, Options(explain=False)).logits
    return predictor.decision.log_scores(logits)


def logits_even_if_blank(predictor: Predictor, texts: Sequence[str]) -> Floats:
    """For texts cut from others, which may by chance spell a tag and nothing else."""
    filled = ["\ufffd" if is_blank(text, predictor.card.rules) else text for text in texts]
    return results_for(predictor, filled, Options(explain=False)).logits
