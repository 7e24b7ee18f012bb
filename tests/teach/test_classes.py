"""Renaming, merging and removing, for every kind of question and every format."""

import numpy as np
import pytest

import attnserve
from attnserve._runtime.loading import open_predictor
from tests.helpers import ROOT, refusal, succeeds, tagged, tickets, write_csv
from tests.questions.data import rows
from tests.teach.conftest import HELD_OUT, assert_adds_up, labels, share_right

FIXTURES = ROOT / "tests" / "fixtures"
TEXTS = [text for text, _ in HELD_OUT[:30]]


@pytest.fixture(scope="module")
def asks(asking):
    return attnserve.load(asking / "rnn.onnx")


@pytest.mark.parametrize("kind", sorted(path.name for path in FIXTURES.iterdir()))
def test_a_rename_changes_nothing_else_in_any_format(kind, out):
    old = attnserve.load(FIXTURES / kind / "textrnn-att.onnx")
    new = attnserve.teach(old, out=out, rename={"Billing": "money"})
    assert new.labels == tuple("money" if x == "billing" else x for x in old.labels)
    for was, now in zip(old.classify_many(TEXTS), new.classify_many(TEXTS), strict=True):
        assert (now.score, now.tokens, now.abstain) == (was.score, was.tokens, was.abstain)
    assert new.verdict.accuracy == old._predictor.card.heads[0].verdict.accuracy
    assert "money" in [row.label for row in new.verdict.classes]


@pytest.mark.parametrize("flags", [["--rename", "login=billing"], ["--remove", "login"], []])
def test_an_older_model_is_sent_to_train_for_anything_else(flags, out, tmp_path):
    given = flags or [write_csv(tmp_path / "rows.csv", HELD_OUT[:5])]
    model = FIXTURES / "format-3" / "textrnn-att.onnx"
    assert "`attnserve train` once more" in refusal("teach", model, *given, "--out", out)
    assert not out.exists()


def test_an_export_of_the_checkpoint_can_be_taught_too(trained, out):
    succeeds("export", trained / "rnn.checkpoint", "--out", out)
    assert attnserve.teach(out, HELD_OUT[:5], out).taught.right == 5


def test_format_4_can_be_taught_as_it_was_stored(out):
    new = attnserve.teach(FIXTURES / "format-4" / "textrnn-att.onnx", [("visa", "login")], out)
    assert attnserve.load(out).classify("visa").label == "login"
    assert (new.taught.right_before, new.taught.right) == (0, 1)


def test_a_merge_gives_both_classes_texts_one_label(any_model, out):
    new = attnserve.teach(any_model, out=out, rename={"login": "billing"})
    merged = [(text, label.replace("login", "billing")) for text, label in HELD_OUT]
    assert (new.labels, new.verdict) == (("billing", "shipping"), None)
    assert new.taught.merged == ["billing"]
    assert share_right(new, merged) > share_right(any_model, HELD_OUT) - 0.1
    assert_adds_up(new, "my password")


def test_a_removed_classes_texts_go_to_a_person(any_model, out):
    new = attnserve.teach(any_model, out=out, remove=["login"])
    kept = [row for row in HELD_OUT if row[1] != "login"]
    assert (new.labels, new.taught.removed) == (("billing", "shipping"), ["login"])
    assert share_right(new, kept) > share_right(any_model, kept) - 0.1
    assert np.mean([bool(new.classify(x).abstain) for x, y in HELD_OUT if y == "login"]) > 0.8


def test_a_class_that_is_split_is_not_sent_to_a_person(based, out):
    cue = {"password": "passwords", "locked": "access", "signin": "access", "密码": "passwords"}
    split = [(x, next(cue[w] for w in x.split() if w in cue)) for x, y in HELD_OUT if y == "login"]
    new = attnserve.teach(based, split[:20], out, remove=["login"])
    assert share_right(new, split[20:]) > 0.6
    tokens = new.classify("please help my password today").tokens
    assert max(tokens, key=lambda token: token.contribution).text == "password"


def test_names_can_be_swapped_and_a_class_can_become_the_abstain_label(based, out):
    swap = {"billing": "login", "login": "billing"}
    new = attnserve.teach(based, out=out, rename=swap)
    assert labels(new, HELD_OUT) == [swap.get(x, x) for x in labels(based, HELD_OUT)]
    new = attnserve.teach(based, out=out, abstain_label="login")
    assert (new.labels, new.abstain_label) == (("billing", "shipping"), "login")
    assert attnserve.teach(new, out=out, rename={"login": "spam"}).abstain_label == "spam"


def test_rows_under_a_former_name_teach_the_class_that_it_became(based, out):
    new = attnserve.teach(based, out=out, rename={"billing": "bills"})
    new = attnserve.teach(new, out=out, rename={"bills": "money"})
    new = attnserve.teach(new, HELD_OUT[:6], out, rename={"bills": "money"})
    assert (new.labels, new.taught.right) == (("money", "login", "shipping"), 6)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "nothing to teach"),
        (["--rename", "biling=money"], "no label here"),
        (["--rename", "login=biling"], "--rename 'login=billing'"),
        (["old.onnx"], "The model comes first"),
        (["--remove", "billing", "--remove", "login"], "needs two classes"),
        (["--abstain-label", "spam"], "No row and no class has"),
        (["--remove", "login", "--target-accuracy", "0.9"], "Give --dev"),
        (["--rename", "urgency:low=high"], "Only neighbours"),
    ],
)
def test_a_mistake_in_the_flags_writes_nothing(asking, out, flags, cause):
    assert cause in refusal("teach", asking / "rnn.onnx", *flags, "--out", out)
    assert not out.exists()


def test_labels_of_a_text_with_several_are_merged_and_removed(several, out):
    old, (texts, truth) = attnserve.load(several / "rnn.onnx"), zip(*tagged(100, 4), strict=True)
    for flags, name in (
        ({"rename": {"login": "billing"}}, "billing"),
        ({"remove": ["login"]}, None),
    ):
        new = attnserve.teach(old, out=out, **flags)
        wanted = [{name if x == "login" else x for x in own} - {None} for own in truth]
        given = [set(result.labels) for result in new.classify_many(texts)]
        assert np.mean([x == y for x, y in zip(given, wanted, strict=True)]) > 0.8
        assert_adds_up(new, "my password")


def test_one_question_is_taught_and_the_others_keep_their_answers_and_figures(asks, out, tmp_path):
    text = "my visa someday please again"
    data = write_csv(tmp_path / "rows.csv", [(text, "normal")], ("text", "urgency"))
    new = attnserve.teach(asks, data, out)
    before, after = asks.classify(text).answers, new.classify(text).answers
    assert (before.pop("urgency").label, after.pop("urgency").label) == ("low", "normal")
    assert before == after
    assert list(new.taught_by_question) == ["urgency"]
    assert [x.name for x in open_predictor(out).card.heads if not x.verdict] == ["urgency"]


def test_children_follow_their_parents_and_stay_possible(asks, out):
    new = attnserve.teach(asks, out=out, rename=["shipping=billing", "team:payments=paying"])
    _, team, desk, *_ = (head.question for head in new._predictor.card.heads)
    assert team.children == {"billing": ["freight", "invoices", "parcels", "paying"], "login": []}
    assert desk.children["paying"] == ["banks", "cards"]
    answers = [x.answers for x in new.classify_many([row[0] for row in rows(60, 5)])]
    assert {x["team"].label for x in answers if x["queue"].label == "billing"} == {*team.labels}
    assert [x.name for x in new._predictor.card.heads if x.verdict] == ["urgency", "tags"]


def test_a_row_that_puts_a_child_under_another_parent_is_pointed_out(asks, out, tmp_path):
    data = write_csv(
        tmp_path / "d.csv", [("my pallet", "billing", "freight")], ("text", "queue", "team")
    )
    new = attnserve.teach(asks, data, out)
    assert any("'freight' now belongs under 'billing' too" in said for said in new.warnings)
    assert new.classify("my pallet", question="team").label == "freight"


def test_a_new_child_needs_its_parent_and_a_new_level_its_place(tiny, out, tmp_path):
    header = ("text", "queue", "team", "urgency")
    known = [("invoice", "a", "a1", "1"), ("refund", "a", "a2", "2"), ("parcel", "b", "b1", "4")]
    some = [(f"{cue} {x}", *rest) for cue, *rest in known for x in ("my", "the", "help", "is")]
    questions = ["queue", "team:under=queue", "urgency:ordered"]
    data = write_csv(tmp_path / "train.csv", some, header)
    old = attnserve.train(data, tmp_path / "old.onnx", base=tiny, questions=questions, epochs=1)
    new = [(f"zebra {x}", "b", "zoo", "3") for x in ("my", "the", "help")]

    alone = write_csv(tmp_path / "alone.csv", [row[::2] for row in new], header[::2])
    with pytest.raises(attnserve.AttnserveError, match="what 'zoo' belongs under"):
        attnserve.teach(old, alone, out)
    data = write_csv(tmp_path / "new.csv", new, header)
    with pytest.raises(attnserve.AttnserveError, match="Name them all from the lowest up"):
        attnserve.teach(old, data, out)
    taught = attnserve.teach(old, data, out, questions=["queue", "team", "urgency:ordered=1,2,3,4"])
    assert taught.questions["urgency"] == ("1", "2", "3", "4")
    assert [x.label for x in taught.classify("zebra my").answers.values()] == ["b", "zoo", "3"]


def test_rows_of_a_removed_class_say_how_to_bring_it_back(based):
    without, rows = attnserve.teach(based, remove=["login"]), tickets(30)[1::3]
    with pytest.raises(attnserve.AttnserveError, match=r"removed: 'login'.*--classes"):
        attnserve.teach(without, rows)
    assert "login" in attnserve.teach(without, rows, classes=["login"]).labels
