"""A checkpoint as the bytes of a model file.

Our own layers are built node by node, not traced. No example's shape can leak into them, they hold
only operators that ONNX Runtime runs on CUDA, and building them takes milliseconds.
"""

import onnx
import torch

from attnserve._runtime import model_file
from attnserve._runtime.card import compact_json
from attnserve._text.vocabulary import FIRST_WORD
from attnserve.export._base import base_nodes
from attnserve.export._builder import Graph, Operand, Shape
from attnserve.export._encoders import Windows
from attnserve.export._heads import head_outputs
from attnserve.export._quantization import StoredTable, look_up
from attnserve.export._transformer import Transformer
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._networks.base_embedding import BaseEmbedding
from attnserve.models._networks.embedding import TokenEmbedding

_TOKENS: Shape = ["windows", "tokens"]


@torch.no_grad()
def model_bytes(checkpoint: Checkpoint, first: StoredTable | Transformer) -> bytes:
    """`first` is what gives tokens their vectors: the network's own table, or its base."""
    g, classifier, window = Graph(), checkpoint.classifier, checkpoint.card.architecture.window
    if isinstance(first, StoredTable):
        assert isinstance(classifier.embedding, TokenEmbedding)
        windows = _embed(g, first, window, classifier.embedding.summed)
    else:
        assert isinstance(classifier.embedding, BaseEmbedding)
        windows = base_nodes(g, classifier.embedding, first, window)
    head_outputs(g, classifier, checkpoint.calibrations, windows)
    return _with_metadata(g.model(model_file.PRODUCER), checkpoint)


def _embed(g: Graph, table: StoredTable, window: int, summed: int) -> Windows:
    vectors = look_up(g, table)

    def present(rows: str) -> str:
        return g("Min", g.to_float(rows), 1.0)

    words, pairs, spelling = (g.input(name, _TOKENS) for name in ("words", "pairs", "spelling"))
    pieces = g.input("pieces", ["spellings", "max_pieces"])
    counts = g("Max", g("ReduceSum", present(pieces), [1]), 1.0)
    is_linear = (torch.arange(table.levels.shape[1]).flip(0) < summed).float()

    def by_column(usual: Operand, linear: Operand) -> str:
        return g("Add", g("Mul", usual, 1 - is_linear), g("Mul", linear, is_linear))

    divisors = by_column(g("Sqrt", counts), 1.0) if summed else g("Sqrt", counts)
    spelled = g("Div", g("ReduceSum", vectors(pieces), [1], keepdims=0), divisors)
    with_left = vectors(pairs)
    # One zero row is added at the end, and then the first row is cut off.
    with_right = g("Slice", g("Pad", with_left, [0, 0, 0, 0, 1, 0]), [1], [2**31], [1])
    paired = g("Mul", g("Add", with_left, with_right), 0.5)
    x = g("Add", g("Add", vectors(words), paired), g("Gather", spelled, spelling))
    mask = present(words)
    x = g("Mul", x, by_column(1.0, _term_weights(g, g.to_float(words), mask))) if summed else x
    return Windows(x, mask, g.input("lengths", ["windows"]), window)


def _term_weights(g: Graph, words: str, mask: str) -> str:
    """[W, T, 1]"""
    gaps = g("Abs", g("Sub", g("Unsqueeze", words, [1]), g("Unsqueeze", words, [2])))
    same = g("Relu", g("Sub", 1.0, gaps))  # [W, T, T], by operators that every CUDA build has
    known = g.to_float(g("GreaterOrEqual", words, float(FIRST_WORD)))
    repeats = g("Max", g("Mul", g("ReduceSum", same, [2], keepdims=0), known), 1.0)
    weights = g("Div", mask, g("Sqrt", repeats))
    return g("Unsqueeze", g("Div", weights, g("Sqrt", g("ReduceSum", weights, [1]))), [2])


def _with_metadata(model: onnx.ModelProto, checkpoint: Checkpoint) -> bytes:
    vocabulary_key = model_file.SUBWORDS_KEY if checkpoint.card.base else model_file.VOCABULARY_KEY
    metadata = model_file.card_metadata(checkpoint.card)
    metadata[vocabulary_key] = compact_json(checkpoint.vocabulary.to_json())
    if checkpoint.summaries:
        metadata[model_file.SUMMARIES_KEY] = checkpoint.summaries
    onnx.checker.check_model(model, full_check=True)
    return model_file.with_metadata(model.SerializeToString(), metadata)
