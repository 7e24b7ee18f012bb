"""A base's transformer as ONNX nodes. It is traced, since it can be any of many architectures."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from attnserve._errors import AttnserveError, first_line
from attnserve._text.subwords import SubwordInputs
from attnserve.export._builder import OPSET
from attnserve.export._smoothing import channel_ranges
from attnserve.export._transformer import Transformer
from attnserve.models._networks.base_embedding import BaseEmbedding

# The tests export each of these. Any other is traced once before training, to be sure.
_KNOWN_TO_EXPORT = {"bert", "distilbert", "mpnet", "roberta", "xlm-roberta"}


def check_exportable(embedding: BaseEmbedding, inputs: SubwordInputs) -> None:
    if embedding.transformer.config.model_type not in _KNOWN_TO_EXPORT:
        traced(embedding, inputs)


class _States(nn.Module):
    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, vectors: Tensor, mask: Tensor) -> Any:
        return self.transformer(inputs_embeds=vectors, attention_mask=mask)[0]


def traced(embedding: BaseEmbedding, inputs: SubwordInputs) -> Transformer:
    example = torch.zeros(3, 7, embedding.levels.shape[1]), torch.ones(3, 7, dtype=torch.int32)
    free = {0: torch.export.Dim("rows"), 1: torch.export.Dim("subwords", max=inputs.longest)}
    try:
        with _quiet():
            program = torch.onnx.export(
                _States(embedding.transformer).eval(),
                example,
                dynamic_shapes=(free, free),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise AttnserveError(
            f"PyTorch cannot export a {embedding.transformer.config.model_type} model to ONNX "
            f"({first_line(error.__cause__ or error)}). Choose another --base.",
            "bad_base",
        ) from error
    assert program is not None
    model = program.model_proto
    return Transformer(model.graph, channel_ranges(model, embedding, inputs))


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own affairs, such as torchvision's absence."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)
