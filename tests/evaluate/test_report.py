from tests.helpers import succeeds, tickets, write_csv
from tests.html.test_heat_map import Page


def report_on(rows, model, folder):
    succeeds("evaluate", model, write_csv(folder / "d.csv", rows), "--report", folder / "out.html")
    return Page((folder / "out.html").read_text(encoding="utf-8"))


def test_the_report_finds_a_wrong_label_and_keeps_text_as_text(trained, tmp_path):
    markup = '<script>alert(1)</script><img src="x"> {{ 7 * 7 }} refund'
    rows = [*tickets(60, seed=5), (markup, "login"), ("my parcel", '"><script>')]
    page = report_on(rows, trained / "rnn.onnx", tmp_path)
    assert (page.tags.count("svg"), page.tags.count("article")) == (2, 2)
    assert not {"script", "img", "link"} & set(page.tags)
    assert not {"src", "href"} & set().union(*page.attributes)
    assert markup in page.text
    assert "Labelled login, but the model says billing" in page.text
    assert "login taken for billing: 1" in page.text
    assert "courier" in page.text


def test_the_report_carries_the_warnings(trained, tmp_path):
    page = report_on(tickets(400), trained / "rnn.onnx", tmp_path)
    assert "Warning: The model learned from these rows" in page.text
