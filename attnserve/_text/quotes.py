"""The earlier messages that a mail quotes, which its writer did not write.

A stored model depends on these rules, so they are ours, and change only with the tokeniser's.
"""

from collections.abc import Iterator
from itertools import islice

import regex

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
_VERB = regex.compile(rf"(?:{_WROTE})[^:：\n]{{0,100}}.\Z", regex.IGNORECASE)
_DATE, _TIME, _ADDRESS = map(regex.compile, (r"\b\d{4}|\d[./-]\d|\d:\d\d", r"\d:\d\d", r"\w@\w"))
_ON_A_DAY = regex.compile(r"\bOn (?:\w{3,9},? ){0,2}\d")
_QUOTED_LINES = regex.compile(rf"(?:(?:^|\G)[^\S\n]*+{_MARK}.*+\n?)++", _FLAGS)
_STARTS_MARKED = regex.compile(rf"\s*+{_MARK}")
_MARKS = regex.compile(rf"^(?:[^\S\n]*+{_MARK})++", _FLAGS)
_IS_A_REPLY = regex.compile(r"\s*+(?:re|aw|sv|回复|答复|回覆)\s?[:：]", _FLAGS)
_PASSES_ON = regex.compile(
    r"\A\s*+(?:fwd?|wg|tr|rv|转发|轉寄)\s?[:：]|\bfyi\b|see below|见下", _FLAGS
)
_WORD = regex.compile(r"(?:sent from my|get outlook for|发自我的).*+(*SKIP)(*FAIL)|[^\W_]", _FLAGS)
_SENT = regex.compile(r"^\W*+(?:sent|gesendet|envoyé|enviad|inviato|verzonden|发送时间)", _FLAGS)
_MAX_INTRODUCTIONS, _MAX_ATTRIBUTION = 500, 300  # the second is in characters


def quoted_spans(text: str) -> list[Span]:
    """What is not read, in order. Some word always is. `text` must have lost its tags."""
    if ":" not in text and "：" not in text and "--" not in text:
        return []
    spans = sorted(_spans(text))
    return spans if spans and _has_words(text, 0, spans) else []


def _spans(text: str) -> list[Span]:
    passed: list[Span] = []  # the introductions of what the mail only passes on, and so is read
    for start, end, is_forward in _introductions(text):
        own = passed[-1][1] if passed else 0
        # An answer may also stand between the marked lines, or below them.
        is_marked = not passed and _STARTS_MARKED.match(text, end)
        quoted = _matches(_QUOTED_LINES, text, end) if is_marked else [(end, len(text))]
        quoted.insert(0, (start, end))
        if not (is_forward or _PASSES_ON.search(text[own:start])) and _has_words(text, own, quoted):
            return [*_with_marks(text[:start], passed), *quoted]
        passed.append((start, end))
    if not passed and _IS_A_REPLY.match(text):
        return _matches(_QUOTED_LINES, text, text.find("\n") + 1 or len(text))
    return _with_marks(text, passed)


def _introductions(text: str) -> Iterator[tuple[int, int, bool]]:
    for found in islice(_INTRODUCTION.finditer(text), _MAX_INTRODUCTIONS):
        start: int | None = found.start("start") if found["start"] else found.start()
        if found["wrote"] is not None:
            start = _attribution(text, found.end())
        elif found["fields"] and start == 0 and text[0].isalpha() and not _SENT.search(found[0]):
            continue  # a mail that was pasted with its own header
        if start is not None:
            yield start, found.end(), bool(found["forward"])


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
    marked = bool(_STARTS_MARKED.match(text, end))
    is_one = (verb and (marked or address or time)) or (marked and date and address)
    return end - len(line) if is_one else None


def _with_marks(text: str, passed: list[Span]) -> list[Span]:
    """And those before each line of a forwarded message."""
    return passed and [*passed, *_matches(_MARKS, text, passed[0][1])]


def _matches(pattern: regex.Pattern[str], text: str, start: int) -> list[Span]:
    return [found.span() for found in pattern.finditer(text, start)]


def _has_words(text: str, start: int, but: list[Span]) -> bool:
    for first, last in [*but, (len(text), len(text))]:
        if start < first and _WORD.search(text, start, first):
            return True
        start = max(start, last)
    return False
