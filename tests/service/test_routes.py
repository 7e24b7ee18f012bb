import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

import attnserve
from tests.helpers import refusal
from tests.servers import assert_error, post, serving


@pytest.mark.parametrize("options", [{}, {"explain": False, "top_k": 1}, {"versus": "login"}])
def test_the_reply_is_what_python_gives(server, model, options):
    text = "İ lost 👍 my 快递 parcel"
    reply = post(server, text=text, model=model.name, **options)
    assert reply.json() == model.classify(text, **options).to_dict()


def test_many_texts_keep_their_order(server):
    reply = post(server, texts=["refund " * 600, "password", "my parcel"]).json()
    assert set(reply) == {"model", "version", "results"}
    assert [result["label"] for result in reply["results"]] == ["billing", "login", "shipping"]
    assert len(post(server, texts=["one"]).json()["results"]) == 1


@pytest.mark.parametrize("content_type", ["application/x-www-form-urlencoded", "text/plain"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_json_needs_no_content_type(server, content_type, mark):
    body = mark + b'{"text": "refund"}'
    reply = server.post("/classify", content=body, headers={"content-type": content_type})
    assert reply.json()["label"] == "billing"


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"secret",
        b'["secret"]',
        b'{"text": NaN}',
        b'{"text": 1e999}',
        rb'{"text": "secret \ud83d"}',
        rb'{"text": "ok", "model": "\ud83d"}',
        rb'{"text": "ok", "\ud83d": 1}',
        b'{"text": "secret \xff"}',
        pytest.param(b'{"text": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", id="deep"),
    ],
)
def test_malformed_bodies(server, body):
    assert_error(server.post("/classify", content=body), 400, "malformed_body")


@pytest.mark.parametrize(
    ("body", "status", "code", "mention"),
    [
        ({}, 422, "invalid_field", '"text"'),
        ({"text": "a", "texts": ["a"]}, 422, "invalid_field", "either"),
        ({"text": ["secret"]}, 422, "invalid_field", "text:"),
        ({"texts": ["secret", 5]}, 422, "invalid_field", "texts[1]"),
        ({"texts": []}, 422, "invalid_field", "texts"),
        ({"text": "a", "top_k": 0}, 422, "invalid_field", "top_k"),
        ({"text": "a", "top_k": 10_001}, 422, "invalid_field", "top_k"),
        ({"text": "a", "explain": "no"}, 422, "invalid_field", "explain"),
        ({"txt": "secret"}, 422, "unknown_field", "'txt'"),
        ({"text": "a", "\U000e0001" * 9000: 1}, 422, "unknown_field", "…"),
        ({"text": "\u200b"}, 422, "blank_text", "text is blank"),
        ({"texts": ["secret", " "]}, 422, "blank_text", "texts[1]"),
        ({"text": "a", "target": "x"}, 422, "unknown_label", "'billing'"),
        ({"text": "a", "versus": "x"}, 422, "unknown_label", "versus"),
        ({"text": "a", "model": "x" * 9000}, 404, "unknown_model", "'mixed', 'rnn'"),
        ({"text": "secret " * 15_000}, 413, "text_too_long", "100,000"),
        ({"texts": ["a"] * 257}, 413, "too_many_texts", "256"),
        ({"texts": ["好" * 70_000] * 3}, 413, "too_many_tokens", "200,000"),
        ({"text": "a" * 5_000_000}, 413, "body_too_large", "4,194,304"),
    ],
)
def test_bad_requests(server, body, status, code, mention):
    assert_error(post(server, **body), status, code, mention)


def test_a_chunked_body_past_the_limit(server):
    chunks = (b" " * 2**16 for _ in range(80))
    assert_error(server.post("/classify", content=chunks), 413, "body_too_large")


def test_the_largest_allowed_request_is_answered_whole(server):
    results = post(server, texts=["好" * 100_000] * 2).json()["results"]
    assert [len(result["tokens"]) for result in results] == [100_000] * 2


def test_other_routes_share_the_error_shape(server):
    assert_error(server.get("/nowhere"), 404, "unknown_route")
    assert_error(server.get("/classify"), 405, "wrong_method", "POST")
    assert_error(server.get("/models/%ED%A0%BD"), 404, "unknown_model")


def test_one_bad_request_does_not_fail_its_neighbours(server):
    texts = ["refund", "password", "parcel", " ", "invoice", "locked", "courier", "charged"]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda text: post(server, text=text), texts))
    assert [reply.status_code for reply in replies] == [200] * 3 + [422] + [200] * 4
    assert [r.json()["tokens"][0]["text"] for r in replies if r.is_success] == texts[:3] + texts[4:]


def test_models(server, trained):
    listing = server.get("/models").json()
    assert (listing["default"], [m["name"] for m in listing["models"]]) == ("rnn", ["mixed", "rnn"])
    described, loaded = server.get("/models/mixed").json(), attnserve.load(trained / "mixed.onnx")
    assert described == listing["models"][0]
    assert (described["version"], described["device"]) == (loaded.version, loaded.device)
    assert described["architecture"]["arch"] == "mixed-attention"
    assert described["scores"]["accuracy"] > 0.9


def test_the_schema_describes_real_requests_and_replies(server):
    schema = server.get("/openapi.json").json()

    def check(value, content):
        part = content["content"]["application/json"]["schema"]
        jsonschema.validate(value, part | {"components": schema["components"]})

    operation = schema["paths"]["/classify"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    for example in examples.values():
        check(example["value"], operation["requestBody"])
        check(
            post(server, **example["value"]).raise_for_status().json(),
            operation["responses"]["200"],
        )
    with pytest.raises(jsonschema.ValidationError):
        check({"text": "a", "other": 1}, operation["requestBody"])
    check(post(server, text="").json(), operation["responses"]["422"])
    check(server.get("/models").json(), schema["paths"]["/models"]["get"]["responses"]["200"])
    fields = {"answered_by", *post(server, text="a", versus="login", id="1").json()}
    assert fields | {"labels", "unread", "value", "question", "answers", "similar"} == set(
        schema["components"]["schemas"]["Result"]["properties"]
    )
    assert "HTTPValidationError" not in json.dumps(schema)


def test_a_mounted_file_alone_serves_with_workers_and_settings_from_variables(trained, tmp_path):
    shutil.copy(trained / "rnn.onnx", tmp_path / "tickets.onnx")
    variables = {
        "ATTNSERVE_MOUNT": str(tmp_path),
        "ATTNSERVE_MAX_TEXTS": "2",
        "ATTNSERVE_WORKERS": "2",
    }
    with serving(variables=variables) as client:
        assert [m["name"] for m in client.get("/models").json()["models"]] == ["tickets"]
        assert post(client, text="refund").json()["label"] == "billing"
        assert_error(post(client, texts=["a"] * 3), 413, "too_many_texts", "limit of 2")
    assert client.process.returncode == 0


def test_an_empty_mount_never_falls_back_to_the_built_ins(tmp_path):
    assert "has no .onnx file" in refusal("serve", "--mount", tmp_path)


def test_the_built_ins_serve_when_nothing_is_mounted(tmp_path):
    with serving("--mount", tmp_path / "absent") as client:
        review = "A wonderful, moving film. I loved it."
        assert post(client, text=review).json()["model"] == "imdb-rnn"
        for name in ("imdb-rnn", "imdb-mixed"):
            results = post(client, texts=[review, "A dull waste of time."], model=name).json()
            assert [result["label"] for result in results["results"]] == ["positive", "negative"]
        headline = post(client, text="湖人加时险胜勇士，詹姆斯砍下三双", model="toutiao-rnn")
        assert headline.json()["label"] == "news_sports"
    assert client.process.returncode == 0


def test_a_port_in_use_is_a_clear_error(server, trained):
    assert "Choose another --host or --port" in refusal(
        "serve", trained, "--port", server.base_url.port
    )


def test_an_api_key_guards_all_but_the_probes_and_the_page(trained):
    with serving(trained / "rnn.onnx", variables={"ATTNSERVE_API_KEY": "right"}) as client:
        for given in (b"", b"Bearer secret", b"Basic right", b"Bearer \xff"):
            client.headers = {"Authorization": given}
            assert_error(post(client, text="refund"), 401, "unauthorized")
        assert_error(client.post("/explain", json={"text": "a"}), 401, "unauthorized")
        assert_error(client.get("/models/rnn"), 401, "unauthorized")
        assert all(client.get(path).is_success for path in ("/healthz", "/readyz", "/"))
        client.headers = {"Authorization": "Bearer right"}
        assert post(client, text="refund").is_success
        assert "right" not in client.log.read_text()
