"""A linear SVM on TF-IDF: the baseline, and a quick test of where long texts are decided."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from attnserve._evaluate.calibration import fit_scores
from attnserve._evaluate.metrics import macro_f1
from attnserve._runtime.familiarity import Floats
from attnserve._system.reporter import Reporter
from attnserve._train.split import stratified_folds
from attnserve.models._fit.linear import one_vs_rest, svm
from attnserve.models._fit.rows import Indices, Role, Rows

# Beyond this, character n-grams take gigabytes, and add little.
_MAX_TOKENS_FOR_CHARACTERS = 500_000
_MAX_ROWS_FOR_THE_OPENING = 1000
# In macro F1: how far the opening may be behind the whole text, and must be ahead of guessing.
_MAX_LOSS, _MIN_LEAD = 0.03, 0.15


def tfidf_margins(
    rows: Rows, folds: list[Indices], reporter: Reporter, characters: bool = True
) -> list[Floats]:
    """For each question, [the folds' rows, classes], each by an SVM that has not learned it."""
    margins: list[list[Floats]] = [[] for _ in rows.answers]
    for fold in folds:
        learned = rows.apart_from(fold).having(Role.LABELLED, Role.CLASS_NAME)
        features, held_out = _features(learned, rows[fold], characters)
        for found, own in zip(margins, learned.by_question, strict=True):
            columns = []
            for weights, bias in one_vs_rest(svm(), features[own.known], own[own.known]):
                reporter.progress("Scoring TF-IDF", 0, None)
                columns.append(held_out @ weights + bias)
            found.append(np.column_stack(columns))
    return list(map(np.concatenate, margins))


def opening_decides(rows: Rows, tokens: int, reporter: Reporter) -> bool:
    """Whether a text's first tokens, such as a title, answer each question as well as all."""
    rows = rows.having(Role.LABELLED)
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS_FOR_THE_OPENING]]
    if len(folds := stratified_folds(rows, 5, 0)) < 2:
        return False
    openings = replace(rows, tokens=np.fromiter((keys[:tokens] for keys in rows.tokens), object))

    def figure(own: Rows, margins: Floats) -> float:
        truth, margins = own.truth[own.known], margins[own.known]
        if not own.multi_label:
            return macro_f1(truth, margins.argmax(1))
        calibration, question = fit_scores(margins, truth.astype(float), own.question)
        return macro_f1(truth, question.chosen(calibration(margins)))

    margins = (tfidf_margins(x, folds, reporter, False) for x in (rows, openings))
    return all(
        figure(own, opening)
        >= max(figure(own, whole) - _MAX_LOSS, 1 / len(own.classes) + _MIN_LEAD)
        for own, whole, opening in zip(
            rows[np.concatenate(folds)].by_question, *margins, strict=True
        )
        if own.known.any()
    )


def _features(learned: Rows, held_out: Rows, characters: bool) -> list[Any]:
    """Of both: words and their pairs, and character 2- to 5-grams."""
    keys, blocks = np.array(learned.keys, object), []
    kinds = [{"ngram_range": (1, 2), "token_pattern": r"\S+"}]
    if characters and learned.lengths.sum() <= _MAX_TOKENS_FOR_CHARACTERS:
        kinds.append({"ngram_range": (2, 5), "analyzer": "char_wb"})
    for kind in kinds:
        count = HashingVectorizer(n_features=2**22, alternate_sign=False, norm=None, **kind)
        both = [count.transform(" ".join(keys[t]) for t in x.tokens) for x in (learned, held_out)]
        seen = np.unique(both[0].indices)
        weigh = TfidfTransformer(sublinear_tf=True).fit(both[0][:, seen])
        blocks.append([weigh.transform(counts[:, seen]) for counts in both])
    return [sparse.hstack(side, "csr") for side in zip(*blocks, strict=True)]
