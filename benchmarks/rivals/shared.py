"""What every rival server is given: our model, tokeniser and quickest way to a batch's replies."""

import os

from attnserve._job import Job, Options
from attnserve._loading import open_network

PORT = int(os.environ["PORT"])
BATCH, WAIT_MS = int(os.environ["BATCH"]), int(os.environ["WAIT_MS"])


class Classifier:
    def __init__(self) -> None:
        self._network = open_network("imdb-rnn", "cpu")

    def __call__(self, texts: list[str]) -> list[dict]:
        return Job(self._network, texts, Options()).run()
