"""A pretrained encoder, loaded and checked, and its return from a checkpoint."""

import copy
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from huggingface_hub.utils.tqdm import are_progress_bars_disabled
from transformers import AutoConfig, AutoModel, AutoTokenizer

from attnserve._errors import AttnserveError, first_line, listed
from attnserve._system.reporter import Reporter
from attnserve._text.subwords import SubwordInputs, without_typed_markers
from attnserve.models._hyperparameters import BASE_WINDOW
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._pretrained.choice import choose_base
from attnserve.models._pretrained.download import (
    WEIGHTS,
    check_files,
    download,
    licence_of,
    unsuitable,
)
from attnserve.models._training.fine_tuning import Base

# In subwords. A transformer's time and memory grow with the square of this.
_LONGEST_SEGMENT = 256
# An ONNX graph holds 2 GB, and is traced with four bytes a weight.
_MOST_PARAMETERS = 450_000_000
_LOCAL: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
# Unlike the fused kernels, it can be exported, and repeats exactly on a GPU.
_PLAIN: dict[str, Any] = {"attn_implementation": "eager", "dtype": torch.float32}


def load_base(name: str | Path, texts: Sequence[str], reporter: Reporter) -> Base:
    """`name` is "auto", a folder, or a name on Hugging Face."""
    with _quiet():
        if name == "auto":
            name, reason = choose_base(texts)
            reporter.info(f"{reason}, so the base is {name}.")
        elif Path(name).expanduser().is_dir():
            folder = Path(name).expanduser().resolve()
            return _load(folder.name, folder, None, reporter)
        elif isinstance(name, Path):
            raise AttnserveError(f"There is no folder {name}, for --base.", "bad_base")
        folder = download(name, partial(_config, name), reporter)
        return _load(name, folder, folder.name, reporter)


def empty_embedding(config: dict[str, Any]) -> BaseEmbedding:
    """Of the right shapes for a checkpoint's weights, with nothing downloaded."""
    with _quiet(), torch.random.fork_rng([]):
        return BaseEmbedding(AutoModel.from_config(AutoConfig.for_model(**config), **_PLAIN))  # type: ignore[no-untyped-call]


def _config(name: str, folder: Path) -> Any:
    try:
        config = AutoConfig.from_pretrained(folder, **_LOCAL)
    except Exception as error:  # it raises whatever a strange file leads to
        reason = "it needs code of its own, which is never run"
        if "trust_remote_code" not in str(error):
            reason = f"transformers cannot read its config.json ({first_line(error)})"
        raise unsuitable(name, reason) from error
    decodes = any(getattr(config, flag, False) for flag in ("is_decoder", "is_encoder_decoder"))
    if decodes or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise unsuitable(name, f"it is a {config.model_type} model, not a BERT-like text encoder")
    return config


def _load(name: str, folder: Path, revision: str | None, reporter: Reporter) -> Base:
    check_files(name, [path.name for path in folder.iterdir()])
    config = _config(name, folder)
    try:
        inputs = _inputs(folder, config)
        transformer, loading = AutoModel.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **_LOCAL, **_PLAIN
        )
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it lacks the weights {listed(missing)}")
        # A copy, so that the file, of which the full table is most, is no longer mapped in memory.
        embedding = copy.deepcopy(BaseEmbedding(transformer.eval()))
        _try_out(embedding, inputs)
    except Exception as error:
        raise unsuitable(name, f"it could not be loaded and run ({first_line(error)})") from error
    parameters = sum(parameter.numel() for parameter in embedding.parameters())
    if parameters > _MOST_PARAMETERS:
        raise unsuitable(name, f"its {parameters:,} weights would not fit in one model file")
    revision, licence = revision or _digest(folder), licence_of(folder)
    reporter.info(f"Base: {name}, revision {revision[:12]}.")
    facts = {"name": name, "revision": revision, "licence": licence, "parameters": parameters}
    return Base(embedding, inputs, facts)


def _inputs(folder: Path, config: Any) -> SubwordInputs:
    # Without these, transformers makes up a tokeniser that knows no word.
    if not any(folder.glob("vocab.*")) and not (folder / "tokenizer.json").exists():
        raise ValueError("it has no tokenizer.json")
    tokenizer = AutoTokenizer.from_pretrained(folder, **_LOCAL)
    if len(tokenizer) > config.vocab_size:
        raise ValueError("its tokeniser has more subwords than its embedding table")
    definition = without_typed_markers(tokenizer.backend_tokenizer.to_str())
    # RoBERTa and its kin never use their first two positions.
    segment = min(_LONGEST_SEGMENT, config.max_position_embeddings - 2)
    return SubwordInputs(definition, tokenizer.unk_token_id, BASE_WINDOW, segment)


@torch.no_grad()
def _try_out(embedding: BaseEmbedding, inputs: SubwordInputs) -> None:
    ids = torch.zeros(1, 1, inputs.longest, dtype=torch.int32)
    if not embedding.states(ids, torch.ones_like(ids)).isfinite().all():
        raise ValueError("its states are not numbers")


def _digest(folder: Path) -> str:
    """A folder's revision is the SHA-256 of its weights."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob(WEIGHTS)):
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


@contextmanager
def _quiet() -> Iterator[None]:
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
