"""What an earlier format stored, in today's shape. Nothing else knows of versions.

Each step goes by what it finds and not by the version's number, since `calibrate` writes today's
card beside an older graph and vocabulary. An older graph needs no change: it is one of one head.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

Stored = dict[str, Any]

_OF_THE_HEAD = ("temperature", "shift", "label_columns", "calibration_digest", "teacher")
_WEIGHT_NAMES = {
    r"encoder\.inner\.": "encoder.",
    r"(?:encoder\.(?=query)|(?=sharpness|prototypes))": "heads.0.",
    r"head\.": "heads.0.output.",
}


def migrated_card(card: Stored) -> Stored:
    """Formats 1 to 3 have one question, which is spread over the card."""
    if "heads" in card:
        return card
    architecture, training = dict(card["architecture"]), dict(card["training"])
    decision, scores = dict(card.get("decision", {})), _scores(card["scores"])
    if column := training.pop("label_column", None):  # formats 1 and 2
        training.setdefault("label_columns", [column])
    for name in ("texts_digest", "calibration_digest"):
        if isinstance(training.get(name), str):  # formats 2 and 3
            training[name] = {"text": training[name]}
    if "confidence_weight" in (ranks := decision.get("familiarity") or {}):  # format 2
        weights = {"similarity": 1.0, "confidence": ranks["confidence_weight"]}
        decision["familiarity"] = {x: ranks[x] for x in ("longest", "quantiles")}
        decision["familiarity"]["weights"] = weights

    name = next(iter(training.get("label_columns", ())), "label")
    question = {"name": name, "labels": card["labels"], "kind": "single"}
    if architecture.pop("multi_label", False):
        question |= {"kind": "multi", "thresholds": decision.pop("label_thresholds", None)}
    head = {key: training.pop(key) for key in _OF_THE_HEAD if key in training}
    head |= {"question": question, "scores": scores, "decision": _target_of(scores) | decision}
    if scores["rows"] and question["kind"] == "single":
        head["usual"] = _usual_by(scores, card["labels"])
    head["learned_abstaining"] = architecture.pop("off_topic_head", False)
    head["linear_size"] = architecture.pop("linear_size", 0)
    return card | {"architecture": architecture, "training": training, "heads": [head]}


def _scores(scores: Stored) -> Stored:
    lacking: Stored = {"thresholds": [], "min_score": None, "abstentions": None}
    return lacking | scores if scores["rows"] else scores


def _usual_by(scores: Stored, labels: list[str]) -> Stored:
    """As far as the scores show it. A class's answers are its right ones over its precision."""
    known = (x for x in scores["classes"] if x["precision"] and x["label"] in labels)
    counts = {x["label"]: round(x["rows"] * x["recall"] / x["precision"]) for x in known}
    usual = {"rows": scores["rows"], "labels": counts}
    usual["by_trials"] = scores["method"] not in ("dev file", "calibration rows")
    if served := scores["abstentions"]:
        usual |= {"rows": served["rows"], "abstained": served["unfamiliar"] + served["unsure"]}
    return usual


def _target_of(scores: Stored) -> dict[str, float]:
    """Format 2 kept no target, but did keep the accuracy that its threshold had reached."""
    if not scores.get("min_score") or scores["abstentions"]:
        return {}
    reached = {row["threshold"]: row["accuracy"] for row in scores["thresholds"]}
    accuracy = reached.get(scores["min_score"])
    return {"target_accuracy": min(0.99, int(100 * accuracy + 1e-9) / 100)} if accuracy else {}


def migrated_vocabulary(vocabulary: Stored) -> Stored:
    """Of words, or of a base's subwords."""
    return {"npmi": vocabulary.get("bonds"), "prefix": "", "buckets": 0} | vocabulary


def migrated_weights(weights: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """A checkpoint's."""
    if "head.weight" not in weights:
        return weights
    weights = {"sharpness": np.zeros((), np.float32)} | weights
    for part in ("weight", "bias"):
        if (last := weights.pop(f"off_topic_head.{part}", None)) is not None:
            weights[f"head.{part}"] = np.concatenate([weights[f"head.{part}"], last])
    for old, new in _WEIGHT_NAMES.items():
        weights = {re.sub(f"^{old}", new, name): value for name, value in weights.items()}
    return weights
