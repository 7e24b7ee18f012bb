"""Models on a base, as files. `export` itself checks each against PyTorch."""

import onnx
import onnxruntime
import pytest

import attnserve
from attnserve.export import _base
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
@pytest.mark.no_cover
def test_each_usual_kind_of_base_exports(kind, model_type, tmp_path):
    base = tiny_base(tmp_path / "tiny", kind, model_type)
    model = attnserve.train(tickets(90), tmp_path / "m.onnx", base=base, dev=tickets(9, seed=1))
    assert model.classify("refund charged invoice").label == "billing"


@pytest.mark.no_cover
def test_the_checkpoint_needs_no_base_to_give_the_same_file(on_a_base, tmp_path):
    succeeds("export", on_a_base / "base-rnn.checkpoint", "--out", tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (on_a_base / "base-rnn.onnx").read_bytes()


@pytest.mark.no_cover
def test_a_wrong_graph_is_not_written(on_a_base, tmp_path, monkeypatch):
    monkeypatch.setattr(_base, "SMALLEST_NORM", 3.0)
    command = ["export", on_a_base / "base-rnn.checkpoint", "--out", tmp_path / "m.onnx"]
    assert "Nothing was written" in refusal(*command)


def test_stock_onnx_runtime_opens_the_file_whose_weights_have_16_bits_or_fewer(on_a_base):
    path = on_a_base / "base-rnn.onnx"
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert session.get_modelmeta().custom_metadata_map["attnserve.format_version"] == "3"
    inlined = [t for t in onnx.load(path).graph.initializer if t.name.startswith("inlined")]
    assert {t.data_type for t in inlined if t.dims == [32, 32]} == {onnx.TensorProto.FLOAT16}
