"""What every rival server is given: our model and tokeniser, a batch at a time."""

import os

import attnserve

PORT = int(os.environ["PORT"])
BATCH, WAIT_MS = int(os.environ["BATCH"]), int(os.environ["WAIT_MS"])


class Classifier:
    def __init__(self) -> None:
        self._model = attnserve.load("imdb-rnn", device="cpu")

    def __call__(self, texts: list[str]) -> list[dict]:
        return [result.to_dict() for result in self._model.classify_many(texts)]
