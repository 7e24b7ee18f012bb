"""From a pretrained model's name to a folder of its files, never with pickles or code."""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import NamedTuple

import huggingface_hub as hub
from huggingface_hub.constants import HF_HUB_CACHE
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
)

from attnserve._errors import AttnserveError, first_line
from attnserve._system.reporter import Reporter
from attnserve.models._pretrained.choice import PINNED

WEIGHTS = "model*.safetensors"
POOLING = "1_Pooling/config.json"
_INDEX = "model.safetensors.index.json"
# All but the weights: enough to tell whether the model can be used.
_SMALL_FILES = [
    "config.json",
    "config_sentence_transformers.json",
    POOLING,
    "README.md",
    _INDEX,
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
]
_FILES = [*_SMALL_FILES, WEIGHTS]
_CONVERT = "open it with transformers, write it to a folder with save_pretrained, and give that"
STATIC = "it is a table of static vectors, as Model2Vec makes, and not a transformer"
_TIMEOUT_SECONDS = 20


class Role(NamedTuple):
    """What a model is wanted as, for the messages."""

    option: str  # the flag that named it, without its dashes
    advice: str

    @property
    def code(self) -> str:
        return f"bad_{self.option}"

    def refusal(self, name: str, reason: str) -> AttnserveError:
        message = f"{name} cannot be used for --{self.option}: {reason}. {self.advice}"
        return AttnserveError(message, self.code)


def check_files(name: str, files: list[str], role: Role) -> None:
    if any("StaticEmbedding" in file for file in files):
        raise role.refusal(name, STATIC)
    if "config.json" not in files:
        raise role.refusal(name, "it has no config.json, so it is not a transformers model")
    if not any(fnmatch(file, WEIGHTS) for file in files):
        reason = "it has no model.safetensors, and .bin weights can run code"
        raise role.refusal(name, f"{reason}. If you trust it, {_CONVERT}")
    # Without these, transformers makes up a tokeniser that knows no word.
    if not any(file == "tokenizer.json" or fnmatch(file, "vocab.*") for file in files):
        if any(file.endswith(".model") for file in files):
            reason = "its tokeniser is only a SentencePiece model, with no tokenizer.json"
            raise role.refusal(name, f"{reason}. To convert it, {_CONVERT}")
        raise role.refusal(name, "it has no tokenizer.json")


def licence_of(folder: Path) -> str | None:
    try:
        licence = (hub.metadata_load(folder / "README.md") or {}).get("license")
    except Exception:  # no model card, or one that is not YAML
        return None
    return str(licence) if licence else None


def download(name: str, role: Role, check: Callable[[Path], object], reporter: Reporter) -> Path:
    """The folder is named for its commit. `check` may refuse before the weights come."""
    repo, _, asked = name.partition("@")
    try:
        info = hub.model_info(repo, revision=asked or PINNED.get(repo), timeout=_TIMEOUT_SECONDS)
    except HFValidationError:
        raise AttnserveError(f"There is no folder {name}. {role.advice}", role.code) from None
    except Exception as error:  # network errors share no base, and their library has changed
        if not (folder := _cached(repo, asked, role)):
            raise _not_fetched(name, role, error) from error
        reporter.info(f"Hugging Face did not answer, so the copy of {repo} from last time is used.")
        return folder
    check_files(name, [file.rfilename for file in info.siblings or []], role)
    fetch = partial(hub.snapshot_download, repo, revision=asked or info.sha)
    try:
        check(folder := Path(fetch(allow_patterns=_SMALL_FILES)))
        files = hub.snapshot_download(
            repo, revision=folder.name, allow_patterns=_FILES, dry_run=True
        )
        size = sum(file.file_size or 0 for file in files) / 1e6
        is_here = not any(file.will_download for file in files)
        reporter.info(
            f"{repo} is a download of {size:,.0f} MB, which is "
            f"{'already here' if is_here else 'kept for next time'}. "
            f"Licence: {licence_of(folder) or 'not stated'}."
        )
        reporter.progress(f"Fetching {repo}", 0, None)
        return Path(fetch(revision=folder.name, allow_patterns=_FILES))
    except AttnserveError:
        raise
    except Exception as error:
        raise _not_fetched(name, role, error) from error


def _cached(repo: str, asked: str, role: Role) -> Path | None:
    """A whole copy: of the revision that was asked for; or the pinned one, or else the newest."""
    # By its documented layout. The hub's own scan leaves out a model whose newest commit is absent.
    cache = Path(HF_HUB_CACHE) / f"models--{repo.replace('/', '--')}"
    commit = ref.read_text() if (ref := cache / "refs" / asked).is_file() else asked
    copies = [copy for copy in cache.glob("snapshots/*/") if copy.name.startswith(commit)]
    copies.sort(key=lambda copy: (copy.name == PINNED.get(repo), copy.stat().st_mtime))
    for copy in reversed(copies):
        files = [path.name for path in copy.iterdir() if path.exists()]
        index = json.loads((copy / _INDEX).read_bytes()) if _INDEX in files else {}
        with suppress(AttnserveError):
            check_files(repo, files, role)
            if set(index.get("weight_map", {}).values()) <= set(files):
                return copy
    return None


def _not_fetched(name: str, role: Role, error: Exception) -> AttnserveError:
    if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return AttnserveError(
            f"There is no folder {name}, and Hugging Face has no such model or revision that you "
            f"may read. A private or gated one needs `hf auth login`. {role.advice}",
            role.code,
        )
    return AttnserveError(
        f"{name} could not be fetched from Hugging Face ({first_line(error)}). Check the "
        f"connection, or download it elsewhere and give its folder to --{role.option}.",
        "no_download",
    )
