"""An OpenAI-compatible endpoint, and one call to it. Whether to try again is its caller's to say.

It is plain HTTP. OpenAI's own client sends its variables' values to any address that it is given.
"""

import asyncio
import os
import re
from typing import Any
from urllib.parse import urlsplit

import httpx2

from attnserve._errors import AttnserveError, first_line
from attnserve._llm.prompt import Prompt
from attnserve._llm.replies import Completion, Failure, Kind, completion_in

KEY_VARIABLE = "ATTNSERVE_LLM_API_KEY"

_ROUTE = "/chat/completions"
_MAX_TOKENS = 2048  # of a reply. Models that think first need far more than the answer takes.
_MAX_REPLY_BYTES = 2**20
# Parameters that not every endpoint takes, by the words with which one says so.
_OPTIONAL = {
    "response_format": re.compile("response.?format|schema|structured output", re.IGNORECASE),
    "temperature": re.compile("temperature", re.IGNORECASE),
    "max_tokens": re.compile("max_tokens|in the completion"),
    "max_completion_tokens": re.compile("max_completion_tokens|in the completion"),
}
_ADVICE = {
    401: f"Its key is read from {KEY_VARIABLE}",
    404: "Check --llm-model, and the address, which usually ends in /v1",
}


def checked_address(url: str) -> str:
    """Without the route, which some providers show as part of it."""
    try:
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and parts.port != 0 and httpx2.URL(url).host
    except (ValueError, httpx2.InvalidURL):
        is_address = False
    if not is_address:
        raise AttnserveError("--llm must be an address such as http://127.0.0.1:8080/v1.")
    if parts.username or parts.password or parts.query or parts.fragment:
        raise AttnserveError(f"--llm takes no key and no query. Put a key in {KEY_VARIABLE}.")
    return url.rstrip("/").removesuffix(_ROUTE)


class Endpoint:
    def __init__(self, url: str, model: str, timeout: float) -> None:
        self.url, self.model, self._timeout = checked_address(url), model, timeout
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise AttnserveError(
                f"{KEY_VARIABLE} holds a control character or one beyond ASCII. Copy the key again."
            )
        try:
            self._client = httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
                follow_redirects=False,  # texts go to the address that was given, and to no other
                # Nor does a proxy that the environment names get those for this machine.
                trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),
                timeout=None,  # which would be for each read, and not for the whole call
                limits=httpx2.Limits(max_connections=None),
            )
        except (ValueError, ImportError, httpx2.InvalidURL) as error:
            message = f"The proxy in HTTPS_PROXY or the like cannot be used: {first_line(error)}"
            raise AttnserveError(message) from None
        self._left_out = frozenset[str]()
        self._has_replied = False

    async def close(self) -> None:
        await self._client.aclose()

    async def complete(self, prompt: Prompt, text: str) -> Completion:
        """Raises a `Failure` if there is no usable reply in time."""
        try:
            async with asyncio.timeout(self._timeout):
                return await self._post_without_refused_parameters(prompt, text)
        except TimeoutError:
            raise Failure("timeout", f"no reply within {self._timeout:g} seconds") from None
        except (httpx2.HTTPError, OSError) as error:
            message = f"the connection failed ({type(error).__name__})"
            kind: Kind = "temporary" if self._has_replied else "permanent"
            raise Failure(kind, message, str(error)) from None

    async def _post_without_refused_parameters(self, prompt: Prompt, text: str) -> Completion:
        """A parameter that it complains of is left out, and for good if that helps."""
        left_out, schema = self._left_out, {"name": "label", "strict": True}
        while True:
            cap = "max_completion_tokens" if "max_tokens" in left_out else "max_tokens"
            held = {"type": "json_schema", "json_schema": schema | {"schema": prompt.schema()}}
            wanted = {"response_format": held, "temperature": 0, cap: _MAX_TOKENS}
            sent = {name: value for name, value in wanted.items() if name not in left_out}
            try:
                found = await self._post(
                    {"model": self.model, "messages": prompt.messages(text)} | sent
                )
            except Failure as failure:
                blamed = {name for name in sent if _OPTIONAL[name].search(failure.detail)}
                if not blamed or failure.status not in (400, 422, 500):
                    raise
                left_out |= blamed
            else:
                self._left_out |= left_out
                return found

    async def _post(self, request: dict[str, Any]) -> Completion:
        async with self._client.stream("POST", self.url + _ROUTE, json=request) as response:
            self._has_replied, body = True, bytearray()
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > _MAX_REPLY_BYTES:
                    raise Failure("rejected", "a reply of over a megabyte")
        try:
            return completion_in(response.status_code, body.decode(errors="replace"))
        except Failure as failure:
            failure.wait = _seconds_to_wait(response.headers)
            raise

    def described(self, failure: Failure, in_full: bool = True) -> str:
        """With any advice, and a full stop. Only `in_full` may it quote the text."""
        detail = self.without_key(failure.detail)[:300].rstrip(".") * in_full
        advice = f" {_ADVICE[failure.status]}." if failure.status in _ADVICE else ""
        return f"{': '.join(filter(None, [str(failure), detail]))}.{advice}"

    def without_key(self, words: str) -> str:
        return words.replace(self._key, "***") if self._key else words


def _seconds_to_wait(headers: httpx2.Headers) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,9}(?:\.\d+)?", given := headers.get(name, ""), re.ASCII):
            return float(given) * unit
    return None
