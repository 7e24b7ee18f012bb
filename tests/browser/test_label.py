"""The labelling page."""

import re
import subprocess

from playwright.sync_api import expect

from tests.helpers import CUES, read_csv, tickets, write_csv
from tests.servers import PROGRAM, labelling, started


def labels(path):
    return [row["label"] for row in read_csv(path)]


def does(tab, action):
    """Waits for the next text, as a person would."""
    text = tab.locator("#text").text_content()
    action()
    expect(tab.locator("#text")).not_to_have_text(text)
    return text


def test_by_keyboard_through_a_crash(tab, tiny, tmp_path):
    texts = [[f"<img src=x onerror=alert(1)> {text} <3"] for text, _ in tickets(40)]
    pool, out = write_csv(tmp_path / "p.csv", texts, ["text"]), tmp_path / "out.csv"
    (classes := tmp_path / "c.txt").write_text("top_up_limit\ntop_up\nlogin\n")
    command = [*PROGRAM, "label", pool, "--output", out, "--base", tiny, "--classes", classes]
    with started(command, stdout=subprocess.PIPE, text=True) as process:
        tab.goto(re.search(r"http://127\.0\.0\.1\S+", process.stdout.readline())[0])
        expect(tab.locator("#text")).to_contain_text("<img src=x")
        second = tab.locator("#classes bdi").nth(1).text_content()
        does(tab, lambda: tab.keyboard.press("2"))
        does(tab, lambda: tab.keyboard.press("0"))
        does(tab, lambda: tab.keyboard.press("s"))
        does(tab, lambda: tab.keyboard.type("/top up\n"))
        last = does(tab, lambda: tab.keyboard.type("/Gift cards\n"))
        assert labels(out) == [second, "other", "", "top_up", "Gift cards"]
        expect(tab.locator("#classes")).to_contain_text("Gift cards")
        does(tab, lambda: tab.keyboard.press("u"))
        expect(tab.locator("#text")).to_have_text(last)
        expect(tab.locator("#command")).to_contain_text("--abstain-label other")

        process.kill()
        process.wait()
        tab.keyboard.press("1")
        expect(tab.locator("#problem")).to_contain_text("has stopped")
    with labelling(pool, out, base=tiny) as page:
        tab.goto(page.address)
        expect(tab.locator("#count")).to_have_text("3 labelled")
        tab.locator("#finish").click()
        expect(tab.locator("#end")).to_contain_text("Everything is saved")
    assert labels(out) == [second, "other", "", "top_up"]


def test_several_labels_on_a_phone(tab, tiny, tmp_path):
    tab.set_viewport_size({"width": 360, "height": 700})
    pool, out = [text + " long" * 200 for text, _ in tickets(20)], tmp_path / "out.csv"
    with labelling(pool, out, base=tiny, classes=list(CUES), multi_label=True) as page:
        tab.goto(page.address)
        for name in ("login", "billing", "shipping", "billing"):
            tab.get_by_role("button", name=name).tap()
        expect(tab.locator("#confirm")).to_be_in_viewport()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        tab.locator("#confirm").tap()
        expect(tab.locator("#count")).to_have_text("1 labelled")
    assert labels(out) == ['["login", "shipping"]']
