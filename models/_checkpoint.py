"""A trained model before export: a folder with `weights.safetensors` and `model.json`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.numpy
import safetensors.torch
import torch

from attnserve._errors import AttnserveError, first_line
from attnserve._evaluate.calibration import Calibration
from attnserve._runtime.card import FORMAT_VERSION, Card, check_format_version, compact_json
from attnserve._runtime.migration import migrated_vocabulary, migrated_weights
from attnserve._system.files import replacing
from attnserve._text.subwords import SubwordInputs
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._hyperparameters import FineTuning, FromScratch
from attnserve.models._networks.base_embedding import TABLE_ROWS, BaseEmbedding
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.prototypes import Centroids, WordProfiles

_WEIGHTS, _DESCRIPTION = "weights.safetensors", "model.json"


@dataclass(frozen=True)
class Checkpoint:
    classifier: Classifier
    vocabulary: Vocabulary | SubwordInputs
    card: Card
    summaries: str | None = None  # for `teach`, as the model file has them

    @property
    def calibrations(self) -> list[Calibration]:
        return [Calibration(head.temperature, head.shift) for head in self.card.heads]

    def save(self, folder: Path) -> None:
        weights = safetensors.torch.save(self.classifier.state_dict())
        description = {
            "format_version": FORMAT_VERSION,
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "card": self.card.to_json(),
            "vocabulary": self.vocabulary.to_json(),
            "summaries": self.summaries,
        }
        if isinstance(embedding := self.classifier.embedding, BaseEmbedding):
            description["base_config"] = embedding.config()
        folder.mkdir(exist_ok=True)
        # Both are written in full before either replaces an older checkpoint's file.
        with replacing(folder / _DESCRIPTION) as first, replacing(folder / _WEIGHTS) as second:
            first.write(compact_json(description).encode())
            first.flush()
            second.write(weights)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if (folder / "unfinished").exists() and not (folder / _DESCRIPTION).exists():
            raise AttnserveError(
                f"The training in {folder} has not ended. Repeat its `attnserve train` command."
            )
        try:
            description = json.loads((folder / _DESCRIPTION).read_bytes())
            check_format_version(description["format_version"], folder)
            weights = (folder / _WEIGHTS).read_bytes()
            if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
                raise ValueError(f"{_WEIGHTS} is damaged, or belongs to another model")
            card = Card.from_json(description["card"], folder)
            classifier, vocabulary = _untrained(card, description)
            arrays = migrated_weights(safetensors.numpy.load(weights))
            _fill(classifier, card, {name: torch.tensor(x) for name, x in arrays.items()})
        except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            raise AttnserveError(
                f"{folder} is not a whole checkpoint ({first_line(error)}). Give the "
                "NAME.checkpoint folder that `attnserve train` leaves beside the model."
            ) from error
        return cls(classifier.eval(), vocabulary, card, description.get("summaries"))


def _untrained(
    card: Card, description: dict[str, Any]
) -> tuple[Classifier, Vocabulary | SubwordInputs]:
    heads = [(head.question, head.learned_abstaining) for head in card.heads]
    stored, vocabulary = migrated_vocabulary(description["vocabulary"]), None
    if card.base:
        from attnserve.models._pretrained.base import empty_embedding  # late: it needs the extra

        embedding = empty_embedding(description["base_config"], card.base.pooling)
        classifier = FineTuning.of(card.architecture).classifier_on(embedding, heads)
    else:
        vocabulary = Vocabulary.from_json(stored)
        classifier = FromScratch.of(card.architecture).make_classifier(vocabulary, heads)
    if any(sizes := [head.linear_size for head in card.heads]):
        rows = vocabulary.size if vocabulary else TABLE_ROWS
        classifier.add_linear_paths([torch.zeros(rows, size) for size in sizes])
    return classifier, vocabulary or SubwordInputs.from_json(stored, card.architecture.window)


def _fill(classifier: Classifier, card: Card, tensors: dict[str, torch.Tensor]) -> None:
    for index, head in enumerate(classifier.each_head()):
        prefix = f"heads.{index}.prototypes."
        if fitted := {
            k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)
        }:
            head.prototypes = (Centroids if card.base else WordProfiles)(**fitted)
    classifier.load_state_dict(tensors)
