"""A pretrained encoder, loaded and checked, and its return from a checkpoint."""

import copy
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModel

from attnserve._errors import first_line, listed, quoted
from attnserve._runtime.card import BaseSource
from attnserve._system.reporter import Reporter
from attnserve._text.subwords import SubwordInputs, without_typed_markers
from attnserve.models._fit.fine_tuning import Base
from attnserve.models._hyperparameters import BASE_WINDOW
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._pretrained.choice import ENGLISH, choose_base
from attnserve.models._pretrained.download import POOLING, Role, licence_of
from attnserve.models._pretrained.loading import LOCAL, Found, find, quiet

BASE = Role("base", f"Give auto, a folder, or a name such as {ENGLISH}.")
# In subwords. A transformer's time and memory grow with the square of this.
_LONGEST_SEGMENT = 256
# An ONNX graph holds 2 GB, and is traced with four bytes a weight.
_MAX_PARAMETERS = 450_000_000
# Unlike the fused kernels, it can be exported, and repeats exactly on a GPU.
_PLAIN: dict[str, Any] = {"attn_implementation": "eager", "dtype": torch.float32}


def load_base(name: str | Path, texts: Sequence[str], reporter: Reporter) -> Base:
    """`name` is "auto", a folder, or a name on Hugging Face."""
    if name == "auto":
        name, reason = choose_base(texts)
        reporter.info(f"{reason}, so the pretrained encoder is {name}.")
    with quiet():
        return _load(find(name, BASE, _objection, reporter), reporter)


def empty_embedding(config: dict[str, Any], pooling: str) -> BaseEmbedding:
    """Of the right shapes for a checkpoint's weights, with nothing downloaded."""
    with quiet(), torch.random.fork_rng([]):
        transformer = AutoModel.from_config(AutoConfig.for_model(**config), **_PLAIN)  # type: ignore[no-untyped-call]
        return BaseEmbedding(transformer, pooling)


def _objection(config: Any) -> str | None:
    decodes = any(getattr(config, flag, False) for flag in ("is_decoder", "is_encoder_decoder"))
    if decodes or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        return f"it is a {config.model_type} model, not a BERT-like text encoder"
    return None


def _load(found: Found, reporter: Reporter) -> Base:
    name, folder, revision, config, tokenizer = found
    try:
        definition = without_typed_markers(tokenizer.backend_tokenizer.to_str())
        # RoBERTa and its kin never use their first two positions.
        segment = min(_LONGEST_SEGMENT, config.max_position_embeddings - 2)
        prefix, pooling = _prefix(folder), _pooling(folder)
        inputs = SubwordInputs(definition, tokenizer.unk_token_id, BASE_WINDOW, segment, prefix)
        transformer, loading = AutoModel.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **LOCAL, **_PLAIN
        )
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it lacks the weights {listed(missing)}")
        # A copy, so that the file, of which the full table is most, is no longer mapped in memory.
        embedding = copy.deepcopy(BaseEmbedding(transformer.eval(), pooling))
        _try_out(embedding, inputs)
    except Exception as error:
        raise BASE.refusal(name, f"it could not be loaded and run ({first_line(error)})") from error
    if (parameters := embedding.parameter_count) > _MAX_PARAMETERS:
        raise BASE.refusal(name, f"its {parameters:,} weights would not fit in one model file")
    prefixed = f" As its makers ask, each text starts with {quoted(prefix)}." if prefix else ""
    reporter.info(f"Pretrained encoder: {name}, revision {revision[:12]}.{prefixed}")
    source = BaseSource(name, revision, licence_of(folder), parameters, pooling=pooling)
    return Base(embedding, inputs, source)


def _pooling(folder: Path) -> str:
    """What sentence-transformers would do. It has two ways to write that down."""
    stored = json.loads(path.read_bytes()) if (path := folder / POOLING).exists() else {}
    modes = stored.get("pooling_mode") or [
        key.removeprefix("pooling_mode_")
        for key, is_on in stored.items()
        if key.startswith("pooling_mode_") and is_on
    ]
    modes = [modes] if isinstance(modes, str) else modes
    for usable in ("mean", "cls"):
        if any(mode.startswith(usable) for mode in modes or ["mean"]):
            return usable
    raise ValueError(f"its {POOLING} asks for {listed(modes)}, and only mean and cls can be used")


def _prefix(folder: Path) -> str:
    """Its prompt for classification, or its default one. A prompt for searching is neither."""
    settings, card = folder / "config_sentence_transformers.json", folder / "README.md"
    stored = json.loads(settings.read_bytes()) if settings.exists() else {}
    prompts = {name.lower(): prompt for name, prompt in (stored.get("prompts") or {}).items()}
    default = prompts.get((stored.get("default_prompt_name") or "").lower())
    # The E5 models say so only in words: every text needs one of the two, and features the first.
    asks = card.exists() and all(x in card.read_bytes() for x in (b'"query: "', b'"passage: "'))
    return prompts.get("classification") or default or "query: " * asks


@torch.no_grad()
def _try_out(embedding: BaseEmbedding, inputs: SubwordInputs) -> None:
    ids = torch.zeros(1, 1, inputs.longest, dtype=torch.int32)
    if not embedding.states(ids, torch.ones_like(ids)).isfinite().all():
        raise ValueError("its states are not numbers")
