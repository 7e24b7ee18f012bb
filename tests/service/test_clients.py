"""Other projects' clients, and a generic tester, against a real server."""

import os
import struct
import subprocess
import sys
from contextlib import closing

import numpy as np
import orjson
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

import attnserve
from tests.servers import PATIENCE, assert_error, serving

TEXTS = ["I want a refund 👍", "快递 " + "my parcel " * 200]


@pytest.fixture(scope="module")
def expected(trained):
    return attnserve.load(trained / "rnn.onnx").classify_many(TEXTS)


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(f"127.0.0.1:{server.base_url.port}")) as client:
        yield client


def tensor(texts, shape=(-1,), binary=True):
    array = np.array([text.encode() for text in texts], object).reshape(shape)
    given = triton.InferInput("text", list(array.shape), "BYTES")
    return [given.set_data_from_numpy(array, binary_data=binary)]


def values(result, name):
    return [x.decode() if isinstance(x, bytes) else x for x in result.as_numpy(name).tolist()]


def test_triton_health_and_metadata(client, server, expected):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert server.get("/v2/health/ready").json().items() >= {"live": True, "ready": True}.items()
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.is_model_ready("rnn", expected[0].version)
    assert not client.is_model_ready("rnn", "1")
    assert not client.is_model_ready("absent")
    metadata, result = client.get_model_metadata("rnn"), client.infer("rnn", tensor(TEXTS))
    assert metadata["inputs"] == [{"name": "text", "datatype": "BYTES", "shape": [-1]}]
    for promised, sent in zip(metadata["outputs"], result.get_response()["outputs"], strict=True):
        assert (promised["name"], promised["datatype"]) == (sent["name"], sent["datatype"])
        assert all(
            size in (-1, real) for size, real in zip(promised["shape"], sent["shape"], strict=True)
        )


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
@pytest.mark.parametrize("binary_in", [True, False])
@pytest.mark.parametrize("binary_out", [True, False, None])
def test_triton_inference(client, expected, shape, binary_in, binary_out):
    names = [output["name"] for output in client.get_model_metadata("rnn")["outputs"]]
    outputs = (
        None if binary_out is None else [triton.InferRequestedOutput(n, binary_out) for n in names]
    )
    result = client.infer("rnn", tensor(TEXTS, shape, binary_in), outputs=outputs, request_id="r7")
    assert result.get_response()["id"] == "r7"
    assert ("data" in result.get_output("score")) == (binary_out is False)
    for name in ("label", "score", "bias", "coverage"):
        assert values(result, name) == pytest.approx([getattr(r, name) for r in expected], abs=1e-5)
    for row, one in zip(values(result, "scores"), expected, strict=True):
        by_label = dict(zip(values(result, "labels"), row, strict=True))
        assert by_label == pytest.approx({s.label: s.score for s in one.scores}, abs=1e-5)
    assert values(result, "token_count") == [len(one.tokens) for one in expected]
    tokens = [token for one in expected for token in one.tokens]
    assert values(result, "tokens") == [token.text for token in tokens]
    for name in ("start", "end", "attention", "contribution"):
        assert values(result, name) == pytest.approx([getattr(t, name) for t in tokens], abs=1e-5)


def test_triton_takes_a_target_and_only_the_outputs_asked_for(client):
    outputs = [triton.InferRequestedOutput("contribution")]
    result = client.infer(
        "rnn", tensor(["refund"]), outputs=outputs, parameters={"target": "login"}
    )
    assert len(result.get_response()["outputs"]) == 1
    assert values(result, "contribution")[0] < 0


def test_triton_shows_our_errors(client):
    with pytest.raises(InferenceServerException, match=r"\[422\] text\[1\] is blank"):
        client.infer("rnn", tensor(["a", " "]))
    with pytest.raises(InferenceServerException, match=r"\[404\] No model named"):
        client.infer("absent", tensor(["a"]))
    with pytest.raises(InferenceServerException, match="compressed"):
        client.infer("rnn", tensor(["a"], binary=False), request_compression_algorithm="gzip")


@pytest.mark.parametrize(
    ("changes", "binary", "status", "mention"),
    [
        ({"data": ["a", "b"]}, b"", 422, "shape says 1"),
        ({"data": [5]}, b"", 422, "text[0] must be a string"),
        ({"data": ["a"], "shape": [1, 2]}, b"", 422, "[N, 1]"),
        ({"data": ["a"], "name": "secret"}, b"", 422, "inputs[0].name"),
        ({"data": ["a"], "shape": [10**12]}, b"", 413, "256"),
        ({}, b"", 422, "either data"),
        ({"parameters": {"binary_data_size": 9}}, b"ab", 422, "binary_data_size"),
        ({"parameters": {"binary_data_size": 2}}, b"ab", 400, "4-byte"),
        ({"parameters": {"binary_data_size": 5}}, struct.pack("<I", 2**31) + b"a", 400, "4-byte"),
        ({"parameters": {"binary_data_size": 5}}, struct.pack("<I", 1) + b"\xff", 400, "UTF-8"),
    ],
)
def test_bad_tensors(server, changes, binary, status, mention):
    head = orjson.dumps({"inputs": [{"name": "text", "datatype": "BYTES", "shape": [1]} | changes]})
    headers = {"Inference-Header-Content-Length": str(len(head))}
    reply = server.post("/v2/models/rnn/infer", content=head + binary, headers=headers)
    assert_error(reply, status, reply.json()["code"], mention)


@pytest.fixture(scope="module")
def guarded(trained):
    with serving(trained / "rnn.onnx", "--access-log", "--api-key", "hf_secret") as server:
        yield server


def test_hugging_faces_client(guarded, expected, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    from huggingface_hub import InferenceClient
    from huggingface_hub.errors import HfHubHTTPError

    url = str(guarded.base_url.join("/hf/rnn"))
    with InferenceClient(model=url, token="hf_secret", timeout=PATIENCE) as client:
        answers = client.text_classification(TEXTS[0])
        assert [answer.label for answer in answers] == [s.label for s in expected[0].scores]
        assert answers[0].score == pytest.approx(expected[0].score, abs=1e-5)
        assert len(client.text_classification(TEXTS[0], top_k=1)) == 1
    with (
        InferenceClient(model=url, token="hf_secret_wrong", timeout=PATIENCE) as client,
        pytest.raises(HfHubHTTPError, match="API key"),
    ):
        client.text_classification("a")
    assert "secret" not in guarded.log.read_text()


def test_hugging_faces_shape_takes_a_list(server, expected):
    reply = server.post("/hf/rnn", json={"inputs": TEXTS, "parameters": {"top_k": 1}}).json()
    assert [[entry["label"] for entry in row] for row in reply] == [[r.label] for r in expected]
    assert_error(
        server.post("/hf/rnn", json={"inputs": ["a", 5]}), 422, "invalid_field", "inputs[1]"
    )


def test_hugging_faces_options_are_accepted_or_refused_by_name(server):
    def ask(**parameters):
        return server.post("/hf/rnn", json={"inputs": TEXTS, "parameters": parameters})

    assert ask(truncation=True, max_length=8, padding="max_length").json() == ask().json()
    logits = [entry["score"] for entry in ask(function_to_apply="none").json()[0]]
    scores = [entry["score"] for entry in ask(function_to_apply="softmax").json()[0]]
    assert np.exp(logits) / np.exp(logits).sum() == pytest.approx(scores, abs=1e-5)
    assert_error(ask(function_to_apply="sigmoid"), 422, "invalid_field", "function_to_apply")
    assert_error(ask(candidate_labels=["a"]), 422, "unknown_field", "candidate_labels")


def test_predict_has_the_shapes_of_text_embeddings_inference(server):
    def ask(inputs, **options):
        return server.post("/predict", json={"inputs": inputs, **options})

    first, second = (server.post("/hf/rnn", json={"inputs": text}).json()[0] for text in TEXTS)
    assert ask(TEXTS[0], truncate=True, truncation_direction="Left").json() == first
    assert ask(TEXTS[:1]).json() == first
    assert ask([TEXTS[1:]]).json() == [second]
    assert [row[0]["label"] for row in ask([[t] for t in TEXTS]).json()] == ["billing", "shipping"]
    assert ask(TEXTS[0], raw_scores=True).json()[-1]["score"] < 0
    for reply, mention in (
        (ask(TEXTS), "pair"),
        (ask([TEXTS]), "pair"),
        (ask([]), "one text"),
        (ask([["a"], [5]]), "inputs[1]"),
        (ask("a", prompt_name="query"), "prompt_name"),
    ):
        assert (reply.status_code, reply.json()["error_type"]) == (422, "Validation")
        assert mention in reply.json()["error"]


def test_the_typed_routes_answer_as_classify_does_with_one_type_each(server):
    paths = server.get("/openapi.json").json()["paths"]
    bodies = {"/classify/one": {"text": TEXTS[0]}, "/classify/many": {"texts": TEXTS}}
    for (path, body), other in zip(bodies.items(), reversed(bodies.values()), strict=True):
        assert server.post(path, json=body).json() == server.post("/classify", json=body).json()
        assert_error(server.post(path, json=other), 422, "unknown_field")
        reply = paths[path]["post"]["responses"]["200"]["content"]["application/json"]
        assert list(reply["schema"]) == ["$ref"]


SCHEMATHESIS = """
[parameters]
"path.name" = "rnn"

# A schema cannot say that a text is not blank, or that a label is one of its model's.
[checks]
positive_data_acceptance.expected-statuses = ["2xx", "404", "413", "422"]
negative_data_rejection.expected-statuses = ["400", "401", "404", "413", "422"]
"""


def test_schemathesis_finds_no_server_error_and_no_mismatch(guarded, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SCHEMATHESIS)
    examples = os.environ.get("SCHEMATHESIS_EXAMPLES", "15")
    command = [sys.executable, "-c", "from schemathesis.cli import schemathesis; schemathesis()"]
    command += ["run", str(guarded.base_url.join("/openapi.json")), "--checks=all", "--seed=0"]
    command += ["--header=Authorization: Bearer hf_secret", f"--max-examples={examples}"]
    command += ["--phases=examples,coverage,fuzzing", "--no-color"]
    untraced = {name: value for name, value in os.environ.items() if "COVERAGE" not in name}
    result = subprocess.run(
        command, env=untraced, cwd=tmp_path, capture_output=True, text=True, timeout=1500
    )
    assert result.returncode == 0, result.stdout + result.stderr
