"""The page at /, in a real Chromium."""

import json
import math
import re
import shlex
import shutil
from functools import partial

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import PHONE
from tests.helpers import ROOT, without_familiarity, write_csv
from tests.servers import post, serving


def enter(page, text):
    page.fill("#text", text)
    heat = page.locator(".heat").first
    page.wait_for_function(
        "([node, text]) => node.textContent === text", arg=[heat.element_handle(), text]
    )
    return heat


@pytest.mark.parametrize(
    "text",
    [
        "👨\u200d👩\u200d👧 my 👍🏽 refund 𠮷",
        "我的快递  还没到\n\n\tparcel ",
        "<script>alert(1)</script><img src=x onerror=alert(2)> refund",
        "أين طردي parcel",
    ],
)
def test_the_heat_map_is_the_text_as_typed_with_a_span_for_each_token(page, server, text):
    heat = enter(page, text)
    reply = server.post("/classify", json={"text": text}).json()
    assert heat.locator("> *").all_text_contents() == [token["text"] for token in reply["tokens"]]
    assert heat.locator("script, img").count() == 0
    expect(heat).to_have_css("white-space", "pre-wrap")
    expect(heat).to_have_css("direction", "rtl" if "أين" in text else "ltr")
    expect(page.locator(".label").first).to_have_text(reply["label"])


def test_a_slow_reply_does_not_overwrite_a_newer_one(page):
    # The first reply is held after it has arrived, when aborting its request no longer helps.
    page.evaluate("""() => {
        const parse = Response.prototype.json;
        Response.prototype.json = async function () {
            Response.prototype.json = parse;
            const reply = await parse.call(this);
            await new Promise((resolve) => { window.release = resolve; });
            return reply;
        };
    }""")
    page.fill("#text", "my refund")
    page.wait_for_function("() => 'release' in window")
    heat = enter(page, "my parcel")
    page.evaluate("async () => { release(); await new Promise((done) => setTimeout(done, 50)); }")
    assert heat.text_content() == "my parcel"
    assert page.locator(".label").first.text_content() == "shipping"


def test_by_keyboard_values_modes_and_why_not(page, server):
    heat = enter(page, "it's my refund")
    page.get_by_title("Why not login?").press("Enter")
    expect(page.locator(".question").first).to_have_text("Why billing, and not login?")
    expect(page.get_by_title("Why not login?")).to_be_focused()

    body = json.loads(shlex.split(page.locator("#curl").text_content())[-1])
    assert body == {"model": "rnn", "text": "it's my refund", "versus": "login"}
    token = server.post("/classify", json=body).json()["tokens"][-1]
    heat.press("End")
    expect(page.locator("#tooltip")).to_contain_text(f"contribution +{token['contribution']:.3g}")
    heat.locator("span").nth(1).hover()
    expect(page.locator("#tooltip")).to_contain_text("my")

    before = heat.inner_html()
    page.get_by_label("Contribution").press("ArrowRight")
    expect(page.locator(".question").first).to_have_text("Where the model looked")
    assert heat.inner_html() != before


@pytest.mark.chromium
def test_two_models_with_matrices_fit_a_dark_phone(page):
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.select_option("#compare", "mixed")
    enter(page, "my parcel " + "x" * 200)
    expect(page.locator(".label")).to_have_text(["shipping", "shipping"])
    expect(page.locator("canvas").last).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 24)")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_a_model_on_a_base_shows_whole_words_and_its_matrices(page):
    with serving(ROOT / "tests" / "fixtures" / "format-2" / "mixed-attention.onnx") as server:
        page.goto(str(server.base_url))
        expect(page.locator("#model")).to_have_value("mixed-attention")
        expect(enter(page, "my parcels [SEP]").locator("span")).to_have_text(
            ["my", "parcels", "[", "SEP", "]"]
        )
        expect(page.locator("canvas").first).to_be_visible()


def test_warnings_and_errors_are_words(page):
    enter(page, "Rückerstattung bitte sofort")
    expect(page.locator(".coverage").first).to_contain_text("knows only 0%")
    page.fill("#text", "\u200b")
    expect(page.locator(".panel .error").first).to_contain_text("text is blank")
    page.route("**/explain", lambda route: route.abort())
    page.fill("#text", "hello")
    expect(page.locator(".panel .error").first).to_contain_text("cannot be reached")


@pytest.mark.chromium
def test_it_asks_for_the_api_key_offers_examples_and_keeps_all_over_a_reload(page):
    with serving(variables={"ATTNSERVE_API_KEY": "open sesame"}) as client:
        page.goto(str(client.base_url))
        for key in ("wrong", "open sesame"):
            page.fill("#key", key)
            page.press("#key", "Enter")
            expect(page.locator("#problem")).to_be_visible(visible=key == "wrong")
        page.get_by_role("button", name="Let down").click()
        expect(page.locator(".label").first).to_have_text("negative")
        page.select_option("#model", "toutiao-rnn")
        expect(page.locator(".label").first).to_have_text("news_sports")
        assert "$ATTNSERVE_API_KEY" in page.locator("#curl").text_content()
        assert "sesame" not in page.content()
        expect(page.get_by_text("export ATTNSERVE_API_KEY")).to_be_visible()

        page.fill("#text", "")
        page.locator("#text").press_sequentially("my own words")
        for come_back in (
            partial(page.keyboard.press, "Control+z"),
            page.locator("#restore").tap,
        ):
            for name in ("手机", "两可"):
                page.get_by_role("button", name=name).tap()
            expect(page.locator("#text")).not_to_have_value("my own words")
            come_back()
            expect(page.locator("#text")).to_have_value("my own words")
        expect(page.locator("#restore")).to_be_hidden()

        page.locator("#mode label").last.click()
        page.get_by_text("API reference").click()
        for come_back in (page.go_back, page.reload):
            come_back()
            expect(page.locator(".question").first).to_have_text("Where the model looked")
            expect(page.get_by_label("Attention", exact=True)).to_be_checked()
            expect(page.locator("#text")).to_have_value("my own words")
            expect(page.locator("#model")).to_have_value("toutiao-rnn")


def test_any_of_77_classes_can_be_found_read_on_a_phone_and_asked_about(tab, many_classes):
    tab.set_viewport_size(PHONE)
    with serving(many_classes) as server:
        tab.goto(str(server.base_url))
        enter(tab, "my parcel")
        last = server.post("/classify", json={"text": "my parcel", "top_k": 77}).json()["scores"][
            -1
        ]
        expect(tab.locator(".bar")).to_have_count(6)
        clipped = "(names) => names.some((name) => name.scrollWidth > name.clientWidth)"
        assert not tab.locator(".bar bdi").evaluate_all(clipped)
        assert tab.evaluate("() => document.documentElement.scrollWidth") <= 360
        tab.get_by_label("Show all").first.check()
        expect(tab.locator(".bar")).to_have_count(77)
        tab.get_by_label("Find a class").first.fill(f"Transfer {last['label'][-2:]}")
        tab.locator(".bar").click()
        expect(tab.locator(".question").first).to_contain_text(f"and not {last['label']}?")


def test_a_class_chosen_under_show_all_has_its_explanation_on_the_screen(tab, many_classes):
    tab.set_viewport_size(PHONE)
    with serving(many_classes) as server:
        tab.goto(str(server.base_url))
        heat = enter(tab, "my parcel")
        tab.get_by_label("Show all").first.check()
        tab.locator(".bar").nth(1).click()
        expect(tab.locator(".question").first).to_contain_text("and not")
        expect(tab.locator(".question").first).to_be_in_viewport()
        expect(heat).to_be_in_viewport()


def test_a_search_puts_the_exact_name_first(page):
    found = page.evaluate("""async () => {
        const { search } = await import("./explorer/elements.js");
        const labels = ["wrong_exchange_rate", "exchange_rate"];
        return search(labels.map((label) => ({ label })), "exchange_rate");
    }""")
    assert [entry["label"] for entry in found] == ["exchange_rate", "wrong_exchange_rate"]


def test_why_not_is_for_one_text_and_the_terms_are_explained(page):
    enter(page, "my refund")
    page.get_by_title("Why not login?").click()
    expect(page.locator(".question").first).to_have_text("Why billing, and not login?")
    enter(page, "my parcel")
    expect(page.locator(".question").first).to_have_text("Why shipping?")
    expect(page.locator("#terms dt")).to_have_text(["Contribution", "Attention"])
    expect(page.locator("#terms")).to_be_visible()


def test_each_paragraph_has_its_own_direction(page):
    spans = enter(page, "my parcel\nשלום לך!").locator("span").all()
    my, parcel, first, second, mark = (span.bounding_box()["x"] for span in spans)
    assert my < parcel < mark < second < first


@pytest.mark.parametrize("filler", ["my bad ", "好"])
def test_a_text_at_the_limit_has_few_spans_and_a_phrase_leads_to_its_words(page, filler):
    heat = enter(page, f"{filler * (99_990 // len(filler))} parcel")
    assert heat.locator("span").count() < 3000
    heat.locator("span").nth(5).hover()
    assert float(re.search(r"attention ([\d.]+)%", page.locator("#tooltip").text_content())[1]) > 0
    page.locator(".phrases button", has_text="parcel").click()
    expect(heat.locator(".current").last).to_have_text("parcel")
    expect(heat.locator(".current").last).to_be_in_viewport()
    assert len(page.locator("#curl").text_content()) < 4000


@pytest.mark.chromium
def test_no_edit_loses_a_text_that_is_out_of_sight(page):
    text, box = f"{'好' * 15_000}\nparcel", page.locator("#text")
    heat = enter(page, text)
    for key in ("Control+End", "Shift+Home", "Delete"):
        box.press(key)
    keys = page.context.new_cdp_session(page)
    keys.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
    keys.send("Input.insertText", {"text": "你"})
    expect(heat).to_have_text(text.replace("parcel", "你"))


@pytest.mark.chromium
def test_the_matrices_have_words_one_scale_and_a_value_on_a_tap(page, server):
    page.select_option("#model", "mixed")
    enter(page, "my parcel today")
    body = {"model": "mixed", "text": "my parcel today", "matrices": True}
    matrices, figure = server.post("/explain", json=body).json()["matrices"], page.locator("figure")
    for axis in (".rows", ".columns"):
        expect(figure.locator(f"{axis} bdi")).to_have_text(["my", "parcel", "today"])
    most = max(abs(weight) for matrix in matrices.values() for row in matrix for weight in row)
    for name in ("combined", "soft"):
        figure.first.locator("select").select_option(name)
        expect(figure.first.locator(".most")).to_have_text(f"+{most:.3g}")
    figure.first.locator("canvas").tap(position={"x": 39, "y": 5})
    expect(page.locator("#tooltip")).to_have_text(f"my → parcel +{matrices['soft'][0][1]:.3g}")
    figure.first.locator("select").select_option("reduction")
    column = max(range(3), key=matrices["reduction"][0].__getitem__)
    figure.first.locator("canvas").tap(position={"x": 13 + 26 * column, "y": 5})
    expect(page.locator("#tooltip")).to_contain_text(f"+{matrices['reduction'][0][column]:.3g}")


def test_several_labels_and_abstaining_are_shown_in_words(page, several):
    enter(page, "zebras graze at dawn")
    expect(page.locator(".abstain").first).to_contain_text("This text is unlike")
    with serving(several / "rnn.onnx") as server:
        page.goto(str(server.base_url))
        enter(page, "my refund is not the parcel")
        assert sorted(page.locator(".label bdi").all_text_contents()) == ["billing", "shipping"]
        page.get_by_title("Why not login?").click()
        expect(page.locator(".question").first).to_have_text("Why not login?")
        bias = post(server, text="a", target="login").json()["bias"]
        reason = rf"login has a score of {1 / (1 + math.exp(-bias)):.1%}\. .* short of the"
        expect(page.locator(".sum").first).to_contain_text(re.compile(reason))
        enter(page, "please help with my bad today")
        expect(page.locator(".label").first).to_have_text("No label applies")


def test_a_users_own_model_gets_its_classes_and_no_films_whatever_its_name(tab, trained, tmp_path):
    with serving(shutil.copy(trained / "rnn.onnx", tmp_path / "imdb-rnn.onnx")) as server:
        tab.goto(str(server.base_url))
        expect(tab.locator("#empty bdi")).to_have_text(["billing", "login", "shipping"])
        expect(tab.locator("#examples button")).to_have_count(0)
        expect(tab.locator("#text")).to_have_value("")


def test_it_shows_every_answer_and_the_evidence_for_the_one_chosen(tab, asking, tmp_path):
    with serving(without_familiarity(asking / "rnn.onnx", tmp_path)) as server:
        tab.goto(str(server.base_url))
        enter(tab, "my visa now")
        answers = tab.locator(".questions button b")
        expect(answers).to_have_text(["billing", "payments", "cards", "high", "None"])
        tab.click(".questions [value=urgency]")
        expect(tab.locator(".question").first).to_have_text("Why high?")
        expect(tab.locator(".bar bdi")).to_have_text(["low", "normal", "high"])
        expect(tab.locator("#curl")).to_contain_text('"question":"urgency"')
        tab.click(".questions [value=team]")
        tab.fill("#text", "my password now")
        expect(tab.locator(".detail").first).to_contain_text("queue is login")
        expect(tab.locator(".heat").first).to_be_hidden()


def test_similar_texts_are_shown_as_text_and_only_with_examples(page, trained, tmp_path):
    enter(page, "my late parcel")
    expect(page.locator(".similar").first).to_be_hidden()
    rows = [("late parcel <img src=x onerror=alert(1)>", "billing"), ("my parcel", "shipping")]
    examples = write_csv(tmp_path / "examples.csv", rows)
    with serving(trained / "rnn.onnx", "--examples", examples) as server:
        page.goto(str(server.base_url))
        enter(page, "my late parcel")
        expect(page.locator(".similar p")).to_have_count(2)
        expect(page.locator(".similar .differs p")).to_have_text(rows[0][0])
        page.goto("about:blank")
