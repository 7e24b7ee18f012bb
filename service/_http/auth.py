"""The optional API key."""

import hashlib
import hmac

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


def _digest(key: bytes) -> bytes:
    """Digests have one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key).digest()


class KeyCheck:
    def __init__(self, key: str) -> None:
        self._expected = _digest(key.encode())

    def __call__(self, path: str, headers: dict[bytes, bytes]) -> None:
        if path in _OPEN or path.startswith(("/explorer/", "/docs/")):
            return
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        matches = hmac.compare_digest(_digest(given.strip()), self._expected)
        if not matches or scheme.lower() != b"bearer":
            raise AttnserveError(
                "The API key is missing or wrong. Send the header: Authorization: Bearer KEY",
                "unauthorized",
            )
