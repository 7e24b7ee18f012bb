import sys

import mosec
import orjson
from shared import BATCH, PORT, WAIT_MS, Classifier


class Worker(mosec.Worker):
    def __init__(self):
        super().__init__()
        self.classify = Classifier()

    def deserialize(self, data):
        return orjson.loads(data)["text"]

    def forward(self, data):
        return self.classify(data) if BATCH > 1 else self.classify([data])[0]

    def serialize(self, data):
        return orjson.dumps(data)


if __name__ == "__main__":
    sys.argv += ["--address", "127.0.0.1", "--port", str(PORT), "--log-level", "warning"]
    server = mosec.Server()
    server.append_worker(Worker, max_batch_size=BATCH, max_wait_time=WAIT_MS, route="/classify")
    server.run()
