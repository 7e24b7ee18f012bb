"""The page at /, in a real Chromium."""

import json
import shlex
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import ROOT
from tests.servers import serving

NAMES = ("chromium", "chromium-browser", "google-chrome")
BROWSER = next(filter(None, map(shutil.which, NAMES)), None)
pytestmark = pytest.mark.skipif(not BROWSER, reason="the page's tests need Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=BROWSER, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser, server):
    with browser.new_context() as context:
        page, faults, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(str(server.base_url))
        expect(page.locator("#model")).to_have_value("rnn")
        yield page
        assert faults == []
        assert all(url.startswith(("http://127.0.0.1:", "data:")) for url in requests)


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
    assert body == {
        "model": "rnn",
        "text": "it's my refund",
        "target": "billing",
        "versus": "login",
    }
    token = server.post("/classify", json=body).json()["tokens"][-1]
    heat.press("End")
    expect(page.locator("#tooltip")).to_contain_text(f"contribution +{token['contribution']:.3f}")
    heat.locator("span").nth(1).hover()
    expect(page.locator("#tooltip")).to_contain_text("my")

    before = heat.inner_html()
    page.get_by_label("Contribution").press("ArrowRight")
    expect(page.locator(".question").first).to_have_text("Where the model looked")
    assert heat.inner_html() != before


def test_two_models_with_matrices_fit_a_dark_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.select_option("#compare", "mixed")
    enter(page, "my parcel " + "x" * 200)
    expect(page.locator(".label")).to_have_text(["shipping", "shipping"])
    expect(page.locator("canvas")).to_have_count(4)
    expect(page.locator("body")).to_have_css("background-color", "rgb(13, 17, 24)")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_a_model_on_a_base_shows_whole_words_and_its_matrices(page):
    with serving(ROOT / "tests" / "fixtures" / "format-2" / "mixed-attention.onnx") as server:
        page.goto(str(server.base_url))
        expect(page.locator("#model")).to_have_value("mixed-attention")
        expect(enter(page, "my parcels [SEP]").locator("span")).to_have_text(
            ["my", "parcels", "[", "SEP", "]"]
        )
        expect(page.locator("canvas")).to_have_count(4)


def test_warnings_and_errors_are_words(page):
    enter(page, "Rückerstattung bitte sofort")
    expect(page.locator(".coverage").first).to_contain_text("knows only 0%")
    page.fill("#text", "\u200b")
    expect(page.locator(".panel .error").first).to_contain_text("text is blank")
    page.route("**/explain", lambda route: route.abort())
    page.fill("#text", "hello")
    expect(page.locator(".panel .error").first).to_contain_text("cannot be reached")


def test_it_asks_for_the_api_key_and_then_offers_the_built_ins_examples(page):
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
