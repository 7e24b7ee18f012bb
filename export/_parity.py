"""Proof that the served runtime gives PyTorch's answers."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from attnserve._classify.job import predict
from attnserve._runtime.predictor import Predictor
from attnserve._text.inputs import VocabularyInputs
from attnserve._text.tokenizer import tokenize
from attnserve._text.vocabulary import Vocabulary
from attnserve._text.windows import InputBuilder
from attnserve.export._quantization import StoredTable
from attnserve.models._architectures import ARCHITECTURES
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.batches import batch_of
from attnserve.models._networks.classifier import WindowBatch

# Against PyTorch with the stored table, only the order of float32 sums differs.
TOLERANCE = 1e-3
# Against the checkpoint itself, the table's rounding shows too.
ROUNDING_TOLERANCE = 0.05
# Where all effects are near 0, the factor that makes them add up magnifies their rounding. A
# fault in the graph would show in most classes, so the median one is held to this.
_CONTRIBUTION_TOLERANCE = 0.02


def _probe_batches(common: list[str], window: int) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    # The commonest words, so that some pairs are known; and unknown words with known pieces.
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


def training_batch(checkpoint: Checkpoint, texts: list[str], device: str = "cpu") -> WindowBatch:
    builder: InputBuilder | Vocabulary = checkpoint.vocabulary
    if isinstance(builder, Vocabulary):
        builder = VocabularyInputs(builder, checkpoint.card.architecture.window, spell_known=True)
    return batch_of([tokenize(text, checkpoint.card.rules) for text in texts], builder, device)


@torch.no_grad()
def parity_failure(
    checkpoint: Checkpoint,
    table: StoredTable | None,
    predictor: Predictor,
    real: Sequence[str] = (),
) -> str | None:
    """How scores or explanations differ, over several batch sizes and lengths, if they do."""
    rounded = checkpoint.classifier
    if table:
        rounded = copy.deepcopy(rounded)
        rounded.get_parameter("embedding.table").copy_(table.restored())
    stray_share = ARCHITECTURES[checkpoint.card.architecture.arch].stray_share
    window = checkpoint.card.architecture.window
    for texts in filter(None, [*_probe_batches(predictor.builder.common_words(), window), [*real]]):
        batch = training_batch(checkpoint, texts)
        windows = [window for text in texts for window in predictor.windows(text)]
        outputs = predictor.run_batch(windows)
        served = torch.from_numpy(predict(predictor, texts)).exp()
        served_attention = torch.from_numpy(np.stack([output.attention for output in outputs]))

        # The stored table has known words' pieces in their own rows, so it takes serving's inputs.
        feed = predictor.inputs(windows)
        x = rounded.embedding(**{name: torch.from_numpy(feed[name]) for name in batch.inputs})
        attention = rounded.terms(rounded.encode(x, batch), batch.mask).attention
        attention_gap = (attention - served_attention.view_as(attention)).flatten(1).abs()
        logits = rounded.logits(x, batch)
        scores, unrounded_scores = (
            rounded.probabilities(checkpoint.calibration(either))
            for either in (logits, checkpoint.classifier(batch) if table else logits)
        )
        checks = [
            ("attention", attention_gap.amax(1), TOLERANCE),
            ("scores", (scores - served).abs().amax(1), TOLERANCE),
            ("unrounded scores", (unrounded_scores - served).abs().amax(1), ROUNDING_TOLERANCE),
        ]
        shares = rounded.contributions(x, batch, checkpoint.calibration.temperature)
        served_shares = torch.from_numpy(np.stack([output.contributions for output in outputs]))
        share_gap = (shares - served_shares).abs() / shares.abs().amax(1, True).clamp(min=1)
        checks.append(
            ("contributions", share_gap.amax(1).median(1).values, _CONTRIBUTION_TOLERANCE)
        )
        signals = rounded.window_signals(x, batch)
        served_signals = torch.tensor([output.signals for output in outputs]).T
        for name, signal in zip(predictor.signals, served_signals, strict=True):
            gaps = (signals[name] - signal).abs() / signal.abs().clamp(min=1)
            checks.append((f"values of {name}", gaps, TOLERANCE))
        for name, gaps, tolerance in checks:
            strays = np.ceil(stray_share * (len(gaps) - 1))
            if gaps.isnan().any() or (gaps > tolerance).sum() > strays:
                return (
                    f"on a batch of {len(texts)}, ONNX Runtime's {name} differ from PyTorch's by "
                    f"{gaps.max():.2g} (allowed: {tolerance:g})"
                )
    return None
