"""The labelling page: earlier answers, classes, and a second tab."""

from playwright.sync_api import expect

from tests.browser.labelling import choice, reads, types


def test_an_earlier_answer_is_found_and_changed_and_skipped_texts_return(tab, start):
    with start() as page:
        first, skipped, _, _ = (types(tab, key) for key in "1-23")
    with start() as page:
        waiting = reads(tab)
        tab.click("nav [value=answers]")
        expect(tab.locator("#listed b")).to_have_text(["shipping", "login", "skipped", "billing"])
        tab.select_option("#filter", label="login (1)")
        expect(tab.locator("#listed b")).to_have_text(["login"])
        tab.select_option("#filter", label="All answers"), tab.fill("#find", f"{first} billing")
        expect(tab.locator("#listed p").first).to_have_text(first)
        tab.locator("#listed button").click()
        assert reads(tab) == first
        expect(choice(tab, "billing")).to_have_attribute("aria-pressed", "true")
        tab.keyboard.press("3")
        expect(tab.locator("#found")).to_have_text("There is no such answer.")
        assert page.saved() == ["shipping", "", "login", "shipping"]

        tab.click("#change-last"), reads(tab), tab.keyboard.press("Escape")
        tab.click("#answers .see-skipped")
        assert (types(tab, "2"), reads(tab)) == (skipped, waiting)
        assert page.saved() == ["shipping", "login", "login", "shipping"]


def test_classes_are_counted_renamed_described_merged_and_removed(tab, start):
    def edit(label):
        tab.get_by_label(f"Edit {label}").press("Enter")
        return tab.locator("#class-dialog")

    with start() as page:
        for key in "1123":
            types(tab, key)
        tab.click("nav [value=classes]")
        expect(tab.locator("#classes li").first).to_contain_text("2 texts")
        edit("login").get_by_label("Name").fill("biling")
        expect(tab.locator("#class-hint")).to_contain_text("much like the class “billing”")
        tab.get_by_label("Name").fill("access")
        tab.get_by_label("What belongs").fill("Keys and <i>doors"), tab.keyboard.press("Enter")
        expect(tab.locator("#classes li").nth(1)).to_contain_text("accessKeys and <i>doors")
        edit("shipping").get_by_label("Merge into").select_option("billing")
        tab.get_by_role("button", name="Merge", exact=True).click()
        expect(tab.locator("#last")).to_have_text("Merged “shipping” into “billing”")
        edit("access").get_by_role("button", name="Remove").click()
        expect(tab.locator("#count")).to_have_text("3 labelled · 1 skipped")
        assert page.saved() == ["billing", "billing", "", "billing"]
        tab.click("#undo")
        tab.locator("#classes").get_by_role("button", name="1 text").click()
        expect(tab.locator("#listed b")).to_have_text(["access"])


def test_two_tabs_label_and_undo_side_by_side(tab, new_tab, start):
    with start() as page:
        (other := new_tab()).goto(page.address)
        assert reads(tab) != reads(other)
        mine, _, waiting = types(tab, "1"), types(other, "gifts\n"), reads(other)
        other.reload()
        assert reads(other) == waiting
        expect(other.locator("#last b")).to_have_text("gifts")
        tab.click("#undo")
        expect(tab.locator("#text")).to_have_text(mine)
        expect(choice(tab, "gifts")).to_be_visible()
        assert page.saved() == ["gifts"]

        tab.click("#finish")
        expect(tab.locator("#finished")).to_contain_text("goes on for 1 other tab")
        types(other, "2")
        assert reads(other) == mine
        other.click("#finish")
        expect(other.locator("#finished")).to_contain_text("attnserve label has ended")
