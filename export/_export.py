"""Build, verify, and only then write."""

from pathlib import Path

from attnserve._runtime.predictor import Predictor
from attnserve._runtime.session import Runtime
from attnserve._system.files import write_whole
from attnserve.export._graph import model_bytes
from attnserve.export._parity import check_parity
from attnserve.export._table import stored_table
from attnserve.models._checkpoint import Checkpoint


def verified_bytes(checkpoint: Checkpoint, out: Path) -> bytes:
    table = stored_table(checkpoint.classifier.embedding, checkpoint.vocabulary)
    content = model_bytes(checkpoint, table)
    check_parity(checkpoint, table, Predictor(content, out, Runtime("cpu", threads=1)))
    return content


def export(checkpoint: Checkpoint, out: Path) -> None:
    write_whole(out, verified_bytes(checkpoint, out))
