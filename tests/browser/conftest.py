"""A real Chromium, which can reach loopback alone."""

import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

from attnserve.export._export import export
from tests.helpers import random_checkpoint, with_labels
from tests.servers import PATIENCE

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, NAMES)), None)):
        pytest.skip("the page's tests need Chromium on PATH")
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def tab(browser):
    with browser.new_context(has_touch=True) as context:
        page, faults, requests = context.new_page(), [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda request: requests.append(request.url))
        yield page
        assert faults == []
        assert all(url.startswith(("http://127.0.0.1:", "data:", "file:")) for url in requests)


@pytest.fixture
def page(tab, server):
    tab.goto(str(server.base_url))
    expect(tab.locator("#model")).to_have_value("rnn")
    return tab


@pytest.fixture(scope="session")
def many_classes(tmp_path_factory):
    """An untrained model of 77 classes, whose long names differ only at their ends."""
    checkpoint, path = random_checkpoint(77), tmp_path_factory.mktemp("many") / "many.onnx"
    labels = [f"top_up_by_card_or_bank_transfer_{number:02}" for number in range(77)]
    export(replace(checkpoint, card=with_labels(checkpoint.card, labels)), path)
    return path
