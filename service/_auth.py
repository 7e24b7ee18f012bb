"""The optional API key."""

import hashlib
import hmac
from pathlib import Path

from attnserve._errors import AttnserveError

# Probes, the page and the API reference. Any other path needs the key, so a new route is safe.
_OPEN = {
    "/",
    "/docs",
    "/openapi.json",
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
}


def chosen_key(key: str | None, file: Path | None) -> str | None:
    if file is not None:
        if key is not None:
            raise AttnserveError("Give the API key as a variable or as a file, not as both.")
        key = file.read_text("utf-8-sig", errors="replace")
    if key is None:
        return None
    key = key.strip()
    if not (key and key.isascii() and key.isprintable()):
        raise AttnserveError("The API key must be one line of printable ASCII, and not blank.")
    return key


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key).digest()


class KeyCheck:
    def __init__(self, key: str) -> None:
        self._expected = _digest(key.encode())

    def __call__(self, path: str, headers: dict[bytes, bytes]) -> None:
        if path in _OPEN or path.startswith("/explorer/"):
            return
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        matches = hmac.compare_digest(_digest(given.strip()), self._expected)
        if not matches or scheme.lower() != b"bearer":
            raise AttnserveError(
                "The API key is missing or wrong. Send the header: Authorization: Bearer KEY",
                "unauthorized",
            )
