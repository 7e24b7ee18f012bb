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


def test_it_opens_with_the_confusions_and_the_counted_mistakes_with_their_lines(tab, report):
    tab.goto(report[0])
    for title in ("Worst confusions", "Likeliest wrong labels"):
        expect(tab.get_by_role("heading", name=title)).to_be_in_viewport()
    counted = re.compile(r"disagrees with 5\d\d of the 600 rows in its scope.\s+Here are the 100")
    expect(tab.locator("#mistakes")).to_contain_text(counted)
    tab.locator("#confusions summary").first.click()
    for item in (tab.locator("#confusions li").first, tab.locator("article").first):
        line = int(item.locator(".place").inner_text().removeprefix("Line "))
        expect(item).to_contain_text(report[1][line - 2][0])


@pytest.mark.parametrize("width", [360, 800])
def test_on_a_narrow_screen_it_is_short_and_the_matrix_keeps_its_size(tab, report, width):
    tab.set_viewport_size({"width": width, "height": 700})
    tab.goto(report[0])
    size = tab.evaluate("() => [document.body.scrollWidth, document.body.scrollHeight]")
    assert size[0] <= width
    assert size[1] < 7000
    assert tab.locator("#matrix td[title]").first.bounding_box()["width"] >= 24
    name = tab.locator("#matrix th[scope=row]").first
    name.scroll_into_view_if_needed()
    tab.locator("#matrix .scroll").evaluate("box => box.scrollLeft = box.scrollWidth")
    expect(name).to_be_in_viewport(ratio=0.99)
