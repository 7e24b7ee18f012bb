"""What the network bought: the scores of a linear SVM on TF-IDF, on the verdict's own folds."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from attnserve._evaluate import metrics
from attnserve._evaluate.calibration import fit_scores
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.verdict import PeerScores
from attnserve._system.reporter import Reporter
from attnserve._train.split import Split
from attnserve.models._fit.linear import one_vs_rest, svm
from attnserve.models._fit.rows import Role, Rows

# Beyond this, character n-grams take gigabytes, and add little.
_MAX_TOKENS_FOR_CHARACTERS = 500_000


def tfidf_scores(rows: Rows, split: Split, reporter: Reporter) -> PeerScores:
    margins: list[Any] = []
    for fold in split.folds:
        learned = rows.apart_from(fold).having(Role.LABELLED, Role.CLASS_NAME)
        features, held_out = _features(learned, rows[fold])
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


def _features(learned: Rows, held_out: Rows) -> list[Any]:
    """Of both: words and their pairs, and character 2- to 5-grams."""
    keys, blocks = np.array(learned.keys, object), []
    kinds = [{"ngram_range": (1, 2), "token_pattern": r"\S+"}]
    if learned.lengths.sum() <= _MAX_TOKENS_FOR_CHARACTERS:
        kinds.append({"ngram_range": (2, 5), "analyzer": "char_wb"})
    for kind in kinds:
        count = HashingVectorizer(n_features=2**22, alternate_sign=False, norm=None, **kind)
        both = [count.transform(" ".join(keys[t]) for t in x.tokens) for x in (learned, held_out)]
        seen = np.unique(both[0].indices)
        weigh = TfidfTransformer(sublinear_tf=True).fit(both[0][:, seen])
        blocks.append([weigh.transform(counts[:, seen]) for counts in both])
    return [sparse.hstack(side, "csr") for side in zip(*blocks, strict=True)]
