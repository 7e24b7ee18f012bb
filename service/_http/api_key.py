"""Whether a request has the server's API key."""

import hashlib
import hmac


class ApiKey:
    def __init__(self, key: str | None) -> None:
        # Digests have one length, so comparing them does not give away the key's.
        self._digest = _digest(key.encode()) if key else None

    def accepts(self, authorization: bytes) -> bool:
        """Any header, if there is no key."""
        if self._digest is None:
            return True
        # A form that asks for a token adds "Bearer", and people type that word into it too.
        for _attempt in range(2):
            scheme, _, authorization = authorization.strip().partition(b" ")
            if scheme.lower() != b"bearer":
                return False
            if hmac.compare_digest(_digest(authorization.strip()), self._digest):
                return True
        return False


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
