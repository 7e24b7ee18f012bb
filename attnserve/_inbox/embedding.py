"""The slow part of opening an inbox: its texts' embeddings, and a given model's opinion of them."""

from dataclasses import replace

import numpy as np

from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._data.classes import class_names
from attnserve._inbox.inbox import Hints, Inbox
from attnserve._inbox.options import InboxOptions
from attnserve._runtime.card import Head
from attnserve._runtime.familiarity import ODD_UP_TO
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import Flags
from attnserve._system.reporter import Reporter
from attnserve._train.vectors import VECTORS_FOLDER, vectors_of
from attnserve.models._fit.device import choose_device, run_isolated

_CHUNK = 256


def embedded(inbox: Inbox, options: InboxOptions, reporter: Reporter) -> Inbox:
    from attnserve.models._pretrained.base import load_base  # late: it takes seconds

    described = [_described(question.classes.descriptions) for question in inbox.questions]
    device = choose_device(options.device, reporter)

    def embed() -> Floats:
        base = load_base(options.base, inbox.read, reporter)
        texts = [*inbox.read, *(text for own in described for _, text in own)]
        return vectors_of(texts, base, inbox.sheet.path.with_name(VECTORS_FOLDER), device, reporter)

    ends = np.cumsum([len(inbox.texts), *map(len, described[:-1])])
    vectors, *of_classes = np.split(run_isolated(device, embed, reporter.cancel), ends)
    scores, unfamiliar = [dict[str, Floats]() for _ in described], inbox.unfamiliar
    if inbox.predictor:
        scores, unfamiliar = _opinions(inbox, inbox.predictor, reporter)
    names = ([name for name, _ in own] for own in described)
    hints = list(map(Hints, names, of_classes, scores))
    return replace(inbox, vectors=vectors, hints=hints, unfamiliar=unfamiliar)


def _described(classes: dict[str, str]) -> list[tuple[str, str]]:
    """Each name and each description as a text, with its class."""
    return [*class_names(list(classes)).items(), *(x for x in classes.items() if x[1])]


def _opinions(
    inbox: Inbox, predictor: Predictor, reporter: Reporter
) -> tuple[list[dict[str, Floats]], Flags]:
    """Each question's scores by class, and the texts that are unfamiliar to the first it knows."""
    heads = [question.head for question in inbox.questions]
    places = {head.name: predictor.card.index_of(head.name) for head in heads if head}
    first = next(iter(places.values()))
    if not predictor.card.heads[first].decision.familiarity:
        reporter.warn(f"{predictor.name} has no familiarity, so no texts are grouped as new.")
    logits, unfamiliar = {name: list[Floats]() for name in places}, list[bool]()
    for start in range(0, len(inbox.texts), _CHUNK):
        reporter.progress("Asking the model", start, len(inbox.texts))
        found = results_for(predictor, inbox.texts[start : start + _CHUNK], Options(explain=False))
        for name, place in places.items():
            logits[name].append(found.outputs[place].logits)
        ranks = found.answers[first].familiarity
        unfamiliar += [False] * len(found) if ranks is None else (ranks <= ODD_UP_TO).tolist()

    def scores_of(head: Head) -> dict[str, Floats]:
        scores = np.exp(head.question.log_scores(np.concatenate(logits[head.name])))
        return dict(zip(head.labels, scores.T, strict=True))

    return [scores_of(head) if head else {} for head in heads], np.array(unfamiliar)
