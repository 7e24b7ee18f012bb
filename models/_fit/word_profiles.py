"""Each class's TF-IDF centroid, over the commonest words."""

import numpy as np
import torch
from torch.nn import functional

from attnserve._text.vocabulary import NOTHING, UNKNOWN, Vocabulary
from attnserve.models._fit.rows import Rows
from attnserve.models._networks.prototypes import WordProfiles

# These bound what profiles add to the file, and to each token's cost. Further classes share one.
_MAX_BYTES, _MAX_PROFILES = 200_000, 256
_BYTES_BESIDE_A_ROW = 8


def fit_word_profiles(texts: Rows, vocabulary: Vocabulary) -> WordProfiles:
    words, classes = vocabulary.first_piece, len(texts.classes) + texts.multi_label
    count = min(classes, _MAX_PROFILES)
    rare = min(words, _MAX_BYTES // (count + _BYTES_BESIDE_A_ROW))  # the row of all others
    seen_in, sums = np.zeros(rare + 1), np.zeros((rare + 1, count))
    row_of_key = np.minimum(vocabulary.word_rows(texts.keys), rare)
    for keys in texts.tokens:
        seen_in[row_of_key[keys]] += 1  # a repeated index is added to once
    seen_in[[UNKNOWN, rare]] = 1
    idf = 1 + np.log((len(texts) + 1) / (seen_in + 1))
    idf[NOTHING] = 0
    for text, keys in enumerate(texts.tokens):
        rows, repeats = np.unique(row_of_key[keys], return_counts=True)
        weights = repeats * idf[rows] / np.sqrt(repeats @ idf[rows] ** 2)
        sums[np.ix_(rows, texts.classes_of(text) * count // classes)] += weights[:, None]
    sums[[UNKNOWN, rare]] = 0
    # The root keeps a class's few favourite words from being all that counts.
    centroids = functional.normalize(torch.from_numpy(np.sqrt(sums * idf[:, None])).float(), dim=0)
    # A word that every class has says less.
    centroids -= centroids.mean(1, keepdim=True) / 2
    return WordProfiles.of(centroids, torch.from_numpy(idf).float())
