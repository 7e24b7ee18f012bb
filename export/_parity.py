"""The check that the model file gives PyTorch's answers."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from attnserve._classify.job import logits_even_if_blank
from attnserve._runtime.predictor import Predictor
from attnserve._text.inputs import VocabularyInputs
from attnserve._text.tokenizer import tokenize
from attnserve._text.vocabulary import Vocabulary
from attnserve._text.windows import InputBuilder
from attnserve.export._quantization import StoredTable
from attnserve.models._architectures import ARCHITECTURES
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.batches import batch_of
from attnserve.models._networks.classifier import Classifier, WindowBatch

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
        for name, gaps, tolerance in _gaps(checkpoint, rounded, predictor, texts):
            strays = np.ceil(stray_share * (len(gaps) - 1))
            if gaps.isnan().any() or (gaps > tolerance).sum() > strays:
                return (
                    f"on a batch of {len(texts)}, ONNX Runtime's {name} differ from PyTorch's by "
                    f"{gaps.max():.2g} (allowed: {tolerance:g})"
                )
    return None


def _gaps(
    checkpoint: Checkpoint, net: Classifier, predictor: Predictor, texts: list[str]
) -> Iterator[tuple[str, Tensor, float]]:
    """For each head: what was compared, the gap for each text or window, and the tolerance."""
    batch = training_batch(checkpoint, texts)
    windows = [window for text in texts for window in predictor.windows(text)]
    # The stored table has known words' pieces in their own rows, so it takes serving's inputs.
    feed = predictor.inputs(windows)
    x = net.embedding(**{name: torch.from_numpy(feed[name]) for name in batch.inputs})
    encoded, logits = net.encode(x, batch), net.logits(x, batch)
    unrounded = logits if net is checkpoint.classifier else checkpoint.classifier(batch)
    served_logits = logits_even_if_blank(predictor, texts)
    for index, head in enumerate(net.each_head()):
        calibration = checkpoint.calibrations[index]
        question = checkpoint.card.heads[index].question
        served = np.exp(question.log_scores(served_logits[index]))
        for name, own, tolerance in (
            ("scores", logits, TOLERANCE),
            ("unrounded scores", unrounded, ROUNDING_TOLERANCE),
        ):
            scores = np.exp(question.log_scores(calibration(head.served(own[index])).numpy()))
            yield name, torch.from_numpy(np.abs(scores - served).max(1)), tolerance

        outputs, attended = predictor.run_batch(windows, index), net.attend(head, encoded)
        attention = head.terms(attended, head.served(head.output.weight.T)).attention
        paid = torch.from_numpy(np.stack([output.attention for output in outputs]))
        yield "attention", (attention - paid.view_as(attention)).flatten(1).abs().amax(1), TOLERANCE
        shares = head.contributions(attended, net.context, calibration.temperature)
        given = torch.from_numpy(np.stack([output.contributions for output in outputs]))
        gaps = (shares - given).abs() / shares.abs().amax(1, True).clamp(min=1)
        yield "contributions", gaps.amax(1).median(1).values, _CONTRIBUTION_TOLERANCE
        for name, signal in net.window_signals(head, x, encoded).items():
            place = predictor.signals.index((index, name))
            found = torch.tensor([output.signals[place] for output in outputs])
            yield f"values of {name}", (signal - found).abs() / found.abs().clamp(min=1), TOLERANCE
