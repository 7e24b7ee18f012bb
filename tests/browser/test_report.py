import re

import pytest
from playwright.sync_api import expect

import attnserve
from tests.helpers import tickets, write_csv


@pytest.fixture(scope="module")
def report(many_classes, tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("report"), attnserve.load(many_classes).labels
    rows = [(text, labels[number % 77]) for number, (text, _) in enumerate(tickets(600))]
    attnserve.evaluate(many_classes, write_csv(folder / "d.csv", rows), report=folder / "r.html")
    return (folder / "r.html").as_uri(), rows


def test_it_opens_with_its_sentences_and_a_class_leads_to_its_rows(tab, report):
    tab.goto(report[0])
    for part in ("#summary", "nav"):
        expect(tab.locator(part)).to_be_in_viewport(ratio=0.99)
    label = tab.locator("#classes summary bdi").first.text_content()
    expect(tab.locator("#summary")).to_contain_text(label)
    tab.locator("#classes summary").first.click()
    link = tab.locator("#classes a").first
    link.click()
    item = tab.locator(f"[id='{link.get_attribute('href')[1:]}'] li").first
    expect(item).to_be_in_viewport()
    line = int(re.match(r"Line (\d+)", item.inner_text())[1])
    expect(item).to_contain_text(report[1][line - 2][0])
    assert report[1][line - 2][1] == label


@pytest.mark.parametrize("width", [360, 800])
def test_on_a_narrow_screen_it_is_short_and_the_matrix_keeps_its_size(tab, report, width):
    tab.set_viewport_size({"width": width, "height": 700})
    tab.goto(report[0])
    size = tab.evaluate("() => [document.body.scrollWidth, document.body.scrollHeight]")
    assert size[0] <= width
    assert size[1] < 7000
    assert tab.locator("#classes summary").first.bounding_box()["y"] < 2 * 700
    assert tab.locator("#matrix td[title]").first.bounding_box()["width"] >= 24
    name = tab.locator("#matrix th[scope=row]").first
    name.scroll_into_view_if_needed()
    tab.locator("#matrix .scroll").evaluate("box => box.scrollLeft = box.scrollWidth")
    expect(name).to_be_in_viewport(ratio=0.99)
    assert name.text_content().strip() in {label for _, label in report[1]}
