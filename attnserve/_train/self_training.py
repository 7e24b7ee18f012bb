"""A base that also learns from texts without labels, unless held-out rows are against it."""

from collections.abc import Callable

import numpy as np

from attnserve._evaluate.calibration import fit_scores
from attnserve._train.fit import MakeTrainer, Outcome, without_lone
from attnserve._train.propagation import neighbours, pseudo_labelled
from attnserve._train.run import Run
from attnserve._train.split import Split
from attnserve._train.vectors import vectors_of
from attnserve.models._fit.rows import Rows
from attnserve.models._fit.trainer import Trainer
from attnserve.models._hyperparameters import POOL_TOKENS

_MIN_POOL = 50  # fewer texts would not be worth a second training


def with_or_without(
    pool: Rows, rows: Rows, split: Split, fit: Callable[..., Outcome], make: MakeTrainer, run: Run
) -> Outcome:
    """`fit` takes a `make` and a `folder`."""
    pool = pool[(rows + pool).duplicates[len(rows) :] >= len(rows)]
    if len(pool) < _MIN_POOL:
        run.reporter.info(f"Under {_MIN_POOL} new texts have no label, too few to learn from.")
        return fit(make=make, folder=run.folder)
    (folder := run.folder / "with-pool").mkdir(exist_ok=True)
    taught = fit(make=_teaching(pool, make, run), folder=folder)
    if not split.folds:
        run.reporter.info(f"It also learns from {len(pool):,} texts without labels.")
        return taught
    run.reporter.info("Training without the unlabelled texts too, to see whether they help.")
    plain = fit(make=make, folder=run.folder)
    before, after = (_brier_score(outcome, rows, split) for outcome in (plain, taught))
    run.reporter.info(
        f"The {len(pool):,} texts without labels {'help' if after < before else 'do not help'}: "
        f"the held-out rows' squared error is {after:.3f} with them, and {before:.3f} without."
    )
    return taught if after < before else plain


def _teaching(pool: Rows, make: MakeTrainer, run: Run) -> MakeTrainer:
    def vectors(some: Rows) -> np.typing.NDArray[np.float32]:
        assert run.base
        return vectors_of(some.read.tolist(), run.base, run.folder, run.device, run.reporter)

    pool = pool[np.random.default_rng(run.options.seed).permutation(len(pool))]
    graph = neighbours(of_pool := vectors(pool))

    def taught(learned: Rows, held_out: Rows) -> Trainer:
        # Anew in each run, or a held-out row's label would reach it through its neighbours.
        more = pseudo_labelled(learned, vectors(learned), pool, of_pool, graph)
        return make(learned + more[more.lengths.cumsum() <= POOL_TOKENS], held_out)

    return taught


def _brier_score(outcome: Outcome, rows: Rows, split: Split) -> float:
    """Of the calibrated scores. It is steadier than accuracy, and bounded unlike the log loss."""
    errors = []
    for own, found in zip(without_lone(rows), outcome.found, strict=True):
        held_out = own[split.held_out]
        if (known := held_out.known & ~held_out.off_topic).any():
            logits, targets = found["logits"][known], held_out[known].in_scope().targets.toarray()
            calibration, question = fit_scores(logits, targets, own.question)
            scores = np.exp(question.log_scores(calibration(logits)))
            errors.append(np.square(scores - targets).sum(1).mean())
    return float(np.mean(errors or [0]))
