"""The page at /docs."""

import pytest
from playwright.sync_api import expect

from tests.servers import serving


@pytest.mark.parametrize("typed", [None, "Bearer open-sesame"])
def test_its_example_runs_on_a_folder_of_several_models(tab, trained, typed):
    with serving(trained, *["--api-key", "open-sesame"] * bool(typed)) as server:
        tab.goto(str(server.base_url.join("/docs")))
        operation = tab.locator("#operations-Classify-classify")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Try it out").click()
        if typed:
            tab.locator(".auth-wrapper .authorize").click()
            tab.locator(".modal-ux input").press_sequentially(typed)
            tab.locator(".modal-ux .authorize").click()
            tab.locator(".modal-ux .btn-done").click()
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table")).to_contain_text('"contribution"')
        expect(operation.locator(".curl")).to_contain_text('"model"')
