"""What a server is started with."""

from dataclasses import dataclass, field
from pathlib import Path

from attnserve._runtime.session import Runtime


@dataclass(frozen=True)
class Limits:
    text_characters: int = 100_000
    texts: int = 256
    tokens: int = 200_000
    body_bytes: int = 4 * 2**20
    queued_tokens: int = 500_000
    request_seconds: float = 30
    batch_seconds: float = 60


@dataclass(frozen=True)
class Settings:
    sources: list[Path]  # model files, and folders of them
    default_model: str | None = None
    runtime: Runtime = field(default_factory=Runtime)
    limits: Limits = field(default_factory=Limits)
    api_key: str | None = field(default=None, repr=False)
    cors_origins: tuple[str, ...] = ()
    watch_seconds: float = 1
    drain_seconds: int = 0
    access_log: bool = False
    # A batch that is expected to take less runs on the event loop.
    brief_batch_seconds: float = 0.002
