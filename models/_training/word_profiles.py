"""Each class's TF-IDF centroid, over the commonest words."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from attnserve._text.vocabulary import NOTHING, UNKNOWN, Rows
from attnserve.models._networks.prototypes import WordProfiles
from attnserve.models._training.corpus import Indices

# These bound what profiles add to the file, and to each token's cost. Further classes share one.
_MOST_BYTES, _MOST_PROFILES = 200_000, 256
_BYTES_BESIDE_A_ROW = 8


def fit_word_profiles(
    texts: Sequence[Rows], classes_of: Sequence[Indices], words: int, classes: int
) -> WordProfiles:
    """`texts` are rows of the embedding table, of which the first `words` are for words."""
    count = min(classes, _MOST_PROFILES)
    rare = min(words, _MOST_BYTES // (count + _BYTES_BESIDE_A_ROW))  # the row of all others
    seen_in, sums = np.zeros(rare + 1), np.zeros((rare + 1, count))
    for text in texts:
        seen_in[np.minimum(text, rare)] += 1  # a repeated index is added to once
    seen_in[[UNKNOWN, rare]] = 1
    idf = 1 + np.log((len(texts) + 1) / (seen_in + 1))
    idf[NOTHING] = 0
    for text, own in zip(texts, classes_of, strict=True):
        rows, repeats = np.unique(np.minimum(text, rare), return_counts=True)
        weights = repeats * idf[rows] / np.sqrt(repeats @ idf[rows] ** 2)
        sums[np.ix_(rows, own * count // classes)] += weights[:, None]
    sums[[UNKNOWN, rare]] = 0
    # The root keeps a class's few favourite words from being all that counts.
    centroids = functional.normalize(torch.from_numpy(np.sqrt(sums * idf[:, None])).float(), dim=0)
    # A word that every class has says less.
    centroids -= centroids.mean(1, keepdim=True) / 2
    return WordProfiles.of(centroids, torch.from_numpy(idf).float())
