import re
from datetime import date

import pytest

import attnserve
from tests.helpers import off_topic, succeeds, tagged, tickets, write_csv
from tests.html.test_heat_map import Page


def report_on(rows, model, folder, *flags):
    succeeds(
        "evaluate",
        model,
        write_csv(folder / "d.csv", rows),
        "--report",
        folder / "out.html",
        *flags,
    )
    return Page((folder / "out.html").read_text(encoding="utf-8"))


def test_the_report_finds_a_wrong_label_and_keeps_text_as_text(trained, tmp_path):
    markup = '<script>alert(1)</script><img src="x"> {{ 7 * 7 }} refund'
    rows = [*tickets(60, seed=5), (markup, "login"), ("my parcel", '"><script>')]
    page = report_on(rows, trained / "rnn.onnx", tmp_path)
    assert (page.tags.count("svg"), page.tags.count("article")) == (1, 1)
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & set().union(*page.attributes)
    assert markup in page.text
    assert "Labelled login, but the model says billing" in page.text
    assert "login taken for billing: 1" in str(page.attributes)
    assert "courier" in page.text


def test_the_report_carries_the_warnings(trained, tmp_path):
    page = report_on(tickets(400), trained / "rnn.onnx", tmp_path)
    assert "Warning: The model learned from these rows" in page.text


def test_it_opens_with_what_would_be_served_and_says_what_it_is_of(trained, tmp_path):
    rows = [*tickets(60, seed=5), *off_topic(8), ("zebras graze at dawn on a parcel", "login")]
    model = attnserve.load(trained / "rnn.onnx")
    page = report_on(rows, trained / "rnn.onnx", tmp_path, "--explanations", "--sample", 2)
    text, served = " ".join(page.text.split()), attnserve.evaluate(model, rows).abstentions
    assert f"Data: d.csv · model version {model.version} · {date.today()}" in text
    assert f"Answered rightly{served.answered_rightly:.1%}" in text
    assert "Off-topic rows caught100.0%" in text
    assert "disagrees with 1 of the 61 rows" in text
    assert "Labelled other" not in text
    for part in ("abstained: unfamiliar", "Score at least", "Missed in 1 row", "Comprehensiveness"):
        assert part in text
    assert not re.search(r"\b1 rows", text + str(page.attributes))


def test_with_several_labels_its_counts_and_its_disputed_labels_are_true(several, tmp_path):
    rows = [(text, ";".join(labels)) for text, labels in tagged(60, seed=5)]
    rows += [(f"my refund {word}", "login") for word in ("today", "again", "please")]
    rows += [("my invoice is bad", ""), ("help with my invoice", "")]
    text = " ".join(report_on(rows, several / "rnn.onnx", tmp_path).text.split())
    assert "5 rows: billing given wrongly" in text
    assert "3 rows: login taken for billing" in text
    cards = re.findall(r"in dispute: (\w+), ([\d.]+)%", text)
    doubts = [float(score) if label == "billing" else 100 - float(score) for label, score in cards]
    assert len(doubts) == 5
    assert doubts == pytest.approx(sorted(doubts, reverse=True), abs=0.1)
