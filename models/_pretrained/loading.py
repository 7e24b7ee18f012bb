"""Opening a pretrained model's folder, quietly, and without running any code from it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import huggingface_hub
import transformers
from huggingface_hub.utils.tqdm import are_progress_bars_disabled
from transformers import AutoConfig, AutoTokenizer

from attnserve._errors import AttnserveError, first_line
from attnserve._system.reporter import Reporter
from attnserve.models._pretrained.download import STATIC, WEIGHTS, Role, check_files, download

LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Found(NamedTuple):
    name: str
    folder: Path
    revision: str  # a commit, or the SHA-256 of a local folder's weights
    config: Any
    tokenizer: Any


def find(
    name: str | Path, role: Role, objection: Callable[[Any], str | None], reporter: Reporter
) -> Found:
    """A folder, or a name on Hugging Face. An `objection` to its config refuses it."""

    @cache  # a multilingual tokeniser takes a second
    def opened(shown: str, folder: Path) -> tuple[Any, Any]:
        if reason := objection(config := _config(shown, folder, role)):
            raise role.refusal(shown, reason)
        return config, _tokenizer(shown, folder, config, role)

    if Path(name).expanduser().is_dir():
        folder = Path(name).expanduser().resolve()
        check_files(folder.name, [path.name for path in folder.iterdir()], role)
        return Found(folder.name, folder, _digest(folder), *opened(folder.name, folder))
    if isinstance(name, Path):
        raise AttnserveError(f"There is no folder {name}, for --{role.option}.", role.code)
    folder = download(name, role, partial(opened, name), reporter)
    return Found(name.partition("@")[0], folder, folder.name, *opened(name, folder))


def _config(name: str, folder: Path, role: Role) -> Any:
    try:
        return AutoConfig.from_pretrained(folder, **LOCAL)
    except Exception as error:  # it raises whatever a strange file leads to
        reason = f"transformers cannot read its config.json ({first_line(error)})"
        if "trust_remote_code" in str(error):
            reason = "it needs code of its own, which is never run"
        elif re.search(rb'"(model2vec|apply_pca)"', (folder / "config.json").read_bytes()):
            reason = STATIC
        raise role.refusal(name, reason) from error


def _tokenizer(name: str, folder: Path, config: Any, role: Role) -> Any:
    needed = "and only one of the tokenizers library, with a tokenizer.json, can be used"
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, **LOCAL)
    except Exception as error:  # such as a missing package, for one that is written in Python
        reason = f"its tokeniser could not be loaded ({first_line(error)}), {needed}"
        raise role.refusal(name, reason) from error
    if not hasattr(tokenizer, "backend_tokenizer"):
        reason = f"its {type(tokenizer).__name__} is written in Python only, {needed}"
        raise role.refusal(name, reason)
    if len(tokenizer) > config.vocab_size:
        raise role.refusal(name, "its tokeniser has more subwords than its embedding table")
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
