"""Each kind of command that the page prints is run as it is printed."""

import shutil
from pathlib import Path

import pytest

import attnserve
from attnserve.models._checkpoint import Checkpoint
from tests.helpers import CUES, ROOT, read_csv, succeeds, tickets, without_export, write_csv
from tests.inbox.calls import Tab
from tests.questions.data import QUESTIONS, rows
from tests.servers import labelling, post, recorded, serving
from tests.stand_in import standing_in


@pytest.fixture
def train(monkeypatch):
    """Returns each question's head, by its name."""

    def train(command):
        without_export(monkeypatch)
        assert command[0] == "train"
        succeeds(*command, "--epochs", 1)
        return {x.name: x for x in Checkpoint.load(Path("model.checkpoint")).card.heads}

    return train


def record(model, texts, *flags):
    with serving(model, "--record", "record", *flags, cwd=Path.cwd()) as server:
        post(server, texts=list(texts), explain=False, min_score=0.999).raise_for_status()
        return {row["text"]: row for row in recorded(Path("record"), len(texts))}


def test_train_after_changes_of_classes_that_other_files_still_name(inbox, tiny, train):
    earlier = write_csv(Path("earlier.csv"), [*tickets(9), ("buy now", "spam"), ("hi", "hello")])
    given = {"classes": "classes.txt", "labelled": earlier, "rename": "hello=billing"}
    with labelling("inbox.csv", "out.csv", base=tiny, **given) as page:
        (tab := Tab(page)).label(6, inbox), tab.answer("other"), tab.answer("Gift cards")
        tab.edit_class("login", "access"), tab.edit_class("spam", None)
        tab.edit_class("access", "it's me", description="Cannot get in")
    [head] = train(*tab.commands()).values()
    assert sorted(head.labels) == ["Gift cards", "billing", "it's me", "shipping"]
    assert head.decision.abstain_label == "other"


def test_train_with_several_labels(inbox, tiny, train):
    with labelling(list(inbox), "out.jsonl", base=tiny, multi_label=True) as page:
        tab = Tab(page)
        for labels in [["billing", "login"], [], ["login"], ["other"]] * 2:
            tab.answer(labels)
    [head] = train(*tab.commands()).values()
    assert (head.question.kind, head.labels) == ("multi", ["billing", "login"])


def test_one_visit_answers_every_question_and_they_are_trained_together(inbox, tiny, train):
    truth = {row[0]: row for row in rows(60)}
    pool, questions = write_csv(Path("p.csv"), zip(truth), ["text"]), QUESTIONS[:4]
    with labelling(pool, "out.csv", base=tiny, question=questions) as page:
        tab = Tab(page)
        tab.edit_class(None, "cards", question=2)
        for _ in range(20):
            tab.answer(*(label or None for label in truth[tab.text][1:5]))
        tab.send("/undo")
        assert (len(read_csv("out.csv")), tab.state["skipped"]) == (19, 0)
        tab.answer("other", None, None, None)
    with labelling(pool, "out.csv", base=tiny) as page:  # the flags are forgotten
        tab = Tab(page)
        assert [x["name"] for x in tab.state["questions"]] == ["queue", "team", "desk", "urgency"]
        assert tab.state["current"]["answers"] == [None] * 4
        count = tab.classes()["billing"]
        tab.edit_class("billing", None)
        assert tab.state["skipped"] == count
        tab.send("/undo")
        seen = {(row["queue"], row["team"]) for row in read_csv("out.csv") if row["team"]}
        assert {(x, y) for x, own in tab.state["questions"][1]["children"] for y in own} == seen
        tab.edit_class("low", "later", question=3)
    heads = train(*tab.commands())
    assert [head.question.kind for head in heads.values()] == [
        "single",
        "under",
        "under",
        "ordered",
    ]
    assert heads["urgency"].labels == ["later", "normal", "high"]
    assert heads["queue"].decision.abstain_label == "other"


def test_a_question_that_is_added_later_leaves_the_first_its_classes(inbox, tiny, train):
    given = {"base": tiny, "classes": "classes.txt"}
    with labelling("inbox.csv", "out.csv", **given) as page:
        (tab := Tab(page)).label(6, inbox), tab.answer("other")
    for question, labels in ((QUESTIONS[3], ["low", "high"]), ("mood", ["calm", "angry"])):
        with labelling("inbox.csv", "out.csv", question=question, **given) as page:
            tab = Tab(page)
            assert "billing" not in tab.classes()
            assert not tab.state["questions"][0]["says_whose"]
            for label in labels * 3:
                tab.answer(label)
            tab.edit_class(labels[0], "slight")
    heads = train(*tab.commands())
    assert "out-classes.csv" in tab.commands()[0]
    assert heads["label"].decision.abstain_label == "other"
    assert heads["urgency"].labels == ["slight", "normal", "high"]


def test_a_record_shows_what_was_said_and_ends_with_teach(inbox, on_a_base, tiny):
    Path("models").mkdir()
    model, texts = shutil.copy(on_a_base / "base-rnn.onnx", "models/tickets.onnx"), list(inbox)[:50]
    with standing_in(lambda text, _: "login" if "help" in text else "none at all") as llm:
        said = record(model, texts, *llm.flags)
    assert {"labelled_by" in row for row in said.values()} == {True, False}

    with labelling("record", "out.csv", base=tiny) as page:
        tab = Tab(page)
        for _ in range(15):
            [proposal], row = tab.state["current"]["proposals"], said[tab.text]
            assert proposal["labels"] == [row.get("label", row["predicted_label"])]
            assert proposal["llm"] == ("some" if "label" in row else None)
            tab.label(1, inbox)
        tab.answer("gift cards"), tab.answer("other"), tab.edit_class("login", "log in")
    [command] = tab.commands()
    assert command[:3] == ["teach", model, "out.csv"]
    assert "Now right" in succeeds(*command).out
    assert attnserve.load("next.onnx").labels == ("billing", "log in", "shipping", "gift cards")

    with labelling("record", "sample.csv", base=tiny, model=model, random=True) as page:
        (tab := Tab(page)).label(25, inbox), tab.edit_class("login", "access")
    calibrate, teach = tab.commands()
    assert (calibrate[0], teach[0]) == ("calibrate", "teach")
    assert "Warning" not in succeeds(*calibrate).err
    succeeds(*teach)
    assert attnserve.load("next.onnx").labels == ("billing", "access", "shipping")


@pytest.mark.parametrize("names_the_model", [False, True])
def test_a_record_of_several_questions(inbox, asking, tiny, names_the_model):
    truth, model = {row[0]: row for row in rows(30, 7)}, shutil.copy(asking / "rnn.onnx", ".")
    said = record(model, truth)
    with labelling(
        "record", "out.csv", base=tiny, model=model if names_the_model else None
    ) as page:
        tab = Tab(page)
        names = [question["name"] for question in tab.state["questions"]]
        assert names == list(attnserve.load(model).questions)
        for _ in range(10):
            given = [own and own["labels"] for own in tab.state["current"]["proposals"]]
            assert given[3] == [said[tab.text]["urgency_predicted_label"]]
            tab.answer(*given)
        tab.edit_class("high", "now", question=3)
    assert succeeds(*tab.commands()[0]).out.count("Now right") == len(names)
    assert attnserve.load("next.onnx").questions["urgency"] == ("low", "normal", "now")


def test_a_persons_answer_is_not_taken_for_the_llms_beside_it(inbox, tiny):
    columns = [f"{x}_{y}" for x in ("label", "mood") for y in ("predicted_label", "abstain")]
    columns += ["label_predicted_score", "mood_predicted_score", "label", "label_labelled_by"]
    cells = ["login", "", "calm", "", 1, 1, "billing", "model:m"]
    pool = write_csv(
        Path("p.csv"), [[text, *cells] for text in list(inbox)[:5]], ["text", *columns]
    )
    with labelling(pool, "out.csv", base=tiny) as page:
        (tab := Tab(page)).answer("billing", "calm"), tab.answer("login", "calm")
    assert (
        '"model_labelled": 0' in succeeds("inspect", "out.csv", "--question", "label", "--json").out
    )


def test_beside_a_model_that_can_be_taught_both_ways_are_offered(inbox, trained, tiny):
    older = ROOT / "tests" / "fixtures" / "format-3" / "mixed-attention.onnx"
    for model, ways in ((older, ["train"]), (trained / "rnn.onnx", ["train", "teach"])):
        with labelling("inbox.csv", "out.csv", base=tiny, model=model) as page:
            (tab := Tab(page)).label(3, inbox)
        assert [command[0] for command in tab.commands()] == ways
    succeeds(*tab.commands()[1])
    assert attnserve.load("next.onnx").labels == tuple(CUES)
