"""The longest that a text at the server's limit blocks the explorer page. Needs Chromium."""

import random
import shutil
from collections.abc import Callable
from statistics import median

from playwright.sync_api import Page, sync_playwright

from benchmarks import common, servers

_CHARACTERS, _ROUNDS = 100_000, 5
# The longest gap between the ticks of a timer, which takes in layout and painting too.
_WATCH = """() => {
    let last = performance.now();
    window.longest = 0;
    setInterval(() => {
        window.longest = Math.max(window.longest, performance.now() - last);
        last = performance.now();
    }, 4);
}"""
_ANSWERED = "(length) => document.querySelector('.heat').textContent.length === length"


def _blocks(page: Page, model: str, text: str) -> dict[str, float]:
    def enter(keys: str, length: int) -> None:
        page.press("#text", keys)
        page.wait_for_function(_ANSWERED, arg=length, polling=200)

    def why_not() -> None:
        page.locator(".bar").nth(1).click()
        page.locator(".question", has_text="and not").wait_for()

    steps: dict[str, Callable[[], object]] = {
        "Paste": lambda: enter("Control+V", len(text)),
        "A key": lambda: enter("x", len(text) + 1),
        "Why not": why_not,
        "Attention": lambda: page.locator("#mode label").last.click(),
        "To a phrase": lambda: page.locator(".phrases button").first.click(),
        "To the end": lambda: page.locator(".heat").first.press("End"),
    }
    page.select_option("#model", model)
    page.fill("#text", "")
    page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
    page.evaluate(_WATCH)
    found = {}
    for name, step in steps.items():
        page.evaluate("() => { window.longest = 0; }")
        step()
        page.wait_for_timeout(500)
        found[name] = page.evaluate("() => window.longest")
    return found


def main() -> None:
    data, rows = common.arguments(__doc__).parse_args().data, []
    with servers.started(servers.ATTNSERVE, pinned=False) as server, sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-gpu"]
        )
        for language, model, name, joint in (
            ("English", "imdb-rnn", "sst2", " "),
            ("Chinese", "toutiao-rnn", "toutiao", "。"),
        ):
            texts = random.Random(0).sample(common.read_split(data, name, "train").texts, 6000)
            # One paragraph, which is the slowest to lay out. One character is left for typing.
            text = "".join(c for c in joint.join(texts) if " " <= c <= "\uffff")[: _CHARACTERS - 1]
            rounds = []
            for _ in range(_ROUNDS):
                with browser.new_context(permissions=["clipboard-write"]) as context:
                    page = context.new_page()
                    page.goto(f"http://127.0.0.1:{server.port}")
                    rounds.append(_blocks(page, model, text))
            steps = list(rounds[0])
            usual = [median(found[step] for found in rounds) for step in steps]
            worst = max(max(found.values()) for found in rounds)
            rows.append([language, *(f"{spent:.0f}" for spent in (*usual, worst))])
    common.print_table(["Median ms", *steps, "Worst of all"], rows)


if __name__ == "__main__":
    main()
