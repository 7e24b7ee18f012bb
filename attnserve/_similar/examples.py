"""A file of labelled texts, read for one model, in which the nearest to a text are looked up."""

from typing import Any

import numpy as np

from attnserve._classify.results import Reply
from attnserve._data.dataset import Dataset
from attnserve._data.examples import Data
from attnserve._data.for_models import ReadingFor
from attnserve._data.options import ReadOptions
from attnserve._data.several import sources_in
from attnserve._errors import AttnserveError
from attnserve._runtime.card import Card
from attnserve._similar.index import Index
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import tokenize

_MAX_CHARACTERS = 10_000  # of a text that are kept, which bounds a reply


class ExampleTexts:
    def __init__(self, data: Data, card: Card, reporter: Reporter) -> None:
        try:
            read = ReadingFor([card], ReadOptions()).read(sources_in(data), reporter)
        except AttnserveError as error:
            advice = (
                " Columns cannot be chosen for --examples, so name them 'text' and 'label' in "
                "the file."
            )
            raise AttnserveError(
                f"{error}{advice * ('-column' in str(error))}", error.code
            ) from error
        dataset, self._labels = Dataset([]), dict[str, dict[int, Any]]()
        for examples in read.by_question:
            rows = reversed(list(enumerate(zip(examples.texts, examples.labels, strict=True))))
            dataset.by_question.append(examples.at(sorted({x: row for row, x in rows}.values())))
        self._texts = [x[:_MAX_CHARACTERS].encode(errors="replace").decode() for x in dataset.texts]
        self._index = Index(tokenize(text).texts for text in self._texts)
        self._answering = {}
        for index, (head, examples) in enumerate(zip(card.heads, dataset.by_question, strict=True)):
            self._labels[head.name] = dict(
                zip(dataset.rows_of(index), examples.labels, strict=True)
            )
            self._answering[head.name] = np.isin(range(len(self)), dataset.rows_of(index))

    def __len__(self) -> int:
        return len(self._texts)

    def nearest(self, tokens: list[str], question: str, count: int) -> list[Reply]:
        """Of those that answer the question, in the shape that `attnserve.Similar` describes."""
        if not (labels := self._labels.get(question)):
            return []
        return [
            {
                "text": self._texts[row],
                "label": labels[row] if isinstance(labels[row], str) else list(labels[row]),
                "similarity": round(cosine, 4),
            }
            for row, cosine in self._index.nearest(tokens, count, self._answering[question])
        ]


def what_reading_goes_by(card: Card) -> object:
    """Equal for two versions of a model, if a file reads the same for both."""
    heads = [
        (x.name, x.question.kind, x.labels, x.label_columns, x.former_labels) for x in card.heads
    ]
    return card.training.text_columns, heads
