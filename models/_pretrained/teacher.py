"""A Hugging Face text classifier as a teacher."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from attnserve._errors import first_line, listed
from attnserve._runtime.decision import Decision
from attnserve._runtime.predictor import Floats
from attnserve._system.reporter import Reporter
from attnserve.models._pretrained import loading
from attnserve.models._pretrained.download import Role, licence_of
from attnserve.models._training.device import run_isolated
from attnserve.models._training.teacher import Teacher

TEACHER = Role(
    "teacher",
    "Give auto, an attnserve model's .onnx file, or the folder or name of a text classifier such "
    "as distilbert/distilbert-base-uncased-finetuned-sst-2-english.",
)
_LONGEST_WINDOW, _BATCH_SUBWORDS = 512, 2048
_MULTI_LABEL = "multi_label_classification"


def load_teacher(name: str | Path, device: str, reporter: Reporter) -> Teacher:
    with loading.quiet():
        found = loading.find(name, TEACHER, _config, reporter)
        config = _config(found.name, found.folder)
        try:
            tokenizer = loading.tokenizer_of(found.folder, config)
            model, report = AutoModelForSequenceClassification.from_pretrained(
                found.folder,
                use_safetensors=True,
                output_loading_info=True,
                dtype=torch.float32,
                **loading.LOCAL,
            )
            if report["missing_keys"]:
                raise ValueError(f"it lacks the weights {listed(sorted(report['missing_keys']))}")
            predict = partial(_predict, model.to(device).eval(), tokenizer)
            predict(["a", "a b"])
        except Exception as error:  # it raises whatever a strange file leads to
            reason = f"it could not be loaded and run ({first_line(error)})"
            raise TEACHER.refusal(found.name, reason) from error
    return Teacher(
        found.name,
        found.revision,
        licence_of(found.folder),
        [config.id2label[index] for index in range(config.num_labels)],
        lambda texts: run_isolated(device, partial(predict, texts)),
        Decision(np.full(config.num_labels, 0.5) if config.problem_type == _MULTI_LABEL else None),
    )


def _config(name: str, folder: Path) -> Any:
    config = loading.config_of(name, folder, TEACHER)
    if not any(kind.endswith("ForSequenceClassification") for kind in config.architectures or []):
        raise TEACHER.refusal(name, "it is not a text classifier (an encoder goes with --base)")
    if config.num_labels < 2 or config.problem_type == "regression":
        raise TEACHER.refusal(name, "it does not choose between labels")
    return config


@torch.no_grad()
def _predict(model: Any, tokenizer: Any, texts: list[str]) -> Floats:
    """Logits [texts, labels]. Windows count by their lengths; with several labels, by the most."""
    # RoBERTa and its kin never use their first two positions.
    positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW) - 2
    windows = tokenizer(
        texts,
        truncation=True,
        max_length=min(_LONGEST_WINDOW, positions),
        return_overflowing_tokens=True,
        split_special_tokens=True,  # so that a typed "[SEP]" is text
    )
    owners = torch.tensor(windows.pop("overflow_to_sample_mapping"))
    lengths = np.array(list(map(len, windows["input_ids"])))
    logits = torch.empty(len(owners), model.config.num_labels)
    for length in np.unique(lengths).tolist():  # of one length, a batch needs no padding token
        alike, size = np.flatnonzero(lengths == length), _BATCH_SUBWORDS // length
        for batch in np.split(alike, range(size, len(alike), size)):
            inputs = {
                name: torch.tensor([column[index] for index in batch], device=model.device)
                for name, column in windows.items()
            }
            logits[batch] = model(**inputs).logits.cpu()
    bounds = torch.bincount(owners).tolist()
    parts = (torch.split(column, bounds) for column in (logits, torch.from_numpy(lengths)))
    by_text = zip(*parts, strict=True)
    if model.config.problem_type == _MULTI_LABEL:
        return torch.stack([part.amax(0) for part, _ in by_text]).numpy()
    return torch.stack([sizes / sizes.sum() @ part for part, sizes in by_text]).numpy()
