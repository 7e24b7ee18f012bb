"""The optional API key."""

import hashlib
import hmac
from typing import Annotated, Any

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from attnserve._errors import AttnserveError

_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _digest(key: str) -> bytes:
    """Digests have one length, so comparing them does not give away the key's."""
    return hashlib.sha256(key.strip().encode()).digest()


def key_check(key: str) -> Any:
    expected = _digest(key)

    async def check(given: _Bearer) -> None:
        if not given or not hmac.compare_digest(_digest(given.credentials), expected):
            raise AttnserveError(
                "The API key is missing or wrong. Send the header: Authorization: Bearer KEY",
                "unauthorized",
            )

    return Depends(check)
