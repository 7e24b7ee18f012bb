"""Whole texts as vectors of the frozen base."""

from collections.abc import Sequence

import numpy as np
import torch

from attnserve._runtime.familiarity import Floats
from attnserve.models._fit.batches import SubwordLoader
from attnserve.models._fit.device import mixed_precision
from attnserve.models._fit.fine_tuning import Base
from attnserve.models._fit.rows import Role, Rows
from attnserve.models._hyperparameters import OPENING
from attnserve.models._networks.classifier import WindowBatch


def embeddings(base: Base, texts: Sequence[str], device: str) -> Floats:
    """[texts, E], of length 1. A long text is known by its opening."""
    rows = Rows.empty().added(Role.UNLABELLED, texts, max_tokens=OPENING)
    loader = SubwordLoader(rows, base.inputs, device, OPENING)
    embedding = base.embedding.eval().to(device)

    def direction(batch: WindowBatch) -> torch.Tensor:
        with mixed_precision(device):
            x = embedding(**batch.inputs)
        return batch.directions(x)

    try:
        return np.asarray(loader.each(direction, embedding.size))
    finally:
        embedding.cpu()
