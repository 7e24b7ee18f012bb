"""Linear models, by scikit-learn: a base's probe, and the SVM beside a network."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from attnserve._runtime.familiarity import Floats
from attnserve._text.vocabulary import FIRST_WORD, NOTHING, Vocabulary
from attnserve.models._fit.batches import Loader
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._fit.vocabulary import left_neighbours
from attnserve.models._hyperparameters import BALANCED_KINDS
from attnserve.models._networks.base_embedding import TABLE_ROWS, subword_shares, table_rows

# For features of total variance 1. So weak a fit leaves the base a gradient.
_PROBE_C = 3.0
_PSEUDO_LABEL_WEIGHT = 0.3
_FEATURE_WEIGHTS = (1.0, 2.5, 0.7)  # of words, pieces and pairs, beside their IDF
_LOGITS_A_MARGIN = 4.0  # brings an SVM's outputs to about a network's scale

LinearPath = tuple[Floats, Floats]  # a head's table [table rows, classes or 0], and its bias


def _fit(model: Any, features: Any, answers: Any, rows: Rows) -> tuple[Floats, Floats]:
    """Of one question."""
    weights = np.where(rows.role == Role.UNLABELLED, _PSEUDO_LABEL_WEIGHT, 1.0)
    if rows.question.kind in BALANCED_KINDS:
        totals = np.bincount(rows.truth, weights)
        weights *= weights.sum() / np.count_nonzero(totals) / totals[rows.truth]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")  # of one row each
        model.fit(features, answers, sample_weight=weights)
    return model.coef_, model.intercept_


def one_vs_rest(model: Any, features: Any, rows: Rows) -> Iterator[tuple[Floats, float]]:
    """Each class's weights and bias in turn, since all of them at once may not fit in memory."""
    for has in rows.targets.T.tocsr():
        if has.nnz in (0, len(rows)):
            yield np.zeros(features.shape[1]), 1.0 if has.nnz else -1.0
        else:
            [weights], [bias] = _fit(model, features, has.toarray(), rows)
            yield weights, bias


def svm() -> Any:
    return LinearSVC(C=0.5, tol=1e-2, random_state=0)


def linear_probe(features: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Logistic regression: the weight [classes, D] and the bias [classes]."""
    # A base that was not trained on sentences puts them all in a narrow cone.
    mean = features.mean(0)
    spread = max(1e-2, float(np.sqrt(features.var(0).sum())))
    standard, present = (features - mean) / spread, np.unique(rows.truth)
    weight, bias = np.zeros((len(rows.classes), len(mean))), np.full(len(rows.classes), -4.0)
    if rows.multi_label:
        fits = one_vs_rest(LogisticRegression(C=_PROBE_C), standard, rows)
        weight, bias = map(np.array, zip(*fits, strict=True))
    elif len(present) == 2:  # for which scikit-learn fits only the difference
        found = _fit(LogisticRegression(C=2 * _PROBE_C), standard, rows.truth, rows)
        weight[present], bias[present] = (np.r_[-part, part] / 2 for part in found)
    elif len(present) > 2:
        model = LogisticRegression(C=_PROBE_C)
        weight[present], bias[present] = _fit(model, standard, rows.truth, rows)
    return weight / spread, bias - weight @ mean / spread


def linear_path(rows: Rows, vocabulary: Vocabulary) -> list[LinearPath]:
    """An SVM on TF-IDF, as an embedding table [rows, classes] and a bias [classes].

    With that table, the mean of a text's token vectors is its logits, up to a factor near 1.
    """
    features = _mean_features(rows, vocabulary)
    sizes = FIRST_WORD, len(vocabulary.words), len(vocabulary.pieces), len(vocabulary.pairs)
    return _svm_table(features, np.repeat([0, *_FEATURE_WEIGHTS], sizes), rows)


def subword_path(rows: Rows, loader: Loader, reach: int | None) -> list[LinearPath]:
    """The same beside a base, on subwords and their pairs, as far as attention reaches."""
    parts = []
    for chosen in loader.in_order():
        batch = loader.load(chosen)
        found = table_rows(batch.inputs["subwords"])  # [W, P, 2]
        weights = (-batch.fading(reach)).exp() * batch.mask  # [W, T]
        owners = batch.membership.int().argmax(0)
        weights /= (batch.membership.float() @ weights.sum(1))[owners, None]
        shares = (weights[:, None] @ subword_shares(batch.inputs["ranges"], found.shape[1])).mT
        texts = torch.as_tensor(chosen)[owners.cpu(), None, None]
        parts.append([x.cpu().expand_as(found).flatten().numpy() for x in (shares, texts, found)])
    values, row, column = map(np.concatenate, zip(*parts, strict=True))
    features = _matrix(values, row, column, (len(rows), TABLE_ROWS))
    # As in a small model, nothing is kept of what only one text has.
    copies = np.unique(rows.group, return_inverse=True)[1]
    by_group = _matrix(np.ones(len(rows)), copies, np.arange(len(rows)), (len(rows),) * 2)
    return _svm_table(features, (by_group @ features).count_nonzero(0) > 1, rows)


def _svm_table(features: Any, scales: Any, rows: Rows) -> list[LinearPath]:
    idf = scales * np.log((len(rows) + 1) / (1 + features.count_nonzero(0)))
    features = features @ sparse.diags_array(idf)
    norms = sparse.linalg.norm(features, axis=1)
    typical = float(np.median(norms[norms > 0])) if norms.any() else 1.0
    normalised = sparse.diags_array(1 / norms.clip(min=0.3 * typical)) @ features

    def path(own: Rows) -> LinearPath:
        if own.multi_label:
            return np.empty((len(idf), 0)), np.empty(0)
        fits = one_vs_rest(svm(), normalised[own.known], own[own.known])
        weights, bias = (_LOGITS_A_MARGIN * np.array(part) for part in zip(*fits, strict=True))
        return ((weights - weights.mean(0)) * idf / typical).T, bias - bias.mean()

    return list(map(path, rows.by_question))


def _matrix(values: Any, first: Any, second: Any, shape: tuple[int, ...]) -> Any:
    return sparse.csr_array((values, (first.astype(np.int32), second.astype(np.int32))), shape)


def _mean_features(rows: Rows, vocabulary: Vocabulary) -> Any:
    """Sparse [rows, table rows]: each one's share in the mean of `TokenEmbedding`'s vectors."""
    pieces, words = vocabulary.piece_rows(rows.keys), vocabulary.word_rows(rows.keys)
    own = np.column_stack([words, pieces])  # [keys, 1 + pieces]
    key, place = own.nonzero()
    shares = np.where(place, np.count_nonzero(pieces, 1).clip(min=1)[key] ** -0.5, 1)
    of_keys = _matrix(shares, key, own[key, place], (len(own), vocabulary.size))

    tokens, row = np.concatenate(rows.tokens), np.arange(len(rows)).repeat(rows.lengths)
    left = np.concatenate([left_neighbours(words[text]) for text in rows.tokens])
    pairs, each = vocabulary.pair_rows(left, words[tokens]), 1 / rows.lengths[row]
    halved = np.where(left == NOTHING, each / 2, each)  # no token carries its other half
    found = _matrix(each, row, tokens, (len(rows), len(own))) @ of_keys
    return found + _matrix(halved, row, pairs, (len(rows), vocabulary.size))
