"""The slow part of opening an inbox: its texts' embeddings, and a given model's opinion of them."""

from dataclasses import replace

import numpy as np

from attnserve._classify.job import results_for
from attnserve._classify.options import Options
from attnserve._data.classes import class_names
from attnserve._inbox.inbox import Inbox
from attnserve._inbox.options import InboxOptions
from attnserve._runtime.familiarity import ODD_UP_TO
from attnserve._runtime.predictor import Floats, Predictor
from attnserve._runtime.questions import Flags
from attnserve._system.reporter import Reporter
from attnserve._train.vectors import VECTORS_FOLDER, vectors_of
from attnserve.models._fit.device import choose_device, run_isolated

_CHUNK = 256


def embedded(inbox: Inbox, options: InboxOptions, reporter: Reporter) -> Inbox:
    from attnserve.models._pretrained.base import load_base  # late: it takes seconds

    classes, count = inbox.classes, len(inbox.texts)
    described = [*class_names(list(classes)).items(), *(x for x in classes.items() if x[1])]
    device = choose_device(options.device, reporter)

    def embed() -> Floats:
        base, texts = load_base(options.base, inbox.read, reporter), [x for _, x in described]
        folder = inbox.sheet.path.with_name(VECTORS_FOLDER)
        return vectors_of([*inbox.read, *texts], base, folder, device, reporter)

    vectors = run_isolated(device, embed, reporter.cancel)
    if inbox.model:
        scores, unfamiliar = _opinion(*inbox.model, inbox.texts, reporter)
        inbox = replace(inbox, model_scores=scores, unfamiliar=unfamiliar)
    names = [name for name, _ in described]
    return replace(
        inbox, vectors=vectors[:count], described=names, described_vectors=vectors[count:]
    )


def _opinion(
    predictor: Predictor, head: int, texts: list[str], reporter: Reporter
) -> tuple[dict[str, Floats], Flags]:
    own = predictor.card.heads[head]
    if not own.decision.familiarity:
        reporter.warn(f"{predictor.name} has no familiarity, so no texts are grouped as new.")
    logits, unfamiliar = [], list[bool]()
    for start in range(0, len(texts), _CHUNK):
        reporter.progress("Asking the model", start, len(texts))
        found = results_for(predictor, texts[start : start + _CHUNK], Options(explain=False))
        logits.append(found.outputs[head].logits)
        ranks = found.answers[head].familiarity
        unfamiliar += [False] * len(found) if ranks is None else (ranks <= ODD_UP_TO).tolist()
    scores = np.exp(own.question.log_scores(np.concatenate(logits)))
    return dict(zip(own.labels, scores.T, strict=True)), np.array(unfamiliar)
