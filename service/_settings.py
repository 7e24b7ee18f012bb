"""What a server is started with. Each field is a flag of `serve`, and a variable for Ray too."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from attnserve._errors import AttnserveError
from attnserve._runtime.session import Device, Precision, Runtime

PREFIX = "ATTNSERVE_"

_LONGEST_SECONDS = 2**31 // 1000
_LLM = "Asking an LLM when the model abstains"
# Each setting, and those without which it would silently do nothing.
_NEEDS = {
    "llm": ["llm_model"],
    "llm_sample": ["llm", "record"],
    "llm_model": ["llm"],
    "classes": ["llm"],
    "llm_timeout": ["llm"],
    "llm_max_in_flight": ["llm"],
    "llm_max_per_minute": ["llm"],
    "record_share": ["record"],
    "record_max_mb": ["record"],
}
# A variable holds a list as words with spaces between them.
_Words = Annotated[
    list[str], NoDecode, BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)
]


def _field(default: Any, panel: str | None, description: str, **checks: Any) -> Any:
    return Field(default, description=description, json_schema_extra={"panel": panel}, **checks)


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _limit(default: int, description: str) -> Any:
    return _field(default, "Limits", description, ge=1)


def _seconds(default: float, description: str) -> Any:
    return _field(default, "Limits", description, ge=0.001, le=_LONGEST_SECONDS)


class Settings(BaseSettings):
    """For one process's application, wherever it is hosted."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, frozen=True)

    models: _Words = _field(
        [], None, "Model files, folders of them, or built-in names. Default: all built-ins."
    )
    default_model: str | None = _field(
        None,
        None,
        "The model for requests that name none. Default: the first, unless that is a folder of "
        "several.",
    )
    mount: Path | None = _field(
        None, None, "A folder to serve in place of the built-in models, if it exists."
    )
    examples: _Words = _field(
        [],
        None,
        "FILE or MODEL=FILE: labelled texts. A request can ask for the most similar. Repeatable.",
    )
    watch_seconds: float = _field(
        1, None, "How often to look for new model files. 0 means never.", ge=0
    )
    access_log: bool = _field(False, None, "Log each request.")

    device: Device = _field("auto", "Device", "auto takes a GPU if one can be used.")
    gpu_memory_mb: int | None = _field(None, "Device", "The most GPU memory for each model.", ge=1)
    tf32: bool = _field(False, "Device", "Use faster and less exact arithmetic on a GPU.")
    precision: Precision = _field(
        "float32", "Device", "The precision of a pretrained encoder on a GPU."
    )

    api_key: str | None = _field(
        None,
        "Access",
        "Require this bearer token. Prefer the variable, which other users cannot see.",
        repr=False,
    )
    api_key_file: Path | None = _field(None, "Access", "A file that holds the key.")
    no_api_key: bool = _field(False, "Access", "Serve your models to other machines without a key.")
    cors_origin: _Words = _field(
        [], "Access", "Let this site's pages call the service. Repeatable."
    )

    record: Path | None = _field(
        None, "Recording", "A folder in which to keep each text and its answer."
    )
    record_share: float = _field(
        1, "Recording", "The share of texts to keep, drawn at random.", gt=0, le=1
    )
    record_max_mb: float = _field(
        500,
        "Recording",
        "The size of the folder. Beyond it, the oldest texts are deleted.",
        ge=0.001,
        le=1e9,
    )

    llm: str | None = _field(
        None,
        _LLM,
        "The address of an OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. Its key "
        "is ATTNSERVE_LLM_API_KEY.",
    )
    llm_model: str | None = _field(None, _LLM, "The LLM's name.")
    classes: Path | None = _field(None, _LLM, "A file of classes' descriptions, as for `train`.")
    llm_sample: float = _field(
        0,
        _LLM,
        "Also ask about this share of the recorded texts, such as 0.2, and record the answers. "
        "`calibrate` needs such a random sample.",
        ge=0,
        le=1,
    )
    llm_timeout: float = _field(
        10, _LLM, "Seconds that a request waits for the LLM.", ge=0.001, le=_LONGEST_SECONDS
    )
    llm_max_in_flight: int = _field(16, _LLM, "The most calls at a time, over all workers.", ge=1)
    llm_max_per_minute: int = _field(
        600, _LLM, "The most calls a minute, over all workers.", ge=1, le=10**9
    )

    max_characters: int = _limit(100_000, "The most characters in a text.")
    max_texts: int = _limit(256, "The most texts in a request.")
    max_tokens: int = _limit(200_000, "The most tokens in a request.")
    max_body_bytes: int = _limit(4 * 2**20, "The most bytes in a request.")
    queue_tokens: int = _limit(
        500_000, "The most tokens in a worker's queue. This bounds its memory."
    )
    max_wait: float = _seconds(2, "Seconds that a request may wait for its turn, before a 429.")
    timeout: float = _seconds(30, "Seconds for a whole request, with its upload.")
    batch_timeout: float = _seconds(60, "Seconds after which a batch counts as stuck.")

    @field_validator("cors_origin")
    @classmethod
    def _split_origins(cls, given: list[str]) -> list[str]:
        return [origin.strip().rstrip("/") for words in given for origin in words.split(",")]

    @classmethod
    def read(cls, **given: Any) -> Self:
        """From these values, then variables, then defaults. The key's file is read, once."""
        try:
            settings = cls(**given)
        except ValidationError as error:
            fault = error.errors()[0]
            name = str(fault["loc"][0])
            flag = f"{flag_of(name)} (or {PREFIX}{name.upper()})"
            raise AttnserveError(f"{flag} must be changed: {fault['msg']}.") from None
        for name, others in _NEEDS.items():
            lacking = [flag_of(other) for other in others if not getattr(settings, other)]
            if lacking and getattr(settings, name) != cls.model_fields[name].default:
                raise AttnserveError(f"{flag_of(name)} needs {' and '.join(lacking)}.")
        return settings.model_copy(update={"api_key": settings._key(), "api_key_file": None})

    def _key(self) -> str | None:
        # Other empty variables count as unset, but here that would leave the door open.
        key = os.environ.get(f"{PREFIX}API_KEY") if self.api_key is None else self.api_key
        if self.api_key_file:
            if key is not None:
                raise AttnserveError("Give the API key as a variable or as a file, not as both.")
            key = self.api_key_file.read_text("utf-8-sig", errors="replace")
        if key is None:
            return None
        if not ((key := key.strip()) and key.isascii() and key.isprintable()):
            raise AttnserveError("The API key must be one line of printable ASCII, and not blank.")
        return key

    def runtime(self, threads: int = 1, gpu: int = 0) -> Runtime:
        return Runtime(self.device, threads, gpu, self.gpu_memory_mb, self.tf32, self.precision)


class ServerSettings(Settings):
    """Adds what `serve` does itself, and Ray leaves to its cluster."""

    host: str = _field("127.0.0.1", None, "The address to listen on.")
    port: int = _field(8000, None, "The port to listen on. 0 takes any free one.", ge=0, le=65535)
    workers: int = _field(1, None, "How many processes serve. Give one for each core.", ge=1)
    root_path: str = _field("", None, "The prefix under which a proxy shows it, such as /tickets.")
    drain_seconds: int = _field(
        0, None, "Seconds to go on serving after SIGTERM, while /readyz fails.", ge=0
    )
    gpu: str = _field("0", "Device", "Which GPU to use. 0,1 starts a worker on each of two.")

    @field_validator("root_path")
    @classmethod
    def _as_a_prefix(cls, given: str) -> str:
        prefix = f"/{given.strip('/')}".rstrip("/")
        if not re.fullmatch(r"(/[\w~@:+-][\w.~@:+-]*)*", prefix, re.ASCII):
            raise ValueError("it is a path such as /tickets, without a host or a query")
        return prefix

    @property
    def gpus(self) -> list[int]:
        parts = [part.strip() for part in self.gpu.split(",")]
        if not all(map(str.isdecimal, parts)):
            raise AttnserveError("--gpu must be a number, or several with commas, such as 0,1.")
        return list(map(int, parts))
