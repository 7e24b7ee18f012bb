"""How far a base is pruned. That comes before tuning, so every run is faster, and judges it."""

from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.preprocessing import normalize

from attnserve._runtime.familiarity import Floats
from attnserve._system.reporter import Reporter
from attnserve._train.probing import probe_logits, squared_errors
from attnserve._train.split import Split
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.fine_tuning import Base
from attnserve.models._fit.pruning import Pruner, neurons_of
from attnserve.models._fit.rows import Indices, Role, Rows
from attnserve.models._hyperparameters import FEW_ON_A_BASE, OPENING
from attnserve.models._pretrained.embeddings import embeddings

_SHARES = (3 / 8, 1 / 2, 3 / 4)  # of the neurons, in the order that they are tried
_MIN_TEXTS = 50  # fewer say too little about the traffic
_TOKENS = 4000  # to prune on, and as many to try the result on. More gain little.
# Of a text's vectors before and after. On held-out rows these cost about half a point. With many
# rows a whole base learns more, and so there is more to lose.
_MIN_COSINE_WITH_FEW_ROWS, _MIN_COSINE = 0.85, 0.92
_MAX_ADDED_ERROR = 0.02  # beyond what chance explains


def pruned(base: Base, rows: Rows, split: Split, device: str, reporter: Reporter) -> Base | None:
    """The narrowest that passes on texts that it was not fitted to, if any does."""
    texts, whole = rows.where(Role.LABELLED, Role.UNLABELLED), neurons_of(base.embedding)
    if not whole or len(texts) < _MIN_TEXTS:
        reason = f"Pruning needs {_MIN_TEXTS} texts" if whole else "This kind cannot be pruned"
        reporter.info(f"{reason}, so the pretrained encoder stays whole.")
        return None
    reporter.progress("Pruning the encoder", 0, None)
    random = np.random.default_rng(0)
    held_out = split.folds[0] if split.folds else random.permutation(texts)[: len(texts) // 3]
    fitted, tried = (_sample(some, random) for some in (rows.apart_from(held_out), rows[held_out]))
    loader = SubwordLoader(fitted, base.inputs, device, OPENING)
    pruner = Pruner(base.embedding, map(loader.load, loader.in_order()), device)
    judged = partial(_vectors_and_errors, fitted, tried, device)
    vectors, errors = judged(base)
    has_few = len(rows.where(Role.LABELLED)) < FEW_ON_A_BASE
    needed = _MIN_COSINE_WITH_FEW_ROWS if has_few else _MIN_COSINE
    for share in _SHARES:
        reporter.progress("Pruning the encoder", 0, None)
        embedding = pruner.pruned(round(share * whole))
        source = replace(base.source, parameters=embedding.parameter_count, neurons_kept=share)
        own_vectors, own_errors = judged(narrower := Base(embedding, base.inputs, source))
        cosine = _centred_cosine(vectors, own_vectors)
        if cosine >= needed and not _is_worse(own_errors - errors):
            reporter.info(
                f"The pretrained encoder is pruned to {share:.0%} of its feed-forward neurons, "
                "which makes it faster. --whole-base keeps them all."
            )
            return narrower
    reporter.info("The pretrained encoder stays whole, since pruning would change it too much.")
    return None


def _sample(rows: Rows, random: np.random.Generator) -> Rows:
    """Labelled rows come first, for the probe."""
    order: Indices = random.permutation(len(rows))
    order = order[np.argsort(rows.role[order] == Role.UNLABELLED, kind="stable")]
    return rows[order[rows.lengths[order].clip(max=OPENING).cumsum() <= _TOKENS]]


def _vectors_and_errors(
    fitted: Rows, tried: Rows, device: str, base: Base
) -> tuple[Floats, Floats]:
    """The vectors of the `tried` rows, and a probe's errors on them."""
    vectors, theirs = (embeddings(base, some.read.tolist(), device) for some in (fitted, tried))
    return theirs, squared_errors(tried, probe_logits(fitted, vectors, theirs))


def _centred_cosine(before: Floats, after: Floats) -> float:
    """Some bases put all texts in a narrow cone, where any cosine is high."""
    before, after = (normalize(vectors - vectors.mean(0)) for vectors in (before, after))
    return float((before * after).sum(1).mean())


def _is_worse(added: Floats) -> bool:
    return bool(
        len(added) and added.mean() - 2 * added.std() / len(added) ** 0.5 > _MAX_ADDED_ERROR
    )
