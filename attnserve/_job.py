"""One call's texts on their way to results: validate, tokenise, (run), render.

The server and the Python interface share this path. They differ only in who runs the windows.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from attnserve._errors import AttnserveError, listed, quoted
from attnserve._network import Floats, Network, Window, WindowOutput
from attnserve._tokenizer import Tokens, token_keys, tokenize

MOST_TOP_K = 10_000

Reply = dict[str, Any]


class Options(NamedTuple):
    top_k: int = 5
    explain: bool = True
    target: str | None = None
    versus: str | None = None


class _Text(NamedTuple):
    tokens: Tokens
    windows: list[Window]


class Job:
    def __init__(
        self,
        network: Network,
        texts: str | Sequence[str],
        options: Options,
        most_tokens: int | None = None,
    ) -> None:
        self.network, self._options = network, options
        if not 1 <= options.top_k <= MOST_TOP_K:
            raise AttnserveError(f"top_k must be from 1 to {MOST_TOP_K:,}.", "invalid_field")
        self._target = self._label_index("target", options.target)
        self._versus = self._label_index("versus", options.versus)
        self.windows: list[Window] = []
        self.token_count = 0
        self._texts: list[_Text] = []
        for index, text in enumerate([texts] if isinstance(texts, str) else texts):
            self._add(text, "text" if isinstance(texts, str) else f"texts[{index}]")
            if most_tokens is not None and self.token_count > most_tokens:
                raise AttnserveError(
                    f"The request is over the limit of {most_tokens:,} tokens. Send fewer or "
                    "shorter texts.",
                    "too_many_tokens",
                )

    def tokens_of(self, index: int) -> Tokens:
        return self._texts[index].tokens

    def _label_index(self, field: str, label: str | None) -> int | None:
        labels = self.network.card.labels
        if label is not None and label not in labels:
            raise AttnserveError(
                f"{field} {quoted(label)} is not a label of this model. Use one of: "
                f"{listed(labels)}.",
                "unknown_label",
            )
        return None if label is None else labels.index(label)

    def _add(self, text: object, field: str) -> None:
        if not isinstance(text, str):
            raise AttnserveError(
                f"{field} must be a string, not {type(text).__name__}.", "invalid_field"
            )
        tokens = tokenize(text) if self._options.explain else Tokens([], [], token_keys(text))
        if not tokens.keys:
            raise AttnserveError(
                f"{field} is blank: it has only spaces, line breaks or invisible characters. "
                "Send some words.",
                "blank_text",
            )
        windows = self.network.windows(tokens.keys)
        self._texts.append(_Text(tokens, windows))
        self.windows += windows
        self.token_count += len(tokens.keys)

    def _by_text(self, outputs: list[WindowOutput]) -> Iterator[tuple[_Text, list[WindowOutput]]]:
        remaining = iter(outputs)
        return ((text, list(islice(remaining, len(text.windows)))) for text in self._texts)

    def log_probabilities(self, outputs: list[WindowOutput]) -> Floats:
        """[texts, classes]"""
        return log_softmax(np.array([_join(parts)[1] for _, parts in self._by_text(outputs)]))

    def results(self, outputs: list[WindowOutput]) -> list[Reply]:
        return [self._result(text, parts) for text, parts in self._by_text(outputs)]

    def run(self) -> list[Reply]:
        """Here and now, without a batcher."""
        return self.results(self.network.run(self.windows))

    def _result(self, text: _Text, parts: list[WindowOutput]) -> Reply:
        labels, bias = self.network.card.labels, self.network.bias
        shares, logits = _join(parts)
        probabilities = np.exp(log_softmax(logits))
        best = np.argsort(-logits, kind="stable")[: self._options.top_k].tolist()
        scores = [{"label": labels[label], "score": float(probabilities[label])} for label in best]
        target = best[0] if self._target is None else self._target
        result = {
            "model": self.network.name,
            "version": self.network.version,
            **scores[0],
            "scores": scores,
            "target": labels[target],
            "bias": float(self._contrast(bias, target)),
            "coverage": sum(part.known for part in parts) / len(text.tokens.keys),
        }
        if self._versus is not None:
            result["versus"] = labels[self._versus]
        if self._options.explain:
            attention: list[float] = []
            contributions: list[float] = []
            for window, part, share in zip(text.windows, parts, shares, strict=True):
                real = slice(len(window.keys))
                attention += (share * part.attention[real]).tolist()
                contributions += (share * self._contrast(part.contributions[real], target)).tolist()
            result["tokens"] = [
                {
                    "text": token,
                    "start": start,
                    "end": start + len(token),
                    "attention": weight,
                    "contribution": contribution,
                }
                for token, start, weight, contribution in zip(
                    text.tokens.texts, text.tokens.starts, attention, contributions, strict=True
                )
            ]
        return result

    def _contrast(self, centred: Floats, target: int) -> Floats:
        """[..., classes] -> [...]. The graph has already taken off the mean over classes."""
        if self._versus is None:
            return centred[..., target]
        return centred[..., target] - centred[..., self._versus]


def predict(network: Network, texts: Sequence[str]) -> Floats:
    """Log probabilities [texts, classes]."""
    job = Job(network, texts, Options(explain=False))
    return job.log_probabilities(network.run(job.windows))


def log_softmax(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    result: Floats = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def _join(parts: list[WindowOutput]) -> tuple[list[float], Floats]:
    """Each window's share of its text, and the text's logits."""
    if len(parts) == 1:
        return [1.0], parts[0].logits
    shares = np.exp(log_softmax(np.array([part.weight for part in parts])))
    return shares.tolist(), shares @ np.array([part.logits for part in parts])
