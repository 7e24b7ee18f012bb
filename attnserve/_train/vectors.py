"""Texts' embeddings, kept on disk so that none is computed twice."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from attnserve._data.unlabelled import digest
from attnserve._runtime.familiarity import Floats
from attnserve._system.files import replacing
from attnserve._system.reporter import Reporter
from attnserve.models._fit.fine_tuning import Base
from attnserve.models._pretrained.embeddings import embeddings

VECTORS_FOLDER = ".attnserve-embeddings"  # beside the output of `label` and `suggest`
_CHUNK_TEXTS = 250
_MAX_KEPT = 100_000  # texts, of which the latest stay
_DAMAGE = OSError, ValueError, KeyError, EOFError, BadZipFile


def vectors_of(
    texts: Sequence[str],
    base: Base,
    folder: Path,
    device: str,
    reporter: Reporter,
    borrowed: Sequence[Path] = (),
) -> Floats:
    """[texts, E]. They pass through 16 bits, so that kept ones and new ones are the same.

    New ones are kept in `folder`. The `borrowed` folders are only read.
    """
    name = f"embeddings-{base.source.revision[:16]}{'-cls' * base.embedding.pools_by_cls}.npz"
    path, keys, known = folder / name, list(map(digest, texts)), dict[int, Floats]()
    for each in (*borrowed, folder):
        # A damaged file is only work to be done again.
        with suppress(*_DAMAGE), (each / name).open("rb") as file:
            stored = np.load(file)
            known |= zip(stored["keys"].tolist(), stored["vectors"], strict=True)
    missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in known}
    order = sorted(missing, key=lambda key: len(missing[key]))  # so that batches have no padding
    try:
        for start in range(0, len(order), _CHUNK_TEXTS):
            reporter.progress("Reading the texts", start, len(order))
            chunk = order[start : start + _CHUNK_TEXTS]
            found = embeddings(base, [missing[key] for key in chunk], device)
            known |= zip(chunk, found.astype(np.float16), strict=True)
    finally:
        if order and order[0] in known:
            kept = list(known)[-_MAX_KEPT:]
            folder.mkdir(mode=0o700, exist_ok=True)  # an embedding gives away much of its text
            with replacing(path) as output:
                vectors = np.stack([known[key] for key in kept])
                np.savez(output, keys=np.array(kept, np.uint64), vectors=vectors)
    return np.array([known[key] for key in keys], np.float32).reshape(-1, base.embedding.size)
