import os
import sys

import bentoml
from shared import BATCH, PORT, WAIT_MS, Classifier

BATCHING = {"batchable": True, "max_batch_size": BATCH, "max_latency_ms": WAIT_MS}


@bentoml.service(
    workers=1,
    metrics={"enabled": False},
    logging={"access": {"enabled": False}},
    traffic={"timeout": 60},
)
class Service:
    def __init__(self) -> None:
        self._classify = Classifier()

    # A batchable route takes and gives lists, here of one text.
    @bentoml.api(**BATCHING if BATCH > 1 else {})
    async def classify(self, texts: list[str]) -> list[dict]:
        return self._classify(texts)


if __name__ == "__main__":
    serve = ["serve", "with_bentoml:Service", "--host", "127.0.0.1", "--port", str(PORT)]
    os.execv(sys.executable, [sys.executable, "-m", "bentoml", *serve])
