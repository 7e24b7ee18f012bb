"""HTML in a text, set aside so that every offset still fits the text as it was sent.

An HTML parser would not do: most texts are not HTML, and it takes "a<b and c>d", "List<String>"
and "<ann@example.com>" for tags, and all that follows an unclosed "<script>" for a script.
"""

import html
import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

_ELEMENT_NAMES = (
    "a abbr acronym address area article aside audio b base bdi bdo big blockquote body br button "
    "canvas caption center cite code col colgroup datalist dd del details dfn dialog div dl dt em "
    "embed fieldset figcaption figure font footer form frame frameset h1 h2 h3 h4 h5 h6 head "
    "header hgroup hr html i iframe img input ins kbd label legend li link main map mark marquee "
    "menu meta meter nav nobr noscript object ol optgroup option output p param path picture pre "
    "progress q rp rt ruby s samp script section select slot small source span strike strong "
    "style sub summary sup svg table tbody td template textarea tfoot th thead time title tr "
    "track tt u ul var video wbr xml"
)
_ELEMENTS = frozenset(_ELEMENT_NAMES.split())
_OFFICE_PREFIXES = ("o:", "v:", "w:", "m:", "x:", "st1:")  # as in Outlook's <o:p>
_BARE_ATTRIBUTES = regex.compile(
    r"(?i)(?:\s++(?:async|checked|controls|defer|disabled|hidden|noshade|nowrap|open|readonly"
    r"|required|selected))*+\s*+/?"
)
_ATTRIBUTE = regex.compile(r"""\s[A-Za-z][\w:\-]*+(?:=[^\s=]|\s*+=\s*+["'])""")

# No search runs past the next opening of its own kind, which keeps the time linear.
_IN_A_TAG = r"""(?:=\s*+"[^"<]*+"|=\s*+'[^'<]*+'|[^<>=]++|=)*+"""
_MARKUP = regex.compile(
    r"<(?:!--(?:>|(?:(?!<!--(?!>)).)*?-->)"
    rf"|(?P<block>script|style)(?=[\s>]){_IN_A_TAG}>(?:[^<]++|<(?!/?(?P=block)[\s>]))*+"
    r"</(?P=block)\s*+>"
    r"|(?:!doctype\s|!\[(?:if|endif)|\?xml)[^<>]*+>"
    rf"|/?(?P<name>[a-z][a-z\d:\-]*+)(?=[\s>]|/>)(?P<rest>{_IN_A_TAG})>)",
    regex.IGNORECASE | regex.DOTALL | regex.ASCII,
)
_LINE_BREAK_TAG = re.compile(r"<(?:/?[Bb][Rr]\s{0,2}/?|/?[Pp])>")
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")


def _blanked(found: regex.Match[str]) -> str:
    name, rest = found["name"], found["rest"]
    if name and not _ATTRIBUTE.search(rest):
        is_element = name.lower() in _ELEMENTS or name.lower().startswith(_OFFICE_PREFIXES)
        if not (is_element and _BARE_ATTRIBUTES.fullmatch(rest)):
            return found[0]
    return " " * len(found[0])


def without_markup(text: str) -> str:
    """Tags, comments, scripts and styles become as many spaces."""
    return _MARKUP.sub(_blanked, text) if "<" in text else text


def without_line_break_tags(text: str) -> str:
    """Only <br> and <p> do."""
    return _LINE_BREAK_TAG.sub(lambda tag: " " * len(tag[0]), text) if "<" in text else text


@lru_cache(4096)
def _character(entity: str) -> str:
    return character if len(character := html.unescape(entity)) == 1 else entity


def unescaped(text: str) -> str:
    """Each entity as its character. Unlike a browser, it leaves "&copy=1" as it is."""
    return _ENTITY.sub(lambda found: _character(found[0]), text) if "&" in text else text


class Shifts(NamedTuple):
    """How the offsets of `unescaped(text)` differ from those of `text`."""

    places: NDArray[np.int64]  # [entities] each one's offset in the unescaped text
    totals: NDArray[np.int64]  # [1 + entities] the characters lost before each, and in all

    @classmethod
    def of(cls, text: str) -> "Shifts":
        found = [(e.start(), len(e[0]) - len(_character(e[0]))) for e in _ENTITY.finditer(text)]
        starts, lost = np.array(found, np.int64).reshape(-1, 2).T
        totals = np.concatenate([[0], lost.cumsum()])
        return cls(starts - totals[:-1], totals)

    def as_sent(self, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
        return offsets + self.totals[self.places.searchsorted(offsets)]


def plain_text(text: str) -> str:
    """What a reader sees, for a model that knows nothing of HTML."""
    return " ".join(unescaped(without_markup(text)).split())
