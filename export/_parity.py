"""Proof that the served runtime gives PyTorch's answers."""

import copy
from collections.abc import Iterator

import numpy as np
import torch

from attnserve._classify.job import Job, Options
from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve._text.vocabulary import NOTHING, UNKNOWN, Vocabulary
from attnserve.export._table import StoredTable
from attnserve.models._batches import Batch, Batches
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._corpus import Corpus

# Against PyTorch with the stored table, only the order of float32 sums differs.
TOLERANCE = 1e-3
# Against the checkpoint itself, the table's rounding to 8 bits shows too.
ROUNDING_TOLERANCE = 0.05
# The threshold is a step, so rounding can move an entry across it, and its text then differs
# by more. A fault in the graph would show in most texts of a shape, not in a stray one.
_STRAY_SHARE = {"textrnn-att": 0.0, "mixed-attention": 0.1}


def _probe_batches(vocabulary: Vocabulary, window: int) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    # The commonest words, so that some pairs are known; and unknown words with known pieces.
    common = vocabulary.words[:200]
    words = [*common, *(f"{word}qz" for word in common[::4] if word.isalpha()), "qzq"]
    shapes = [
        [1],
        [window, 2],
        [3, 17, 1, 9],
        [window + 1, 5, 2 * window + 7],
        random.integers(1, 60, 11).tolist(),
        random.integers(1, 30, 64).tolist(),
    ]
    for lengths in shapes:
        yield [" ".join(random.choice(words, length)) for length in lengths]


@torch.no_grad()
def check_parity(checkpoint: Checkpoint, table: StoredTable, predictor: Predictor) -> None:
    """Compare scores and attention over several batch sizes and lengths; raise if they differ."""
    rounded = copy.deepcopy(checkpoint.classifier)
    rounded.embedding.table.copy_(table.restored())
    window = checkpoint.settings.window
    for texts in _probe_batches(checkpoint.vocabulary, window):
        corpus = Corpus.of(texts)
        batch = Batches(corpus, checkpoint.vocabulary, window, "cpu").load(np.arange(len(texts)))
        job = Job(predictor, texts, Options())
        outputs = predictor.run_batch(job.windows)
        served = torch.from_numpy(job.log_probabilities(outputs)).exp()
        served_attention = torch.from_numpy(np.stack([output.attention for output in outputs]))

        x = rounded.embedding(_without_pieces_of_known_words(batch))
        attention_gap = (rounded.encoder(x, batch.mask).attention - served_attention).abs().amax(1)
        scores, unrounded_scores = (
            (logits / checkpoint.temperature).softmax(-1)
            for logits in (rounded.logits(x, batch), checkpoint.classifier(batch))
        )
        checks = [
            ("attention", attention_gap, TOLERANCE),
            ("scores", (scores - served).abs().amax(1), TOLERANCE),
            ("unrounded scores", (unrounded_scores - served).abs().amax(1), ROUNDING_TOLERANCE),
        ]
        for name, gaps, tolerance in checks:
            strays = np.ceil(_STRAY_SHARE[checkpoint.settings.arch] * (len(gaps) - 1))
            if gaps.isnan().any() or (gaps > tolerance).sum() > strays:
                raise AttnserveError(
                    f"Nothing was written: on a batch of {len(texts)}, ONNX Runtime's {name} "
                    f"differ from PyTorch's by {gaps.max():.2g} (allowed: {tolerance:g}). "
                    "Please report this, with the versions of both.",
                    "parity",
                )


def _without_pieces_of_known_words(batch: Batch) -> Batch:
    return batch._replace(pieces=batch.pieces.where(batch.words[:, None] == UNKNOWN, NOTHING))
