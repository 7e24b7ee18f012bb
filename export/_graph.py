"""A checkpoint as the bytes of a model file.

Our own layers are built node by node, not traced. No example's shape can leak into them, they hold
only operators that ONNX Runtime runs on CUDA, and building them takes milliseconds.
"""

import onnx
import torch

from attnserve._runtime import model_file
from attnserve._runtime.card import compact_json
from attnserve.export._base import base_nodes
from attnserve.export._builder import Graph, Shape
from attnserve.export._encoders import Windows
from attnserve.export._heads import head_outputs
from attnserve.export._quantization import StoredTable, look_up
from attnserve.export._tracing import Transformer
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._networks.base_embedding import BaseEmbedding

_TOKENS: Shape = ["windows", "tokens"]


@torch.no_grad()
def model_bytes(checkpoint: Checkpoint, first: StoredTable | Transformer) -> bytes:
    """`first` is what gives tokens their vectors: the network's own table, or its base."""
    g, classifier, window = Graph(), checkpoint.classifier, checkpoint.card.architecture.window
    if isinstance(first, StoredTable):
        windows = _embed(g, first, window)
    else:
        assert isinstance(classifier.embedding, BaseEmbedding)
        windows = base_nodes(g, classifier.embedding, first, window)
    head_outputs(g, classifier, checkpoint.calibrations, windows)
    return _with_metadata(g.model(model_file.PRODUCER), checkpoint)


def _embed(g: Graph, table: StoredTable, window: int) -> Windows:
    vectors = look_up(g, table)

    def present(rows: str) -> str:
        return g("Min", g.to_float(rows), 1.0)

    words, pairs, spelling = (g.input(name, _TOKENS) for name in ("words", "pairs", "spelling"))
    pieces = g.input("pieces", ["spellings", "max_pieces"])
    counts = g("Max", g("ReduceSum", present(pieces), [1]), 1.0)
    spelled = g("Div", g("ReduceSum", vectors(pieces), [1], keepdims=0), g("Sqrt", counts))
    with_left = vectors(pairs)
    # One zero row is added at the end, and then the first row is cut off.
    with_right = g("Slice", g("Pad", with_left, [0, 0, 0, 0, 1, 0]), [1], [2**31], [1])
    paired = g("Mul", g("Add", with_left, with_right), 0.5)
    x = g("Add", g("Add", vectors(words), paired), g("Gather", spelled, spelling))
    return Windows(x, present(words), g.input("lengths", ["windows"]), window)


def _with_metadata(model: onnx.ModelProto, checkpoint: Checkpoint) -> bytes:
    vocabulary_key = model_file.SUBWORDS_KEY if checkpoint.card.base else model_file.VOCABULARY_KEY
    metadata = model_file.card_metadata(checkpoint.card)
    metadata[vocabulary_key] = compact_json(checkpoint.vocabulary.to_json())
    onnx.checker.check_model(model, full_check=True)
    return model_file.with_metadata(model.SerializeToString(), metadata)
