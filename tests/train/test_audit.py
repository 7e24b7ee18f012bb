import csv
import json

import pytest

import attnserve
from attnserve._train import cross_validation
from tests.helpers import refusal, run, succeeds, tagged, tickets, write_csv


@pytest.fixture(autouse=True)
def one_round(monkeypatch):
    monkeypatch.setattr(cross_validation, "_MAX_ROUNDS", 1)


def test_planted_errors_come_first_with_their_lines_and_evidence(tmp_path):
    rows = [("two\nlines about my invoice", "billing"), *tickets(150)]
    rows[20:20] = [("=my parcel is bad", "login"), ("help with the password", "billing")]
    data, out = write_csv(tmp_path / "d.csv", rows), tmp_path / "suspects.csv"
    assert "likeliest wrong labels" in succeeds("audit", data, "--output", out, "--epochs", 8).out
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    with out.open(encoding="utf-8-sig", newline="") as file:
        first, second = sorted(list(csv.DictReader(file))[:2], key=lambda row: row["line"])
    assert list(first) == ["text", "label", "suggested_label", "line", "score", "evidence"]
    assert list(first.values())[:4] == ["'=my parcel is bad", "login", "shipping", "23"]
    assert (second["suggested_label"], second["line"]) == ("login", "24")
    assert "password" in second["evidence"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d.csv", "suspects.csv"]
    assert "is the input" in refusal("audit", data, "--output", data)


def test_no_row_is_scored_by_a_model_that_saw_it_or_its_copy(monkeypatch):
    rows, real, seen = tickets(30) * 2 + [("a lone text", "lone")], cross_validation._logits, []
    learn = cross_validation.learn

    def learning(rows, *more):
        seen.append(set(rows.text))
        return learn(rows, *more)

    def scoring(predictor, held_out):
        assert not seen[-1] & set(held_out.text)
        scored.extend(held_out.text)
        return real(predictor, held_out)

    scored = []
    monkeypatch.setattr(cross_validation, "learn", learning)
    monkeypatch.setattr(cross_validation, "_logits", scoring)
    assert attnserve.audit(rows, epochs=1).rows == 61
    assert sorted(scored) == sorted(text for text, _ in rows)


def test_a_missing_label_is_suggested_among_several():
    rows = [("my refund is not the parcel", ["billing"]), *tagged(250)]
    first = attnserve.audit(rows, multi_label=True, epochs=10).suspects[0]
    assert (first.place, first.suggested_label) == (1, ["billing", "shipping"])
    assert "parcel" in first.evidence


def test_an_interrupted_audit_goes_on(tmp_path, monkeypatch):
    data, real, made = write_csv(tmp_path / "d.csv", tickets(30)), cross_validation.export, []

    def exporting(checkpoint, path):
        made.append(path.stem)
        if len(made) == 3:
            raise KeyboardInterrupt
        real(checkpoint, path)

    monkeypatch.setattr(cross_validation, "export", exporting)
    command = ["audit", data, "--output", tmp_path / "s.csv", "--epochs", 1]
    assert run(*command).status == 130
    succeeds(*command)
    assert [made.index(name) for name in made] == [0, 1, 2, 2, 4, 5]


def test_with_several_files_a_suspect_names_its_own(tmp_path):
    first = write_csv(tmp_path / "a.csv", tickets(90))
    second = write_csv(tmp_path / "b.csv", [("parcel courier delivery", "login")])
    succeeds("audit", first, second, "--output", out := tmp_path / "s.jsonl", "--epochs", 2)
    assert json.loads(out.read_text().splitlines()[0])["place"] == f"{second}, line 2"
    assert "is the input" in refusal("audit", first, second, "--output", second)


def test_a_teacher_that_learned_the_rows_is_refused(trained):
    with pytest.raises(attnserve.AttnserveError, match="vouch for their wrong labels"):
        attnserve.audit(tickets(400), teacher=trained / "rnn.onnx")
