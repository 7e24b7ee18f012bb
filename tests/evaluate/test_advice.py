"""The sentences that open a command's output, and the command that they advise, which is run."""

import json
import random
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import attnserve
from attnserve._evaluate.summary import of_100
from tests.helpers import (
    CUES,
    succeeds,
    tagged,
    tickets,
    without_export,
    without_familiarity,
    write_csv,
)
from tests.questions.data import rows as answered_rows
from tests.questions.data import write_rows
from tests.servers import post, serving


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def advice(*words):
    """Its reason, and its command's words."""
    step = json.loads(succeeds(*words, "--json").out)["next_step"]
    return step["reason"], shlex.split(step["command"])[1:]


def doubtful(count, seed):
    """Texts with the words of two classes, and either label."""
    chance = random.Random(seed)
    pairs = (chance.sample(list(CUES), 2) for _ in range(count))
    return [
        (f"{text} {CUES[b][0]}", a)
        for a, b in pairs
        for text, _ in tickets(1, chance.random(), {a: CUES[a]})
    ]


def test_a_model_that_errs_is_given_a_target_which_then_holds(trained):
    rows = [(label.upper(), "x", text) for text, label in tickets(200, 4) + doubtful(150, 1)]
    data = write_csv(Path("my rows.csv"), rows, ("a", "b", "c"))
    flags = ["--label-column", "a", "--text-column", "c"]
    reason, command = advice(
        "evaluate", without_familiarity(trained / "rnn.onnx", "."), data, *flags
    )
    assert (command[0], "90% of its answers are right" in reason) == ("calibrate", True)
    first, second, _, next_step, *rest = succeeds(*command).out.splitlines()
    assert "90% of its answers be right, holds" in second
    assert (first[:12], next_step) == ("Of 100 texts", "Next: Serve it.")
    assert not any("──" in line for line in rest)
    assert "no fair test" in advice("evaluate", command[-1], data, *flags)[0]
    assert advice("evaluate", "rnn.onnx", data, *flags)[1][-1] == "rnn-calibrated-2.onnx"
    promised = int(reason.partition("about ")[2].split()[0])
    found = attnserve.evaluate(command[-1], tickets(200, 5) + doubtful(150, 2))
    assert 100 * found.abstentions.answered == pytest.approx(promised, abs=10)

    _, serve, *words = shlex.split(found.next_step.command)
    with serving(*words) as server:
        assert (serve, post(server, text="my parcel").json()["label"]) == ("serve", "shipping")

    moved = tickets(60, 8, {"login": CUES["billing"]})
    harder = write_csv(Path("harder.csv"), tickets(300, 6) + moved)
    assert "is missed:" in succeeds("evaluate", command[-1], harder).out
    _, again = advice("evaluate", command[-1], harder)
    assert again[0] == "calibrate"
    assert "holds" in succeeds(*again).out


def test_a_class_that_the_model_lacks_is_taught(on_a_base):
    new = tickets(8, cues={"gifts": ["furious"]})
    data = write_csv(Path("d.csv"), tickets(40, 5) + new)
    reason, command = advice("evaluate", on_a_base / "base-rnn.onnx", data)
    assert "'gifts'" in reason
    succeeds(*command)
    assert "gifts" in attnserve.load(command[-1]).labels
    flags = ["--remove", "login"]  # which `teach` would apply to the model
    assert advice("evaluate", on_a_base / "base-rnn.onnx", data, *flags)[1][0] != "teach"


def test_rows_that_show_nothing_get_no_target(trained):
    reason, command = advice("evaluate", trained / "rnn.onnx", trained / "train.csv")
    assert ("no fair test" in reason, command[0]) == (True, "serve")
    assert "too few" in attnserve.evaluate(trained / "rnn.onnx", tickets(3, 5)).next_step.reason
    found = attnserve.evaluate(trained / "rnn.onnx", tickets(60, 5), min_score=0.6)
    assert "`min_score` 0.6 in each request" in found.next_step.reason
    data = write_csv(Path("d.csv"), [(text, f"agent {x[0]}") for text, x in tickets(30, 5)])
    _, command = advice("evaluate", trained / "rnn.onnx", data)
    assert "agent b" in succeeds(*command).out


def test_of_several_questions_the_one_that_errs_comes_first(asking):
    rows = answered_rows(300, 3)
    for row in rows[::2]:  # the word that tells the urgency is gone
        row[0] = " ".join(x for x in row[0].split() if x not in ("someday", "soon", "now"))
    model = without_familiarity(asking / "rnn.onnx", ".")
    reason, command = advice("evaluate", model, write_rows(Path("d.csv"), rows))
    assert "for 'urgency'" in reason
    assert succeeds(*command).out.startswith("urgency:\n  Of 100 texts")


def test_with_several_labels_the_target_says_that_it_is_about_the_best_one(several):
    rows = [(text, labels[:1]) for text, labels in tagged(200, 5)]
    new = attnserve.calibrate(several / "rnn.onnx", rows, "m.onnx", target_accuracy=0.6)
    served = new.verdict.abstentions
    assert served.accuracy == pytest.approx(served.answered_rightly / served.answered)
    assert served.best_label_accuracy > served.accuracy + 0.05
    assert f"best label right, holds: {served.best_label_accuracy:.1%}" in served.target_in_words()


def test_train_opens_the_same_way_and_keeps_its_tables_for_a_flag(tiny, monkeypatch):
    chance = random.Random(0)
    data = write_csv(Path("d.csv"), [(x, chance.choice("ab")) for x, _ in tickets(40)])
    words = ["train", data, "--epochs", 1, "--seed", 3, "--out", "m.onnx"]
    shown = succeeds(*words).out
    assert shown.startswith("Of 100 texts like these, it answers")
    assert ("──" in shown, len(shown.splitlines()) < 13) == (False, True)
    assert succeeds("inspect", "m.onnx").out.startswith(shown.partition("Next:")[0])
    assert "TF-IDF + SVM" in succeeds("inspect", "m.onnx").out
    assert json.loads(succeeds("inspect", "m.onnx", "--json").out)["rows"] == 40

    on_a_base = shlex.split(shown.partition("Next:")[2].splitlines()[1])[1:]
    assert on_a_base == ["train", "d.csv", "--seed", "3", "--base", "auto", "--out", "m-base.onnx"]
    without_export(monkeypatch)
    succeeds(*on_a_base, "--base", tiny, "--epochs", 1)


@given(st.lists(st.integers(0, 3000), min_size=3, max_size=3).filter(any))
def test_the_three_shares_add_up_and_hide_nothing(counts):
    names = "answered_rightly", "answered_wrongly", "given_to_a_person"
    shares = {name: count / sum(counts) for name, count in zip(names, counts, strict=True)}
    shown = of_100(SimpleNamespace(**shares))
    whole = [{"under 1": 0, "over 99": 100}.get(x, x) for x in shown]
    assert sum(map(int, whole)) == 100
    assert [x == "0" for x in shown] == [not count for count in counts]
