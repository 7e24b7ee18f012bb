"""Linear models, by scikit-learn: a base's probe, and the SVM beside a network."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import ComplementNB
from sklearn.svm import LinearSVC

from attnserve._runtime.familiarity import Floats
from attnserve._text.vocabulary import FIRST_WORD, NOTHING, TableRows, Vocabulary
from attnserve._text.windows import window_spans
from attnserve.models._fit.batches import Loader
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._fit.vocabulary import left_neighbours
from attnserve.models._hyperparameters import BALANCED_KINDS
from attnserve.models._networks.base_embedding import TABLE_ROWS, subword_shares, table_rows

# For features of total variance 1. So weak a fit leaves the base a gradient.
_PROBE_C = 3.0
_PSEUDO_LABEL_WEIGHT = 0.3
# A piece's weight beside a word's or a pair's. In texts of more tokens than the second, the same
# few pieces come again and again, and count for less.
_PIECE_WEIGHT, _SHORT_TEXT = 0.6, 40
_PATH_C = (
    1.0  # for features of length 1, this is the TF-IDF baseline's SVM on its two blocks of them
)
_SVM_BALANCE = 0.5  # any more costs accuracy where the classes' sizes are skewed
# Naive Bayes makes more of rare features than an SVM does. This is its size beside the SVM's.
_BAYES_SHARE, _BAYES_SMOOTHING = 0.5, 0.015
_LOGITS_A_MARGIN = 2.6  # brings an SVM's outputs to about a network's scale

LinearPath = tuple[Floats, Floats]  # a head's table [table rows, classes or 0], and its bias


def _fit(
    model: Any, features: Any, answers: Any, rows: Rows, balance: float = 1.0
) -> tuple[Floats, Floats]:
    """With a `balance` of 1 all classes count alike, and with 0 all rows."""
    weights = np.where(rows.role == Role.UNLABELLED, _PSEUDO_LABEL_WEIGHT, 1.0)
    if rows.question.kind in BALANCED_KINDS:
        balanced = weights / np.bincount(rows.truth, weights)[rows.truth] ** balance
        weights = balanced * weights.sum() / balanced.sum()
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
            [weights], [bias] = _fit(model, features, has.toarray(), rows, _SVM_BALANCE)
            yield weights, bias


def svm(penalty: float = 0.5) -> Any:
    return LinearSVC(C=penalty, tol=1e-2, random_state=0)


def linear_probe(features: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Logistic regression: the weight [classes, D] and the bias [classes]."""
    if not len(rows):
        return np.zeros((len(rows.classes), features.shape[1])), np.zeros(len(rows.classes))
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


def linear_path(rows: Rows, vocabulary: Vocabulary, window: int) -> list[LinearPath]:
    """A linear model on TF-IDF for each question, as an embedding table and a bias.

    With that table, the sum of a text's token vectors is its logits.
    """
    features = _summed_features(rows, vocabulary, window)
    sizes = FIRST_WORD, len(vocabulary.words), len(vocabulary.pieces), len(vocabulary.pairs)
    of_pieces = _PIECE_WEIGHT * min(1, _SHORT_TEXT / np.median(rows.lengths)) ** 0.5
    return _svm_table(features, np.repeat([0, 1, of_pieces, 1], sizes), rows)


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
    # As in a vocabulary, nothing is kept of what only one text has.
    copies = np.unique(rows.group, return_inverse=True)[1]
    by_group = _matrix(np.ones(len(rows)), copies, np.arange(len(rows)), (len(rows),) * 2)
    return _svm_table(features, (by_group @ features).count_nonzero(0) > 1, rows)


def _svm_table(features: Any, scales: Any, rows: Rows) -> list[LinearPath]:
    idf = scales * (1 + np.log((len(rows) + 1) / (1 + features.count_nonzero(0))))
    used = np.flatnonzero(idf * features.count_nonzero(0))
    features = (features @ sparse.diags_array(idf)).tocsr()[:, used]
    norms = sparse.linalg.norm(features, axis=1)
    # One length for all rows, since a served model cannot divide each text by its own.
    typical = float(np.median(norms[norms > 0])) if norms.any() else 1.0

    def path(own: Rows) -> LinearPath:
        size = 0 if own.multi_label else len(own.classes)
        table = np.zeros((len(idf), size))
        bias: Floats = np.zeros(size)
        if size and (given := features[own.known] / typical).nnz:
            weights, bias = _svm_and_bayes(given, own[own.known])
            table[used] = (weights * idf[used] / typical).T
        return _LOGITS_A_MARGIN * table, _LOGITS_A_MARGIN * bias

    return list(map(path, rows.by_question))


def _svm_and_bayes(features: Any, rows: Rows) -> tuple[Floats, Floats]:
    """The weights [classes, features] and the bias, both centred."""
    fits = one_vs_rest(svm(_PATH_C), features, rows)
    weights, bias = (np.array(part) - np.mean(part, 0) for part in zip(*fits, strict=True))
    bayes = ComplementNB(alpha=_BAYES_SMOOTHING)
    logs = bayes.partial_fit(features, rows.truth, range(len(rows.classes))).feature_log_prob_
    logs -= logs.mean(0)
    scale = np.linalg.norm(weights) / max(1e-9, float(np.linalg.norm(logs)))
    return weights + _BAYES_SHARE * scale * logs, bias


def _matrix(values: Any, first: Any, second: Any, shape: tuple[int, ...]) -> Any:
    return sparse.csr_array((values, (first.astype(np.int32), second.astype(np.int32))), shape)


def _summed_features(rows: Rows, vocabulary: Vocabulary, window: int) -> Any:
    """Sparse [rows, table rows]: each one's weight in the sum of `TokenEmbedding`'s vectors."""
    pieces, words = vocabulary.piece_rows(rows.keys), vocabulary.word_rows(rows.keys)
    own = np.column_stack([words, pieces])  # [keys, 1 + pieces]
    key, place = own.nonzero()
    of_keys = _matrix(np.ones(len(key)), key, own[key, place], (len(own), vocabulary.size))

    tokens, row = np.concatenate(rows.tokens), np.arange(len(rows)).repeat(rows.lengths)
    left = np.concatenate([left_neighbours(words[text]) for text in rows.tokens])
    each = np.concatenate([x for text in rows.tokens for x in _term_weights(words[text], window)])
    pairs = vocabulary.pair_rows(left, words[tokens])
    halved = (each + np.roll(each, 1) * (left != NOTHING)) / 2  # both of its tokens carry a pair
    found = _matrix(each, row, tokens, (len(rows), len(own))) @ of_keys
    return found + _matrix(halved, row, pairs, (len(rows), vocabulary.size))


def _term_weights(words: TableRows, window: int) -> Iterator[Floats]:
    """Of each window's tokens, if the windows count alike."""
    for start, end in (spans := window_spans(len(words), window)):
        own = words[start:end]
        _, places, counts = np.unique(own, return_inverse=True, return_counts=True)
        weights = np.where(own >= FIRST_WORD, counts[places], 1) ** -0.5
        yield weights / np.sqrt(weights.sum()) / len(spans)
