"""A base that also learns from texts without labels, unless held-out rows are against it.

Their labels come from a probe, and a base that is tuned on them ends about as good as that probe.
So the pool is used only if the probe beats the folds that were tuned without it, which are cheap.
"""

from collections.abc import Callable

import numpy as np

from attnserve._runtime.familiarity import Floats
from attnserve._train.fit import Outcome
from attnserve._train.probing import probe_logits, squared_errors
from attnserve._train.propagation import neighbours, pseudo_labelled
from attnserve._train.run import Run
from attnserve._train.split import Split
from attnserve._train.vectors import vectors_of
from attnserve.models._fit.rows import Rows
from attnserve.models._hyperparameters import POOL_TOKENS

_MIN_POOL = 50  # fewer texts would not be worth a second training


def self_trained(
    pool: Rows, rows: Rows, split: Split, fit: Callable[..., Outcome], run: Run
) -> Outcome:
    """With the `pool` of unlabelled texts if that helps, and else without it.

    `fit` takes each run's rows, and those that it may be given `later`.
    """
    plain = list(map(rows.apart_from, split.runs))
    pool = pool[(rows + pool).duplicates[len(rows) :] >= len(rows)]
    if len(pool) < _MIN_POOL:
        run.reporter.info(f"Under {_MIN_POOL} new texts have no label, too few to learn from.")
        return fit(plain)
    pool = pool[np.random.default_rng(run.options.seed).permutation(len(pool))]
    vectors = _embedded(rows + pool, run)
    graph, taught = neighbours(of_pool := vectors(pool)), list[Rows]()
    for own in plain:
        run.reporter.progress("Labelling the texts without labels", len(taught), len(plain))
        # Anew for each run, or a held-out row's label would reach it through its neighbours.
        more = pseudo_labelled(own, vectors(own), pool, of_pool, graph)
        taught.append(own + more[more.lengths.cumsum() <= POOL_TOKENS])
    if not split.folds:
        run.reporter.info(f"The model also learns from {len(pool):,} texts without labels.")
        return fit(taught)

    def error(logits: list[Floats]) -> float:
        errors = squared_errors(rows.without_lone()[split.held_out], logits)
        return float(errors.sum() / max(1, len(errors)))

    trials = zip(taught, split.folds, strict=False)
    probed = [probe_logits(own, vectors(own), vectors(rows[fold])) for own, fold in trials]
    after = error(list(map(np.concatenate, zip(*probed, strict=True))))
    without = fit(plain, later=taught)
    before = error([found["logits"] for found in without.found])
    run.reporter.info(
        f"The {len(pool):,} texts without labels {'help' if after < before else 'do not help'}: "
        f"the held-out squared error is about {after:.3f} with them, and {before:.3f} without."
    )
    return fit(taught) if after < before else without


def _embedded(rows: Rows, run: Run) -> Callable[[Rows], Floats]:
    """What gives the vectors of any of these rows."""
    assert run.base
    texts = rows.read.tolist()
    found = vectors_of(texts, run.base, run.folder, run.device, run.reporter, run.kept_vectors)
    by_text = dict(zip(texts, found, strict=True))
    return lambda some: np.stack([by_text[text] for text in some.read])
