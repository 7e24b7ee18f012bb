"""`teach --dev`: whether the new model is worse than the old one, and its calibration."""

from collections.abc import Iterable

from attnserve._data.dataset import Dataset
from attnserve._data.examples import Data, Examples
from attnserve._data.options import DataOptions
from attnserve._errors import AttnserveError, counted, listed
from attnserve._evaluate import metrics
from attnserve._evaluate.calibrate import calibrated
from attnserve._evaluate.compare import differences_between
from attnserve._evaluate.comparison import Difference
from attnserve._evaluate.judged_rows import FEWEST_ROWS, random_rows, read_for
from attnserve._evaluate.overlap import has_learned, words_of
from attnserve._evaluate.predictions import predictions_for
from attnserve._runtime.card import Card
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.verdict import Abstentions, Scores
from attnserve._system.reporter import Reporter

_MOST_SHARED = 0.02  # of the dev rows, which may be taught ones too. Any traffic repeats a few.


def judged_and_calibrated(
    old: Predictor,
    new: Predictor,
    taught: Iterable[str],
    dev: Data,
    targets: list[float | None],
    options: DataOptions,
    reporter: Reporter,
) -> tuple[Card, dict[int, tuple[Abstentions, Abstentions]]]:
    """The new model's card, and for each head that the rows judge, what both did with them.

    That is before the new one is calibrated, which would flatter it.
    """
    cards, keys = [old.card, new.card], set(map(words_of, taught))
    dataset, judged, absent = read_for(cards, dev, options, reporter, check=False)
    pairs = zip(old.card.heads, new.card.heads, strict=True)
    if unjudged := [
        x.name
        for was, x in pairs
        if was.lessons != x.lessons and not x.verdict and x.name in absent
    ]:
        raise AttnserveError(
            f"The --dev rows have no labels for {listed(unjudged)}, so the change to that cannot "
            "be measured. Add those labels, or leave out --dev."
        )
    usable = []
    for examples in dataset.by_question:
        with reporter.about(examples.question.name, new.card.heads) as about:
            usable.append(_unseen(random_rows(examples, about), keys, old.card, about))
    dataset, before = Dataset(usable), {}
    sides = (
        predictions_for(x, dataset, own, reporter)
        for x, own in zip((old, new), judged, strict=True)
    )
    for own, was, now in zip(judged[1], *sides, strict=True):
        heads = [card.heads[own.head] for card in cards]
        with reporter.about(heads[1].name, new.card.heads):
            found = differences_between(was.beside(now), now.beside(was), cards, heads)
            _check_not_worse(list(found), len(was.truth))
        before[own.head] = metrics.abstentions(was, heads[0].decision)
    card, uncalibrated = calibrated(new, dataset, judged[1], targets, reporter)
    return card, {index: (before[index], uncalibrated[index]) for index in before}


def _unseen(examples: Examples, taught: set[str], old: Card, reporter: Reporter) -> Examples:
    kept = [row for row, text in enumerate(examples.texts) if words_of(text) not in taught]
    shared = len(examples.texts) - len(kept)
    if shared > _MOST_SHARED * len(examples.texts) or has_learned(old, examples.texts):
        raise AttnserveError(
            "Some of the --dev rows are among those that the model was trained on or is being "
            "taught, so it would look better than it is. Give rows that it has not seen, drawn at "
            "random from the traffic."
        )
    if shared:
        reporter.warn(f"Left out of --dev, since they are also taught: {counted(shared, 'row')}.")
    if len(kept) < FEWEST_ROWS:
        raise AttnserveError(
            f"--dev has {counted(len(kept), 'row')}, which is too few to judge by. Give at least "
            f"{FEWEST_ROWS} different texts, and better several hundred."
        )
    return examples.at(kept)


def _check_not_worse(differences: list[Difference], rows: int) -> None:
    """A new class brings more right answers and more wrong ones, so those two count together."""
    *figures, rightly, wrongly = differences
    worse = [x for x in figures if x.direction < 0 and x.figure != "macro_f1"]
    if rightly.difference < wrongly.difference:
        worse += [x for x in (rightly, wrongly) if x.direction < 0]
    if worse:
        moves = (
            f"{x.figure.replace('_', ' ')} {'rises' if x.difference > 0 else 'falls'} by "
            f"{Scores.shown(x.figure, abs(x.difference)).replace('%', ' points')}"
            for x in worse
        )
        raise AttnserveError(
            f"The new model is worse on the {rows:,} --dev rows, beyond chance: "
            f"{', '.join(moves)}. Nothing was written. Check the labels that it was taught, or "
            "train anew.",
            "worse_model",
        )
