"""Build, verify, and only then write."""

from pathlib import Path

from attnserve._errors import AttnserveError
from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._system.files import write_whole
from attnserve._system.reporter import logger
from attnserve.export._graph import model_bytes
from attnserve.export._parity import parity_failure
from attnserve.export._quantization import PRECISIONS, stored_table
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.device import run_isolated


def export(checkpoint: Checkpoint, out: Path) -> None:
    write_whole(out, run_isolated("cpu", lambda: verified_bytes(checkpoint, out)))


def verified_bytes(checkpoint: Checkpoint, out: Path) -> bytes:
    """The smallest file that gives PyTorch's answers."""
    # A base is already trained in the precision that it is stored in.
    tables = [None] if checkpoint.card.base else (stored_table(checkpoint, p) for p in PRECISIONS)
    for table in tables:
        content = model_bytes(checkpoint, table)
        failure = parity_failure(checkpoint, table, Predictor(content, out, Runtime("cpu")))
        if failure is None:
            if table and table.levels.dtype != PRECISIONS[0]:
                logger.info(
                    f"The embeddings are stored in {8 * table.levels.itemsize} bits, which makes "
                    "the file larger, since fewer would change the model's answers."
                )
            return content
    raise AttnserveError(
        f"Nothing was written: {failure}. Please report this, with the versions of both.", "parity"
    )
