import pandas as pd
import pytest

import attnserve
from tests.helpers import read_csv, refusal, succeeds, write_csv

TEXTS = ["my parcel today", None, "please refund", "  "]
LABELS = ["shipping", None, "billing", None]


@pytest.fixture
def rnn(trained):
    return trained / "rnn.onnx"


def labels_in(frame):
    return [None if pd.isna(label) else label for label in frame["predicted_label"]]


def test_a_data_frame_keeps_its_index_and_a_blank_costs_only_its_row(rnn, tmp_path):
    index = pd.Index(["b", "a", "a", "c"], name="ticket")
    frame = pd.DataFrame({0: pd.Categorical(list("wxyz")), "text": TEXTS}, index)
    before = frame.copy()
    found = attnserve.classify(attnserve.load(rnn), frame, tmp_path / "out.csv", top_k=2)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(found[[0, "text"]], before)
    assert labels_in(found) == LABELS
    assert found["skip_reason"].notna().tolist() == [False, True, False, True]
    assert found["rank_2_score"].dtype == float
    assert [row["ticket"] for row in read_csv(tmp_path / "out.csv")] == list(index)
    assert "predicted_label_2" in attnserve.classify(rnn, found)


@pytest.mark.parametrize("rows", [slice(None), slice(1, 2), slice(0)], ids=["all", "blank", "none"])
def test_a_series_and_a_list(rnn, rows):
    series = pd.Series(TEXTS, pd.Index(range(9, 13), name="id"), name="body")[rows]
    found = attnserve.classify(rnn, series)
    assert (labels_in(found), list(found.index)) == (LABELS[rows], list(series.index))
    assert [x["predicted_label"] for x in attnserve.classify(rnn, TEXTS[rows])] == LABELS[rows]


def test_texts_in_the_index_are_read_and_a_doubt_is_logged(rnn, caplog):
    frame = pd.DataFrame({"label": ["login", "login"]}, pd.Index(TEXTS[::2], name="text"))
    assert labels_in(attnserve.classify(rnn, frame)) == LABELS[::2]
    attnserve.classify(rnn, TEXTS)
    assert [x.name for x in caplog.records if "Kept without" in x.message] == ["attnserve.warnings"]


def test_several_labels_and_questions(several, asking):
    frame = pd.DataFrame({"text": ["invoice parcel", "password courier"]})
    found = attnserve.classify(several / "rnn.onnx", frame)["predicted_labels"].map(sorted)
    assert found.tolist() == [["billing", "shipping"], ["login", "shipping"]]
    model = attnserve.load(asking / "rnn.onnx")
    assert {f"{x}_predicted_label" for x in model.questions} < {*attnserve.classify(model, frame)}


def test_a_file_gives_what_the_command_writes(rnn, tmp_path):
    source = write_csv(tmp_path / "in.csv", enumerate(TEXTS), ("id", "text"))
    assert attnserve.classify(rnn, str(source), tmp_path / "a.csv", evidence=2) == 4
    succeeds("classify", rnn, "--input", source, "--output", tmp_path / "b.csv", "--evidence", 2)
    assert read_csv(tmp_path / "a.csv") == read_csv(tmp_path / "b.csv")
    with pytest.raises(attnserve.AttnserveError, match=r"`output` .* is the input"):
        attnserve.classify(rnn, source, source)
    assert "give it to --input" in refusal("classify", rnn, source)
    with pytest.raises(attnserve.AttnserveError, match=r"Model\.classify"):
        attnserve.classify(rnn, "I was charged twice")
