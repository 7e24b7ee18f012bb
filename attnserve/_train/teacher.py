"""A teacher: any model that gives logits, with its labels matched to the data's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import regex

from attnserve._classify.job import logits_even_if_blank, results_for
from attnserve._classify.options import Options
from attnserve._data.profile import fold, fold_label
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate.overlap import has_learned
from attnserve._model import Model
from attnserve._runtime.card import Card
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.model_file import BUILT_IN
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import NO_LABEL, Flags, MultiLabel, Question
from attnserve._runtime.verdict import Verdict
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import plain_text
from attnserve.models._fit.rows import Indices, Role, Rows

# A teacher is slow, so it is shown only this much of the labelled or held-out rows.
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_TOKENS = 1_000, 40_000
_UNNAMED = regex.compile(r"LABEL_\d+")


@dataclass(frozen=True)
class Teacher:
    """Once it is `matched`, its questions and their labels are the student's, in their order."""

    name: str
    revision: str
    licence: str | None
    questions: list[Question]
    predict: Callable[[list[str]], list[Floats]]  # for each question, logits [texts, labels]
    verdicts: list[Verdict | None]
    card: Card | None = None  # if it is one of ours
    # For each question whose abstain label it has learned, what finds the texts of that label.
    abstains: Sequence[Callable[[list[str]], Flags] | None] = (None,)

    def logits(self, texts: Sequence[str] | np.ndarray) -> list[Floats]:
        return self.predict(list(map(plain_text, texts)))

    def chosen(self, logits: list[Floats], index: int) -> Flags:
        question, own = self.questions[index], logits[index]
        if question.parent:
            parent = [x.name for x in self.questions].index(question.parent)
            above = self.chosen(logits, parent)
            own = question.given(np.where(above.any(1), above.argmax(1), NO_LABEL), own)
        return question.chosen(own)

    def has_learned(self, rows: Rows) -> bool:
        return self.card is not None and has_learned(self.card, rows.text.tolist())

    def matched(self, rows: Rows, reporter: Reporter) -> Self:
        """Questions match by name. A student of one question may take the teacher's first."""
        names, heads, columns, questions = [fold(x.name) for x in self.questions], [], [], []
        for index, (question, _) in enumerate(rows.heads):
            if fold(question.name) not in names and rows.answers[1:]:
                raise AttnserveError(
                    f"The teacher {self.name} does not answer {quoted(question.name)}. Take one "
                    "that has all the questions, such as --teacher auto.",
                    "bad_teacher",
                )
            heads.append(
                head := names.index(fold(question.name)) if fold(question.name) in names else 0
            )
            with reporter.about(question.name, rows.answers) as about:
                labels = self._labels_for(head, rows.about(index).in_scope(), about)
            columns.append(
                [list(map(fold_label, labels)).index(fold_label(x)) for x in question.labels]
            )
            if isinstance(own := self.questions[head], MultiLabel):
                question = MultiLabel(
                    question.name, question.labels, own.cuts[columns[-1]].tolist()
                )
            questions.append(question)

        def predict(texts: list[str]) -> list[Floats]:
            found = self.predict(texts)
            return [found[head][:, own] for head, own in zip(heads, columns, strict=True)]

        kept: Any = {
            x: [getattr(self, x)[head] for head in heads] for x in ("verdicts", "abstains")
        }
        return replace(self, questions=questions, predict=predict, **kept)

    def _labels_for(self, head: int, rows: Rows, reporter: Reporter) -> list[str]:
        """Labels match by name, whatever their case; and those without a name, by the rows."""
        labels = self.questions[head].labels
        if rows.multi_label != self.questions[head].multi_label:
            kinds = ("one label", "several labels")[:: -1 if rows.multi_label else 1]
            raise AttnserveError(
                f"The teacher {self.name} gives a text {kinds[1]}, and the student would give it "
                f"{kinds[0]}. Train {'without' if rows.multi_label else 'with'} --multi-label, or "
                "take another teacher.",
                "bad_teacher",
            )
        own, wanted = (set(map(fold_label, side)) for side in (labels, rows.classes))
        if own == wanted:
            return labels
        if len(own) == len(wanted) and any(map(_UNNAMED.fullmatch, labels)):
            return self._names_by(head, rows.having(Role.LABELLED), reporter)
        sides = (
            ("the data", [label for label in rows.classes if fold_label(label) not in own]),
            ("the teacher", [label for label in labels if fold_label(label) not in wanted]),
        )
        differences = [f"Only {side} has {listed(names)}." for side, names in sides if names]
        raise AttnserveError(
            f"The teacher {self.name} has other labels than the data. {' '.join(differences)} "
            "It needs one for each class, of the same name: rename the data's, or take another.",
            "bad_teacher",
        )

    def _names_by(self, head: int, rows: Rows, reporter: Reporter) -> list[str]:
        """Each label is named for the class whose rows it gives the most to."""
        rows = rows[np.union1d(sample(rows), rows.targets.argmax(0))]  # with a row of every class
        own = self.questions[head]
        scores = np.exp(own.log_scores(self.logits(rows.read)[head]))
        names = dict(zip((rows.targets.T @ scores).argmax(1).tolist(), rows.classes, strict=True))
        if len(names) < len(rows.classes):
            raise AttnserveError(
                f"The labels of the teacher {self.name} have no names, and its answers do not show "
                "which is which class. Download it to a folder, write the classes into id2label in "
                "its config.json, and give that folder to --teacher.",
                "bad_teacher",
            )
        pairs = [f"{quoted(label)} is {quoted(names[i])}" for i, label in enumerate(own.labels)]
        reporter.warn(f"By its answers to the labelled rows, the teacher's {', '.join(pairs)}.")
        return [names[index] for index in range(len(names))]


def open_teacher(name: str | Path | Model, rows: Rows, device: str, reporter: Reporter) -> Teacher:
    if isinstance(name, Model):
        teacher = _of_predictor(name._predictor)
    elif name in BUILT_IN or Path(name).suffix.lower() == ".onnx" or Path(name).is_file():
        teacher = _of_predictor(open_predictor(name, "cpu" if device == "cpu" else "auto"))
    else:
        from attnserve.models._pretrained.teacher import TextClassifier  # late: it needs the extra

        found = TextClassifier(name, rows.answers[0].question.multi_label, device, reporter)
        question = (MultiLabel if found.multi_label else Question)("", found.labels)
        source = found.name, found.revision, found.licence
        teacher = Teacher(*source, [question], lambda texts: [found(texts)], [None])
    return teacher.matched(rows, reporter)


def _of_predictor(predictor: Predictor) -> Teacher:
    card, predict = predictor.card, partial(logits_even_if_blank, predictor)

    def abstains(head: int, texts: list[str]) -> Flags:
        found = results_for(predictor, texts, Options(explain=False))
        return np.asarray(found.answers[head].abstain == "unfamiliar")

    return Teacher(
        *(predictor.name, predictor.version, card.base.licence if card.base else None),
        [head.question for head in card.heads],
        predict,
        [head.verdict for head in card.heads],
        card,
        [
            partial(abstains, at) if x.learned_abstaining else None
            for at, x in enumerate(card.heads)
        ],
    )


def sample(rows: Rows) -> Indices:
    chosen = np.random.default_rng(0).permutation(len(rows))[:_MAX_SAMPLED_ROWS]
    return chosen[: 1 + rows.lengths[chosen].cumsum().searchsorted(_MAX_SAMPLED_TOKENS)]
