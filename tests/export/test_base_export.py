"""Models on a base, as files. `export` itself checks each against PyTorch."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import attnserve
from attnserve._classify.job import predict
from attnserve._runtime.loading import open_predictor
from attnserve._system.reporter import Reporter
from attnserve.export import _base, _export
from attnserve.models._checkpoint import Checkpoint
from tests.bases import tiny_base
from tests.helpers import refusal, succeeds, tickets


# BERT and RoBERTa are exported by other tests. ELECTRA stands for those that are tried first.
@pytest.mark.parametrize(
    ("kind", "model_type"),
    [
        ("sentencepiece", "xlm-roberta"),
        ("wordpiece", "distilbert"),
        ("wordpiece", "mpnet"),
        ("wordpiece", "electra"),
    ],
)
def test_each_usual_kind_of_base_exports(kind, model_type, tmp_path):
    base = tiny_base(tmp_path / "tiny", kind, model_type)
    model = attnserve.train(tickets(90), tmp_path / "m.onnx", base=base, dev=tickets(9, seed=1))
    assert model.classify("refund charged invoice").label == "billing"


def test_the_checkpoint_needs_no_base_to_give_the_same_file(on_a_base, tmp_path):
    succeeds("export", on_a_base / "base-rnn.checkpoint", "--out", tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (on_a_base / "base-rnn.onnx").read_bytes()


def test_a_wrong_graph_is_not_written(on_a_base, tmp_path, monkeypatch):
    monkeypatch.setattr(_base, "SMALLEST_NORM", 3.0)
    command = ["export", on_a_base / "base-rnn.checkpoint", "--out", tmp_path / "m.onnx"]
    assert "Nothing was written" in refusal(*command)


def test_stock_onnx_runtime_opens_the_file_whose_weights_cannot_saturate(on_a_base):
    path = on_a_base / "base-rnn.onnx"
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert session.get_modelmeta().custom_metadata_map["attnserve.format_version"] == "4"
    stored = [t for t in onnx.load(path).graph.initializer if t.dims == [32, 32]]
    levels = [onnx.numpy_helper.to_array(t) for t in stored if t.data_type == onnx.TensorProto.INT8]
    assert len(levels) == 6
    assert all(2 * 255 * np.abs(part.astype(int)).max() < 2**15 for part in levels)


def test_a_rounded_answer_does_not_depend_on_its_batch(on_a_base):
    predictor = open_predictor(on_a_base / "base-rnn.onnx", "cpu")
    texts = [text for text, _ in tickets(80, seed=3)] + ["unknowable " * 90]
    alone = np.concatenate([predict(predictor, [text]) for text in texts])
    assert predictor.precision == "int8"
    np.testing.assert_allclose(predict(predictor, texts), alone, atol=1e-5)


def test_a_large_channel_after_a_layer_norm_leaves_the_others_their_bits(on_a_base, tmp_path):
    checkpoint = Checkpoint.load(on_a_base / "base-rnn.checkpoint")
    transformer = checkpoint.classifier.embedding.transformer
    layer = transformer.encoder.layer[0]
    with torch.no_grad():  # which no product reads, and which the residual sum cancels
        layer.attention.output.LayerNorm.bias[0] += 512
        layer.intermediate.dense.weight *= 16
        layer.intermediate.dense.weight[:, 0] = 0
        layer.output.dense.weight *= 16
        layer.output.dense.bias[0] -= 512
    checkpoint.save(tmp_path / "odd")
    succeeds("export", tmp_path / "odd", "--out", tmp_path / "m.onnx")
    assert open_predictor(tmp_path / "m.onnx", "cpu").precision == "int8"


def test_a_base_that_rounds_badly_is_written_in_float32_aloud(on_a_base, tmp_path):
    checkpoint = Checkpoint.load(on_a_base / "base-rnn.checkpoint")
    layer = checkpoint.classifier.embedding.transformer.encoder.layer[0]
    with torch.no_grad():  # one huge activation, beside which all others round to 0
        layer.intermediate.dense.bias[0] = 2.0**14
        layer.intermediate.dense.weight *= 16
        layer.output.dense.weight *= 16
        layer.output.dense.weight[:, 0] = 0
    checkpoint.save(tmp_path / "odd")
    said = succeeds("export", tmp_path / "odd", "--out", tmp_path / "m.onnx")
    assert "does not round well" in said.out + said.err
    assert open_predictor(tmp_path / "m.onnx", "cpu").precision == "float32"


def test_export_keeps_trains_refusal_of_int8(on_a_base, tmp_path, monkeypatch):
    def failure(exact, rounded, texts, *_):
        return "its scores would move" * (texts == ["its own text"])

    monkeypatch.setattr(_export, "rounding_failure", failure)
    checkpoint = Checkpoint.load(on_a_base / "base-rnn.checkpoint")
    transformer = _export.traced(checkpoint.classifier.embedding, checkpoint.vocabulary)
    monkeypatch.setattr(_export, "traced", lambda *_: transformer)  # which takes most of the time
    written, kept = _export.verified(checkpoint, tmp_path / "m.onnx", Reporter(), ["its own text"])
    kept.save(tmp_path / "kept")
    assert "in float32" in succeeds("export", tmp_path / "kept", "--out", tmp_path / "m.onnx").err
    assert open_predictor(tmp_path / "m.onnx", "cpu").precision == "float32"
    assert (tmp_path / "m.onnx").read_bytes() == written.content
