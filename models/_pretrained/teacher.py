"""A Hugging Face text classifier as a teacher."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from attnserve._errors import first_line, listed
from attnserve._runtime.predictor import Floats
from attnserve._system.reporter import Reporter
from attnserve.models._fit.device import is_out_of_gpu_memory
from attnserve.models._pretrained import loading
from attnserve.models._pretrained.download import Role, licence_of

TEACHER = Role(
    "teacher",
    "Give auto, an attnserve model's .onnx file, or the folder or name of a text classifier such "
    "as distilbert/distilbert-base-uncased-finetuned-sst-2-english.",
)
_LONGEST_WINDOW, _BATCH_SUBWORDS = 512, 2048
_IS_MULTI_LABEL = {"multi_label_classification": True, "single_label_classification": False}


class TextClassifier:
    """Called with texts, it gives logits [texts, labels]."""

    def __init__(
        self, name: str | Path, multi_label: bool, device: str, reporter: Reporter
    ) -> None:
        """`multi_label` is taken on trust where the model does not say which kind it is."""
        with loading.quiet():
            self.name, folder, self.revision, config, self._tokenizer = loading.find(
                name, TEACHER, _objection, reporter
            )
            self.licence = licence_of(folder)
            self.labels = [config.id2label[index] for index in range(config.num_labels)]
            self.multi_label = _IS_MULTI_LABEL.get(config.problem_type, multi_label)
            if config.num_labels == 1:  # the log-odds of one class of two
                self.labels, self.multi_label = ["LABEL_0", "LABEL_1"], False
            try:
                self._model = _loaded(folder).to(device)
                self(["a", "a", "a b"])
            except Exception as error:  # it raises whatever a strange file leads to
                if is_out_of_gpu_memory(error):
                    raise
                reason = f"it could not be loaded and run ({first_line(error)})"
                raise TEACHER.refusal(self.name, reason) from error

    def __call__(self, texts: list[str]) -> Floats:
        logits = _predict(self._model, self._tokenizer, texts, self.multi_label)
        return np.c_[-logits, logits] / 2 if logits.shape[1] == 1 else logits


def _objection(config: Any) -> str | None:
    if not any(kind.endswith("ForSequenceClassification") for kind in config.architectures or []):
        return "it is not a text classifier (an encoder goes with --base)"
    return "it gives a number, and no label" if config.problem_type == "regression" else None


def _loaded(folder: Path) -> Any:
    model, report = AutoModelForSequenceClassification.from_pretrained(
        folder, use_safetensors=True, output_loading_info=True, dtype=torch.float32, **loading.LOCAL
    )
    if report["missing_keys"]:
        raise ValueError(f"it lacks the weights {listed(sorted(report['missing_keys']))}")
    if getattr(model.config, "pad_token_id", None) is None:
        # GPT-2 and its kin insist on one, though our batches have no padding. No subword has this.
        model.config.pad_token_id = model.config.vocab_size
    return model.eval()


@torch.no_grad()
def _predict(model: Any, tokenizer: Any, texts: list[str], multi_label: bool) -> Floats:
    """Windows count by their lengths; with several labels, by the most."""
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
    if multi_label:
        return torch.stack([part.amax(0) for part, _ in by_text]).numpy()
    return torch.stack([sizes / sizes.sum() @ part for part, sizes in by_text]).numpy()
