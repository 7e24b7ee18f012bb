"""An endpoint's reply or its error, in the shapes that providers give them."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

# filtered   This text, or the answer to it, is not let through. Other texts will be.
# rejected   The request is refused, and nothing says whether for its text.
# timeout    There was no reply in time, which may be for its text too.
# temporary  The endpoint is busy or broken, and may be asked again.
# permanent  Asking again will not help: the address, the key or the account is wrong.
Kind = Literal["filtered", "rejected", "timeout", "temporary", "permanent"]

_ABOUT_THE_TEXT = re.compile(
    r"content.?(?:filter|policy|management)|invalid_prompt|ResponsibleAI|moderation|flagged"
    r"|context.?(?:length|size|window)|too long",
    re.IGNORECASE,
)
_NO_MONEY = re.compile(r"insufficient_quota|billing_hard_limit")
_CODE = re.compile(r"[A-Za-z_]{3,40}")
_ERROR_FIELDS = ("error", "detail", "message", "msg", "loc", "param", "metadata", "raw", "reasons")


class Failure(Exception):
    """Its message is ours, and safe to log. `detail` is the endpoint's, and may quote the text."""

    def __init__(self, kind: Kind, message: str, detail: str = "", status: int = 0) -> None:
        super().__init__(message)
        self.kind, self.detail, self.status = kind, detail, status
        self.wait: float | None = None  # in seconds, if the endpoint has said how long


class Completion(NamedTuple):
    content: str
    prompt_tokens: int
    completion_tokens: int


def completion_in(status: int, body: str) -> Completion:
    """Raises a `Failure` if the reply holds none."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = body.strip()
    reply = reply[0] if isinstance(reply, list) and reply else reply  # as Gemini's errors are
    choice = _at(reply, "choices", 0)
    if status != 200:
        raise _failure(status, reply)
    # OpenRouter has sent the status before it asks its provider.
    for part in (reply, choice):
        if _at(part, "error"):
            code = _at(part, "error", "code")
            raise _failure(code if isinstance(code, int) else 0, part)
    if reply in ("", None, {}, []):
        raise Failure("temporary", "an empty reply")
    if not isinstance(reply, dict) or not {"choices", "usage"} & reply.keys():
        message = "a reply that is not a chat completion. The address usually ends in /v1"
        raise Failure("permanent", message)
    if not (content := _content_of(choice)):
        cause = _at(choice, "message", "refusal") or _at(choice, "finish_reason") or ""
        kind: Kind = "rejected" if cause in ("", "stop", "length") else "filtered"
        raise Failure(kind, "a reply with no message", " ".join(str(cause).split()))
    counts = (_at(reply, "usage", f"{part}_tokens") for part in ("prompt", "completion"))
    return Completion(content, *(x if isinstance(x, int) and 0 < x < 2**31 else 0 for x in counts))


def _at(node: Any, *path: str | int) -> Any:
    """None where there is no such part."""
    try:
        for step in path:
            node = None if isinstance(node, str) else node[step]
    except (LookupError, TypeError):
        return None
    return node


def _content_of(choice: Any) -> str:
    content = _at(choice, "message", "content")
    if isinstance(content, list):  # of chunks, among which thoughts have no "text"
        content = "".join(x for chunk in content if isinstance(x := _at(chunk, "text"), str))
    # Some servers take all of a reply for its reasoning. Reasoning that was cut off is no answer.
    is_whole = _at(choice, "finish_reason") != "length"
    thoughts = [_at(choice, "message", x) for x in ("reasoning_content", "reasoning") if is_whole]
    return next((x for x in (content, *thoughts) if isinstance(x, str) and x.strip()), "")


def _failure(status: int, reply: Any) -> Failure:
    """`status` is 0 for an error that names none."""
    paths = ("error", "code"), ("error", "status"), ("error", "type"), ("code",)
    codes = [x for path in paths if isinstance(x := _at(reply, *path), str) and _CODE.fullmatch(x)]
    detail = " ".join(" ".join(_words_in(reply)).split())
    said, kind = " ".join([*codes, detail]), _kind_of(status)
    if _NO_MONEY.search(said):
        kind = "permanent"
    elif status not in (401, 404, 429) and _ABOUT_THE_TEXT.search(said):
        kind = "filtered"
    message = f"status {status}" if status else "an error in its reply"
    return Failure(kind, " ".join([message, *(f"({x})" for x in codes[:1])]), detail, status)


def _kind_of(status: int) -> Kind:
    if status in (0, 408, 409, 429) or status >= 500:
        return "temporary"
    return "rejected" if status in (400, 403, 413, 422) else "permanent"


def _words_in(node: Any, depth: int = 6) -> Iterator[str]:
    """Of an error's known fields, since others may repeat the whole request."""
    if isinstance(node, str):
        yield node[:2000]
    elif depth and isinstance(node, dict | list):
        for part in node[:10] if isinstance(node, list) else map(node.get, _ERROR_FIELDS):
            yield from _words_in(part, depth - 1)
