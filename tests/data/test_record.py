"""A record of traffic, as the data of other commands."""

import json

import pytest

import attnserve
from attnserve._data.labelled import read_examples
from attnserve._data.options import ReadOptions
from attnserve._data.unlabelled import load_unlabelled
from attnserve._system.reporter import Reporter
from tests.helpers import read_csv, refusal, succeeds, tickets, write_csv

NAME = "20260304T100000.00000{}Z-0123abcd.jsonl"


def row(text, label=None, sampled=False, model="tickets", said="login"):
    own = {"time": "2026-03-04T10:00:00Z", "id": None, "model": model, "version": "1", "text": text}
    own |= {"predicted_label": said, "predicted_score": 0.5, "abstain": None, "familiarity": 0.5}
    return own | (
        {"label": label, "labelled_by": "model:some", "sampled": sampled} if label else {}
    )


def write_record(folder, rows, number=0):
    folder.mkdir(exist_ok=True)
    (folder / NAME.format(number)).write_text("".join(json.dumps(x) + "\n" for x in rows))
    return folder


@pytest.fixture
def record(tmp_path):
    """The model answered 100 texts. The LLM got 60 for being hard, and 80 by chance."""
    rows = list(dict(tickets(260, seed=4)).items())
    folder = write_record(tmp_path / "record", [row(text) for text, _ in rows[:100]])
    write_record(folder, [row(*pair) for pair in rows[100:160]], 1)
    return write_record(folder, [row(*pair, sampled=True) for pair in rows[160:240]], 2)


def test_what_was_passed_on_is_taught_and_only_the_sample_judges(record, trained, tmp_path):
    taught = attnserve.teach(trained / "rnn.onnx", record, tmp_path / "taught.onnx")
    assert (taught.taught.rows, taught.taught.model_labelled_rows) == (60, 60)
    calibrated = attnserve.calibrate(taught, record, tmp_path / "next.onnx")
    at_once = attnserve.teach(trained / "rnn.onnx", record, tmp_path / "next.onnx", dev=record)
    for verdict in (calibrated.verdict, at_once.verdict, attnserve.evaluate(taught, record)):
        assert (verdict.rows, verdict.model_labelled_rows) == (80, 80)
    assert calibrated.warnings == []


def test_a_persons_row_stays_in_the_sample_and_a_grown_record_loses_no_lesson(
    record, trained, tmp_path
):
    sample = read_examples(record / NAME.format(2), ReadOptions())
    rows = [(text, "login", "billing", "unsure") for text in [*sample.texts[:5], "my key"]]
    mine = write_csv(tmp_path / "mine.csv", rows, ("text", "label", "suggested_label", "reason"))
    new = attnserve.teach(trained / "rnn.onnx", [record, mine], tmp_path / "taught.onnx")
    assert new.taught.rows == 61
    assert "5 of your own rows" in new.warnings[0]
    write_record(record, [row(*pair) for pair in tickets(40, seed=11)], 3)
    assert not any(
        "had lessons" in x for x in attnserve.teach(trained / "rnn.onnx", record, new.path).warnings
    )
    assert f"but {record} is" in refusal("monitor", new.path, tmp_path)


def test_what_was_passed_on_is_no_sample_even_in_another_file(record, trained, tmp_path):
    (record / NAME.format(2)).unlink()
    model, out = trained / "rnn.onnx", ["--out", tmp_path / "next.onnx"]
    assert "--llm-sample" in refusal("calibrate", model, record, *out)
    assert "--llm-sample" in refusal("teach", model, record, "--dev", record, *out)
    succeeds("classify", model, "--input", record, "--output", copy := tmp_path / "copy.csv")
    for path in (record / NAME.format(1), copy):
        assert "picked for being hard" in refusal("calibrate", model, path, *out)


def test_rows_that_the_model_all_abstains_on_are_pointed_out(trained, tmp_path):
    model, rows = attnserve.load(trained / "rnn.onnx"), tickets(1500, seed=4)
    results = model.classify_many([text for text, _ in rows], explain=False)
    passed_on = [pair for pair, own in zip(rows, results, strict=True) if own.abstain]
    [warning] = attnserve.calibrate(model, passed_on, tmp_path / "a.onnx").warnings
    assert "no sample of the traffic" in warning


def test_a_text_that_was_passed_on_too_is_taught_and_leaves_the_sample(tmp_path, trained):
    rows = [
        row("my invoice", "billing", True),
        row("My invoice", "billing"),
        row("a parcel", "shipping", True),
    ]
    new = attnserve.teach(
        trained / "rnn.onnx", write_record(tmp_path / "r", rows), tmp_path / "a.onnx"
    )
    assert new.taught.rows == 1


def test_an_llms_mistakes_are_outweighed_and_a_persons_correction_is_not(on_a_base, tmp_path):
    rows = [row(x, "login" if n % 10 == 0 else y) for n, (x, y) in enumerate(tickets(200, seed=4))]
    record, old = write_record(tmp_path / "r", rows), attnserve.load(on_a_base / "base-rnn.onnx")
    text = rows[3]["text"]
    person = write_csv(tmp_path / "mine.csv", [(text, "shipping")])
    new = attnserve.teach(old, [person, record], tmp_path / "a.onnx")
    assert new.classify(text).label == "shipping" != rows[3]["label"]
    assert sum("LLM's label" in miss.reason for miss in new.taught.misses) >= 7


def test_it_is_a_pool_and_the_file_from_it_has_a_persons_labels(record, tiny, tmp_path):
    assert len(load_unlabelled(record, ReadOptions(), Reporter())) == 240
    sheet = record / "to-label.csv"
    succeeds("suggest", record, "--base", tiny, "--count", 20, "--output", sheet)
    rows = read_csv(sheet)
    assert not any(own["label"] for own in rows)
    write_csv(sheet, [(own | {"label": "login"}).values() for own in rows], list(rows[0]))
    examples = read_examples(sheet, ReadOptions())
    assert (len(examples.texts), len(examples.chosen)) == (20, 16)
    assert (examples.model_labelled, examples.sampled) == ({}, set())
    assert "to-label.csv" in read_examples(record, ReadOptions()).notices[0]


def test_each_model_gets_the_traffic_of_its_own_classes(record, trained, tmp_path):
    write_record(record, [row(f"film {n}", model="films", said="good") for n in range(40)], 3)
    write_record(record, [row(f"parcel {n}", model="renamed") for n in range(5)], 4)
    found = attnserve.monitor(trained / "rnn.onnx", record)
    assert found.rows == 245
    assert "'films' is left out" in found.warnings[0]
    assert attnserve.monitor(trained / "rnn.onnx", record, sheet="films").rows == 40
    assert "--sheet" in refusal("monitor", "imdb-rnn", record)


def test_a_damaged_line_is_named_and_an_empty_record_says_so(record, trained, tmp_path):
    with (record / NAME.format(2)).open("ab") as file:
        file.write(b"\0\0\0\n")
    [skipped] = read_examples(record, ReadOptions()).skips.describe()
    assert f"{NAME.format(2)}, line 81" in skipped
    empty = write_record(tmp_path / "empty", [])
    assert "no texts yet" in refusal("monitor", trained / "rnn.onnx", empty)
