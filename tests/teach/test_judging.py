"""`teach --dev`, and what the other commands know of a model's lessons."""

import pytest

import attnserve
from attnserve._evaluate.overlap import was_taught
from tests.helpers import off_topic, refusal, run, succeeds, tickets, write_csv
from tests.teach.conftest import ANIMALS, HELD_OUT, share_right

DEV = [*tickets(90, 21), *tickets(20, 22, ANIMALS), *off_topic(10)]


def test_dev_calibrates_and_judges_in_the_same_run(based, out):
    new = attnserve.teach(based, tickets(6, cues=ANIMALS), out, dev=DEV, target_accuracy=0.8)
    served = new.verdict.abstentions
    assert (new.verdict.method, new.target_accuracy, served.target_met) == (
        "calibration rows",
        0.8,
        True,
    )
    assert new.taught.uncalibrated.answered_rightly > new.taught.before.answered_rightly + 0.05
    assert attnserve.load(out).version == new.version
    assert share_right(new, tickets(40, 5, ANIMALS)) > 0.6

    later = attnserve.teach(new, HELD_OUT[:3], out)
    assert (later.verdict, later.min_score) == (None, new.min_score)


def test_a_model_that_is_worse_on_dev_is_not_written(based, out, tmp_path):
    stolen = [(text, "animals") for text, label in HELD_OUT if label == "login"]
    data, dev = write_csv(tmp_path / "rows.csv", stolen), write_csv(tmp_path / "dev.csv", DEV[:90])
    out.write_bytes(b"kept")
    message = refusal("teach", based._predictor.source, data, "--dev", dev, "--out", out)
    assert "is worse on the" in message
    assert "accuracy falls" in message
    assert out.read_bytes() == b"kept"


@pytest.mark.parametrize(
    ("dev", "cause"),
    [(HELD_OUT, "look better"), (tickets(300)[:100], "look better"), (DEV[:20], "too few")],
)
def test_dev_rows_must_be_unseen_and_enough(based, out, dev, cause):
    with pytest.raises(attnserve.AttnserveError, match=cause):
        attnserve.teach(based, HELD_OUT[:10], out, dev=dev)


def test_compare_and_evaluate_know_of_renames_and_removals(based, out, tmp_path):
    attnserve.teach(based, out=out, rename={"billing": "money"})
    test = write_csv(tmp_path / "test.csv", HELD_OUT)
    found = attnserve.compare(based, out, test)
    assert (found.verdict, found.missing, found.changed) == ("may be chance", {}, [])
    assert attnserve.evaluate(out, test).accuracy == attnserve.evaluate(based, test).accuracy
    attnserve.teach(out, out=out, remove=["login"])
    assert attnserve.compare(based, out, test).missing == {}
    assert attnserve.evaluate(out, test).unknown_labels == {"login": 50}


def test_rows_that_were_taught_are_no_test(based, out, tmp_path):
    taught = tickets(8, cues=ANIMALS)
    attnserve.teach(based, taught, out)
    words = ["compare", based._predictor.source, out, "--fail-if-worse"]
    result = run(*words, write_csv(tmp_path / "seen.csv", [*HELD_OUT, *taught]))
    assert (result.status, "new model learned from these rows" in result.err) == (2, True)
    succeeds(*words, write_csv(tmp_path / "unseen.csv", [*HELD_OUT, *tickets(8, 3, ANIMALS)]))

    attnserve.teach(based, HELD_OUT[:40], out)
    with pytest.raises(attnserve.AttnserveError, match="learned from these rows"):
        attnserve.calibrate(out, HELD_OUT[:60], out)


def test_one_taught_text_cannot_be_confirmed_from_the_record(based, out):
    card = attnserve.teach(based, HELD_OUT[:1], out)._predictor.card
    assert card.heads[0].lessons[0].texts_digest
    assert not was_taught(card, [HELD_OUT[0][0]])
