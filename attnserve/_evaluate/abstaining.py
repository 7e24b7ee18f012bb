"""From outputs on held-out rows to the rules for abstaining. It needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from attnserve._data.profile import fold
from attnserve._errors import AttnserveError, listed, quoted
from attnserve._evaluate.calibration import sigmoid
from attnserve._evaluate.logistic import fit_logistic
from attnserve._evaluate.metrics import wilson_bounds
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.decision import Decision, Outputs, log_odds
from attnserve._runtime.familiarity import (
    TAUGHT_OUTPUTS,
    UNFAMILIAR_UNDER,
    Familiarity,
    with_confidence,
)
from attnserve._runtime.questions import number_in
from attnserve._system.arguments import wrong_argument

# One share; or several, as "QUESTION=0.9" or by question.
Accuracies = float | Sequence[float | str] | Mapping[str, float] | None

MIN_ROWS = round(1 / UNFAMILIAR_UNDER)  # fewer cannot show their least familiar twentieth
# A model of more rows finds all texts a little more familiar than its trials did: by about this
# many standard deviations, for each factor of e.
_GAIN_FROM_ROWS = 0.45
# With this many classes, a fine-tuned model's similarity and projection count alike.
_CLASSES_FOR_EQUAL_WEIGHTS = 20
# Shares of the texts in scope that are called unfamiliar. A broad class has a long tail of odd
# texts, and everyday questions lie among them.
_MORE_FOR_BROAD_CLASSES, _MAX_UNFAMILIAR = 0.02, 0.5
_Z = 1.2  # standard errors by which the answers' accuracy must clear its target
_PENALTY, _OFFSET_PENALTY = 2.0, 1.0
_MAX_OFFSETS = 256  # for the commonest answers


def fit_familiarity(
    outputs: Outputs, judged: Predictions, on_a_base: bool, growth: float = 1.0
) -> Familiarity | None:
    """`growth` is the kept model's rows over those of the models that gave these outputs."""
    if taught := [outputs.signals[x] > 0 for x in TAUGHT_OUTPUTS if x in outputs.signals]:
        # A class that was taught lies far from the training texts, and would drag the border along.
        others = ~np.any(taught, 0)
        if (others & ~judged.off_topic).sum() >= MIN_ROWS:
            outputs, judged = outputs.at(others), judged.at(others)
        trained = {x: signal for x, signal in outputs.signals.items() if x not in TAUGHT_OUTPUTS}
        outputs = outputs._replace(signals=trained)
    in_scope, classes = ~judged.off_topic, outputs.logits.shape[1]
    if in_scope.sum() < MIN_ROWS or not outputs.signals:
        return unfitted_familiarity(outputs)
    # A fine-tuned model's signals are no means over tokens.
    longest = 1 if on_a_base else int(np.quantile(outputs.lengths[in_scope], 0.9))
    signals = with_confidence(outputs.signals, outputs.logits, outputs.lengths.clip(max=longest))
    columns = np.column_stack(list(signals.values())).astype(float)  # [rows, signals]
    spreads = columns[in_scope].std(0).clip(min=1e-6)
    broad = ("projection" in signals) / (1 + (classes / _CLASSES_FOR_EQUAL_WEIGHTS) ** 3)
    usual = _usual_weights(judged.multi_label, on_a_base, broad)
    weights, border = np.array([usual[name] for name in signals]), -np.inf
    if judged.off_topic.any():
        # A text that would be answered wrongly is no loss, on either side of the border.
        counted = judged.off_topic | judged.answer_is_right
        penalty, minimum = np.full(len(weights), _PENALTY), np.full(len(weights), 1e-3)
        features = (columns / spreads)[counted]
        weights, bias, _ = fit_logistic(features, in_scope[counted], weights, penalty, minimum)
        border = -bias
    sums = (columns / spreads)[in_scope] @ weights
    sums += _GAIN_FROM_ROWS * np.log(growth) * sums.std()
    # Familiarity is a rank, stretched so that the border stands at the usual threshold.
    fewest = UNFAMILIAR_UNDER + broad * _MORE_FOR_BROAD_CLASSES
    under = np.clip((sums < border).mean(), fewest, _MAX_UNFAMILIAR)
    ranks = np.interp(np.linspace(0, 1, 101), [0, UNFAMILIAR_UNDER, 1], [0, under, 1])
    # Weibull's positions are the chance that a new text falls below a value.
    quantiles = np.quantile(sums, ranks, method="weibull")
    quantiles += 1e-5 * np.linspace(-1, 0, 101)  # or a tie would have several ranks
    stored = dict(zip(signals, (weights / spreads).tolist(), strict=True))
    return Familiarity(stored, longest, quantiles.round(7).tolist())


def unfitted_familiarity(outputs: Outputs) -> Familiarity | None:
    """With too few rows to rank by, a text is unfamiliar if the abstain label beats every class."""
    margins = (10 * (np.linspace(0, 1, 101) - UNFAMILIAR_UNDER)).round(2).tolist()
    return (
        Familiarity({"scope_margin": 1.0}, 1, margins)
        if "scope_margin" in outputs.signals
        else None
    )


def _usual_weights(multi_label: bool, on_a_base: bool, broad: float) -> dict[str, float]:
    """Of standardised signals, where no off-topic rows say better."""
    # A text that needs no label has no confident one, and is none the stranger for it.
    confidence = 0.0 if multi_label else 0.25 if on_a_base else 0.6
    near = {"similarity": 1 - broad, "confidence": confidence * (1 - broad)}
    return near | {"projection": broad, "scope_margin": 1.0}


def parsed_targets(given: Accuracies) -> list[tuple[str | None, float]]:
    """Each share, with any question that it names."""
    found: list[tuple[str | None, float]] = []
    items: Any = list(given.items()) if isinstance(given, Mapping) else given
    for item in items if isinstance(items, list | tuple) else [items] * (items is not None):
        name, share = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
        if isinstance(share, str):
            name, _, number = share.rpartition("=")
            share = number_in(number)
        if not (isinstance(share, Real) and not isinstance(share, bool) and 0 < float(share) < 1):
            expected = "a share between 0 and 1, such as 0.95, or QUESTION=0.95"
            raise wrong_argument("--target-accuracy", expected, item)
        found.append((name or None, float(share)))
    return found


def targets_for(given: Accuracies, questions: list[str], first: int = 0) -> list[float | None]:
    """A bare share is the `first` question's."""
    found: list[float | None] = [None] * len(questions)
    for name, share in parsed_targets(given):
        if fold(name or questions[first]) not in (folded := list(map(fold, questions))):
            raise AttnserveError(
                f"--target-accuracy names {quoted(name)}, which is not among the questions, "
                f"{listed(questions)}."
            )
        if found[index := folded.index(fold(name or questions[first]))] not in (None, share):
            raise AttnserveError(
                f"--target-accuracy gives {quoted(questions[index])} two targets. Give each "
                "question its own, as in QUESTION=0.9."
            )
        found[index] = share
    return found


def with_target(
    decision: Decision, judged: Predictions, target: float, design_effect: float = 1.0
) -> tuple[Decision, Predictions]:
    """The rule that answers the most, with an accuracy whose lower bound is the target or more.

    It ranks answers by their chance of being right, given their score, their familiarity and their
    label. Each row is ranked, and comes back judged, as if the rule had been fitted without it.
    `design_effect` is how many rows tell as much as one independent row would.
    """
    rows = judged.at(familiar := np.flatnonzero(judged.answered))
    answers, counts = np.unique(rows.answer, return_counts=True)
    answers = answers[np.argsort(-counts, kind="stable")[:_MAX_OFFSETS]]
    log_ranks = np.log(np.nan_to_num(rows.familiarity, nan=1.0))
    each = np.ones(len(answers))
    fit = fit_logistic(
        np.column_stack([log_odds(rows.sureness), log_ranks, rows.answer[:, None] == answers]),
        rows.answer_is_right,
        prior=np.r_[1, 0, 0 * each],
        penalty=np.r_[_PENALTY, _PENALTY, _OFFSET_PENALTY * each],
        minimum=np.r_[0.1, 0, -np.inf * each],
    )
    order, answered = np.argsort(-fit.left_out, kind="stable"), np.arange(1, len(familiar) + 1)
    ranked = np.append(fit.left_out[order], -np.inf)
    # Counts alone would stop wherever mistakes happen to be sparse. The fitted chances have no such
    # luck, but may have the wrong shape.
    hits = (rows.answer_is_right[order] + sigmoid(ranked[:-1])).cumsum() / 2
    bounds, _ = wilson_bounds(hits / design_effect, answered / design_effect, _Z)
    bounds[ranked[:-1] == ranked[1:]] = 0  # no threshold parts equals
    if not len(reached := np.flatnonzero(bounds >= target)):
        raise _out_of_reach(target, bounds, len(judged.truth))
    threshold = ranked[reached[-1] : reached[-1] + 2].mean()

    of_score, offsets = fit.weights[0], np.zeros(len(decision.question.labels) + 1)
    offsets[answers] = fit.weights[2:]
    abstain = judged.abstain.copy()
    abstain[familiar[fit.left_out < threshold]] = "unsure"
    return replace(
        decision,
        target_accuracy=float(target),
        min_score=float(sigmoid((threshold - fit.bias - offsets.max()) / of_score)),
        familiarity_weight=round(float(fit.weights[1] / of_score), 4),
        answer_offsets=((offsets - offsets.max()) / of_score).round(4).tolist(),
    ), replace(judged, abstain=abstain)


def _out_of_reach(target: float, bounds: Any, rows: int) -> AttnserveError:
    best = math.floor(100 * bounds.max(initial=0)) / 100
    answered = np.flatnonzero(bounds >= best).max(initial=-1) + 1
    half = math.floor(100 * bounds[rows // 2 :].max(initial=0)) / 100
    lower = f" With {half:g} it would answer half of them or more." * (0 < half < best)
    return AttnserveError(
        f"An accuracy of {100 * target:g}% is out of reach on these {rows:,} unseen rows, so no "
        f"model was written. The best within reach is {best:.0%}, by answering "
        f"{answered / rows:.0%} of them: give --target-accuracy {best:g}, or add rows.{lower}",
        "unreachable_target",
    )
