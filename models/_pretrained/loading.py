"""Opening a pretrained model's folder, quietly, and without running any code from it."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import transformers
from huggingface_hub.utils.tqdm import are_progress_bars_disabled
from transformers import AutoConfig, AutoTokenizer

from attnserve._errors import AttnserveError, first_line
from attnserve._system.reporter import Reporter
from attnserve.models._pretrained.download import WEIGHTS, Role, check_files, download

LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Found(NamedTuple):
    name: str
    folder: Path
    revision: str  # a commit, or the SHA-256 of a local folder's weights


def find(
    name: str | Path, role: Role, check_config: Callable[[str, Path], object], reporter: Reporter
) -> Found:
    """A folder, or a name on Hugging Face. `check_config` may refuse before the weights come."""
    if Path(name).expanduser().is_dir():
        folder = Path(name).expanduser().resolve()
        check_files(folder.name, [path.name for path in folder.iterdir()], role)
        return Found(folder.name, folder, _digest(folder))
    if isinstance(name, Path):
        raise AttnserveError(f"There is no folder {name}, for --{role.noun}.", role.code)
    folder = download(name, role, partial(check_config, name), reporter)
    return Found(name, folder, folder.name)


def config_of(name: str, folder: Path, role: Role) -> Any:
    try:
        return AutoConfig.from_pretrained(folder, **LOCAL)
    except Exception as error:  # it raises whatever a strange file leads to
        reason = "it needs code of its own, which is never run"
        if "trust_remote_code" not in str(error):
            reason = f"transformers cannot read its config.json ({first_line(error)})"
        raise role.refusal(name, reason) from error


def tokenizer_of(folder: Path, config: Any) -> Any:
    # Without these, transformers makes up a tokeniser that knows no word.
    if not any(folder.glob("vocab.*")) and not (folder / "tokenizer.json").exists():
        raise ValueError("it has no tokenizer.json")
    tokenizer = AutoTokenizer.from_pretrained(folder, **LOCAL)
    if len(tokenizer) > config.vocab_size:
        raise ValueError("its tokeniser has more subwords than its embedding table")
    return tokenizer


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.glob(WEIGHTS)):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


@contextmanager
def quiet() -> Iterator[None]:
    """Both libraries print warnings and progress bars unasked."""
    with ExitStack() as restore:
        logging: Any
        for logging in (transformers.logging, huggingface_hub.logging):
            restore.callback(logging.set_verbosity, logging.get_verbosity())
            logging.set_verbosity(logging.CRITICAL)
        logging = transformers.logging
        if logging.is_progress_bar_enabled() and not are_progress_bars_disabled():
            restore.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()  # the hub's too
        yield
