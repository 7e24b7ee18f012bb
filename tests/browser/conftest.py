"""A real Chromium, or with --firefox a Firefox, which can reach loopback alone."""

import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from attnserve.export._export import export
from tests.browser.labelling import DESCRIBED
from tests.helpers import random_checkpoint, read_csv, tickets, with_labels
from tests.servers import PATIENCE, labelling

PHONE = {"width": 360, "height": 700}
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
CHROMIUM = {"args": FLAGS}
# The labelling page pauses after each answer, and between its calls.
HURRY = "{ const wait = setTimeout; setTimeout = (then, ms = 0) => wait(then, ms / 10); }"
FIREFOX = {"channel": "moz-firefox", "firefox_user_prefs": {"network.dns.disabled": True}}


@pytest.fixture(scope="module")
def browser(request):
    is_firefox = request.config.getoption("--firefox")
    names = (
        ["firefox", "firefox-esr"]
        if is_firefox
        else ["chromium", "chromium-browser", "google-chrome"]
    )
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"the page's tests need {names[0]} on PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        kind, options = (
            (playwright.firefox, FIREFOX) if is_firefox else (playwright.chromium, CHROMIUM)
        )
        with kind.launch(executable_path=program, **options) as launched:
            yield launched


@pytest.fixture
def new_tab(browser, request):
    if request.config.getoption("--firefox") and request.node.get_closest_marker("chromium"):
        pytest.skip("Playwright cannot do all that this needs in Firefox, such as touch")
    faults, requests = [], []

    def new_tab():
        page = stack.enter_context(browser.new_context(has_touch=True)).new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda sent: requests.append(sent.url))
        return page

    with ExitStack() as stack:
        yield new_tab
    assert faults == []
    assert all(url.startswith(("http://127.0.0.1:", "data:", "file:")) for url in requests)


@pytest.fixture
def tab(new_tab):
    return new_tab()


@pytest.fixture
def page(tab, server):
    tab.goto(str(server.base_url))
    expect(tab.locator("#model")).to_have_value("rnn")
    return tab


@pytest.fixture
def start(tab, tiny, tmp_path):
    """Opens the labelling page in `tab`. Its `saved()` are the output's labels."""

    @contextmanager
    def start(pool=None, hurried=True, **options):
        if hurried:
            tab.add_init_script(HURRY)
        pool, options = pool or [text for text, _ in tickets(40)], {"classes": DESCRIBED} | options
        with labelling(pool, tmp_path / "out.csv", base=tiny, **options) as page:
            page.saved = lambda name="label": [x[name] for x in read_csv(tmp_path / "out.csv")]
            tab.goto(page.address)
            yield page

    return start


@pytest.fixture(scope="session")
def many_classes(tmp_path_factory):
    """An untrained model of 77 classes, whose long names differ only at their ends."""
    checkpoint, path = random_checkpoint(77), tmp_path_factory.mktemp("many") / "many.onnx"
    labels = [f"top_up_by_card_or_bank_transfer_{number:02}" for number in range(77)]
    export(replace(checkpoint, card=with_labels(checkpoint.card, labels)), path)
    return path
