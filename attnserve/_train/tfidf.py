"""A linear SVM on TF-IDF: the verdict's peer, and a quick test of where long texts are decided."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from attnserve._evaluate import metrics
from attnserve._evaluate.calibration import fit_scores
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.verdict import PeerScores
from attnserve._system.reporter import Reporter
from attnserve._train.split import Split, stratified_folds
from attnserve.models._fit.linear import one_vs_rest, svm
from attnserve.models._fit.rows import Role, Rows

# Beyond this, character n-grams take gigabytes, and add little.
_MAX_TOKENS_FOR_CHARACTERS = 500_000
_MAX_ROWS_FOR_THE_OPENING = 1000
# In macro F1: how far the opening may be behind the whole text, and must be ahead of guessing.
_MAX_LOSS, _MIN_LEAD = 0.03, 0.15


def tfidf_scores(
    rows: Rows, split: Split, reporter: Reporter, characters: bool = True
) -> PeerScores:
    margins: list[Any] = []
    for fold in split.folds:
        learned = rows.apart_from(fold).having(Role.LABELLED, Role.CLASS_NAME)
        features, held_out = _features(learned, rows[fold], characters)
        columns = []
        for weights, bias in one_vs_rest(svm(), features, learned):
            reporter.progress("Scoring TF-IDF", 0, None)
            columns.append(held_out @ weights + bias)
        margins.append(np.column_stack(columns))
    known = (rows.role[split.held_out] != Role.OFF_TOPIC) & ~split.unseen
    scored, raw = rows[split.held_out[known]], np.concatenate(margins)[known]
    calibration, decision = fit_scores(raw, scored.targets.toarray(), rows.multi_label)
    found = metrics.summary(Predictions.of(rows.classes, scored.truth, decision, calibration(raw)))
    return PeerScores(found.accuracy, found.macro_f1, found.micro_f1)


def opening_decides(rows: Rows, tokens: int, reporter: Reporter) -> bool:
    """Whether a text's first tokens, such as a ticket's title, tell as much as all of it."""
    rows = rows.having(Role.LABELLED)
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS_FOR_THE_OPENING]]
    if len(folds := stratified_folds(rows, 5, 0)) < 2:
        return False
    split = Split(folds, False, "cross-validation", np.zeros(sum(map(len, folds)), bool))
    openings = replace(rows, tokens=np.fromiter((keys[:tokens] for keys in rows.tokens), object))
    whole, opening = (tfidf_scores(x, split, reporter, False).macro_f1 for x in (rows, openings))
    return opening >= max(whole - _MAX_LOSS, 1 / len(rows.classes) + _MIN_LEAD)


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
