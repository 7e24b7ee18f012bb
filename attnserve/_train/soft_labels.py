"""The rows that a student gets from its teacher: unlabelled texts and spans, with probabilities."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from attnserve._evaluate.calibration import fit_temperature
from attnserve._runtime.familiarity import Floats
from attnserve._runtime.questions import Labels, best_labels
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import is_blank, key_of, plain_text, tokenize, without_tags
from attnserve._train.teacher import Teacher, sample
from attnserve._train.workspace import cached
from attnserve.models._fit.rows import Indices, Mark, Role, Rows, Targets

_MAX_SPAN_TOKENS = 12
_CLAUSE_ENDS = frozenset(".,;:!?()。、…")
# Labelling them is most of a teacher's work.
_SPANS_A_TEXT, _MIN_SPANS, _MAX_SPANS = 3, 4_000, 30_000
# Only a text's likeliest classes are kept, so that memory does not grow with their number.
_LIKELIEST = 16
_CHUNK_TEXTS = 1024
_PARTS = ("classes", "logits", "off_topic")
_BALANCING_STEPS = 30


def with_spans(rows: Rows, seed: int) -> Rows:
    """They teach what a word or a phrase means alone. A longer text gives more of them."""
    random, whole = np.random.default_rng(seed), rows.having(Role.LABELLED, Role.UNLABELLED)
    whole = whole[~whole.by_question[0].off_topic]
    wanted = int(np.clip(_SPANS_A_TEXT * len(whole), _MIN_SPANS, _MAX_SPANS))
    draws = random.choice(len(whole), wanted, p=whole.lengths / whole.lengths.sum())
    sources: dict[str, int] = {}
    for source, count in sorted(Counter(draws.tolist()).items()):
        for span in _spans_of(whole.read[source], count, random):
            if not is_blank(span):
                sources.setdefault(span, source)
    return rows.added(Role.SPAN, list(sources), group=whole.group[list(sources.values())])


def _spans_of(text: str, count: int, random: np.random.Generator) -> Iterator[str]:
    """Half are whole clauses, where the text has short ones. The others start anywhere."""
    words, places = tokenize(text := without_tags(text))
    ends = [place + 1 for place, word in enumerate(words) if key_of(word) in _CLAUSE_ENDS]
    clauses = [
        (start, end - int(random.random() < 0.5))  # people often leave the full stop out
        for start, end in pairwise([0, *ends])
        if 3 <= end - start <= _MAX_SPAN_TOKENS
    ]
    chosen = [clauses[index] for index in random.permutation(len(clauses))[: count // 2]]
    for size in random.integers(1, min(_MAX_SPAN_TOKENS, len(words)) + 1, count - len(chosen)):
        start = int(random.integers(len(words) - size + 1))
        chosen.append((start, start + size))
    return (plain_text(text[places[start, 0] : places[end - 1, 1]]) for start, end in chosen)


def with_soft_labels(rows: Rows, teacher: Teacher, folder: Path, reporter: Reporter) -> Rows:
    taught, spans = rows.where(Role.UNLABELLED, Role.SPAN), len(rows.where(Role.SPAN))
    reporter.info(f"The teacher labels {len(taught) - spans:,} texts and {spans:,} spans.")
    temperatures = []
    for index, (question, _) in enumerate(rows.heads):
        with reporter.about(question.name, rows.answers) as about:
            labelled = rows.about(index).having(Role.LABELLED).in_scope()
            temperatures.append(_teacher_temperature(teacher, index, labelled, about))
    kept = max(_LIKELIEST, *(own.values.count_nonzero(1).max() for own in rows.answers))

    def likeliest(chunk: Rows) -> dict[str, Any]:
        found: dict[str, Any] = {}
        texts = chunk.where(Role.UNLABELLED)  # not spans, of which most are unfamiliar
        for index, logits in enumerate(teacher.logits(chunk.read)):
            classes, off_topic = best_labels(logits, kept), np.zeros(len(chunk), bool)
            if (abstains := teacher.abstains[index]) and rows.heads[index][1] and len(texts):
                off_topic[texts] = abstains(chunk.text[texts].tolist())
            own = classes, np.take_along_axis(logits, classes, 1), off_topic
            found |= {f"{index}/{name}": x for name, x in zip(_PARTS, own, strict=True)}
        return found

    # By length, so that a batch has little padding.
    taught = taught[np.argsort(list(map(len, rows.read[taught])), kind="stable")]
    done, chunks = np.r_[0, rows.lengths[taught].cumsum()], []
    for start in range(0, len(taught), _CHUNK_TEXTS):
        reporter.progress("The teacher is labelling", done[start], done[-1])
        chunk = rows[taught[start : start + _CHUNK_TEXTS]]
        chunks.append(cached(folder / f"taught-{start}.npz", partial(likeliest, chunk)))
    answers = []
    for index, (own, temperature) in enumerate(zip(rows.by_question, temperatures, strict=True)):
        classes, logits, off_topic = (
            np.concatenate([c[f"{index}/{x}"] for c in chunks]) for x in _PARTS
        )
        scores = np.exp(own.question.log_scores(logits / temperature))
        answers.append(_soft_targets(own, taught, classes, scores, off_topic))
    return replace(rows, answers=tuple(answers))


def _soft_targets(
    rows: Rows, taught: Indices, classes: Labels, scores: Floats, off_topic: Any
) -> Targets:
    """`classes` and `scores` are [taught rows, kept]."""
    labels, marks = len(rows.question.labels), rows.own.marks.copy()
    if not rows.multi_label:  # where a fragment that says nothing can get no label
        is_span = rows.role[taught] == Role.SPAN
        wanted = np.bincount(classes[~is_span].ravel(), scores[~is_span].ravel(), labels)
        wanted = wanted + rows.in_scope().targets.sum(0)
        scores[is_span] = balanced(classes[is_span], scores[is_span], wanted)
    classes[off_topic], scores[off_topic] = labels, np.arange(scores.shape[1]) == 0
    places = taught.repeat(classes.shape[1]), classes.ravel()
    soft = sparse.csr_array((scores.ravel(), places), rows.targets.shape, np.float32)
    marks[taught] |= Mark.KNOWN
    return replace(rows.own, values=rows.targets + soft, marks=marks)


def _teacher_temperature(teacher: Teacher, question: int, rows: Rows, reporter: Reporter) -> float:
    """Never under 1, since the teacher may have learned these rows by heart."""
    rows = rows[sample(rows)]
    logits, targets = teacher.logits(rows.read)[question], rows.targets.toarray()
    right = targets[np.arange(len(rows)), logits.argmax(1)].mean()
    if right <= targets.mean(0).max():
        reporter.warn(
            f"The teacher is right about only {right:.0%} of {len(rows):,} labelled rows, which is "
            "no better than one fixed answer. Check that its labels mean what the data's do."
        )
    return max(1.0, fit_temperature(logits, targets, rows.multi_label).temperature)


def balanced(classes: Labels, scores: Floats, wanted: Floats) -> Floats:
    """The `scores` [spans, k] of these `classes`, brought to the proportions of `wanted`.

    A teacher gives a fragment that says nothing its favourite class, and most fragments say
    nothing. Left so, the student would take every plain word for evidence of that class.
    """
    for _ in range(_BALANCING_STEPS):
        found = np.bincount(classes.ravel(), scores.ravel(), len(wanted))
        scores = scores * ((wanted / wanted.sum() + 1e-9) / (found / found.sum() + 1e-9))[classes]
        scores /= scores.sum(1, keepdims=True)
    return scores
