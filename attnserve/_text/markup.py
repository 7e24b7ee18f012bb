"""HTML in a text, set aside so that every offset still fits the text as it was sent.

An HTML parser would not do: most texts are not HTML, and it takes "a<b and c>d", "List<String>"
and "<ann@example.com>" for tags, and all that follows an unclosed "<script>" for a script. So a
text must first show that it is HTML. In any other, every word is read.
"""

import html
import re
from collections.abc import Generator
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
_BLOCKS = frozenset({"blockquote", "br", "div", "hr", "li", "p", "tr"})  # which end a line
_INLINE = frozenset({"b", "big", "em", "font", "i", "mark", "s", "span", "strong", "u", "wbr"})
_FLAG_NAMES = (
    "allowfullscreen async autoplay border checked controls defer disabled download hidden "
    "itemscope loop multiple muted noshade novalidate nowrap open readonly required selected"
)
_FLAGS = frozenset(_FLAG_NAMES.split())  # attributes without a value
_VALUED = regex.compile(
    r"""(?<![\w:\-])[A-Za-z][\w:\-]*+(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+')|=[^\s=]\S*+)"""
)
_BARE = regex.compile(r"[^\W_][\w:\-]*+")
_SURELY_HTML = regex.compile(r"""(?i)=\s*+["']|\s(?:href|src|class|style)=|/$""")
_TAGS_A_STEP = 500

# What stays of a tag: the bounds of a <blockquote>, which are white space; and inside a word, word
# joiners, which keep it one token.
QUOTE_OPENS, QUOTE_CLOSES, _JOINER = "\v", "\f", "\u2060"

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
_NAME = r"(?:#[0-9]{1,40}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});"
_ENTITY = re.compile(rf"&{_NAME}|{_JOINER}(?<=\w.){_JOINER}{{2,}}+(?=\w)")
_TWICE_ESCAPED = re.compile(rf"&amp;({_NAME})")
# A capital after a small letter starts another word, as where a style sheet parts two spans.
_IN_A_WORD = regex.compile(
    rf"(?<=\p{{Lu}}){_JOINER}++(?=\p{{Lu}})|(?<=\p{{LC}}){_JOINER}++(?=\p{{Ll}})"
)
_JOINERS = regex.compile(rf"(?:{_IN_A_WORD.pattern})(*SKIP)(*FAIL)|{_JOINER}{{3,}}+")
_SLACK_LINK = re.compile(r"(<(?:https?://|mailto:|[@#!])[^\s<>|]*+\|)([^<>]++)>")


def _is_a_tag(name: str, rest: str) -> bool:
    """Words among its attributes show it to be prose, between a "<" and a later ">"."""
    bare, valued = _VALUED.subn(" ", rest)
    words = [x for x in _BARE.findall(bare.lower()) if x not in _FLAGS and not set(x) & set("-:")]
    if _is_an_element(name):
        return len(words) <= (2 if valued and _SURELY_HTML.search(rest) else 0)
    return bool(valued) and not words


def _is_an_element(name: str) -> bool:
    return name in _ELEMENTS or name.startswith(_OFFICE_PREFIXES)


def _shows_html(found: regex.Match[str], name: str) -> bool:
    """A comment or a lone tag does not, since people type those."""
    if not name:
        is_declaration = found[0].lower().startswith(("<!doctype", "<?xml"))
        return is_declaration or bool(found["block"] and not found.start())
    opens = not found.start() and name in ("html", "body", "div")
    closes = found[0].startswith("</")
    return _is_an_element(name) and bool(opens or closes or _SURELY_HTML.search(found["rest"]))


def without_markup(text: str) -> Generator[None, None, str]:
    """In HTML, tags, comments, scripts and styles become as many blanks. It yields to pause."""
    text = _SLACK_LINK.sub(lambda link: f"{' ' * len(link[1])}{link[2]} ", text)
    tags = yield from _tags(text)
    if tags is None and "&lt;" in text and (tags := (yield from _tags(unescaped(text)))):
        # HTML that was escaped as a whole, and so has its own entities escaped twice.
        edges = Shifts.of(text).as_sent(np.array([tag[:2] for tag in tags])).tolist()
        tags = [(start, end, tag[2]) for (start, end), tag in zip(edges, tags, strict=True)]
        text = _TWICE_ESCAPED.sub(_escaped_once, text)
    if tags is None:
        return without_line_break_tags(text)
    parts, done = [], 0
    for start, end, blank in tags:
        parts += [text[done:start], blank.ljust(end - start, _JOINER if blank == _JOINER else " ")]
        done = end
    yield
    return _JOINERS.sub(lambda found: " " * len(found[0]), "".join([*parts, text[done:]]))


def _tags(text: str) -> Generator[None, None, list[tuple[int, int, str]] | None]:
    """Each one's start, its end, and what stays of it. None if the text is not HTML."""
    is_html, tags = "</p>" in text.lower(), []
    for count, found in enumerate(_MARKUP.finditer(text), 1):
        name = (found["name"] or "").lower()
        if not name or _is_a_tag(name, found["rest"]):
            is_html = is_html or _shows_html(found, name)
            blank = "\n" if name in _BLOCKS else _JOINER if name in _INLINE else " "
            if name == "blockquote":
                blank += QUOTE_CLOSES if found[0].startswith("</") else QUOTE_OPENS
            tags.append((found.start(), found.end(), blank))
        if count % _TAGS_A_STEP == 0:
            yield
    return tags if is_html else None


def _escaped_once(found: re.Match[str]) -> str:
    """As an entity of the same length."""
    character = _character(f"&{found[1]}")
    return f"&#{ord(character):0{len(found[0]) - 3}};" if len(character) == 1 else found[0]


def without_line_break_tags(text: str) -> str:
    """<br> and <p> become blanks in any text."""
    return _LINE_BREAK_TAG.sub(lambda tag: "\n".ljust(len(tag[0])), text) if "<" in text else text


@lru_cache(4096)
def _character(entity: str) -> str:
    character = html.unescape(entity.strip(_JOINER))
    return character if len(character) == 1 or entity[0] == _JOINER else entity


def unescaped(text: str) -> str:
    """Each entity as its character, and each split word whole. It leaves "&copy=1" as it is."""
    has_any = "&" in text or _JOINER in text
    return _ENTITY.sub(lambda found: _character(found[0]), text) if has_any else text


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
