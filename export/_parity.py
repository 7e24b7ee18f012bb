"""Proof that the served runtime gives PyTorch's answers."""

import copy
from collections.abc import Iterator

import numpy as np
import torch

from attnserve._classify.job import predict
from attnserve._runtime.predictor import Predictor
from attnserve._text.vocabulary import Vocabulary
from attnserve.export._quantization import StoredTable
from attnserve.models._architectures import ARCHITECTURES
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._training.batches import BatchLoader
from attnserve.models._training.corpus import Corpus

# Against PyTorch with the stored table, only the order of float32 sums differs.
TOLERANCE = 1e-3
# Against the checkpoint itself, the table's rounding shows too.
ROUNDING_TOLERANCE = 0.05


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
def parity_failure(checkpoint: Checkpoint, table: StoredTable, predictor: Predictor) -> str | None:
    """How scores or attention differ, over several batch sizes and lengths, if they do."""
    rounded = copy.deepcopy(checkpoint.classifier)
    rounded.get_parameter("embedding.table").copy_(table.restored())
    stray_share = ARCHITECTURES[checkpoint.hparams.arch].stray_share
    window = checkpoint.hparams.window
    for texts in _probe_batches(checkpoint.vocabulary, window):
        corpus = Corpus.of(texts)
        batch = BatchLoader(corpus, checkpoint.vocabulary, window, "cpu").load(
            np.arange(len(texts))
        )
        windows = [window for text in texts for window in predictor.windows(text)]
        outputs = predictor.run_batch(windows)
        served = torch.from_numpy(predict(predictor, texts)).exp()
        served_attention = torch.from_numpy(np.stack([output.attention for output in outputs]))

        # The stored table has known words' pieces in their own rows, so it takes serving's inputs.
        feed = predictor.inputs(windows)
        x = rounded.embedding(**{name: torch.from_numpy(feed[name]) for name in batch.inputs})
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
            strays = np.ceil(stray_share * (len(gaps) - 1))
            if gaps.isnan().any() or (gaps > tolerance).sum() > strays:
                return (
                    f"on a batch of {len(texts)}, ONNX Runtime's {name} differ from PyTorch's by "
                    f"{gaps.max():.2g} (allowed: {tolerance:g})"
                )
    return None
