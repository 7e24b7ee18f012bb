"""Users' text, made safe for a terminal or a log."""

import regex

# Controls, lone surrogates, and the marks that reorder what follows them.
OBEYED = regex.compile(r"[\p{Cc}\p{Cs}\u202a-\u202e\u2066-\u2069\u2028\u2029]")


def printable(text: str, keep: str = "") -> str:
    """The text with escapes in place of whatever a terminal would act on."""
    return OBEYED.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)
