"""A checkpoint as the bytes of a model file.

The graph is built node by node, not traced. No example's shape can leak into it, it holds only
operators that ONNX Runtime runs on CUDA, and building it takes milliseconds.
"""

from dataclasses import asdict

import onnx
import torch

from attnserve._runtime import model_file
from attnserve._runtime.card import FORMAT_VERSION, compact_json
from attnserve.export._builder import Graph, Shape
from attnserve.export._encoders import Windows, encoder_nodes
from attnserve.export._quantization import StoredTable
from attnserve.models._checkpoint import Checkpoint

_TOKENS: Shape = ["windows", "tokens"]


@torch.no_grad()
def model_bytes(checkpoint: Checkpoint, table: StoredTable) -> bytes:
    g, classifier = Graph(), checkpoint.classifier
    encoded = encoder_nodes(classifier.encoder, g, _embed(g, table, checkpoint.hparams.window))

    # Centring changes no probability, and makes a logit equal to log p - mean(log p).
    weight, bias = (
        (tensor - tensor.mean(0)) / checkpoint.temperature
        for tensor in (classifier.head.weight, classifier.head.bias)
    )
    evidence = g("MatMul", encoded.values, weight.T)  # [W, T, classes]
    contributions = g("Mul", g("Unsqueeze", encoded.attention, [2]), evidence)
    logits = g("Add", g("ReduceSum", contributions, [1], keepdims=0), bias)
    g.output("logits", logits, ["windows", len(bias)])
    g.output("weight", encoded.weight, ["windows"])
    g.output("attention", encoded.attention, _TOKENS)
    g.output("contributions", contributions, [*_TOKENS, len(bias)])
    g.output("bias", bias, [len(bias)])
    return _sealed(g.model(model_file.PRODUCER), checkpoint)


def _embed(g: Graph, table: StoredTable, window: int) -> Windows:
    levels, scales = g.constant(table.levels), g.constant(table.scales)

    def look_up(rows: str) -> str:
        # Gathering first keeps the table small in memory too.
        return g("Mul", *(g.to_float(g("Gather", part, rows)) for part in (levels, scales)))

    def present(rows: str) -> str:
        return g("Min", g.to_float(rows), 1.0)

    words, pairs, spelling = (g.input(name, _TOKENS) for name in ("words", "pairs", "spelling"))
    pieces = g.input("pieces", ["spellings", "most_pieces"])
    counts = g("Max", g("ReduceSum", present(pieces), [1]), 1.0)
    spelled = g("Div", g("ReduceSum", look_up(pieces), [1], keepdims=0), g("Sqrt", counts))
    with_left = look_up(pairs)
    # One zero row is added at the end, and then the first row is cut off.
    with_right = g("Slice", g("Pad", with_left, [0, 0, 0, 0, 1, 0]), [1], [2**31], [1])
    paired = g("Mul", g("Add", with_left, with_right), 0.5)
    x = g("Add", g("Add", look_up(words), paired), g("Gather", spelled, spelling))
    return Windows(x, present(words), g.input("lengths", ["windows"]), window)


def _sealed(model: onnx.ModelProto, checkpoint: Checkpoint) -> bytes:
    metadata = {
        model_file.VERSION_KEY: str(FORMAT_VERSION),
        model_file.CARD_KEY: compact_json(asdict(checkpoint.card)),
        model_file.VOCABULARY_KEY: compact_json(checkpoint.vocabulary.to_json()),
        model_file.SEAL_KEY: "0" * model_file.SEAL_SIZE,
    }
    onnx.helper.set_model_props(model, metadata)
    onnx.checker.check_model(model, full_check=True)
    content: bytes = model.SerializeToString()
    return content[: -model_file.SEAL_SIZE] + model_file.seal_of(content)
