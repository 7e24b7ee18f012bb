import re
from collections import Counter
from datetime import date

import pytest

import attnserve
from tests.helpers import CUES, off_topic, succeeds, tagged, tickets, without_familiarity, write_csv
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
    assert (page.tags.count("svg"), page.tags.count("polyline")) == (2, 1)
    assert not {"script", "img", "link"} & set(page.tags)
    assert "src" not in set().union(*page.attributes)
    targets = {f"#{own['id']}" for own in page.attributes if "id" in own}
    assert {own["href"] for own in page.attributes if "href" in own} <= targets
    assert markup in page.text
    assert "labelled login" in page.text
    assert "courier" in page.text


def test_the_report_carries_the_warnings(trained, tmp_path):
    page = report_on(tickets(400), trained / "rnn.onnx", tmp_path)
    assert "Warning: The model learned from these rows" in page.text


def words(page):
    return " ".join(page.text.split())


@pytest.mark.parametrize("flags", [[], ["--abstain-label", "other"], ["--min-score", "0.9"]])
def test_every_figure_counts_each_row_once_and_in_one_way(trained, tmp_path, flags):
    long = "my invoice is bad " + "please help with my refund today " * 30 + "again"
    rows = [*tickets(90, seed=5), *off_topic(8), (long, "login")]
    rows += [(text, "login") for text, label in tickets(60, seed=6) if label == "billing"]
    rows += [(text, "sales") for text, _ in tickets(3, seed=7)]
    rows += [("zebras graze at dawn on a parcel", "login")]
    page, model = report_on(rows, trained / "rnn.onnx", tmp_path, *flags), trained / "rnn.onnx"
    results = attnserve.load(model).classify_many(
        [text for text, _ in rows], min_score=0.9 if "--min-score" in flags else None
    )
    outcomes = Counter(
        "person" if result.abstain else "right" if result.label == label else "wrong"
        for result, (_, label) in zip(results, rows, strict=True)
    )
    text, wanted = words(page), [outcomes[name] for name in ("right", "wrong", "person")]
    assert min(wanted) > 8
    assert f"Data: d.csv · model version {results[0].version} · {date.today()}" in text
    assert re.findall(rf"(\d+) of {len(rows)} texts", text) == list(map(str, wanted))
    shares = re.search(r"answers (\d+) rightly and (\d+) wrongly, and gives (\d+) to", text)
    assert sum(of_100 := list(map(int, shares.groups()))) == 100
    assert of_100 == pytest.approx([100 * count / len(rows) for count in wanted], abs=1)

    cells = Counter()
    for own in page.attributes:
        if cell := re.fullmatch(r"(.+) → (.+): (\d+)", own.get("title", "")):
            kind = {"To a person": "person", cell[1]: "right"}.get(cell[2], "wrong")
            cells[kind] += int(cell[3])
    assert cells == outcomes
    listed = re.findall(r"Line (\d+) · labelled \w+ · (answered|to a person)", text)
    assert len(listed) == len(dict(listed))
    assert Counter(how for _, how in listed) == {"answered": wanted[1], "to a person": wanted[2]}
    by_class = re.findall(r"(\w+) (\d+) right, (\d+) wrong, (\d+) to a person", text)
    assert (by_class[0][0], sorted(x[0] for x in by_class)) == ("login", list(CUES))
    assert sum(int(x[1]) for x in by_class) == wanted[0]
    assert long in text
    assert ("In force: --min-score 0.9" in text) == ("--min-score" in flags)
    assert not re.search(r"\b1 texts|taken for other|(\w+) taken for \1\b", text)


def test_a_class_without_rows_is_not_called_weak(trained, tmp_path):
    rows = [(text, "login") for text, label in tickets(40, seed=5) if label != "shipping"]
    text = words(report_on(rows, trained / "rnn.onnx", tmp_path, "--explanations", "--sample", 2))
    assert "Its weakest class is 'login'" in text
    assert re.findall(r"(\w+) \d+ right,", text) == ["login"]
    assert "Comprehensiveness" in text


def test_with_several_labels_its_counts_and_its_disputed_labels_are_true(several, tmp_path):
    rows = [(text, ";".join(labels)) for text, labels in tagged(60, seed=5)]
    rows += [(f"my refund {word}", "login") for word in ("today", "again", "please")]
    rows += [("my invoice is bad", ""), ("help with my invoice", "")]
    rows += [("my refund is not the parcel", "billing")]
    model = without_familiarity(several / "rnn.onnx", tmp_path)
    text = words(report_on(rows, model, tmp_path))
    results = attnserve.load(model).classify_many([text for text, _ in rows])
    wrong = sum(
        not result.abstain and ";".join(sorted(result.labels)) != labels
        for result, (_, labels) in zip(results, rows, strict=True)
    )
    assert f"Answered wrongly: {wrong} texts" in text
    assert f"rightly in every label and {round(100 * wrong / len(rows))} wrongly" in text
    assert "1 text: shipping given wrongly" in text
    cards = re.findall(r"in dispute: (\w+), ([\d.]+)%", text)
    doubts = [100 - float(score) if label == "login" else float(score) for label, score in cards]
    assert len(doubts) == wrong > 2
    assert doubts == pytest.approx(sorted(doubts, reverse=True), abs=0.1)
