"""The labelling page, when replies are slow or lost, or its server stops."""

import re
import subprocess

from playwright.sync_api import expect

from tests.browser.labelling import reads, types
from tests.helpers import read_csv, tickets, write_csv
from tests.servers import PROGRAM, labelling, started

# The next change reaches the server. Its reply waits for `release()`, or is lost.
INTERFERE = """(isLost) => {
    const real = fetch;
    window.fetch = async (address, options) => {
        const reply = await real(address, options);
        if (!options.body) return reply;
        window.fetch = real;
        if (isLost) throw new TypeError("Failed to fetch");
        await new Promise((resolve) => { window.release = resolve; });
        return reply;
    };
}"""


def test_a_lost_reply_repeats_no_answer_and_no_undo(tab, start):
    with start() as page:
        types(tab, "1"), tab.evaluate(INTERFERE, True)
        second = types(tab, "2")
        assert page.saved() == ["billing", "login"]
        tab.evaluate(INTERFERE, True), tab.click("#undo")
        expect(tab.locator("#text")).to_have_text(second)
        expect(tab.locator("#connection")).to_be_hidden()
        assert page.saved() == ["billing"]


def test_while_an_answer_is_on_its_way_no_key_counts_and_finish_waits(tab, start):
    with start() as page:
        reads(tab), tab.evaluate(INTERFERE, False), tab.keyboard.press("1")
        expect(tab.locator("#connection")).to_have_text("Saving…")
        tab.keyboard.type("23"), tab.click("#finish")
        tab.wait_for_function("() => 'release' in window")
        assert not tab.locator("#finished").is_visible()
        tab.evaluate("release()")
        expect(tab.locator("#finished h2")).to_have_text("Everything is saved in out.csv.")
        assert page.saved() == ["billing"]


def test_finish_asks_about_picks_that_are_not_saved(tab, start):
    with start(multi_label=True) as page:
        reads(tab), tab.keyboard.press("1"), tab.click("#finish")
        tab.get_by_role("button", name="Go back to it").click()
        types(tab, "\n"), reads(tab), tab.keyboard.press("2"), tab.locator("#finish").press("Enter")
        tab.get_by_role("button", name="Finish without it").click()
        expect(tab.locator("#finished")).to_be_visible()
        assert page.saved() == ['["billing"]']


def test_after_a_crash_and_a_restart_an_old_tab_claims_nothing(tab, tiny, tmp_path):
    pool, out = write_csv(tmp_path / "p.csv", tickets(40), ["text", "x"]), tmp_path / "out.csv"
    command = [*PROGRAM, "label", pool, "--output", out, "--base", tiny]
    with started(command, stdout=subprocess.PIPE, text=True) as process:
        address = re.search(r"http://127\.0\.0\.1:(\d+)\S+", process.stdout.readline())
        tab.goto(address[0])
        types(tab, "gifts\n"), reads(tab)
        process.kill(), process.wait()
        tab.keyboard.press("1")
        expect(tab.locator("#connection")).to_contain_text("may not be saved yet")
        tab.click("#finish")
    with labelling(pool, out, base=tiny, port=int(address[1])) as page:
        expect(tab.locator("#problem")).to_contain_text("What you did last may not be saved")
        expect(tab.locator("#finish")).to_be_enabled()
        tab.locator("#finish").press("Enter")
        tab.get_by_role("button", name="Finish without it").click()
        expect(tab.locator("#problem")).to_contain_text("It could not finish")
        assert not tab.locator("#finished").is_visible()
        tab.goto(page.address)
        expect(tab.locator("#count")).to_have_text("1 labelled")
    assert [row["label"] for row in read_csv(out)] == ["gifts"]
