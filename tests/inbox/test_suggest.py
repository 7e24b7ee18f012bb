import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import attnserve
from attnserve._data.classes import load_classes
from attnserve._data.options import ReadOptions
from attnserve._data.several import load_dataset
from attnserve._data.unlabelled import load_unlabelled, sample_of
from attnserve._system.reporter import Reporter
from attnserve._train import vectors
from tests.helpers import CUES, read_csv, refusal, succeeds, tagged, tickets, write_csv


def fill_in(path, truth):
    rows = [row | {"label": truth[row["message"]]} for row in read_csv(path)]
    write_csv(Path(path), [list(row.values()) for row in rows], list(rows[0]))
    return rows


def test_rounds_go_from_varied_to_unsure_and_repeat_nothing(inbox, tiny, monkeypatch):
    command = ["suggest", "inbox.csv", "--base", tiny, "--classes", "classes.txt"]
    shown = succeeds(*command, "--count", 100, "--output", "1.csv").out
    assert "attnserve train 1.csv" in shown
    assert (
        Path("1.csv")
        .read_bytes()
        .startswith(b"\xef\xbb\xbfid,message,label,suggested_label,reason,group")
    )
    assert {row["label"] for row in read_csv("1.csv")} == {""}
    first = fill_in("1.csv", inbox)
    assert Counter(row["reason"] for row in first) == {"varied": 80, "random": 20}

    assert "would be lost" in refusal(*command, "--output", "1.csv")
    assert "no file of rows to label" in refusal(
        *command, "--output", write_csv(Path("x.csv"), tickets(9))
    )
    monkeypatch.setattr(vectors, "embeddings", None)  # all are kept from the first round
    succeeds(*command, "--count", 30, "--labelled", "1.csv", "--output", "2.csv")
    second = read_csv("2.csv")
    assert Counter(row["reason"] for row in second) == {"unsure": 24, "random": 6}
    assert len({row["message"] for row in first + second}) == 130
    assert sum(row["suggested_label"] == inbox[row["message"]] for row in second) > 15


def test_a_reply_to_a_labelled_text_is_not_suggested(tiny, tmp_path):
    old = "my parcel is not the delivery again please help with the courier today"
    pool = [f"Re: {old}", old.upper(), "=refund", "password locked"]
    found = attnserve.suggest(pool, tmp_path / "s.csv", labelled=[(old, "shipping")], base=tiny)
    assert {row.text for row in found.rows} == {"=refund", "password locked"}
    done = [(row.text, row.reason) for row in found.rows]  # labelled elsewhere, so it may go
    again = attnserve.suggest(
        [*pool, "new"], tmp_path / "s.csv", labelled=[*done, (old, "x")], base=tiny
    )
    assert [row.text for row in again.rows] == ["new"]
    attnserve.suggest(pool, tmp_path / "s.csv", labelled=[(old, "shipping")], base=tiny)
    assert "only 2" in found.warnings[-1]
    assert {row["text"] for row in read_csv(tmp_path / "s.csv")} == {"'=refund", "password locked"}


def test_a_pool_of_one_column_may_have_quotes_of_both_kinds(tmp_path):
    texts = ["late, again, and wet", "'Express' is a joke", 'so "fast", they say', "plain"] * 3
    pool = write_csv(tmp_path / "p.csv", [[text] for text in texts], ["text"])
    assert load_unlabelled(pool, ReadOptions(), Reporter()) == texts


def test_a_pools_own_label_column_is_kept_apart(tiny, tmp_path):
    pool = write_csv(tmp_path / "pool.csv", tickets(30))
    attnserve.suggest(pool, tmp_path / "s.csv", count=5, base=tiny)
    assert all(x["original_label"] and not x["label"] for x in read_csv(tmp_path / "s.csv"))


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_other_formats_train_once_filled_in(inbox, tiny, suffix):
    attnserve.suggest("inbox.csv", path := f"s{suffix}", count=30, base=tiny)
    frame = pd.read_parquet(path) if suffix == ".parquet" else pd.read_json(path, lines=True)
    assert list(frame) == ["id", "message", "label", "suggested_label", "reason", "group"]
    frame["label"] = frame["message"].map(inbox)
    if suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True)
    found = load_dataset([Path(path)], ReadOptions(), Reporter()).by_question[0]
    assert (found.labels, len(found.chosen)) == ([inbox[text] for text in found.texts], 24)


def test_a_pool_with_several_labels_a_text(tiny, tmp_path):
    known, pool = tagged(150), dict(tagged(80, seed=1))
    options = {"labelled": known, "multi_label": True, "base": tiny, "count": 20}
    found = attnserve.suggest(list(pool), tmp_path / "s.csv", **options)
    assert "--multi-label" in found.command
    rows = read_csv(tmp_path / "s.csv")
    assert {row["reason"] for row in rows} == {"unsure", "random"}
    write_csv(tmp_path / "s.csv", [[x["text"], ", ".join(pool[x["text"]])] for x in rows])
    read = load_dataset(
        [tmp_path / "s.csv"], ReadOptions(multi_label=True), Reporter()
    ).by_question[0]
    assert [sorted(labels) for labels in read.labels] == [pool[text] for text in read.texts]


def test_a_new_class_shows_itself_as_a_group(trained, tiny, tmp_path):
    chance, words = random.Random(0), ["at", "dawn", "near", "school", "often", "slowly"]
    new = [f"zebras graze {' '.join(chance.sample(words, 3))}" for _ in range(14)]
    pool = write_csv(tmp_path / "p.csv", [[x] for x in [*dict(tickets(100, 7)), *new]], ["text"])
    options = {"model": trained / "rnn.onnx", "base": tiny, "count": 20}
    found = attnserve.suggest(pool, tmp_path / "s.csv", **options)
    assert "zebras graze" in found.groups[0].phrases[0]
    assert sum(text in new for text in found.groups[0].texts) >= 8
    assert (found.rows[0].reason, found.rows[0].group) == ("new", 1)


def test_descriptions_in_plain_text_are_not_taken_for_names(tmp_path):
    (tmp_path / "c.txt").write_text("billing: to pay\nlogin: to get in\n")
    with pytest.raises(attnserve.AttnserveError, match="Put a tab"):
        load_classes(tmp_path / "c.txt", Reporter())


def test_a_large_pool_is_sampled_and_a_longer_file_keeps_the_sample(caplog):
    caplog.set_level("INFO")

    def sample(size):
        return {
            row for _, row in sample_of(((f"text {n}", n) for n in range(size)), 100, Reporter())
        }

    assert len(sample(5000)) == 100
    assert len(sample(5000) & sample(5500)) > 80
    assert "A sample of 100" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("c.txt", "Billing, refunds\r\n\r\nLogin\r\n", {"Billing, refunds": "", "Login": ""}),
        ("c.txt", "a b\tabout, this\nc\n", {"a b": "about, this", "c": ""}),
        ("c.csv", "\ufeffClass\nbilling\nlogin\n", {"billing": "", "login": ""}),
        ("c.csv", 'name,description\nbill,"pay, owe"\nlogin,\n', {"bill": "pay, owe", "login": ""}),
        ("c.csv", "Ours,,\ndescription,queue,by\npay,bill,me\n,in,\n", {"bill": "pay", "in": ""}),
        ("c.csv", "bill;to pay\nlogin;to get in\n", {"bill": "to pay", "login": "to get in"}),
    ],
)
def test_a_class_list_as_people_save_it(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert load_classes(tmp_path / name, Reporter()) == expected


@pytest.mark.parametrize(
    ("classes", "cause"), [(["a"], "from 2"), ([*CUES, "Login"], "twice"), (7, "a path")]
)
def test_a_bad_class_list_is_refused(classes, cause):
    with pytest.raises(attnserve.AttnserveError, match=cause):
        load_classes(classes, Reporter())
