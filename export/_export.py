"""Build, verify, and only then write."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._system.files import write_whole
from attnserve._system.reporter import Reporter
from attnserve._text.sentences import varied_texts
from attnserve._text.subwords import SubwordInputs
from attnserve.export._graph import model_bytes
from attnserve.export._parity import parity_failure
from attnserve.export._products import Rounding
from attnserve.export._quantization import PRECISIONS, stored_table
from attnserve.export._rounding import rounding_failure
from attnserve.export._tracing import traced
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.device import run_isolated
from attnserve.models._networks.base_embedding import BaseEmbedding

_CPU = Runtime("cpu")
_WITH_ROOM_TO_SPARE = 0.75  # of the change that is allowed


def export(checkpoint: Checkpoint, out: Path) -> None:
    write_whole(out, run_isolated("cpu", lambda: verified(checkpoint, out, Reporter())[0].content))


def verified(
    checkpoint: Checkpoint, out: Path, reporter: Reporter, texts: Sequence[str] = ()
) -> tuple[Predictor, Checkpoint]:
    """The smallest and fastest file that gives PyTorch's answers, also to these real `texts`.

    It comes with the checkpoint from which the same file is made without those texts.
    """
    if checkpoint.card.base:
        return _on_a_base(checkpoint, out, reporter, texts)
    for table in (stored_table(checkpoint, precision) for precision in PRECISIONS):
        predictor = Predictor(model_bytes(checkpoint, table), out, _CPU)
        if not (failure := parity_failure(checkpoint, table, predictor)):
            if table.levels.dtype != PRECISIONS[0]:
                reporter.info(
                    f"The embeddings are stored in {8 * table.levels.itemsize} bits, which makes "
                    "the file larger, since fewer would change the model's answers."
                )
            return predictor, checkpoint
    raise _unverified(str(failure))


def _on_a_base(
    checkpoint: Checkpoint, out: Path, reporter: Reporter, texts: Sequence[str]
) -> tuple[Predictor, Checkpoint]:
    """The float32 graph is held to PyTorch closely, and then stands in for it."""
    embedding, inputs = checkpoint.classifier.embedding, checkpoint.vocabulary
    assert isinstance(embedding, BaseEmbedding)
    assert isinstance(inputs, SubwordInputs)
    transformer, usual = traced(embedding, inputs), varied_texts()
    exact = Predictor(model_bytes(checkpoint, transformer), out, _CPU)
    if failure := parity_failure(checkpoint, None, exact, [*texts[:8], *usual[::4]]):
        raise _unverified(failure)
    if (card := checkpoint.card).training.rounds_badly:
        reporter.info(
            "The model is written in float32, since training found that rounding it to 8 bits "
            "would change its answers too much."
        )
        return exact, checkpoint

    def in_int8(rounding: Rounding) -> Predictor:
        return Predictor(
            model_bytes(checkpoint, transformer._replace(rounding=rounding)), out, _CPU
        )

    # Not by the real texts, so that the checkpoint alone leads to the same choice.
    rounded, unchecked = in_int8("fixed"), [texts]
    if rounding_failure(exact, rounded, usual, _WITH_ROOM_TO_SPARE):
        rounded, unchecked = in_int8("by subword"), [usual, texts]
    for some in filter(None, unchecked):
        if failure := rounding_failure(exact, rounded, some):
            reporter.warn(
                f"This model does not round well to 8 bits: {failure}. So it is written in "
                "float32, which is larger, and about half as fast on a CPU."
            )
            card = replace(card, training=replace(card.training, rounds_badly=True))
            checkpoint = replace(checkpoint, card=card)
            return Predictor(model_bytes(checkpoint, transformer), out, _CPU), checkpoint
    return rounded, checkpoint


def _unverified(failure: str) -> AttnserveError:
    return AttnserveError(
        f"Nothing was written: {failure}. Please report this, with your versions of PyTorch and "
        "ONNX Runtime.",
        "parity",
    )
