"""One lesson: every head's plan carried out on a model file, and an account of it."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from attnserve._data.examples import Examples, names_in
from attnserve._errors import AttnserveError, counted, listed, quoted
from attnserve._evaluate.overlap import lesson_digests, words_of
from attnserve._evaluate.predictions import outputs_for
from attnserve._runtime.card import Head, Lesson
from attnserve._runtime.decision import Answers, Outputs
from attnserve._runtime.head_weights import HeadWeights, head_weights, with_head_weights
from attnserve._runtime.model_file import CHECKSUM_SIZE, SUMMARIES_KEY, card_metadata, with_metadata
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.questions import Flags, Labels
from attnserve._system.reporter import Reporter
from attnserve._teach import small_models
from attnserve._teach.account import TOO_COSTLY, TWO_LABELS, UNKNOWN_WORDS, Taught, with_rows
from attnserve._teach.classes import without_figures
from attnserve._teach.learning import Learner
from attnserve._teach.plan import FEWEST_TO_BE_MEANT, Plan, perhaps_meant
from attnserve._teach.summary import stored, summaries_in
from attnserve._teach.vectors import Rows, embedded, outputs_after
from attnserve._text.sentences import varied_texts
from attnserve._text.tokenizer import thread_in

_SURE = 0.9
_DIGESTS_KEPT = 100  # of the latest lessons


class Tutor:
    """Call `taught`, and then `accounts` with the model that it gave."""

    def __init__(self, old: Predictor, plans: list[Plan], reporter: Reporter) -> None:
        self._old, self._plans, self._reporter = old, plans, reporter
        self._summaries = summaries_in(old)
        if not self._summaries and any(plan.needs_fitting for plan in plans):
            raise AttnserveError(
                f"{old.name} was trained by an older version, and lacks the summary of its "
                "training rows that `teach` needs. Its classes can still be renamed. For anything "
                "else, run `attnserve train` once more, and teach that model.",
                "not_teachable",
            )
        given = (text for plan in plans for text in plan.examples.texts)
        self._given = list(dict.fromkeys(given))
        texts = dict.fromkeys([*self._given, *(x for plan in plans for x, _ in plan.descriptions)])
        self._places = {text: place for place, text in enumerate(texts)}
        # With no rows, one text still gives the arrays their shapes.
        self._seen = embedded(old, [*texts] or ["a"], reporter) if self._summaries else []
        self._unrelated = cache(lambda: embedded(old, varied_texts(), Reporter()))
        self._reasons: dict[int, NDArray[np.object_]] = {}  # why a row is not learned, if known
        self._changed = [0.0] * len(plans)

    def taught(self) -> bytes:
        """The new model's file."""
        card, content, weights = self._old.card, self._old.content, dict[int, HeadWeights]()
        heads, refitted = list(card.heads), set[int | None]()
        for index, parent in card.order:
            plan = self._plans[index]
            head = plan.changes.applied_to(heads[index])
            if plan.needs_fitting:
                with self._reporter.about(head.name, heads) as about:
                    head, weights[index] = self._fitted(index, head_weights(content, index), about)
            if plan.needs_fitting or parent in refitted:
                head = without_figures(head)
                refitted.add(index)
            heads[index] = _with_lesson(head, plan, content[-CHECKSUM_SIZE:].decode())
        metadata = card_metadata(replace(card, heads=heads))
        if weights:
            content = with_head_weights(content, weights)
            metadata[SUMMARIES_KEY] = stored(self._summaries)
        return with_metadata(content, metadata)

    def _fitted(
        self, index: int, weights: HeadWeights, reporter: Reporter
    ) -> tuple[Head, HeadWeights]:
        card, (changes, examples, *_) = self._old.card, self._plans[index]
        reporter.progress("Fitting", 0, None)
        rows = self._rows_of(index)
        self._reasons[index] = reasons = np.full(len(rows.truth), "", object)
        if not card.base:
            small_models.check_words(self._old, examples, changes.new_labels)
            reasons[small_models.lacks_their_words(rows)] = UNKNOWN_WORDS
        self._check_scarce_classes(index, rows, reporter)
        reasons[np.flatnonzero(_contradicted(examples))] = TWO_LABELS
        used = np.asarray(reasons == "")
        if empty := [*compress(changes.question.labels, changes.added & ~rows.truth[used].any(0))]:
            raise AttnserveError(f"No row of {listed(empty)} can be learned. {reasons[~used][0]}")
        learner = Learner(card, index, weights, self._summaries[index], changes)
        learned = learner.learn(rows.at(used), lambda: self._unrelated()[index])
        if not card.base:
            small_models.check_cost(changes.new_labels, learned.lost_to_new_classes)
        reasons[np.flatnonzero(used)[learned.too_costly]] = TOO_COSTLY
        if {UNKNOWN_WORDS, TOO_COSTLY} & {*reasons[: len(examples.texts)]} and not card.base:
            reporter.warn(
                "Some rows could not be learned, since a model trained from scratch can be taught "
                f"only a little. {small_models.TRAIN_ANEW}"
            )
        self._summaries[index], self._changed[index] = learned.summary, learned.changed
        return learned.head, learned.weights

    def _check_scarce_classes(self, index: int, rows: Rows, reporter: Reporter) -> None:
        """One row with another word for an old class would take all of that class's texts."""
        changes, examples, _, named = self._plans[index]
        counts, old = examples.counts, self._old.card.heads[index].decision(rows.seen.outputs)
        scarce = [label for label in changes.new_labels if counts[label] < FEWEST_TO_BE_MEANT]
        for label in (label for label in scarce if label not in named and not examples.multi_label):
            own = old.at(np.flatnonzero([x == label for x in examples.labels]))
            near = changes.names[old.question.labels[own.answer[0]]]
            if near and (own.sureness > _SURE).all() and not own.abstain.any():
                count = counted(counts[label], "row")
                reason = f"has only {count}, where the model is sure of {quoted(near)}"
                raise perhaps_meant(label, near, reason)
        if scarce:
            reporter.warn(
                f"With under {FEWEST_TO_BE_MEANT} rows of {listed(scarce)}, expect the model to "
                "miss half of such texts, or more. Five rows of a class are a good start."
            )

    def _rows_of(self, index: int) -> Rows:
        """The given ones, and then the descriptions."""
        changes, examples, descriptions, _ = self._plans[index]
        texts = [*examples.texts, *(text for text, _ in descriptions)]
        labels = [*examples.labels, *(label for _, label in descriptions)]
        places = {label: place for place, label in enumerate(changes.question.labels)}
        truth = np.zeros((len(texts), len(places) + 1), bool)  # the last is for the abstain label
        for flags, label in zip(truth, labels, strict=True):
            flags[[places.get(name, -1) for name in names_in(label)]] = True
        seen = self._seen[index].at(self._among_all(texts))
        by_model = np.isin(range(len(texts)), list(examples.model_labelled))
        return Rows(seen, truth[:, :-1], truth[:, -1], by_model)

    def _among_all(self, texts: list[str]) -> Labels:
        return np.array([self._places[text] for text in texts], np.int64)

    def accounts(self, new: Predictor) -> dict[int, Taught]:
        """For each head that was changed."""
        before = after = list[Answers]()
        if self._given:
            before = self._old.card.answers([seen.outputs for seen in self._seen])
            after = new.card.answers(self._outputs_of(new))
        found = {}
        for index, (changes, examples, *_) in enumerate(self._plans):
            if new.card.heads[index].lessons == self._old.card.heads[index].lessons:
                continue
            merged = [*compress(changes.question.labels, changes.merged)]
            own = Taught(
                changes.new_labels, changes.renamed, merged, changes.removed, self._changed[index]
            )
            if len(texts := self._among_all(examples.texts)):
                rows = self._rows_of(index).at(np.arange(len(texts)))
                sides = before[index].at(texts), after[index].at(texts)
                own = with_rows(own, self._plans[index], rows, *sides, self._reasons[index])
            found[index] = own
        return found

    def _outputs_of(self, new: Predictor) -> list[Outputs]:
        """Vectors do not show each label's own attention, or what a new model reads of a thread."""
        several = any(head.question.multi_label for head in new.card.heads)
        if several or any(map(thread_in, self._given)):
            return outputs_for(new, self._given, self._reporter)
        return [outputs_after(seen, new, index) for index, seen in enumerate(self._seen)]


def _contradicted(examples: Examples) -> Flags:
    """The rows whose text another row labels otherwise. None of them is learned."""
    labels = defaultdict(set)
    for key, label in zip(
        keys := list(map(words_of, examples.texts)), examples.labels, strict=True
    ):
        labels[key].add(label)
    return np.array([len(labels[key]) > 1 for key in keys], bool)


def _with_lesson(head: Head, plan: Plan, secret: str) -> Head:
    changes, texts = plan.changes, plan.examples.texts
    digests = lesson_digests(texts, secret) if texts else None
    lesson = Lesson(len(texts), changes.new_labels, changes.renamed, changes.removed, digests)
    if lesson == Lesson(0):
        return head
    lessons = [*head.lessons, lesson]
    forgotten = [replace(x, texts_digest=None) for x in lessons[:-_DIGESTS_KEPT]]
    return replace(head, lessons=[*forgotten, *lessons[-_DIGESTS_KEPT:]])
