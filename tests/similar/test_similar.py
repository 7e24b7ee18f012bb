"""The nearest labelled texts: the index, Python, the commands and the server."""

import json
import pickle
import shutil
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import attnserve
from attnserve._similar import index
from attnserve._text.tokenizer import tokenize
from tests.helpers import read_csv, refusal, succeeds, tickets, write_csv
from tests.servers import assert_error, logged, post, serving, wait_until

EXAMPLES = [
    ("My parcel is late, and I don't want a refund", "shipping"),
    ("Please refund the secret invoice", "billing"),
    ("Please refund the secret invoice", "billing"),
    ("=I am <b>locked</b> out", "login"),
    ("我的快递还没到", "shipping"),
]
LATE = "parcels late again. No refund!"


@pytest.fixture
def examples(tmp_path):
    return write_csv(tmp_path / "examples.csv", EXAMPLES)


def test_the_cosines_are_scikit_learns_and_the_nearest_are_found():
    texts = [tokenize(text).texts for text, _ in tickets(300)]
    vectorizer = TfidfVectorizer(
        analyzer=lambda x: [*index._terms(x).elements()], sublinear_tf=True
    )
    vectors, ours = vectorizer.fit_transform(texts), index.Index(texts)
    among = np.arange(300) % 2 == 0
    for query in (tokenize(text).texts for text, _ in tickets(20, 1)):
        cosines = (vectors @ vectorizer.transform([query]).T).toarray()[:, 0]
        rows, found = zip(*ours.nearest(query, 5, among), strict=True)
        assert among[list(rows)].all()
        np.testing.assert_allclose(found, np.sort(cosines[among])[::-1][:5], atol=1e-5)


def test_among_very_many_a_text_still_finds_itself():
    texts = [[*text.split(), f"w{row % 997}"] for row, (text, _) in enumerate(tickets(12_000))]
    ours, everything = index.Index(texts), np.ones(len(texts), bool)
    for row in range(0, len(texts), 500):
        [(found, cosine)] = ours.nearest(texts[row], 1, everything)
        assert (Counter(texts[found]), cosine) == (Counter(texts[row]), pytest.approx(1))


def test_python_gives_them_only_when_asked_and_for_any_format(examples):
    model = attnserve.load("imdb-rnn", examples=examples)
    assert "similar" not in model.classify(LATE).to_dict()
    first, second = model.classify(LATE, similar=5).similar
    assert ((first.text, first.label), second.label) == (EXAMPLES[0], "billing")
    assert 1 > first.similarity > second.similarity > 0
    found = pickle.loads(pickle.dumps(model)).classify_many(["快递到了吗", "zzz ?"], similar=1)
    assert [[x.text for x in result.similar] for result in found] == [["我的快递还没到"], []]
    assert "&lt;b&gt;locked" in model.explain("locked", similar=1)._repr_html_()
    with pytest.raises(attnserve.AttnserveError, match="with `examples`"):
        attnserve.load("imdb-rnn").classify(LATE, similar=1)
    with pytest.raises(attnserve.AttnserveError, match="similar must be"):
        model.classify(LATE, similar=-1)


def test_each_question_has_its_own_labels_under_todays_names(asking, tmp_path):
    new = attnserve.teach(asking / "rnn.onnx", out=tmp_path / "m.onnx", rename={"login": "access"})
    model, text = attnserve.load(new.path, examples=asking / "test.csv"), "password furious now"
    found = {x: model.classify(text, question=x, similar=1).similar[0] for x in model.questions}
    assert (found["queue"].label, found["urgency"].label) == ("access", "high")
    assert "angry" in found["tags"].label
    assert isinstance(found["tags"].label, list)
    assert "password" not in found["team"].text  # since those rows have no team


def test_the_commands_show_them_and_their_output_reads_back(trained, examples, tmp_path):
    model, output = trained / "rnn.onnx", tmp_path / "routed.csv"
    for command in ("classify", "explain"):
        assert "don't want a refund" in succeeds(command, model, LATE, "--examples", examples).out
    later = write_csv(tmp_path / "later.csv", [(EXAMPLES[0][0], "login")])
    both = succeeds("classify", model, LATE, "--examples", examples, "--examples", later, "--json")
    assert [x["label"] for x in json.loads(both.out)["similar"]] == ["login", "billing"]
    assert "--examples" in refusal("classify", model, LATE, "--similar", 2)
    source = write_csv(tmp_path / "inbox.csv", [(LATE,), ("locked",), ("zzz",)], ("text",))
    words = ["classify", model, "--input", source, "--examples", examples, "--similar", 2]
    succeeds(*words, "--output", output)
    rows = read_csv(output)
    assert [row["similar_1_label"] for row in rows] == ["shipping", "login", ""]
    assert rows[1]["similar_1_text"].startswith("'=")
    again = succeeds("classify", model, "--input", output).out.splitlines()
    assert [json.loads(x)["predicted_label_2"] for x in again] == [
        x["predicted_label"] for x in rows
    ]
    refusal("teach", model, output, "--out", tmp_path / "m.onnx")
    refusal(*words, "--output", examples)


def test_a_server_gives_them_for_its_model_and_follows_the_file(trained, examples):
    def nearest(text):
        return post(server, text=text, similar=1).json().get("similar")

    with serving(
        trained / "rnn.onnx", "imdb-rnn", "--examples", examples, "--watch-seconds", 0.05
    ) as server:
        assert "similar" not in post(server, text=LATE).json()
        assert nearest(LATE)[0]["text"] == EXAMPLES[0][0]
        many = post(server, texts=["locked", "zzz"], similar=1, explain=False).json()["results"]
        assert [len(result["similar"]) for result in many] == [1, 0]
        assert server.post("/explain", json={"text": LATE, "similar": 2}).json()["similar"]
        assert [x["examples"] for x in server.get("/models").json()["models"]] == [4, None]
        assert_error(post(server, text=LATE, similar=1, model="imdb-rnn"), 422, "no_examples")
        assert_error(post(server, texts=["a"] * 200, similar=100), 413, "too_many_texts")

        examples.write_bytes(b"")
        wait_until(lambda: server.get("/models/rnn").json()["examples_error"])
        assert nearest(LATE)
        write_csv(examples, [*EXAMPLES, ("zebras graze", "login")])
        wait_until(lambda: nearest("zebra"))
        examples.unlink()
        wait_until(lambda: nearest(LATE) is None)
        assert logged(server, "examples_loaded")
        assert "secret" not in server.log.read_text()


def test_a_large_file_is_read_after_the_start_and_a_request_waits_for_it(trained, tmp_path):
    rows = [(f"{text} w{row}", label) for row, (text, label) in enumerate(tickets(9000))]
    large = write_csv(tmp_path / "large.csv", rows)
    with serving(trained, "--examples", f"mixed={large}", "--watch-seconds", 0) as server:
        [found] = post(server, text=rows[77][0], model="mixed", similar=1).json()["similar"]
        assert (found["text"], found["label"]) == rows[77]
        events = [json.loads(line)["event"] for line in server.log.read_text().splitlines()]
    assert events.index("serving") < events.index("examples_loaded")


def test_a_server_refuses_examples_that_it_cannot_place_read_or_guard(trained, examples, tmp_path):
    def refused(*words):
        return refusal("serve", *words, "--port", 0)

    assert "MODEL=FILE" in refused(trained, "--examples", examples)
    assert "MODEL=FILE" in refused("imdb-rnn", "--examples", f"rnn={examples}")
    assert "no file" in refused("imdb-rnn", "--examples", tmp_path / "absent.csv")
    assert "cannot be read" in refused(
        "imdb-rnn", "--examples", shutil.copy(trained / "rnn.onnx", tmp_path)
    )


def test_built_in_models_with_examples_need_a_key_beyond_loopback(examples):
    from attnserve.service._engine.sources import check_access, find_sources
    from attnserve.service._settings import Settings

    settings = Settings.read(models=["imdb-rnn"], examples=[str(examples)])
    with pytest.raises(attnserve.AttnserveError, match="without an API key"):
        check_access(None, settings, find_sources(settings))
