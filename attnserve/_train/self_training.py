"""A base that also learns from texts without labels, unless held-out rows are against it."""

import numpy as np

from attnserve._runtime.familiarity import Floats
from attnserve._train.probing import probe_logits, squared_errors
from attnserve._train.propagation import neighbours, pseudo_labelled
from attnserve._train.run import Run
from attnserve._train.split import Split
from attnserve._train.vectors import vectors_of
from attnserve.models._fit.rows import Rows
from attnserve.models._hyperparameters import POOL_TOKENS

_MIN_POOL = 50  # fewer texts are not worth the time


def taught_by(pool: Rows, rows: Rows, split: Split, run: Run) -> list[Rows]:
    """What each of the split's runs learns from: its own rows, and perhaps some of the pool."""
    plain = list(map(rows.apart_from, split.runs))
    pool = pool[(rows + pool).duplicates[len(rows) :] >= len(rows)]
    if len(pool) < _MIN_POOL:
        run.reporter.info(f"Under {_MIN_POOL} new texts have no label, too few to learn from.")
        return plain
    assert run.base
    pool = pool[np.random.default_rng(run.options.seed).permutation(len(pool))]
    texts = (rows + pool).read.tolist()
    found = vectors_of(texts, run.base, run.folder, run.device, run.reporter, run.kept_vectors)
    by_text, of_pool = dict(zip(texts, found, strict=True)), found[len(rows) :]
    graph, taught = neighbours(of_pool), list[Rows]()

    def vectors(some: Rows) -> Floats:
        return np.stack([by_text[text] for text in some.read])

    def error(each_run: list[Rows]) -> float:
        trials = zip(each_run, split.folds, strict=False)
        logits = [probe_logits(own, vectors(own), vectors(rows[fold])) for own, fold in trials]
        joined = list(map(np.concatenate, zip(*logits, strict=True)))
        errors = squared_errors(rows.without_lone()[split.held_out], joined)
        return float(errors.sum() / max(1, len(errors)))

    for own in plain:
        run.reporter.progress("Labelling the texts without labels", len(taught), len(plain))
        # Anew for each run, or a held-out row's label would reach it through its neighbours.
        more = pseudo_labelled(own, vectors(own), pool, of_pool, graph)
        taught.append(own + more[more.lengths.cumsum() <= POOL_TOKENS])
    if not split.folds:
        run.reporter.info(f"It also learns from {len(pool):,} texts without labels.")
        return taught
    before, after = error(plain), error(taught)
    run.reporter.info(
        f"The {len(pool):,} texts without labels {'help' if after < before else 'do not help'}: "
        f"a quick model's squared error on the held-out rows is {after:.3f} with them, and "
        f"{before:.3f} without."
    )
    return taught if after < before else plain
