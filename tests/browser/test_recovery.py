"""The page, when its server fails, hangs or changes."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.browser.test_explorer import enter
from tests.servers import serving


def test_it_waits_for_the_first_list_of_models(tab, server):
    tab.route("**/models", lambda route: route.abort(), times=1)
    tab.goto(str(server.base_url))
    expect(tab.locator("#problem")).to_contain_text("Waiting for it to come back")
    expect(tab.locator("#model")).to_have_value("rnn")
    expect(tab.locator("#problem")).to_be_hidden()


def test_the_menus_follow_the_servers_models(tab, trained, tmp_path):
    shutil.copy(trained / "rnn.onnx", tmp_path)
    with serving(tmp_path, "--watch-seconds", 0.1) as server:
        tab.goto(str(server.base_url))
        enter(tab, "my parcel")
        shutil.copy(trained / "mixed.onnx", tmp_path)
        expect(tab.locator("#model option")).to_have_count(2)
        expect(tab.locator("#model")).to_have_value("rnn")
        (tmp_path / "rnn.onnx").unlink()
        expect(tab.locator("#gone")).to_contain_text("no longer has rnn")
        expect(tab.locator(".label").first).to_be_hidden()
        tab.select_option("#model", "mixed")
        expect(tab.locator(".model").first).to_contain_text("mixed-attention")
        expect(tab.locator("#gone")).to_be_hidden()


@pytest.mark.parametrize(("status", "code"), [(500, "internal_error"), (504, "deadline_passed")])
def test_a_passing_fault_of_the_server_is_tried_again(page, status, code):
    fault = {"error": "It failed.", "code": code}
    page.route("**/explain", lambda route: route.fulfill(status=status, json=fault), times=1)
    enter(page, "my parcel")
    expect(page.locator(".panel .error").first).to_be_hidden()


def test_a_hanging_request_never_leaves_the_old_answer_and_a_failed_one_is_tried_again(page):
    enter(page, "my refund")
    held = []
    page.route("**/explain", lambda route: held.append(route), times=1)
    page.fill("#text", "my parcel")
    expect(page.locator(".waiting").first).to_have_text("Waiting for rnn to answer…")
    expect(page.locator(".answer").first).to_be_hidden()
    held[0].abort()
    expect(page.locator(".label").first).to_have_text("shipping")


def test_the_focus_stays_when_a_key_is_suddenly_needed(page):
    refusal = {"error": "The API key is missing or wrong.", "code": "unauthorized"}
    page.focus("#text")
    for path in ("explain", "models"):
        page.route(f"**/{path}", lambda route: route.fulfill(status=401, json=refusal))
    page.keyboard.type("my ")
    expect(page.locator("#key")).to_be_visible()
    page.keyboard.type("parcel")
    expect(page.locator("#text")).to_have_value("my parcel")
