"""One call's texts on their way to results: validate, tokenise, (run), render.

The server and the Python interface share this path. They differ only in who runs the windows.
Reading and rendering are iterators, so that the server can pause between their slices.
"""

import math
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from attnserve._classify.token_columns import TokenColumns
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._runtime.predictor import Floats, Predictor, Window, WindowOutput
from attnserve._text.tokenizer import Spans, Tokens, slices_of, token_texts, tokenize

MOST_TOP_K = 10_000
_NO_SPANS = np.empty((0, 2), np.int64)

Reply = dict[str, Any]
Prediction = tuple[str, str, float]  # the model, the label and the coverage


class Options(NamedTuple):
    top_k: int = 5
    explain: bool = True
    target: str | None = None
    versus: str | None = None


class _Text(NamedTuple):
    windows: list[Window]
    size: int
    spans: Spans  # empty unless it is to be explained


class Job:
    def __init__(
        self,
        predictor: Predictor,
        texts: str | Sequence[str],
        options: Options,
        most_tokens: int | None = None,
    ) -> None:
        self.predictor, self.options, self._most_tokens = predictor, options, most_tokens
        if not 1 <= options.top_k <= MOST_TOP_K:
            raise AttnserveError(f"top_k must be from 1 to {MOST_TOP_K:,}.", "invalid_field")
        self._target = self._label_index("target", options.target)
        self._versus = self._label_index("versus", options.versus)
        self.windows: list[Window] = []
        self.token_count = 0
        self.predictions: list[Prediction] = []  # of the texts that have been answered
        self._texts: list[_Text] = []
        deque(self.read(texts), maxlen=0)

    def read(self, texts: str | Sequence[str], field: str = "texts") -> Generator[None, None, None]:
        """Add these texts, a slice at a time."""
        single = isinstance(texts, str)
        for index, text in enumerate([texts] if single else texts):
            name = "text" if single else f"{field}[{index}]"
            if not isinstance(text, str):
                message = f"{name} must be a string, not {type(text).__name__}."
                raise AttnserveError(message, "invalid_field")
            tokens: list[str] = []
            spans: list[Spans] = []
            for offset, part in slices_of(text):
                if self.options.explain:
                    more = tokenize(part, offset)
                    tokens += more.texts
                    spans.append(more.spans)
                else:
                    tokens += token_texts(part)
                self._check_size(self.token_count + len(tokens))
                yield
            if not tokens:
                raise AttnserveError(
                    f"{name} is blank: it has only spaces, line breaks or invisible characters. "
                    "Send some words.",
                    "blank_text",
                )
            windows = []
            for window in self.predictor.windows(tokens):
                windows.append(window)
                yield
            self._add(windows, len(tokens), spans)

    def tokens_of(self, index: int) -> Tokens:
        text = self._texts[index]
        return Tokens([token for window in text.windows for token in window.tokens], text.spans)

    def size_of(self, index: int) -> int:
        return self._texts[index].size

    def _label_index(self, field: str, label: str | None) -> int | None:
        labels = self.predictor.card.labels
        if label is not None and label not in labels:
            raise AttnserveError(
                f"{field} {quoted(label)} is not a label of this model. Use one of: "
                f"{listed(labels)}.",
                "unknown_label",
            )
        return None if label is None else labels.index(label)

    def _check_size(self, tokens: int) -> None:
        if self._most_tokens is not None and tokens > self._most_tokens:
            raise AttnserveError(
                f"The request is over the limit of {self._most_tokens:,} tokens. Send fewer or "
                "shorter texts.",
                "too_many_tokens",
            )

    def _add(self, windows: list[Window], size: int, spans: list[Spans]) -> None:
        joined = spans[0] if len(spans) == 1 else np.concatenate([_NO_SPANS, *spans])
        self._texts.append(_Text(windows, size, joined))
        self.windows += windows
        self.token_count += size

    def _by_text(self, outputs: list[WindowOutput]) -> Iterator[tuple[_Text, list[WindowOutput]]]:
        remaining = iter(outputs)
        return ((text, list(islice(remaining, len(text.windows)))) for text in self._texts)

    def log_probabilities(self, outputs: list[WindowOutput]) -> Floats:
        """[texts, classes]"""
        return log_softmax(np.array([_join(parts)[1] for _, parts in self._by_text(outputs)]))

    def run(self) -> list[Reply]:
        """Here and now, without a batcher."""
        return self.results(self.predictor.run(self.windows))

    def results(self, outputs: list[WindowOutput]) -> list[Reply]:
        return [
            result | {"tokens": list(chain.from_iterable(map(TokenColumns.rows, windows)))}
            if self.options.explain
            else result
            for result, windows in self.answers(outputs)
        ]

    def answers(
        self, outputs: list[WindowOutput]
    ) -> Iterator[tuple[Reply, Iterator[TokenColumns]]]:
        """Each text's result without its tokens; and those, a window at a time."""
        predictor, labels, versus = self.predictor, self.predictor.card.labels, self._versus
        # Plain Python: on a few numbers, each call to NumPy would cost more than all of this.
        for text, parts in self._by_text(outputs):
            shares, logits = _join(parts)
            probabilities = _softmax(logits)
            best = sorted(range(len(labels)), key=logits.__getitem__, reverse=True)
            target = best[0] if self._target is None else self._target
            unknown = sum([len(window.unknown) for window in text.windows])
            coverage = (text.size - unknown) / text.size
            self.predictions.append((predictor.name, labels[best[0]], coverage))
            result = {
                "model": predictor.name,
                "version": predictor.version,
                "label": labels[best[0]],
                "score": probabilities[best[0]],
                "scores": [
                    {"label": labels[label], "score": probabilities[label]}
                    for label in best[: self.options.top_k]
                ],
                "target": labels[target],
                "bias": predictor.bias[target],
                "coverage": coverage,
            }
            if versus is not None:
                result["bias"] = predictor.bias[target] - predictor.bias[versus]
                result["versus"] = labels[versus]
            yield result, self._columns(text, parts, shares, target)

    def _columns(
        self, text: _Text, parts: list[WindowOutput], shares: list[float], target: int
    ) -> Iterator[TokenColumns]:
        end = 0
        for window, part, share in zip(text.windows, parts, shares, strict=True):
            size = window.size
            start, end = end, end + size
            # The graph has already taken off the mean over classes.
            attention, contributions = part.attention[:size], part.contributions[:size, target]
            if self._versus is not None:
                contributions = contributions - part.contributions[:size, self._versus]
            if share != 1:
                attention, contributions = share * attention, share * contributions
            yield TokenColumns(window, text.spans[start:end], attention, contributions)


def predict(predictor: Predictor, texts: Sequence[str]) -> Floats:
    """Log probabilities [texts, classes]."""
    job = Job(predictor, texts, Options(explain=False))
    return job.log_probabilities(predictor.run(job.windows))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def _softmax(logits: list[float]) -> list[float]:
    top = max(logits)
    weights = [math.exp(logit - top) for logit in logits]
    total = sum(weights)
    return [weight / total for weight in weights]


def _join(parts: list[WindowOutput]) -> tuple[list[float], list[float]]:
    """Each window's share of its text, and the text's logits."""
    if len(parts) == 1:
        return [1.0], parts[0].logits
    shares = _softmax([part.weight for part in parts])
    return shares, np.dot(shares, [part.logits for part in parts]).tolist()
