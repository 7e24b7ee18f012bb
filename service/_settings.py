"""What a server is started with. The flags of `attnserve serve` hold the defaults."""

from dataclasses import dataclass, field
from pathlib import Path

from attnserve._session import Device


@dataclass(frozen=True)
class Limits:
    text_characters: int
    texts: int
    tokens: int
    body_bytes: int

    @property
    def queued_tokens(self) -> int:
        """A multiple of the request limit, so that whatever is allowed fits an empty queue."""
        return 10 * self.tokens


@dataclass(frozen=True)
class Settings:
    models: list[Path]
    default_model: str | None
    host: str
    port: int
    device: Device
    workers: int
    limits: Limits
    api_key: str | None = field(default=None, repr=False)
