"""What is asked of a trial's network beside its fold's plain outputs, while it is still there."""

from typing import Any

import numpy as np

from attnserve._evaluate.calibration import Calibration
from attnserve._runtime.decision import Outputs
from attnserve._runtime.familiarity import SIGNAL_OUTPUTS, Floats
from attnserve._runtime.reading import Evidence, evidence_of
from attnserve._text.tokenizer import thread_in
from attnserve._train.readings import as_served
from attnserve._train.scoring import fitted_scores
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._fit.trainer import Fitted, Found, at_share
from attnserve.models._hyperparameters import MAX_TOKENS


def examine(
    rows: Rows, masked: list[Rows | None], on_a_base: bool, trial: Fitted, fold: Indices
) -> Found:
    """The outputs for the fold's texts without their own labels, and as a server reads them.

    `masked` has the same rows with other texts, for each question. Where a server reads a row as
    training did, its "served_lengths" is 0.
    """
    held_out, lengths, in_doubt = rows[fold], np.zeros(len(fold)), np.zeros(len(fold), bool)
    found: Found = [{"served_lengths": lengths, "in_doubt": in_doubt} for _ in masked]
    for index, (own, texts) in enumerate(zip(found, masked, strict=True)):
        plain = {name: x for name, x in trial.outputs[index].items() if name != "history"}
        own |= {f"served_{name}": np.zeros_like(values) for name, values in plain.items()}
        own |= {"masked_logits": trial.score(texts[fold])[index]["logits"]} if texts else {}
    threads = {
        row: x for row, text in enumerate(held_out.text) if (x := thread_in(text)) and x.quoted
    }
    if not threads:
        return found

    def score(texts: list[str]) -> tuple[Found, Indices]:
        some = Rows.empty().added(Role.DEV, texts, max_tokens=MAX_TOKENS)
        return trial.score(some), some.lengths

    first, typical = held_out.by_question[0], int(np.median(rows.having(Role.LABELLED).lengths))
    middle = trial.outputs[0]["logits"].shape[1] // 2  # since the share is not chosen yet
    usual = outputs_in(at_share(trial.outputs[0], middle), held_out.lengths).at(first.known)
    calibration, decision = fitted_scores(first[first.known], usual, on_a_base)

    def evidence_for(texts: list[str]) -> list[Evidence]:
        (own, *_), sizes = score(texts)
        return evidence_of(decision, typical, outputs_in(at_share(own, middle), sizes, calibration))

    choices = as_served(threads, evidence_for)
    in_doubt[list(choices)] = [choice.in_doubt for choice in choices.values()]
    read = {row: threads[row].read(choice.reading) for row, choice in choices.items()}
    if other := [row for row, text in read.items() if text != held_out.read[row]]:
        served, lengths[other] = score([read[row] for row in other])
        for own, outputs in zip(found, served, strict=True):
            for name, values in outputs.items():
                own[f"served_{name}"][other] = values
    return found


def outputs_in(
    found: dict[str, Floats], lengths: Any, calibration: Calibration | None = None, prefix: str = ""
) -> Outputs:
    """Of one head."""
    logits = (calibration or Calibration())(found[f"{prefix}logits"])
    return Outputs.of(logits, {x: found[prefix + x] for x in SIGNAL_OUTPUTS if x in found}, lengths)


def as_they_are_served(
    found: dict[str, Floats], lengths: Indices, calibration: Calibration
) -> Outputs:
    usual = outputs_in(found, lengths, calibration)
    other = outputs_in(found, found["served_lengths"], calibration, "served_")
    rows = np.arange(len(lengths)) + len(lengths) * (other.lengths > 0)
    return Outputs.joined([usual, other]).at(rows)._replace(in_doubt=found["in_doubt"] > 0)
