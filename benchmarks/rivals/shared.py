"""What every rival server is given: our model and tokeniser, a batch at a time."""

import os

import attnserve
from attnserve._classify.job import classify
from attnserve._classify.options import Options

PORT = int(os.environ["PORT"])
BATCH, WAIT_MS = int(os.environ["BATCH"]), int(os.environ["WAIT_MS"])


class Classifier:
    def __init__(self) -> None:
        self._model = attnserve.load("imdb-rnn", device="cpu")
        self._internals = "INTERNALS" in os.environ

    def __call__(self, texts: list[str]) -> list[dict]:
        if self._internals:  # our server's private path, which makes no typed results
            return classify(self._model._predictor, texts, Options())
        return [result.to_dict() for result in self._model.classify_many(texts)]
