"""What to do after an evaluation: which target to ask for, and the one command to run next."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from attnserve._data.examples import Examples
from attnserve._data.options import DataOptions
from attnserve._data.profile import fold_label
from attnserve._data.provenance import OTHER
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate import metrics
from attnserve._evaluate.abstaining import MIN_ROWS, with_target
from attnserve._evaluate.judged_rows import FEWEST_ROWS, unknown_labels
from attnserve._evaluate.predictions import Judged, Predictions
from attnserve._runtime.card import Head
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.verdict import Abstentions
from attnserve._system.commands import NextStep, command_line, unused

_GOOD_ACCURACY = 0.9  # of a model's answers, unless its user has said otherwise
_TARGETS = (_GOOD_ACCURACY, 0.95, 0.98, 0.85, 0.8, 0.75, 0.7)  # the best to suggest first
# `calibrate` fits the scores anew, and so reaches a little more or less than these rows show.
_MARGIN, _MARGIN_ROWS = 0.02, 2
_MOST_TRIED = 2000  # rows
# Shares of the texts that are `handled`: by a model fit to serve, and under a useful target.
_ENOUGH_HANDLED, _LEAST_HANDLED = 0.75, 0.5
_FEWEST_TO_TEACH = 3  # rows of a new class
_LABEL_MORE = (
    "It needs more labelled texts, so record real traffic, label that with `attnserve label "
    "record --output labelled.csv`, and teach or train it again."
)


@dataclass(frozen=True)
class Case:
    """One question of a model, on labelled rows."""

    predictor: Predictor
    judged: Judged
    examples: Examples
    predictions: Predictions
    min_score: float | None  # that the user gave
    is_fair: bool  # whether the rows can show how it does on new texts

    @property
    def head(self) -> Head:
        return self.predictor.card.heads[self.judged.head]

    @cached_property
    def served(self) -> Abstentions:
        return metrics.abstentions(self.predictions, self.head.decision, self.min_score)


class Commands(NamedTuple):
    """What a command on the same model and rows must name."""

    model: str
    data: str | None  # unless the rows are in no file
    options: DataOptions

    def on_the_rows(self, reason: str, command: str, *more: object) -> NextStep:
        data, words = self.data or "rows.csv", self.options.as_flags("multi_label", "group_column")
        reason += f" First save the rows as {data}." * (not self.data)
        if command == "inspect":
            return NextStep(
                reason, command_line(command, data, *self.options.as_flags("abstain_label"))
            )
        stem = Path(self.model).stem.removesuffix("-taught").removesuffix("-calibrated")
        out = unused(Path(f"{stem}-{'taught' if command == 'teach' else 'calibrated'}.onnx"))
        return NextStep(
            reason, command_line(command, self.model, data, *words, *more, "--out", out)
        )


def _recording(model: object, reason: str) -> NextStep:
    return NextStep(reason, command_line("serve", model, "--record", "record"))


def step_after_calibrating(model: Path, each: list[Abstentions]) -> NextStep:
    if min(served.handled for served in each) < _ENOUGH_HANDLED:
        return _recording(model, _LABEL_MORE)
    return NextStep("Serve it.", command_line("serve", model))


class Target(NamedTuple):
    """One that is worth asking for, and about what it would do."""

    share: float
    served: Abstentions
    step: NextStep


class Advice(NamedTuple):
    step: NextStep
    urgency: int  # which question's step comes first
    target: Target | None


def advice_on(case: Case, commands: Commands) -> Advice:
    target = _better_target(case, commands) if case.is_fair else None
    steps = _steps(case, commands, target)
    place, step = next((place, step) for place, step in enumerate(steps) if step)
    return Advice(step, -place, target)


def _steps(case: Case, commands: Commands, target: Target | None) -> list[NextStep | None]:
    """The most urgent first, with None for each that is not needed."""
    served, flags = case.served, commands.options
    lacking = unknown_labels(case.examples, case.head, case.judged)
    lacking = {label: rows for label, rows in lacking.items() if fold_label(label) != OTHER}
    # `teach` would apply those two flags to the model's classes, and it refuses a stray label.
    can_learn = case.predictor.can_be_taught and bool(case.predictor.card.base)
    can_learn &= not (flags.rename or flags.remove or case.examples.from_a_record)
    can_learn &= min(lacking.values(), default=_FEWEST_TO_TEACH) >= _FEWEST_TO_TEACH
    can_learn &= not (lacking and case.head.question.kind == "ordered")
    accuracy = served.best_label_accuracy or served.accuracy or 0
    errs = served.target_is_clearly_missed if served.target_accuracy else accuracy < _GOOD_ACCURACY
    is_weak = served.handled < _ENOUGH_HANDLED or errs
    fault = "no fair test" if served.rows >= FEWEST_ROWS else "too few to judge by"
    setting = (
        "" if case.min_score is None else f" with `min_score` {case.min_score:g} in each request"
    )

    def when(is_needed: object, step: NextStep) -> NextStep | None:
        return step if is_needed else None

    return [
        when(
            2 * sum(lacking.values()) > served.rows,
            commands.on_the_rows(
                "The model knows few of these labels, so check that the right column was read.",
                "inspect",
            ),
        ),
        when(
            not case.is_fair or served.rows < FEWEST_ROWS,
            _recording(
                commands.model,
                f"These rows are {fault}, so record real traffic, and then label a sample of it "
                "with `attnserve label record --random --output sample.csv`.",
            ),
        ),
        when(
            lacking and can_learn,
            commands.on_the_rows(
                f"Teach it the classes that it lacks: {listed([*lacking])}.", "teach"
            ),
        ),
        target.step if target and errs else None,
        when(
            is_weak and can_learn,
            commands.on_the_rows("Teach it these rows, and then judge it on others.", "teach"),
        ),
        when(is_weak, _recording(commands.model, _LABEL_MORE)),
        _recording(commands.model, f"Serve it{setting}, and record its traffic for a later check."),
    ]


def _better_target(case: Case, commands: Commands) -> Target | None:
    served, rows = case.served, _rows_to_calibrate_on(case)
    if rows is None or (served.target_accuracy and not served.target_is_clearly_missed):
        return None
    own, accuracy = served.target_accuracy, served.best_label_accuracy or served.accuracy or 0
    shares = [own, *(x for x in _TARGETS if x < own)] if own else _TARGETS
    margin = max(_MARGIN, _MARGIN_ROWS / len(rows.truth))
    for share in (x for x in shares if x > accuracy + _MARGIN * (x < (own or _GOOD_ACCURACY))):
        with suppress(AttnserveError):  # it is out of reach
            with_target(case.head.decision, rows, min(share + margin, (1 + share) / 2))
            decision, judged = with_target(case.head.decision, rows, share)
            if (after := metrics.abstentions(judged, decision)).handled >= _LEAST_HANDLED:
                return Target(share, after, _calibration(case, commands, share, after))
    return None


def _rows_to_calibrate_on(case: Case) -> Predictions | None:
    """With only the unfamiliar ones abstained on. None if `calibrate` would refuse them."""
    examples, size = case.examples, len(case.examples.texts)
    drawn = np.setdiff1d(range(size), list(examples.chosen))
    rows = case.predictions.at(np.sort(np.random.default_rng(0).permutation(drawn)[:_MOST_TRIED]))
    rows.abstain[rows.abstain == "unsure"] = None  # in this copy
    is_refused = case.judged.abstain_label in case.head.labels
    is_refused |= (rows.answered & ~rows.off_topic).sum() < MIN_ROWS
    return None if is_refused else rows


def _calibration(case: Case, commands: Commands, share: float, after: Abstentions) -> NextStep:
    heads, name, flags = case.predictor.card.heads, case.head.name, commands.options
    more, about = ["--target-accuracy", f"{name}=" * bool(heads[1:]) + f"{share:g}"], ""
    if heads[1:]:
        # The other questions stay as they are, unless they must change too or flags name them.
        needs_others = any(x.question.parent == name and x.decision.target_accuracy for x in heads)
        names_some = flags.questions or flags.rename or flags.remove or flags.abstain_label
        more += ["--question", name] * (not needs_others and not names_some)
        about = f" for {quoted(name)}"
    wish = "have their best label right" if case.predictions.multi_label else "are right"
    wish = "agree with these labels" if case.examples.model_labelled else wish
    reason = (
        f"Set a target, so that at least {100 * share:g}% of its answers{about} {wish}; it would "
        f"then answer about {round(100 * after.answered)} of 100 texts."
    )
    return commands.on_the_rows(reason, "calibrate", *more)
