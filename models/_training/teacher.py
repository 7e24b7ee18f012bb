"""A teacher, and the soft labels that it gives, which are saved as they come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from attnserve._classify.job import logits_even_if_blank
from attnserve._data.profile import fold_label
from attnserve._errors import AttnserveError, listed
from attnserve._runtime.decision import Decision, Flags
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._system.files import write_whole
from attnserve._system.reporter import Reporter
from attnserve._text.markup import plain_text
from attnserve.models._training.trainer import SoftLabels, resuming

# Only a text's likeliest classes are kept, so that memory does not grow with their number.
LIKELIEST = 16
_CHUNK_TEXTS = 1024


@dataclass(frozen=True)
class Teacher:
    name: str
    revision: str
    licence: str | None
    labels: list[str]
    predict: Callable[[list[str]], Floats]  # logits [texts, labels]
    decision: Decision
    texts_digest: str | None = None  # of what it learned from, if that is known
    accuracy: float | None = None  # on rows of this data that it had not learned from

    @classmethod
    def from_predictor(cls, predictor: Predictor) -> Self:
        card = predictor.card
        return cls(
            predictor.name,
            predictor.version,
            card.base["licence"] if card.base else None,
            card.labels,
            partial(logits_even_if_blank, predictor),
            predictor.decision,
            card.training.get("texts_digest"),
        )

    def check_fits(self, labels: Sequence[str], multi_label: bool) -> None:
        self.columns_of(labels)
        if multi_label != self.decision.multi_label:
            kinds = ("one label", "several labels")[:: -1 if multi_label else 1]
            raise AttnserveError(
                f"The teacher {self.name} gives a text {kinds[1]}, and the student would give it "
                f"{kinds[0]}. Use --multi-label for both, or for neither.",
                "bad_teacher",
            )

    def columns_of(self, labels: Sequence[str]) -> list[int]:
        """Where it has each of these labels. Names match whatever their case."""
        own, wanted = list(map(fold_label, self.labels)), list(map(fold_label, labels))
        if sorted(own) == sorted(wanted):
            return list(
                map({label: column for column, label in enumerate(own)}.__getitem__, wanted)
            )
        sides = (
            ("the data", [label for label in labels if fold_label(label) not in own]),
            ("the teacher", [label for label in self.labels if fold_label(label) not in wanted]),
        )
        differences = [f"Only {side} has {listed(names)}." for side, names in sides if names]
        raise AttnserveError(
            f"The teacher {self.name} has other labels than the data. {' '.join(differences)} "
            "Labels are matched by name: rename the data's, or take another teacher.",
            "bad_teacher",
        )

    def logits(self, texts: Sequence[str], labels: Sequence[str]) -> Tensor:
        """[texts, labels]"""
        answers = self.predict(list(map(plain_text, texts)))
        return torch.from_numpy(answers[:, self.columns_of(labels)]).float()

    def chosen(self, texts: Sequence[str], labels: Sequence[str]) -> Flags:
        answers = self.predict(list(map(plain_text, texts)))
        return self.decision.chosen(answers)[:, self.columns_of(labels)]


def soft_labels(
    teacher: Teacher,
    texts: Sequence[str],
    labels: Sequence[str],
    kept: int,
    temperature: float,
    folder: Path,
    reporter: Reporter,
) -> SoftLabels:
    shape = (len(texts), kept)
    found = SoftLabels(torch.empty(shape, dtype=torch.int64), torch.empty(shape))
    sizes = np.array(list(map(len, texts)))
    order = np.argsort(sizes, kind="stable")  # so that a batch has little padding
    for start in range(0, len(texts), _CHUNK_TEXTS):
        reporter.progress("The teacher is labelling", sizes[order[:start]].sum(), sizes.sum())
        rows, path = order[start : start + _CHUNK_TEXTS], folder / f"taught-{start}.safetensors"
        if not path.exists():
            logits, classes = teacher.logits([texts[row] for row in rows], labels).topk(kept)
            write_whole(path, safetensors.torch.save({"logits": logits, "classes": classes}))
        with resuming(path):
            saved = safetensors.torch.load(path.read_bytes())
            found.classes[rows] = saved["classes"]
            softened = teacher.decision.log_scores(saved["logits"].numpy() / temperature)
            found.probabilities[rows] = torch.from_numpy(softened).exp().float()
    return found
