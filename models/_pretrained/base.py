"""A pretrained encoder, loaded and checked, and its return from a checkpoint."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModel

from attnserve._errors import first_line, listed
from attnserve._system.reporter import Reporter
from attnserve._text.subwords import SubwordInputs, without_typed_markers
from attnserve.models._hyperparameters import BASE_WINDOW
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._pretrained.choice import ENGLISH, choose_base
from attnserve.models._pretrained.download import Role, licence_of
from attnserve.models._pretrained.loading import LOCAL, config_of, find, quiet, tokenizer_of
from attnserve.models._training.fine_tuning import Base

BASE = Role("base", f"Give auto, a folder, or a name such as {ENGLISH}.")
# In subwords. A transformer's time and memory grow with the square of this.
_LONGEST_SEGMENT = 256
# An ONNX graph holds 2 GB, and is traced with four bytes a weight.
_MOST_PARAMETERS = 450_000_000
# Unlike the fused kernels, it can be exported, and repeats exactly on a GPU.
_PLAIN: dict[str, Any] = {"attn_implementation": "eager", "dtype": torch.float32}


def load_base(name: str | Path, texts: Sequence[str], reporter: Reporter) -> Base:
    """`name` is "auto", a folder, or a name on Hugging Face."""
    if name == "auto":
        name, reason = choose_base(texts)
        reporter.info(f"{reason}, so the base is {name}.")
    with quiet():
        return _load(*find(name, BASE, _config, reporter), reporter)


def empty_embedding(config: dict[str, Any]) -> BaseEmbedding:
    """Of the right shapes for a checkpoint's weights, with nothing downloaded."""
    with quiet(), torch.random.fork_rng([]):
        return BaseEmbedding(AutoModel.from_config(AutoConfig.for_model(**config), **_PLAIN))  # type: ignore[no-untyped-call]


def _config(name: str, folder: Path) -> Any:
    config = config_of(name, folder, BASE)
    decodes = any(getattr(config, flag, False) for flag in ("is_decoder", "is_encoder_decoder"))
    if decodes or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        raise BASE.refusal(name, f"it is a {config.model_type} model, not a BERT-like text encoder")
    return config


def _load(name: str, folder: Path, revision: str, reporter: Reporter) -> Base:
    config = _config(name, folder)
    try:
        inputs = _inputs(folder, config)
        transformer, loading = AutoModel.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **LOCAL, **_PLAIN
        )
        if missing := sorted(key for key in loading["missing_keys"] if "pooler" not in key):
            raise ValueError(f"it lacks the weights {listed(missing)}")
        # A copy, so that the file, of which the full table is most, is no longer mapped in memory.
        embedding = copy.deepcopy(BaseEmbedding(transformer.eval()))
        _try_out(embedding, inputs)
    except Exception as error:
        raise BASE.refusal(name, f"it could not be loaded and run ({first_line(error)})") from error
    parameters = sum(parameter.numel() for parameter in embedding.parameters())
    if parameters > _MOST_PARAMETERS:
        raise BASE.refusal(name, f"its {parameters:,} weights would not fit in one model file")
    licence = licence_of(folder)
    reporter.info(f"Base: {name}, revision {revision[:12]}.")
    facts = {"name": name, "revision": revision, "licence": licence, "parameters": parameters}
    return Base(embedding, inputs, facts)


def _inputs(folder: Path, config: Any) -> SubwordInputs:
    tokenizer = tokenizer_of(folder, config)
    definition = without_typed_markers(tokenizer.backend_tokenizer.to_str())
    # RoBERTa and its kin never use their first two positions.
    segment = min(_LONGEST_SEGMENT, config.max_position_embeddings - 2)
    return SubwordInputs(definition, tokenizer.unk_token_id, BASE_WINDOW, segment)


@torch.no_grad()
def _try_out(embedding: BaseEmbedding, inputs: SubwordInputs) -> None:
    ids = torch.zeros(1, 1, inputs.longest, dtype=torch.int32)
    if not embedding.states(ids, torch.ones_like(ids)).isfinite().all():
        raise ValueError("its states are not numbers")
