"""A trained model before export: a folder with `weights.safetensors` and `model.json`."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch

from attnserve._errors import AttnserveError, first_line
from attnserve._evaluate.calibration import Calibration
from attnserve._runtime.card import (
    FORMAT_VERSION,
    Architecture,
    Card,
    check_format_version,
    compact_json,
)
from attnserve._system.files import replacing
from attnserve._text.subwords import SubwordInputs
from attnserve._text.vocabulary import Vocabulary
from attnserve.models._hyperparameters import FineTuning, FromScratch
from attnserve.models._networks.base_embedding import TABLE_ROWS, BaseEmbedding
from attnserve.models._networks.classifier import Classifier
from attnserve.models._networks.linear_path import add_linear_path
from attnserve.models._networks.prototypes import Centroids, WordProfiles

_WEIGHTS, _DESCRIPTION = "weights.safetensors", "model.json"


@dataclass(frozen=True)
class Checkpoint:
    classifier: Classifier
    vocabulary: Vocabulary | SubwordInputs
    card: Card

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.card.training.temperature, self.card.training.shift)

    def save(self, folder: Path) -> None:
        weights = safetensors.torch.save(self.classifier.state_dict())
        description = {
            "format_version": FORMAT_VERSION,
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "card": self.card.to_json(),
            "vocabulary": self.vocabulary.to_json(),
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
        try:
            description = json.loads((folder / _DESCRIPTION).read_bytes())
            check_format_version(description["format_version"], folder)
            weights = (folder / _WEIGHTS).read_bytes()
            if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
                raise ValueError(f"{_WEIGHTS} is damaged, or belongs to another model")
            card = Card.from_json(description["card"], folder)
            classes = len(card.labels) + card.architecture.off_topic_head
            build = _on_a_base if card.base else _with_table
            classifier, vocabulary = build(card.architecture, classes, description)
            if size := card.architecture.linear_size:  # for its shapes
                rows = vocabulary.size if isinstance(vocabulary, Vocabulary) else TABLE_ROWS
                add_linear_path(classifier, torch.zeros(rows, size), torch.zeros(size), 0)
            if card.architecture.off_topic_head:
                classifier.set_last_class_apart()
            tensors = safetensors.torch.load(weights)
            fitted = {k.split(".")[1]: t for k, t in tensors.items() if k.startswith("prototypes.")}
            if fitted:
                classifier.prototypes = (Centroids if card.base else WordProfiles)(**fitted)
            # Formats 1 and 2 have no sharpness, and keep that of a new network, which is none.
            classifier.load_state_dict({"sharpness": classifier.sharpness} | tensors)
        except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
            raise AttnserveError(
                f"{folder} is not a whole checkpoint ({first_line(error)}). Give the "
                "NAME.checkpoint folder that `attnserve train` leaves beside the model."
            ) from error
        return cls(classifier.eval(), vocabulary, card)


def _with_table(
    shape: Architecture, classes: int, description: dict[str, Any]
) -> tuple[Classifier, Vocabulary]:
    vocabulary = Vocabulary.from_json(description["vocabulary"])
    return FromScratch.of(shape).make_classifier(vocabulary, classes), vocabulary


def _on_a_base(
    shape: Architecture, classes: int, description: dict[str, Any]
) -> tuple[Classifier, SubwordInputs]:
    from attnserve.models._pretrained.base import empty_embedding  # late: it needs the extra

    hparams = FineTuning.of(shape)
    embedding = empty_embedding(description["base_config"])
    classifier = hparams.classifier_on(embedding, classes)
    return classifier, SubwordInputs.from_json(description["vocabulary"], hparams.window)
