import litserve
import orjson
from fastapi import Response
from shared import BATCH, PORT, WAIT_MS, Classifier


class Api(litserve.LitAPI):
    def setup(self, device):
        self.classify = Classifier()

    def decode_request(self, request):
        return request["text"]

    def predict(self, texts):
        return self.classify(texts) if BATCH > 1 else self.classify([texts])[0]

    def encode_response(self, output):
        return Response(orjson.dumps(output), media_type="application/json")


if __name__ == "__main__":
    api = Api(max_batch_size=BATCH, batch_timeout=WAIT_MS / 1000, api_path="/classify")
    litserve.LitServer(api, accelerator="cpu").run(
        "127.0.0.1", PORT, log_level="warning", generate_client_file=False
    )
