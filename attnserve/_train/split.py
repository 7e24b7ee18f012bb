"""Which rows are held out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from attnserve._errors import AttnserveError, counted
from attnserve._system.reporter import Reporter
from attnserve._train.options import TrainingOptions
from attnserve.models._fit.rows import Indices, Mark, Role, Rows

_MIN_UNLABELLED_TO_HOLD_OUT = 200
_ENOUGH_TO_CALIBRATE = 30  # held-out rows. Familiarity needs 20 of them to be on topic.
# Lone rows are held out if their share is between these. Fewer are not worth the second training
# that it takes. More are no sample of traffic, but a list of the classes.
_LONE_SHARES = (0.005, 0.5)


class Split(NamedTuple):
    """Each fold is scored by a trial, which is a run that learns from the rows apart from it."""

    folds: list[Indices]
    refit: bool  # whether the model to keep is one more run, on every row; or else the one trial
    method: str

    @property
    def held_out(self) -> Indices:
        return np.concatenate([np.empty(0, np.int64), *self.folds])

    @property
    def runs(self) -> list[Indices]:
        """What each run holds out."""
        return self.folds + [self.held_out[:0]] * self.refit


class Budget(NamedTuple):
    """How much training the verdict is worth."""

    folds: int  # on few rows
    enough_scored: int  # rows
    # From here on, one held-out share costs the model less than a second training costs the user.
    large_data: int


FROM_SCRATCH = Budget(5, 1_000, 20_000)  # an accuracy to about two points
_ON_A_BASE = Budget(3, 250, 5_000)  # to about five, since each run takes far longer
_FOR_A_STUDENT = Budget(5, 0, 20_000)  # one fold, since it gives no verdict


def split(
    rows: Rows,
    options: TrainingOptions,
    measured: bool,
    reporter: Reporter,
    cross_validate: bool = True,
) -> Split:
    labelled = rows.where(Role.LABELLED)
    if len(dev := rows.where(Role.DEV)):
        if not (kept := len(rows.apart_from(dev).where(Role.LABELLED))):
            raise AttnserveError("Every training text is also in the --dev file. Give other rows.")
        if lost := len(labelled) - kept:
            reporter.warn(
                f"--dev has the text of {counted(lost, 'training row')}, or nearly. "
                "Those are left out of training."
            )
        return Split([dev], False, "dev file")
    if not measured:
        return Split([], True, "not measured")
    new = rows.where(Role.UNLABELLED)
    if len(new := new[rows.duplicates[new] == new]) >= _MIN_UNLABELLED_TO_HOLD_OUT:
        shuffled = np.random.default_rng(options.seed).permutation(new)
        return Split([np.sort(shuffled[: np.clip(len(new) // 20, 50, 1000)])], False, "new texts")

    budget = _ON_A_BASE if options.base else _FOR_A_STUDENT if options.teacher else FROM_SCRATCH
    if options.target_accuracy:  # which rests on the few mistakes among the surest rows
        budget = budget._replace(enough_scored=2 * FROM_SCRATCH.enough_scored)
    elif not cross_validate:
        budget = budget._replace(enough_scored=min(budget.enough_scored, _ENOUGH_TO_CALIBRATE))
    each = [own[labelled[own.known[labelled]]] for own in rows.by_question]
    lone = [own.lone[~own.off_topic].mean() for own in each]
    every_row = any(_LONE_SHARES[0] <= share <= _LONE_SHARES[1] for share in lone)
    every_row |= any(own.lists_all_classes for own in rows.answers)
    every_row &= not options.teacher
    # Only rows that answer a question, and were drawn at random, give its verdict.
    shares = [min(1, 2 * len(x) / len(labelled)) * (1 - x.marked(Mark.CHOSEN).mean()) for x in each]
    if fair := min(filter(None, shares), default=0):
        budget = budget._replace(enough_scored=round(budget.enough_scored / fair))
    folds = folds_to_score(rows[labelled], options.seed, budget, every_row)
    for own, share in zip(each, lone, strict=True):
        with reporter.about(own.question.name, each) as about:
            if folds and share > _LONE_SHARES[1]:
                about.warn(
                    f"{share:.0%} of the rows are the only text or group of their class, and "
                    "cannot be held out. So the measured accuracy covers only the other classes, "
                    "and is optimistic."
                )
    if not folds and not options.pretrained:
        raise AttnserveError(
            "No row can be held out to test the model: each class has only one text, with "
            "its near-duplicates, or one group. Add different examples of each class, give a --dev "
            "file, or start from a pretrained encoder with --base auto."
        )
    refit = not folds or every_row or len(labelled) < budget.large_data
    return Split(
        [labelled[fold] for fold in folds],
        refit,
        "cross-validation" if len(folds) > 1 else "held-out rows",
    )


def folds_to_score(
    rows: Rows, seed: int, budget: Budget = FROM_SCRATCH, every_row: bool = False
) -> list[Indices]:
    """One for large data, and else a few."""
    size, large = len(rows), len(rows) >= budget.large_data
    count = max(20, size // 5_000) if large else budget.folds if size < 5_000 else 10
    folds = stratified_folds(rows, count, seed, every_row)
    # One very large group makes a very large fold, which would leave too little to learn from.
    # With several labels, the first fold stays first unless it is that far off.
    tolerance = size / count / 2 if _strata(rows).ndim > 1 else 0
    folds.sort(key=lambda fold: max(tolerance, abs(len(fold) - size / count)))
    scored = np.cumsum(list(map(len, folds)))
    return folds[: 1 if large else np.searchsorted(scored, 0.95 * budget.enough_scored) + 1]


def _strata(rows: Rows) -> NDArray[Any]:
    """Each row's class [rows]; or if it has several, also of several questions, flags."""
    if len(rows.answers) == 1:
        return rows.truth
    return np.hstack([(own.values >= 0.5).toarray() for own in rows.answers])


def stratified_folds(rows: Rows, count: int, seed: int, every_row: bool = False) -> list[Indices]:
    """A group stays together, and every class is spread as evenly as that allows.

    Unless `every_row` is wanted, a class's only group is in no fold. scikit-learn's splitters
    would hold it out, refuse classes smaller than `count`, and take only one label a row.
    """
    groups, truth = rows.group, _strata(rows)
    order = np.argsort(groups, kind="stable")
    members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    members = [members[index] for index in np.random.default_rng(seed).permutation(len(members))]

    def classes_of(group: Indices) -> Indices:
        return truth[group].nonzero()[1] if truth.ndim > 1 else truth[group]

    class_sizes = np.bincount(classes_of(order), minlength=1)
    held = np.zeros((len(class_sizes), count))
    if truth.ndim > 1:
        # The rarest labels choose first (Sechidis et al., 2011), and each puts its first row in
        # the first fold, which may be the only one that is scored.
        members.sort(key=lambda group: class_sizes[classes_of(group)].min(initial=len(rows)))
        held[:, 0] = -0.5
    sizes, folds = np.zeros(count), np.full(len(rows), -1)
    for group in sorted(members, key=len, reverse=True):
        classes, counts = np.unique(classes_of(group), return_counts=True)
        if not every_row and (counts == class_sizes[classes]).any():
            continue  # holding it out would leave a class with nothing to learn from
        crowding = (counts / class_sizes[classes] ** truth.ndim) @ held[classes]
        folds[group] = fold = np.lexsort((sizes, crowding))[0]
        held[classes, fold] += counts
        sizes[fold] += len(group)
    return [np.flatnonzero(folds == fold) for fold in np.flatnonzero(sizes)]
