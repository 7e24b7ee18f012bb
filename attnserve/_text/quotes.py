"""The ways to read a message that seems to quote earlier ones.

These patterns only propose. A model chooses among their readings, by `_runtime/reading.py`.
"""

from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

import regex

from attnserve._text.markup import QUOTE_CLOSES, QUOTE_OPENS

Span = tuple[int, int]

_MARK = r"(?:>|&gt;)"
_LINE = rf"^(?:[^\S\n]|{_MARK}){{0,40}}"  # its start, past any marks of quotation
_FORWARDED = (
    "forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado|mensagem "
    "encaminhada|messaggio inoltrato|doorgestuurd bericht|пересылаемое сообщение|转发的?邮件|"
    "转发邮件信息|轉寄的?郵件|転送メッセージ|전달된 메시지"
)
_ORIGINAL = (
    "original message|ursprüngliche nachricht|message d.origine|mensaje original|mensagem original|"
    "messaggio originale|oorspronkelijk bericht|исходное сообщение|原始邮件|回复的原邮件|原邮件|"
    "原始郵件|元のメッセージ|원본 메시지"
)
_WROTE = (
    "wrote|writes|schrieb|a écrit|escribió|escreveu|ha scritto|schreef|skrev|kirjoitti|"
    "napisał|yazdı|написал|пишет|写道|寫道|書きました|작성|كتب"
)
_FROM = "from|von|de|da|van|från|fra|od|от|发件人|寄件者|差出人|보낸 ?사람"
_OTHER_FIELDS = (
    "sent|date|to|cc|subject|reply-to|importance|gesendet|datum|an|betreff|envoyé|à|objet|enviad[oa]"
    "(?: el| em)?|fecha|data|para|asunto|assunto|inviato|a|oggetto|verzonden|aan|onderwerp|"
    "отправлено|дата|кому|копия|тема|发送时间|发送日期|日期|时间|收件人|抄送人?|主\\s?题|寄件日期|"
    "收件者|主旨|送信日時|宛先|件名|보낸 ?날짜|받는 ?사람|제목"
)
_NEXT_LINE = r"(?:\n[^\S\n]*+){0,8}?\n"  # HTML leaves several line breaks
_FIELDS = rf"(?:{_NEXT_LINE}{_LINE}[*|]?\s?(?:{_FROM}|{_OTHER_FIELDS})(?:\*?\s?[:：]| \|).*+)"
_BLANK = r"(?:\s|&nbsp;)?"
_FLAGS = regex.IGNORECASE | regex.MULTILINE
# What introduces an earlier message. Each is found by a colon or a dash, which keeps it quick.
_INTRODUCTION = regex.compile(
    rf"(?<!-)--++{_BLANK}(?:(?P<forward>{_FORWARDED})|{_ORIGINAL}){_BLANK}--++{_FIELDS}*+"
    rf"|[:：](?:(?<=(?P<forward>(?P<start>begin forwarded message)):){_FIELDS}*+"
    rf"|(?<=(?P<start>(?:^[_-]{{10,200}}\s{{1,40}})?{_LINE}\*?(?:{_FROM})\*?\s?).)"
    rf"(?P<fields>.*+{_FIELDS}{{2,}}+)"
    rf"|(?P<wrote>)(?=[^\S\n]*+$|\s{{0,20}}+{_MARK}))",
    _FLAGS,
)
_REPLY_ABOVE = regex.compile(
    r"(?:above this line|oberhalb dieser (?:linie|zeile)|au-dessus de cette ligne|"
    r"encima de esta línea|acima desta linha)(?<=^.{0,100}).{0,60}$(?<=(?:repl|antw|répon|resp).*)",
    _FLAGS,
)
_VERB = regex.compile(rf"(?:{_WROTE})[^:：\n]{{0,100}}.\Z", regex.IGNORECASE)
_DATE, _TIME = regex.compile(r"\b\d{4}|\d[./-]\d"), regex.compile(r"\d:\d\d")
_ADDRESS, _NAMED_ADDRESS = regex.compile(r"\w@\w"), regex.compile(r"(?:<|&lt;)[^<@]{1,80}@\w")
_ON_A_DAY = regex.compile(r"\bOn (?:\w{3,9},? ){0,2}\d")
_SENT = regex.compile(r"^\W*+(?:sent|gesendet|envoyé|enviad|inviato|verzonden|发送时间)", _FLAGS)
_HEADER_LINES = regex.compile(
    rf"(?:\s*+(?:{_OTHER_FIELDS}|received|\w++(?:-\w++)++)[:：].*+(?:\n[ \t].*+)*+\n)*+", _FLAGS
)
# A mailbox writes ">From" for the writer's own "From".
_MARKED_LINES = rf"(?:(?:^|\G)[^\S\n]*+{_MARK}(?!(?-i:From) ).*+\n?)++"
_MARKED = regex.compile(
    rf"(?P<opens>{QUOTE_OPENS})|(?P<closes>{QUOTE_CLOSES})|{_MARKED_LINES}", _FLAGS
)
_STARTS_MARKED = regex.compile(rf"\s{{0,400}}?(?:{_MARK}|{QUOTE_OPENS})")
_MARKS = regex.compile(rf"^(?:[^\S\n]*+{_MARK})++", _FLAGS)
_FIRST_MARKS = regex.compile(rf"^[^\S\n]*+{_MARK}", _FLAGS)
_IN_A_BLOCKQUOTE = regex.compile(rf"(?<={QUOTE_OPENS}[^{QUOTE_CLOSES}]{{0,1000}})")
_ONLY_FIELDS = regex.compile(rf"\s*+\*?(?:{_FROM})\W.*+{_FIELDS}++\s*+", _FLAGS)
_BLANK_LINE = regex.compile(r"[^\S\n]*+\n[^\S\n]*+\n")
# Not ">3 weeks" or ">:(", nor "> 500 euros" in the middle of a sentence.
_STANDS_APART = regex.compile(
    rf"(?<=(?:[.!?。！？]|\n)[^\S\n]{{0,200}}\n)[^\S\n]*+{_MARK}(?:\s|{_MARK})|{QUOTE_OPENS}"
)
_AFTER_A_COLON = regex.compile(r"(?<=[:：]\s{0,400})")
_IS_A_REPLY = regex.compile(r"\s*+(?:re|aw|sv|回复|答复|回覆)\s?[:：]", _FLAGS)
_PASSES_ON = regex.compile(
    r"\A\s*+.{0,40}?(?<!\w)(?:fwd?|wg|tr|rv|enc|转发|轉寄)\s?[:：]|\bfyi\b|see below|见下", _FLAGS
)
_WORD = regex.compile(
    r"(?:(?:sent from my|get outlook for|发自我的).*+|&#?\w+;)(*SKIP)(*FAIL)|[^\W_]", _FLAGS
)
_MAX_INTRODUCTIONS, _MAX_ATTRIBUTION = 500, 300  # the second is in characters


class _Split(NamedTuple):
    layout: list[Span]  # what a mail program wrote: headers, attributions and marks
    quoted: list[Span]


class Reading(Enum):
    OWN = auto()  # the writer's own message
    QUOTED = auto()  # the one that it quotes
    BOTH = auto()
    WHOLE = auto()  # with every older message and header too


class Sign(Enum):
    """What shows that a quote starts, from the least sure."""

    FORM = auto()  # fields such as "From:" and "To:", right under a line of text
    FIELDS = auto()
    HEADER = auto()  # as only a mail program writes one
    MARKS = auto()


class Thread(NamedTuple):
    """A text that seems to hold a mail's header, or an earlier message."""

    text: str
    own: str
    quoted: list[Span]

    @classmethod
    def found_in(cls, text: str) -> "Thread | None":
        """`text` must have lost its tags."""
        if "\n" not in text and ":" not in text and "：" not in text and "--" not in text:
            return None
        layout, quoted = _split(text)
        own = blanked(text, [*layout, *quoted]) if layout or quoted else ""
        return cls(text, own, quoted) if _WORD.search(own) else None

    @property
    def sign(self) -> Sign:
        start = self.quoted[0][0]
        if _STARTS_MARKED.match(self.text, start) or _IN_A_BLOCKQUOTE.match(self.text, start):
            return Sign.MARKS
        end = len(self.own[:start].rstrip())
        header = self.text[end:start]
        if _SENT.search(header) or not _ONLY_FIELDS.fullmatch(header):
            return Sign.HEADER
        return Sign.FIELDS if _BLANK_LINE.match(header) else Sign.FORM

    @property
    def written(self) -> str:
        """Its own part, without the subject that a reply inherits."""
        return self.own.lstrip().partition("\n")[2] if _IS_A_REPLY.match(self.own) else self.own

    def read(self, reading: Reading) -> str:
        """What is left out is blank, so that every offset still fits. Some word always stays."""
        if reading in (Reading.OWN, Reading.WHOLE):
            return self.own if reading is Reading.OWN else self.text
        earlier = _unquoted(self.text, self.quoted)
        earlier = thread.own if (thread := Thread.found_in(earlier)) else earlier
        if reading is Reading.QUOTED and _WORD.search(earlier):
            return earlier
        parts, end = [], 0
        for first, last in self.quoted:
            parts += [self.own[end:first], earlier[first:last]]
            end = last
        return "".join([*parts, self.own[end:]])


def blanked(text: str, spans: list[Span]) -> str:
    parts, end = [], 0
    for first, last in sorted(spans):
        parts += [text[end:first], " " * (last - max(first, end))]
        end = max(end, last)
    return "".join([*parts, text[end:]])


def _unquoted(text: str, quoted: list[Span]) -> str:
    """Only these parts, each less one level of quotation."""
    parts, end = [], 0
    for first, last in quoted:
        part = _FIRST_MARKS.sub(lambda mark: " " * len(mark[0]), text[first:last])
        parts += [
            "\n".rjust(first - end)[: first - end],
            part.replace(QUOTE_OPENS, " ", part[:1] == QUOTE_OPENS),
        ]
        end = last
    return "".join(parts).ljust(len(text))


def _split(text: str) -> _Split:
    passed: list[Span] = []  # the introductions of what the mail only passes on, and so is its own
    for start, end, is_forward in _introductions(text):
        own = passed[-1][1] if passed else 0
        # An answer may also stand between the marked lines, or below them.
        is_marked = not passed and _STARTS_MARKED.match(text, end)
        quoted = (_marked(text, end) if is_marked else []) or [(end, len(text))]
        if not passed and _IN_A_BLOCKQUOTE.match(text, end):  # as Apple Mail writes it
            quoted = _marked(text, end, depth=1)
        passes_on = is_forward or _PASSES_ON.search(text[own:start])
        if not passes_on and _has_words(text, own, [(start, end), *quoted]):
            return _Split([*_with_marks(text[:start], passed), (start, end)], quoted)
        passed.append((start, end))
    return _Split(_with_marks(text, passed), [] if passed else _unattributed(text))


def _introductions(text: str) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each, and whether it is of a forward."""
    line = _REPLY_ABOVE.search(text) if "\n" in text else None
    end = text.rfind("\n", 0, line.start()) + 1 if line else len(text)
    if ":" in text or "：" in text or "--" in text:
        after_fields = top.end() if (top := _HEADER_LINES.match(text)) else 0
        for found in islice(_INTRODUCTION.finditer(text, 0, end), _MAX_INTRODUCTIONS):
            start: int | None = found.start("start") if found["start"] else found.start()
            if found["wrote"] is not None:
                start = _attribution(text, found.end())
            elif found["fields"] and not _is_an_earlier_header(found, after_fields):
                continue
            if start is not None:
                yield start, found.end(), bool(found["forward"])
    if line:
        yield end, line.end(), False


def _is_an_earlier_header(found: regex.Match[str], after_fields: int) -> bool:
    """Not a form's "From" and "To", nor the header with which a mail was pasted.

    `after_fields` is where the lines such as "Subject: …" end, with which the text may start.
    """
    fields, start = found["fields"], found.start("start")
    if _SENT.search(fields):
        return not 0 < start == after_fields
    is_own = start == after_fields and found["start"][0].isalpha()
    return not is_own and bool(_ADDRESS.search(fields) or _TIME.search(fields))


def _attribution(text: str, end: int) -> int | None:
    """The start of "On 3 March at 09:10, Ann <ann@example.com> wrote:", if that ends here."""
    *above, line = text[max(0, end - _MAX_ATTRIBUTION) : end].split("\n")
    if above and not _DATE.search(line) and _DATE.search(above[-1]):  # a client has wrapped it
        line = f"{above.pop()}\n{line}"
    if day := _ON_A_DAY.search(line):  # which finds it in a text that has lost its line breaks too
        line = line[day.start() if line[: day.start()].strip("> ") else 0 :]
    elif not above and end > _MAX_ATTRIBUTION:
        return None
    signs = [_DATE, _ADDRESS, _VERB, _TIME]
    date, address, verb, time = (bool(sign.search(line)) for sign in signs)
    date, marked = date or bool(day), bool(_STARTS_MARKED.match(text, end))
    if verb and ((date and (time or address or marked)) or _NAMED_ADDRESS.search(line)):
        return end - len(line)
    if marked and address and (date or verb):
        return end - len(line)
    return end if verb and marked else None  # the line may be the writer's own


def _marked(text: str, start: int, depth: int = 0) -> list[Span]:
    """The lines after a ">", and each outermost <blockquote>."""
    spans = [(start, len(text))] * depth
    for found in _MARKED.finditer(text, start):
        if not depth and not found["closes"]:
            spans.append((found.start(), len(text) if found["opens"] else found.end()))
        elif depth == 1 and found["closes"]:
            spans[-1] = spans[-1][0], found.start()
        depth = max(0, depth + bool(found["opens"]) - bool(found["closes"]))
    return spans


def _unattributed(text: str) -> list[Span]:
    """Marked lines in a reply, or at the end. After a colon they are the writer's own citation."""
    if ">" not in text and "&gt;" not in text and QUOTE_OPENS not in text:
        return []
    spans = [span for span in _marked(text, 0) if not _AFTER_A_COLON.match(text, span[0])]
    if not _IS_A_REPLY.match(text):
        ends = [span for span in spans[-1:] if not _WORD.search(text, span[1])]
        spans = [span for span in ends if _STANDS_APART.match(text, span[0])]
    return spans if _has_words(text, 0, spans) else []


def _with_marks(text: str, passed: list[Span]) -> list[Span]:
    """And those before each line of a forwarded message."""
    marks = _MARKS.finditer(text, passed[0][1]) if passed else ()
    return [*passed, *(found.span() for found in marks)]


def _has_words(text: str, start: int, but: list[Span]) -> bool:
    for first, last in [*but, (len(text), len(text))]:
        if start < first and _WORD.search(text, start, first):
            return True
        start = max(start, last)
    return False
