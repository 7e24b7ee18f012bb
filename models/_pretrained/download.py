"""From a pretrained model's name to a folder of its files, never with pickles or code."""

from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from attnserve._errors import AttnserveError, first_line
from attnserve._system.reporter import Reporter

WEIGHTS = "model*.safetensors"
_DESCRIPTION = ["config.json", "README.md"]
_FILES = [
    *_DESCRIPTION,
    WEIGHTS,
    "model.safetensors.index.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.*",
    "merges.txt",
]
_TIMEOUT_SECONDS = 20


class Role(NamedTuple):
    """What a model is wanted as, for the messages."""

    noun: str  # and the flag
    advice: str

    @property
    def code(self) -> str:
        return f"bad_{self.noun}"

    def refusal(self, name: str, reason: str) -> AttnserveError:
        return AttnserveError(f"{name} cannot be a {self.noun}: {reason}. {self.advice}", self.code)


def check_files(name: str, files: list[str], role: Role) -> None:
    if "config.json" not in files:
        raise role.refusal(name, "it has no config.json, so it is not a transformers model")
    if not any(fnmatch(file, WEIGHTS) for file in files):
        raise role.refusal(name, "it has no model.safetensors, and other formats can run code")


def licence_of(folder: Path) -> str | None:
    try:
        licence = (hub.metadata_load(folder / "README.md") or {}).get("license")
    except Exception:  # no model card, or one that is not YAML
        return None
    return str(licence) if licence else None


def download(
    name: str, role: Role, check_config: Callable[[Path], object], reporter: Reporter
) -> Path:
    """The folder is named for the revision. `check_config` may refuse before the weights come."""
    try:
        info = hub.model_info(name, timeout=_TIMEOUT_SECONDS)
    except HFValidationError:
        raise AttnserveError(f"There is no folder {name}. {role.advice}", role.code) from None
    except Exception as error:  # network errors share no base, and their library has changed
        return _cached(name, role, error, reporter)
    check_files(name, [file.rfilename for file in info.siblings or []], role)
    try:
        description = Path(hub.snapshot_download(name, allow_patterns=_DESCRIPTION))
        check_config(description)
        files = hub.snapshot_download(name, allow_patterns=_FILES, dry_run=True)
        size = sum(file.file_size or 0 for file in files) / 1e6
        is_here = not any(file.will_download for file in files)
        reporter.info(
            f"{name} is a download of {size:,.0f} MB, which is "
            f"{'already here' if is_here else 'kept for next time'}. "
            f"Licence: {licence_of(description) or 'not stated'}."
        )
        reporter.progress(f"Fetching {name}", 0, None)
        return Path(hub.snapshot_download(name, allow_patterns=_FILES))
    except AttnserveError:
        raise
    except Exception as error:
        raise _not_fetched(name, role, error) from error


def _cached(name: str, role: Role, failure: Exception, reporter: Reporter) -> Path:
    config = hub.try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str) or not any(Path(config).parent.glob(WEIGHTS)):
        raise _not_fetched(name, role, failure) from failure
    reporter.info(f"Hugging Face did not answer, so the copy of {name} from last time is used.")
    return Path(config).parent


def _not_fetched(name: str, role: Role, error: Exception) -> AttnserveError:
    if isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return AttnserveError(
            f"There is no folder {name}, and Hugging Face has no such model that you may read. "
            f"A private or gated one needs `hf auth login`. {role.advice}",
            role.code,
        )
    return AttnserveError(
        f"{name} could not be fetched from Hugging Face ({first_line(error)}). Check the "
        f"connection, or download it elsewhere and give its folder to --{role.noun}.",
        "no_download",
    )
