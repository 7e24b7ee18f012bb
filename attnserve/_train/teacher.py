"""A teacher: any model that gives logits, with its labels matched to the data's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import regex

from attnserve._classify.job import logits_even_if_blank, results_for
from attnserve._classify.options import Options
from attnserve._data.profile import fold_label
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate.overlap import has_seen
from attnserve._model import Model
from attnserve._runtime.card import Training
from attnserve._runtime.decision import Decision, Flags
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import plain_text
from attnserve.models._fit.rows import Indices, Role, Rows

# A teacher is slow, so it is shown only this much of the labelled or held-out rows.
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_TOKENS = 1_000, 40_000
_UNNAMED = regex.compile(r"LABEL_\d+")


@dataclass(frozen=True)
class Teacher:
    name: str
    revision: str
    licence: str | None
    labels: list[str]
    predict: Callable[[list[str]], Floats]  # logits [texts, labels]
    decision: Decision
    training: Training | None = None  # if it is one of ours
    accuracy: float | None = None  # by its own verdict
    model_labelled: bool = False  # whether that is only agreement
    abstains: Callable[[list[str]], list[bool]] | None = None  # if it learned an abstain label

    def logits(self, texts: Sequence[str] | np.ndarray, classes: list[str]) -> Floats:
        return self.predict(list(map(plain_text, texts)))[:, self._columns(classes)]

    def chosen(self, rows: Rows) -> Flags:
        answers = self.predict(list(map(plain_text, rows.read)))
        return self.decision.chosen(answers)[:, self._columns(rows.classes)]

    def has_learned(self, rows: Rows) -> bool:
        own = self.training
        return own is not None and has_seen(own.texts_digest, own.rows, rows.text.tolist())

    def _columns(self, classes: list[str]) -> list[int]:
        column = {fold_label(label): place for place, label in enumerate(self.labels)}
        return [column[fold_label(label)] for label in classes]

    def matched(self, rows: Rows, reporter: Reporter) -> Self:
        """Labels match by name, whatever their case; and those without a name, by the rows."""
        if rows.multi_label != self.decision.multi_label:
            kinds = ("one label", "several labels")[:: -1 if rows.multi_label else 1]
            raise AttnserveError(
                f"The teacher {self.name} gives a text {kinds[1]}, and the student would give it "
                f"{kinds[0]}. Train {'without' if rows.multi_label else 'with'} --multi-label, or "
                "take another teacher.",
                "bad_teacher",
            )
        own, wanted = (set(map(fold_label, side)) for side in (self.labels, rows.classes))
        if own == wanted:
            return self
        if len(own) == len(wanted) and any(map(_UNNAMED.fullmatch, self.labels)):
            return replace(self, labels=self._names_by(rows.having(Role.LABELLED), reporter))
        sides = (
            ("the data", [label for label in rows.classes if fold_label(label) not in own]),
            ("the teacher", [label for label in self.labels if fold_label(label) not in wanted]),
        )
        differences = [f"Only {side} has {listed(names)}." for side, names in sides if names]
        raise AttnserveError(
            f"The teacher {self.name} has other labels than the data. {' '.join(differences)} "
            "It needs one for each class, of the same name: rename the data's, or take another.",
            "bad_teacher",
        )

    def _names_by(self, rows: Rows, reporter: Reporter) -> list[str]:
        """Each label is named for the class whose rows it gives the most to."""
        rows = rows[np.union1d(sample(rows), rows.targets.argmax(0))]  # with a row of every class
        scores = np.exp(self.decision.log_scores(self.logits(rows.read, self.labels)))
        names = dict(zip((rows.targets.T @ scores).argmax(1).tolist(), rows.classes, strict=True))
        if len(names) < len(rows.classes):
            raise AttnserveError(
                f"The labels of the teacher {self.name} have no names, and its answers do not show "
                "which is which class. Download it to a folder, write the classes into id2label in "
                "its config.json, and give that folder to --teacher.",
                "bad_teacher",
            )
        pairs = [f"{quoted(label)} is {quoted(names[i])}" for i, label in enumerate(self.labels)]
        reporter.warn(f"By its answers to the labelled rows, the teacher's {', '.join(pairs)}.")
        return [names[index] for index in range(len(names))]


def open_teacher(name: str | Path | Model, rows: Rows, device: str, reporter: Reporter) -> Teacher:
    if isinstance(name, Model):
        teacher = _of_predictor(name._predictor)
    elif name in BUILT_IN or Path(name).suffix.lower() == ".onnx" or Path(name).is_file():
        teacher = _of_predictor(open_predictor(name, "cpu" if device == "cpu" else "auto"))
    else:
        from attnserve.models._pretrained.teacher import TextClassifier  # late: it needs the extra

        found = TextClassifier(name, rows.multi_label, device, reporter)
        decision = Decision(np.full(len(found.labels), 0.5) if found.multi_label else None)
        teacher = Teacher(found.name, found.revision, found.licence, found.labels, found, decision)
    return teacher.matched(rows.in_scope(), reporter)


def _of_predictor(predictor: Predictor) -> Teacher:
    card, predict = predictor.card, partial(logits_even_if_blank, predictor)
    source = predictor.name, predictor.version, card.base.licence if card.base else None
    verdict = card.verdict
    known = (
        card.training,
        verdict.accuracy if verdict else None,
        bool(verdict and verdict.model_labelled_rows),
    )

    def abstains(texts: list[str]) -> list[bool]:
        found = results_for(predictor, texts, Options(explain=False))
        return [reason == "unfamiliar" for reason in found.abstain]

    taught = abstains if card.architecture.off_topic_head else None
    return Teacher(*source, card.labels, predict, card.decision, *known, taught)


def sample(rows: Rows) -> Indices:
    chosen = np.random.default_rng(0).permutation(len(rows))[:_MAX_SAMPLED_ROWS]
    return chosen[: 1 + rows.lengths[chosen].cumsum().searchsorted(_MAX_SAMPLED_TOKENS)]
