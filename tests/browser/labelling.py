"""Using the labelling page as a person would."""

from playwright.sync_api import expect

from tests.helpers import CUES

DESCRIBED = {label: f"About a {cues[0]}" for label, cues in CUES.items()}


def reads(tab):
    """Returns the text, once it may be answered."""
    expect(tab.locator("#work")).to_be_visible()
    expect(tab.locator("#pad")).to_have_attribute("aria-disabled", "false")
    return tab.locator("#text").text_content()


def types(tab, keys):
    """What answers a text. Returns that one, once the next is shown."""
    text = reads(tab)
    tab.keyboard.type(keys)
    expect(tab.locator("#text")).not_to_have_text(text)
    return text


def choice(tab, label):
    return tab.locator(f"#choices [value='{label}']")
