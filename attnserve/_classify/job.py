"""Texts on their way to results: tokenise, run their windows, join those, decide."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from attnserve._classify.options import (
    MAX_TOP_K,
    Options,
    check_count,
    check_min_score,
    check_similar,
    check_texts,
    label_index,
    only_markup,
)
from attnserve._classify.read_tokens import ReadTokens
from attnserve._classify.results import Contrast, Reply, Results
from attnserve._classify.token_columns import TokenColumns
from attnserve._classify.work import Inference, Work, finish
from attnserve._runtime.decision import Answers, Outputs
from attnserve._runtime.predictor import Floats, Predictor, WindowOutput
from attnserve._runtime.questions import NO_LABEL, RULED_OUT, best_labels
from attnserve._runtime.reading import evidence_of
from attnserve._text.tokenizer import is_blank, tokenize_all
from attnserve._text.windows import Window

# A text's label is known only once all its windows have run. Keeping every label's contributions
# until then takes [tokens, labels]. Beyond this many numbers, a window keeps only those of its own
# likeliest labels, and runs again if its text's label is not among them.
_MAX_KEPT, _LIKELY_LABELS = 2**20, 8
_POSITIONS_A_STEP = 1024
_FLOOR = 1e-9  # times attention, which takes the place of contributions where a side has none


class _Kept(NamedTuple):
    """Of a window's tokens."""

    attention: Floats  # [tokens], or [tokens, kept labels]
    contributions: Floats  # [tokens, kept labels]
    labels: list[int] | None = None  # if not all

    def has(self, contrast: Contrast) -> bool:
        return self.labels is None or set(self.labels).issuperset(contrast.labels)

    def of(self, label: int) -> tuple[Floats, Floats]:
        at = label if self.labels is None else self.labels.index(label)
        attention = self.attention[:, at] if self.attention.ndim > 1 else self.attention
        return attention, self.contributions[:, at]


class Job:
    """Call `read` and then `run`. The texts must have passed `check_text`."""

    def __init__(self, predictor: Predictor, texts: Sequence[str], options: Options) -> None:
        check_count("top_k", options.top_k, MAX_TOP_K)
        check_min_score(options.min_score)
        check_similar(options.similar, options.examples)
        self.predictor, self._texts, self.options = predictor, texts, options
        self.asked = predictor.card.index_of(options.question)
        self._question = predictor.card.heads[self.asked].question
        self._own = predictor.card.columns[self.asked]  # its logits, among those of all heads
        self._explained = self.asked if options.explain else None
        self._target = label_index(self._question.labels, "target", options.target)
        self._versus = label_index(self._question.labels, "versus", options.versus)
        self.windows: list[Window] = []
        self.positions = 0  # that the network reads, also in windows that others then replace
        self._first_windows = [0]  # text i has the windows from this [i] to the next
        # For each text, of the tokens that are read.
        self._sizes, self._unknown = [0] * len(texts), [0] * len(texts)

    def read(self, check: Callable[[int, int], None] = lambda *_: None) -> Work[None]:
        """`check` hears the tokens so far, and the positions of the network, and may refuse."""
        rules, find_threads = self.predictor.card.rules, not self.options.whole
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
        predictor, count, options = self.predictor, len(self.windows), self.options
        self._logits = np.empty((count, predictor.card.label_count), np.float32)
        self._weights = np.empty((count, predictor.attention_of[-1] + 1))
        self._signals = np.empty((count, len(predictor.signals)))
        self._kept: dict[int, _Kept] = {}  # by window
        self._pooled: list[tuple[Floats, ...]] = [()] * count
        yield Inference(predictor, self.windows, self._take, self._explained)
        while self.read_tokens.undecided:
            yield from self._read_further()

        shares, outputs = self._join_windows()
        answers = predictor.card.answers(outputs, options.min_score)
        contrasts = self._contrasts(answers[self.asked], outputs[self.asked])
        columns = None
        if options.explain:
            lost = self._lost_to_max_score(contrasts, answers[self.asked], outputs[self.asked])
            columns = yield from self._columns(contrasts, shares, lost)
        sizes = zip(self._sizes, self._unknown, strict=True)
        coverage = [(size - lost) / size for size, lost in sizes]
        facts = outputs, answers, contrasts, coverage, self.read_tokens.unread(), self.bounds
        similar = yield from self._similar()
        return Results(predictor, options.top_k, self.asked, self._versus, *facts, columns, similar)

    def _similar(self) -> Work[list[list[Reply]]]:
        """By what was read of each text."""
        count, examples, found = self.options.similar, self.options.examples, []
        if count and examples is not None:
            for text in range(len(self._texts)):
                tokens = self.read_tokens.of(text).texts
                found.append(examples.nearest(tokens, self._question.name, count))
                yield None
        return found

    def pooled(self, head: int) -> tuple[Floats, Floats]:
        """After `run` on a `pooling` predictor: the texts' vectors [texts, size], twice.

        Their windows are joined as logits are, and as signals are. With several labels a text, each
        label has its own shares of the windows, and the second stands in for them.
        """
        vectors, firsts = np.stack([x[head] for x in self._pooled]), self._first_windows[:-1]
        lengths = np.array([[len(window.tokens)] for window in self.windows])
        even = np.add.reduceat(vectors * lengths, firsts) / np.add.reduceat(lengths, firsts)
        shares, card = self._join_windows()[0], self.predictor.card
        if shares is None or card.heads[head].question.multi_label:
            return even, even
        return np.add.reduceat(vectors * shares[:, [card.columns[head].start]], firsts), even

    def _lost_to_max_score(
        self, contrasts: list[Contrast], answers: Answers, outputs: Outputs
    ) -> Floats:
        """For each text, how far `max_score` has lowered what its contributions add up to."""
        lowered = np.where(answers.logits > RULED_OUT / 2, outputs.logits - answers.logits, 0)
        lost: Floats = lowered[np.arange(len(contrasts)), [x.target for x in contrasts]]
        centres = lowered.mean(1) * (not self._question.multi_label)
        for text, (_, against) in enumerate(contrasts):
            if against:
                centres[text] = lowered[text, against].mean()
        return np.asarray(lost - centres)

    def _contrasts(self, answers: Answers, outputs: Outputs) -> list[Contrast]:
        question, targets = self._question, [self._target or 0] * len(self._texts)
        if self._target is None:
            targets = question.best(answers.logits).tolist()
        if NO_LABEL in targets:
            targets = np.where(
                np.equal(targets, NO_LABEL), outputs.logits.argmax(1), targets
            ).tolist()
        if self._versus is not None or not question.parent:
            against = [] if self._versus is None else [self._versus]
            return [Contrast(target, against) for target in targets]
        return list(map(Contrast, targets, map(question.rivals, targets, answers.logits)))

    def _read_further(self) -> Work[None]:
        """Where a thread's present reading says nothing, the next takes its windows' place."""
        card, (_, outputs) = self.predictor.card, self._join_windows()
        evidence = evidence_of(card.heads[0].decision, card.training.median_tokens, outputs[0])
        for text in self.read_tokens.undecided:
            self.read_tokens.decide(text, evidence[text])
            yield None
        if not (undecided := self.read_tokens.undecided):
            return
        windows, firsts, kept = self.windows, self._first_windows, self._kept
        self.windows, self._first_windows = [], [0]
        sources: list[int] = []  # each window's old place, or -1
        for text, (first, last) in enumerate(pairwise(firsts)):
            if text in undecided:
                yield from self._add_windows([text])
                sources += [-1] * (len(self.windows) - len(sources))
            else:
                self.windows += windows[first:last]
                self._first_windows.append(len(self.windows))
                sources += range(first, last)
        self._logits, self._weights = self._logits[sources], self._weights[sources]
        self._signals, self._pooled = self._signals[sources], [self._pooled[x] for x in sources]
        self._kept = {new: kept[old] for new, old in enumerate(sources) if old in kept}
        yield self._inference([new for new, old in enumerate(sources) if old < 0], self._take)

    def _inference(self, some: list[int], take: Callable[[int, WindowOutput], None]) -> Inference:
        """Of these windows, each of which `take` knows by its index among all."""
        windows, explain = [self.windows[index] for index in some], self._explained
        return Inference(self.predictor, windows, lambda at, found: take(some[at], found), explain)

    def _take(self, index: int, output: WindowOutput) -> None:
        self._logits[index], self._weights[index] = output.logits, output.weights
        self._signals[index], self._pooled[index] = output.signals, output.pooled
        if self._explained is None:
            return
        labels = None
        if self.positions * output.contributions.shape[1] > _MAX_KEPT:
            labels = [label for label in (self._target, self._versus) if label is not None]
            if self._target is None:
                labels += best_labels(output.logits[self._own], _LIKELY_LABELS).tolist()
        self._keep(index, output, labels)

    def _keep(self, index: int, output: WindowOutput, labels: list[int] | None) -> None:
        size = len(self.windows[index].tokens)
        attention, contributions = output.attention[:size], output.contributions[:size]
        if labels is not None:
            attention = attention.take(labels, 1) if attention.ndim > 1 else attention
            contributions = contributions.take(labels, 1)
        self._kept[index] = _Kept(attention, contributions, labels)

    def _join_windows(self) -> tuple[Floats | None, list[Outputs]]:
        """The windows' shares of their texts by label, unless all are 1; and heads' outputs."""
        shares, logits, signals = None, self._logits, self._signals
        sizes, in_doubt = np.array(self._sizes), self.read_tokens.in_doubt()
        if len(self.windows) > len(self._texts):
            firsts, counts = self._first_windows[:-1], np.diff(self._first_windows)
            weights = self._weights
            claims = np.exp(weights - np.maximum.reduceat(weights, firsts).repeat(counts, 0))
            shares = claims / np.add.reduceat(claims, firsts).repeat(counts, 0)
            shares = shares[:, self.predictor.attention_of]
            lengths = np.array([[len(window.tokens)] for window in self.windows])
            logits = np.add.reduceat(shares * logits, firsts)
            signals = np.add.reduceat(signals * lengths, firsts) / sizes[:, None]
        outputs = [
            Outputs(logits[:, own], {}, sizes, in_doubt) for own in self.predictor.card.columns
        ]
        for (head, name), signal in zip(self.predictor.signals, signals.T, strict=True):
            outputs[head].signals[name] = signal
        return shares, outputs

    def _columns(
        self, contrasts: list[Contrast], shares: Floats | None, lost: Floats
    ) -> Work[TokenColumns]:
        if shares is not None:  # one for each window
            counts = np.diff(self._first_windows).tolist()
            contrasts = [
                x for x, count in zip(contrasts, counts, strict=True) for _ in range(count)
            ]
            shares = shares[:, self._own].astype(np.float32)
        kept = self._kept
        if again := [index for index, own in enumerate(contrasts) if not kept[index].has(own)]:
            yield self._inference(
                again, lambda at, found: self._keep(at, found, contrasts[at].labels)
            )

        def of(window: int, label: int) -> tuple[Floats, Floats]:
            attention, contributions = kept[window].of(label)
            if shares is None:
                return attention, contributions
            return shares[window, label] * attention, shares[window, label] * contributions

        parts = []
        for window, (target, against) in enumerate(contrasts):
            attention, contributions = of(window, target)
            if against:
                of_rivals = sum([of(window, label)[1] for label in against]) / len(against)
                contributions = contributions - of_rivals
            parts.append((attention, contributions))
        kept.clear()
        attention, contributions = map(np.concatenate, zip(*parts, strict=True))
        if lost.any():
            contributions = _lowered_by(lost, contributions, attention, self._sizes)
        weights = map(self.read_tokens.spread, (attention, contributions))
        return TokenColumns(self._as_sent, self.tokens.spans, *weights)


def _lowered_by(lost: Floats, contributions: Floats, attention: Floats, sizes: list[int]) -> Floats:
    """Takes `lost` [texts] off the contributions [tokens] of texts of these `sizes`, end to end.

    Those that have the sign of `lost` shrink in proportion.
    """
    parts = np.maximum(contributions * np.sign(lost).repeat(sizes), _FLOOR * np.abs(attention))
    totals = np.add.reduceat(parts, np.cumsum(sizes) - sizes)
    return (contributions - parts * (lost / totals).repeat(sizes)).astype(contributions.dtype)


def results_for(predictor: Predictor, texts: Sequence[str], options: Options) -> Results:
    """Here and now, without a batcher."""
    job = Job(predictor, texts, options)
    check_texts(texts)
    finish(job.read())
    return finish(job.run())


def classify(predictor: Predictor, texts: Sequence[str], options: Options) -> list[Reply]:
    return finish(results_for(predictor, texts, options).replies()) if texts else []


def predict(predictor: Predictor, texts: Sequence[str], head: int = 0) -> Floats:
    """Log probabilities [texts, labels] of texts that are read whole, whatever a parent says."""
    logits = logits_even_if_blank(predictor, texts)[head]
    return predictor.card.heads[head].question.log_scores(logits)


def logits_even_if_blank(predictor: Predictor, texts: Sequence[str]) -> list[Floats]:
    """Each head's, of texts cut from others. They are read whole, and may spell only a tag."""
    filled = ["\ufffd" if is_blank(text, predictor.card.rules) else text for text in texts]
    results = results_for(predictor, filled, Options(explain=False, whole=True))
    return [outputs.logits for outputs in results.outputs]
