"""The page at /: what it leads with, what was not read, and keeping one's place."""

import re

import pytest
from playwright.sync_api import expect

import attnserve
from tests.browser.test_explorer import enter
from tests.helpers import CUES, tickets
from tests.servers import serving

QUOTE = "On Mon, 1 Jun 2026 at 10:00, Ann <ann@example.com> wrote:\n> my password is locked again"


def test_a_text_for_a_person_says_so_first_and_names_the_target(tab, trained, tmp_path):
    mixed = [(f"my refund parcel {text.split()[0]} is", x) for text, x in tickets(90, 3)]
    rows, out = [*tickets(150, 4), *mixed], tmp_path / "m.onnx"
    model = attnserve.calibrate(trained / "rnn.onnx", rows, out, target_accuracy=0.9)
    unsure = next(text for text, _ in rows if model.classify(text).abstain == "unsure")
    found = model.explain(unsure)
    assert found.score < found.needed_score
    assert model.explain(unsure, min_score=1).needed_score is None
    with serving(out) as server:
        tab.goto(str(server.base_url))
        enter(tab, unsure)
        lines = tab.locator(".decision").first.inner_text().splitlines()
        assert [lines[0], lines[-1].partition(":")[0]] == ["For a person", "Its best guess"]
        expect(tab.locator(".abstain").first).to_contain_text("set to get 90% of its answers right")
        expect(tab.locator(".abstain").first).to_contain_text(f"{found.needed_score:.1%}")
        enter(tab, next(text for text, _ in rows if not model.classify(text).abstain))
        assert tab.locator(".decision").first.inner_text().split()[0] in CUES


@pytest.mark.parametrize(
    ("text", "word", "reason"),
    [
        (f"my parcel is not with the courier today\n\n{QUOTE}", "password", "quoted message"),
        (f"Hello,\n\n{QUOTE}", "Hello", "greeting"),
    ],
)
def test_what_was_not_read_is_marked_with_the_reason(page, text, word, reason):
    heat = enter(page, text)
    expect(heat.locator(".passed-over", has_text=word)).to_be_visible()
    assert heat.locator(".passed-over").count() < heat.locator("span").count()
    expect(page.locator(".unread li").first).to_contain_text(re.compile(f"{reason}.*{word}", re.S))
    enter(page, "my parcel")
    expect(page.locator(".unread").first).to_be_hidden()


@pytest.mark.parametrize("lines", [30, 600])
def test_an_edit_and_other_colours_keep_the_place_and_the_chosen_class(page, lines):
    text = "".join(f"my parcel number{line} is not here.\n" for line in range(lines))
    heat = enter(page, text)
    page.get_by_title("Why not login?").first.click()
    expect(page.locator(".question").first).to_contain_text("and not login?")
    heat.evaluate("async (box) => { box.scrollTop = box.scrollHeight / 2; }")
    seen = """async (box) => {
        await new Promise((done) => setTimeout(done, 200));
        const { top } = box.getBoundingClientRect();
        const near = [...box.querySelectorAll("span")].find((span) =>
            /number/.test(span.textContent) && span.getBoundingClientRect().top > top + 100);
        return near.textContent;
    }"""
    before = heat.evaluate(seen)
    assert int(before.removeprefix("number")) > 5
    for mode in ("Attention", "Contribution"):
        page.locator("#mode label", has_text=mode).click()
        assert heat.evaluate(seen) == before
    enter(page, "my bad\n" * 7 + text)
    assert heat.evaluate(seen) == before
    expect(page.locator(".question").first).to_contain_text("and not login?")
