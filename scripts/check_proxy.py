"""The page, the reference and the schema behind a real nginx, under a prefix, in Chromium.

Needs nginx, Chromium and the `dev` extra. In the checkout: `python -m scripts.check_proxy`
"""

import shutil
import socket
import tempfile
from contextlib import suppress
from pathlib import Path

import httpx
from playwright.sync_api import Page, expect, sync_playwright

from tests.browser.conftest import FLAGS
from tests.servers import serving, started, wait_until

PREFIX = "/ml/reviews"
CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; location %s/ { proxy_pass %s; } }
}
"""


def check(page: Page, url: str) -> None:
    seen = []
    page.on("response", lambda response: seen.append((response.url, response.status)))
    page.goto(url)  # without the last slash
    expect(page.locator(".label").first).to_have_text("positive")
    expect(page.locator("#curl")).to_contain_text(f"{url}/classify")
    page.get_by_role("link", name="API reference").click()
    operation = page.locator("#operations-Classify-classify")
    operation.locator(".opblock-summary-control").click()
    for name in ("Try it out", "Execute"):
        operation.get_by_role("button", name=name).click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"contribution"')
    assert (f"{url}/classify", 200) in seen
    assert all(address.startswith(url) and status < 400 for address, status in seen), seen


def answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.head(url, trust_env=False).is_success
    return False


def main() -> None:
    with (
        serving("imdb-rnn", "--root-path", PREFIX) as server,
        sync_playwright() as driver,
        tempfile.TemporaryDirectory() as folder,
    ):
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for kind, end in (("takes the prefix off", "/"), ("keeps the prefix", "")):
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            upstream = f"http://127.0.0.1:{server.base_url.port}{end}"
            Path(folder, "nginx.conf").write_text(CONFIGURATION % (port, PREFIX, upstream))
            url = f"http://127.0.0.1:{port}{PREFIX}"
            with started(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"]):
                wait_until(lambda url=url: answers(f"{url}/readyz"))
                check(browser.new_page(), url)
            print(f"Passed behind an nginx that {kind}.")


if __name__ == "__main__":
    main()
