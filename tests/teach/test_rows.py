"""Corrections, new classes and off-topic examples."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest

import attnserve
from attnserve._runtime.model_file import SUMMARIES_KEY
from attnserve._runtime.questions import MultiLabel, Nested, Ordered, Question
from attnserve._system.reporter import Reporter
from attnserve._teach.demands import demands_of
from attnserve._teach.summary import Summary, summaries_in
from attnserve._teach.vectors import embedded
from tests.helpers import CUES, ROOT, off_topic, refusal, succeeds, tagged, tickets, write_csv
from tests.servers import PATIENCE, post, serving, started, wait_until
from tests.teach.conftest import ANIMALS, HELD_OUT, assert_adds_up, labels, share_right

MIXED_UP = "my parcel is not with the courier please refund"


def other_label(model, text):
    return model.classify(text).scores[1].label


def test_a_correction_sticks_and_other_answers_stay(any_model, out):
    wanted = other_label(any_model, MIXED_UP)
    new = attnserve.teach(any_model, [(MIXED_UP, wanted), *HELD_OUT[:2]], out)
    assert attnserve.load(out).classify(MIXED_UP).label == wanted
    assert (new.taught.rows, new.taught.right_before, new.taught.right) == (3, 2, 3)
    assert np.mean(np.array(labels(new, HELD_OUT)) != labels(any_model, HELD_OUT)) < 0.03
    assert new.taught.changed < 0.05
    assert_adds_up(new, MIXED_UP)
    attention = [[t.attention for t in x.classify(MIXED_UP).tokens] for x in (any_model, new)]
    assert attention[0] == attention[1]


def test_a_new_class_is_found_familiar_and_explained(based_model, out):
    new = attnserve.teach(based_model, tickets(6, cues=ANIMALS), out)
    assert (
        new.labels == (*based_model.labels, "animals") == (*based_model.labels, *new.taught.added)
    )
    assert share_right(new, tickets(40, 5, ANIMALS)) > 0.7
    assert share_right(new, HELD_OUT) > share_right(based_model, HELD_OUT) - 0.05
    assert_adds_up(new, text := "please help with my zebra today")

    predictor = new._predictor
    [logits] = onnxruntime.InferenceSession(out).run(
        ["logits"], predictor.inputs(predictor.windows(text))
    )
    assert new.labels[logits.argmax()] == "animals"
    assert pickle.loads(pickle.dumps(new)).taught == new.taught


def test_a_class_from_its_name_and_description(based, out, tmp_path):
    (classes := tmp_path / "classes.csv").write_text("billing,money\nanimals,zebras zebra\n")
    assert (
        "New: 'animals'"
        in succeeds("teach", based._predictor.source, "--classes", classes, "--out", out).out
    )
    assert attnserve.load(out).classify("zebra zebras").label == "animals"
    with pytest.raises(attnserve.AttnserveError, match="Nothing says what 'q7' means"):
        attnserve.teach(based, out=out, classes=["q7"])


def test_a_model_of_class_names_learns_from_its_first_rows(tiny, out, tmp_path):
    old = attnserve.train(out=tmp_path / "names.onnx", base=tiny, classes=list(CUES), epochs=1)
    new = attnserve.teach(old, tickets(90, 2), out)
    assert share_right(new, HELD_OUT) > share_right(old, HELD_OUT) + 0.2
    assert new.taught.changed > 0.1


def test_off_topic_examples_go_to_a_person(any_model, out):
    rows = [(f"refund {words}", "other") for words in ("bad bad bad", "bad bad", "bad bad bad bad")]
    new = attnserve.teach(any_model, rows, out)
    assert (new.labels, new.abstain_label, new.taught.right) == (any_model.labels, "other", 3)
    assert {new.classify(text).abstain for text, _ in rows} == {"unfamiliar"}
    assert share_right(new, HELD_OUT) > share_right(any_model, HELD_OUT) - 0.1

    again = attnserve.teach(new, [(rows[0][0], "billing")], out)
    assert (again.classify(rows[0][0]).abstain, again.taught.right_but_abstained) == (None, 0)


def test_a_text_that_was_unfamiliar_is_answered_once_it_is_taught(based, out):
    odd, *others = [text for text, _ in off_topic(40) if based.classify(text).abstain]
    new = attnserve.teach(based, [(odd, "login")], out)
    assert share_right(new, [(odd, "login")]) == 1
    assert np.mean([bool(new.classify(text).abstain) for text in others]) > 0.5


def test_the_rows_that_are_not_learned_are_listed_with_why(trained, out, tmp_path):
    rows = [("my refund", "billing"), ("My refund!", "login"), ("qq zz xx", "login"), HELD_OUT[0]]
    data = write_csv(tmp_path / "rows.csv", rows)
    found = json.loads(succeeds("teach", trained / "rnn.onnx", data, "--out", out, "--json").out)
    reasons = {miss["place"]: miss["reason"] for miss in found["misses"]}
    assert "another label" in reasons.pop(3)
    assert all("does not know" in reason for reason in reasons.values())
    assert found["right"] + len(found["misses"]) == found["rows"] == 4
    assert "about a minute" in found["warnings"][0]
    assert "Not learned" in succeeds("teach", trained / "rnn.onnx", data, "--out", out).out


def test_corrections_that_would_ruin_the_model_are_given_up(based, out):
    random = np.random.default_rng(0)
    rows = [(x, random.choice([z for z in based.labels if z != y])) for x, y in tickets(120, 3)]
    new = attnserve.teach(based, rows, out)
    assert sum("spoil" in miss.reason for miss in new.taught.misses) > 60
    assert share_right(new, HELD_OUT) > share_right(based, HELD_OUT) - 0.1


def test_corrections_that_all_go_one_way_are_a_change_of_policy(any_model, out):
    moved = tickets(50, 4, {"shipping": ["refund"]})
    new = attnserve.teach(any_model, moved[:20], out)
    assert (new.taught.right_before, new.taught.right, new.taught.right_but_abstained) == (0, 20, 0)
    assert labels(new, moved[20:]).count("shipping") > 20
    assert new.taught.changed > 0.01


def test_a_small_model_sends_a_class_of_new_words_to_train(trained, out, tmp_path):
    data = write_csv(tmp_path / "rows.csv", tickets(6, cues={"animals": ["zebra"]}))
    message = refusal("teach", trained / "rnn.onnx", data, "--out", out)
    assert "does not know 'zebra'" in message
    assert "about a minute" in message
    assert not out.exists()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([("my refund", "biling")], "rename='biling=billing'"),
        ([(f"my refund {n}", "Billings") for n in "abcde"], "much like 'billing'"),
        ([(HELD_OUT[2][0], "post")], "sure of 'shipping'"),
        ([("my refund", "T-1"), ("my parcel", "K-20"), ("locked", "Z-333")], "most have one row"),
    ],
)
def test_a_slip_does_not_become_a_class(based, out, rows, cause):
    with pytest.raises(attnserve.AttnserveError, match=cause):
        attnserve.teach(based, rows, out)
    assert not out.exists()


def test_corrections_where_a_text_has_several(several, out):
    old, text = attnserve.load(several / "rnn.onnx"), "please help with my parcel and invoice"
    new = attnserve.teach(old, [(text, ["shipping"]), ("my bad password", [])], out)
    assert (new.classify(text).labels, new.taught.right) == (["shipping"], 2)
    texts = [text for text, _ in tagged(100, 4)]
    same = [
        x.labels == y.labels
        for x, y in zip(old.classify_many(texts), new.classify_many(texts), strict=True)
    ]
    assert np.mean(same) > 0.8
    assert_adds_up(new, text, target="billing")


def test_twenty_lessons_do_not_drift_or_grow_with_their_rows(based, out):
    rows, model = tickets(60, 11), attnserve.teach(based, tickets(6, cues=ANIMALS), out)
    size, found = out.stat().st_size, share_right(model, tickets(40, 5, ANIMALS))
    for lesson in range(20):
        model = attnserve.teach(model, rows[lesson::20], out)
    assert share_right(model, HELD_OUT) > share_right(based, HELD_OUT) - 0.05
    assert share_right(model, tickets(40, 5, ANIMALS)) > found - 0.1
    assert out.stat().st_size < size + 20 * 300
    assert not any(text.encode() in out.read_bytes() for text, _ in rows)


def test_writing_over_other_lessons_is_said(based, out):
    attnserve.teach(based, HELD_OUT[:3], out)
    assert not attnserve.teach(based, HELD_OUT[:3], out).warnings
    assert not attnserve.teach(out, HELD_OUT[3:6], out).warnings
    assert "lessons that this model lacks" in attnserve.teach(based, HELD_OUT[:3], out).warnings[0]


def test_the_summary_holds_no_taught_rows_vector(based, out):
    new = attnserve.teach(based, [(MIXED_UP, other_label(based, MIXED_UP))], out)._predictor
    [vector] = embedded(new, [MIXED_UP], Reporter())[0].pooled
    [before], [after] = summaries_in(based._predictor), summaries_in(new)
    assert (before.means.shape, before.directions.shape) == (
        after.means.shape,
        after.directions.shape,
    )
    assert np.linalg.norm(after.means - vector, axis=1).min() > 0.2 * np.linalg.norm(vector)
    assert SUMMARIES_KEY in new.session.get_modelmeta().custom_metadata_map


def test_a_summary_made_in_steps_is_the_one_made_at_once():
    random = np.random.default_rng(0)
    given = np.eye(3, dtype=bool)[np.arange(600) % 3]
    vectors = (
        given @ random.normal(size=(3, 8)) + random.normal(size=(600, 8)) * np.arange(1, 9)
    ).astype(np.float32)
    at_once, in_steps = Summary.empty(8).with_texts(vectors, given), Summary.empty(8)
    for part in np.split(np.arange(600), 6):
        in_steps = Summary.from_json(in_steps.with_texts(vectors[part], given[part]).to_json())
    np.testing.assert_allclose(in_steps.means, [vectors[own].mean(0) for own in given.T], atol=0.01)
    np.testing.assert_allclose(in_steps.covariance, at_once.covariance, rtol=0.02, atol=0.2)


@pytest.mark.parametrize(
    "question",
    [
        Question("q", [*"abcd"]),
        Ordered("q", [*"abcd"]),
        MultiLabel("q", [*"abcd"], [0.2, 0.5, 0.6, 0.9]),
        Nested("q", [*"abcd"], children={"x": [*"abcd"]}),
    ],
    ids=lambda question: question.kind,
)
def test_leads_say_whether_a_row_is_right_and_have_their_gradient(question):
    random = np.random.default_rng(0)
    logits, truth = random.normal(size=(200, 4)), np.eye(4, dtype=bool)[np.arange(200) % 4]
    leads = (demands := demands_of(question, truth)).leads(logits)
    assert ((leads > 0).all(1) == (question.chosen(logits) == truth).all(1)).all()
    counts, nudge = np.isfinite(leads), 1e-6 * random.normal(size=logits.shape)
    weights = counts * random.random(leads.shape)
    change = (demands.leads(logits + nudge)[counts] - leads[counts]) @ weights[counts]
    assert (demands.gradient(logits, weights) * nudge).sum() == pytest.approx(change, rel=1e-3)


def test_two_at_once_in_a_plain_install_lose_nothing_and_a_server_takes_the_file(based, tmp_path):
    model = shutil.copy(based._predictor.source, tmp_path / "tickets.onnx")
    absent = ["torch", "onnx", "scipy", "sklearn", "transformers", "safetensors", "filelock"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import attnserve.__main__"
    data = write_csv(tmp_path / "new.csv", tickets(6, cues=ANIMALS))
    teach = [
        sys.executable,
        "-c",
        code.replace("__main__", "_cli.main as m; m.main()"),
        "teach",
        model,
        "--out",
        model,
    ]
    with serving(model, "--watch-seconds", 0.05) as server:
        quiet = {"stdout": subprocess.DEVNULL, "cwd": ROOT}
        with (
            started([*teach, data], **quiet) as first,
            started([*teach, "--rename", "login=access"], **quiet) as second,
        ):
            assert (first.wait(PATIENCE), second.wait(PATIENCE)) == (0, 0)
        version = attnserve.load(model).version
        wait_until(lambda: server.get("/models/tickets").json()["version"] == version)
        assert post(server, text="help with my zebra").json()["label"] == "animals"
        info = server.get("/models/tickets").json()
    assert info["labels"] == ["billing", "access", "shipping", "animals"]
    assert info["scores"] == {"method": "not measured", "rows": 0}
    assert sorted(lesson["rows"] for lesson in info["questions"][0]["lessons"]) == [0, 6]
