"""The labelling page: answering a text by keyboard, mouse and touch."""

import shutil
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PHONE
from tests.browser.labelling import DESCRIBED, choice, reads, types
from tests.helpers import succeeds, tickets
from tests.questions.data import QUESTIONS, rows, write_rows


def test_by_keyboard(tab, start):
    with start([f"<img src=x onerror=alert(1)> {text} <3" for text, _ in tickets(40)]) as page:
        expect(tab.locator("#text")).to_contain_text("<img src=x")
        for keys in ("2", "0", "-", "shi\n", "/invoice\n", "lgoin\n"):
            types(tab, keys)
        last = types(tab, "<b>us\n")
        assert page.saved() == ["login", "other", "", "shipping", "billing", "login", "<b>us"]
        expect(tab.locator("#last > *")).to_have_text(["<b>us", last])
        expect(tab.locator("#count")).to_have_text("6 labelled · 1 skipped")
        expect(tab.locator("#choices span")).to_have_text(
            ["1billing", "2login", "3shipping", "4<b>us"]
        )
        expect(tab.locator("#steps pre")).to_contain_text("--abstain-label other")

        tab.keyboard.press("Control+z")
        expect(tab.locator("#text")).to_have_text(last)
        expect(tab.locator("#choices button")).to_have_count(3)
        reads(tab), tab.keyboard.type("logins")
        for key in ("ArrowDown", "ArrowDown", "Enter"):  # past the near name
            tab.keyboard.press(key)
        expect(tab.locator("#last b")).to_have_text("logins")


@pytest.mark.parametrize("way", ["mouse", "key", pytest.param("touch", marks=pytest.mark.chromium)])
def test_a_double_press_answers_one_text(tab, start, way):
    with start(hurried=False) as page:
        # The clock stands still, so that the halves are close together on however busy a machine.
        tab.clock.install(), tab.reload(), reads(tab)
        tab.clock.pause_at(tab.evaluate("Date.now() / 1000 + 5"))
        box = choice(tab, "login").bounding_box()
        place = box["x"] + 20, box["y"] + 20
        press = {
            "mouse": partial(tab.mouse.click, *place),
            "touch": partial(tab.touchscreen.tap, *place),
            "key": partial(tab.keyboard.press, "2"),
        }[way]
        press()
        expect(tab.locator("#count")).to_have_text("1 labelled")
        tab.clock.run_for(350), press(), tab.clock.run_for(1000), reads(tab)
        assert page.saved() == ["login"]


@pytest.mark.chromium
def test_several_labels_on_a_phone_whose_buttons_stay_put(tab, start):
    tab.set_viewport_size(PHONE)
    pool = [text + " long" * 300 * (at % 2) for at, (text, _) in enumerate(tickets(20))]
    with start(pool, multi_label=True) as page:
        reads(tab)
        expect(choice(tab, "login").get_by_text(DESCRIBED["login"])).to_be_visible()
        places = [choice(tab, label).bounding_box() for label in DESCRIBED]
        for name in ("login", "billing", "shipping", "billing"):
            choice(tab, name).tap()
        assert tab.evaluate("document.documentElement.scrollWidth") <= 360
        for button in ("#confirm", "#none"):
            text = reads(tab)
            tab.tap(button)
            expect(tab.locator("#text")).not_to_have_text(text)
        reads(tab), choice(tab, "login").tap(), tab.tap("#other")
        expect(tab.locator("#last b")).to_have_text("not ours")
        reads(tab), tab.click("#skip")
        expect(tab.locator("#last b")).to_have_text("skipped")
        types(tab, "1\n")
        assert page.saved() == ['["login", "shipping"]', "[]", '["other"]', "", '["billing"]']
        tab.route("**/state?*", lambda route: route.abort())
        expect(tab.locator("#connection")).to_be_visible()
        assert [choice(tab, label).bounding_box() for label in DESCRIBED] == places


def test_all_of_many_classes_can_be_seen_beside_the_text(tab, start):
    tab.set_viewport_size(PHONE)
    with start(classes=[f"queue {number}" for number in range(40)]) as page:
        reads(tab)
        expect(tab.locator("#choices button")).to_have_count(40)
        expect(tab.locator("#choices kbd")).to_have_count(9)
        last = tab.locator("#choices button").last
        label = last.get_attribute("value")
        last.evaluate("button => button.scrollIntoView({block: 'center'})")
        expect(tab.locator("#text")).to_be_in_viewport(ratio=0.99)
        last.click()
        expect(tab.locator("#count")).to_have_text("1 labelled")
        expect(tab.locator("#choices button").first).to_be_in_viewport(ratio=0.99)
        assert page.saved() == [label]


def test_digits_are_their_own_keys(tab, start):
    with start(classes=None, question="stars:ordered=0,1,2") as page:
        types(tab, "0"), types(tab, "2")
        assert page.saved("stars") == ["0", "2"]


def test_one_visit_answers_several_questions(tab, start):
    with start(question=[*QUESTIONS[:2], *QUESTIONS[3:]]) as page:
        types(tab, "1invoices\n3angry\nlegal\n\n")
        types(tab, "0")
        types(tab, "3parcels\n0.")
        reads(tab), tab.keyboard.type("3")
        expect(tab.locator("#choices > *")).to_contain_text(
            ["1parcels", "other answers", "2invoices"]
        )
        tab.keyboard.type("11"), tab.click("#questions [value='0']")
        tab.keyboard.type("1")
        expect(tab.locator("#questions b")).to_have_text(["billing", "…", "low", "…"])
        tab.keyboard.type("1\n"), types(tab, ".")
        assert list(zip(*map(page.saved, ("queue", "team", "urgency", "tags")), strict=True)) == [
            ("billing", "invoices", "high", '["angry", "legal"]'),
            ("other", "", "", ""),
            ("shipping", "parcels", "", "[]"),
            ("billing", "invoices", "low", "[]"),
        ]


@pytest.mark.parametrize("question", ["queue", None])
def test_what_a_model_said_is_confirmed_or_corrected(tab, start, asking, tmp_path, question):
    model, truth = shutil.copy(asking / "rnn.onnx", tmp_path), {x[0]: x for x in rows(20, 7)}
    texts, routed = write_rows(tmp_path / "t.csv", truth.values(), "text"), tmp_path / "routed.csv"
    succeeds("classify", model, "--input", texts, "--output", routed)
    with start(routed, classes=None, model=model, question=question) as page:
        expect(tab.locator("#proposal")).to_contain_text(f"Your model said {truth[reads(tab)][1]}")
        confirmed = types(tab, "\n")
        types(tab, "gifts\n" + "00\n" * (question is None))
        assert page.saved("queue") == [truth[confirmed][1], "gifts"]
        if question is None:
            assert page.saved("team") == [truth[confirmed][2], ""]
            assert all(page.saved("urgency"))
        expect(tab.locator("#steps pre").last).to_contain_text("attnserve teach")
