import json
import shutil

import onnx
import onnxruntime
import pytest
import torch

import attnserve
from attnserve.export import _encoders
from attnserve.export._export import export
from attnserve.export._parity import training_batch
from attnserve.models._architectures import ARCHITECTURES
from tests.helpers import ROOT, random_checkpoint, refusal, succeeds
from tests.models.test_networks import SHAPES, TEXTS


def assert_answers_alike(checkpoint, path):
    batch = training_batch(checkpoint, TEXTS)
    expected = checkpoint.calibrations[0](checkpoint.classifier(batch)[0]).softmax(-1).tolist()
    results = attnserve.load(path).classify_many(TEXTS)
    for result, scores in zip(results, expected, strict=True):
        served = {score.label: score.score for score in result.scores}
        assert served == pytest.approx(
            dict(zip(checkpoint.card.heads[0].labels, scores, strict=True)), abs=0.02
        )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_shape_exports_and_answers_as_pytorch_does(shape, tmp_path):
    checkpoint = random_checkpoint(**shape)
    export(checkpoint, tmp_path / "m.onnx")
    assert_answers_alike(checkpoint, tmp_path / "m.onnx")


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_a_graph_that_attends_to_padding_is_not_written(arch, tmp_path, monkeypatch):
    out = tmp_path / "m.onnx"
    out.write_bytes(b"the old model")
    monkeypatch.setattr(_encoders, "EXCLUDED", 0.0)
    with pytest.raises(attnserve.AttnserveError, match="Nothing was written"):
        export(random_checkpoint(arch=arch), out)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the old model"]


def test_exporting_the_checkpoint_gives_the_file_that_training_wrote(trained, tmp_path):
    succeeds("export", trained / "rnn.checkpoint", "--out", tmp_path / "again.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (trained / "rnn.onnx").read_bytes()


def test_stock_onnx_runtime_opens_the_file_and_finds_its_metadata(trained):
    session = onnxruntime.InferenceSession(trained / "rnn.onnx", providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    card = json.loads(metadata["attnserve.card"])
    assert metadata["attnserve.format_version"] == "4"
    assert card["labels"] == ["billing", "login", "shipping"]
    assert set(card) == {"labels", "architecture", "training", "tokenizer", "heads"}
    assert "refund" in json.loads(metadata["attnserve.vocabulary"])["words"]


def with_format_version(content, version):
    model = onnx.load_from_string(content)
    model.metadata_props[0].value = version
    return model.SerializeToString()


def foreign_model(_):
    graph = onnx.helper.make_graph([], "other", [], [])
    return onnx.helper.make_model(graph, producer_name="other").SerializeToString()


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[: len(content) // 2], "is truncated"),
        (lambda content: content[:-1], "Copy or export it again"),
        (
            lambda content: content[:9000] + bytes([content[9000] ^ 1]) + content[9001:],
            "is corrupt",
        ),
        (lambda content: b"<html>Not found</html>", "not an attnserve model"),
        (foreign_model, "not an attnserve model"),
        (lambda content: with_format_version(content, "12"), "format version 12, which is newer"),
    ],
)
def test_a_bad_model_file_gets_a_one_line_reason(damage, reason, trained, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(damage((trained / "rnn.onnx").read_bytes()))
    message = refusal("serve", tmp_path / "bad.onnx")
    assert reason in message
    assert message.count("\n") == 1


@pytest.mark.parametrize(
    ("file", "damage", "reason"),
    [
        ("weights.safetensors", lambda content: content[:-4], "weights.safetensors is damaged"),
        ("model.json", lambda content: content[:50], "not a whole checkpoint"),
        ("model.json", lambda content: content.replace(b":4,", b":12,", 1), "newer"),
    ],
)
def test_a_bad_checkpoint_is_refused(file, damage, reason, trained, tmp_path):
    folder = shutil.copytree(trained / "rnn.checkpoint", tmp_path / "c")
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    assert reason in refusal("export", folder, "--out", tmp_path / "m.onnx")


def each_answer(recorded):
    for text, first in recorded.items():
        for question, answer in {None: first, **first.get("others", {})}.items():
            yield text, question, answer


@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
@pytest.mark.parametrize("version", sorted(p.name for p in ROOT.glob("tests/fixtures/format-*")))
def test_files_of_every_format_version_still_give_their_answers(version, arch, tmp_path):
    folder = ROOT / "tests" / "fixtures" / version
    recorded = json.loads((folder / "answers.json").read_bytes())[arch]
    succeeds("export", folder / f"{arch}.checkpoint", "--out", tmp_path / "m.onnx")
    stored, exported = (
        attnserve.load(p)._predictor for p in (folder / f"{arch}.onnx", tmp_path / "m.onnx")
    )
    assert exported.card.to_json() == stored.card.to_json()
    assert exported.card.heads[0].label_columns == ["label"]
    assert exported.session.get_modelmeta().custom_metadata_map["attnserve.format_version"] == "4"
    error = 0.02 if stored.precision == "int8" else 1e-3  # another CPU may round a tie otherwise
    for path in (folder / f"{arch}.onnx", tmp_path / "m.onnx"):
        model = attnserve.load(path)
        for text, question, answer in each_answer(recorded):
            result = model.classify(text, question=question)
            assert result.label == answer["label"]
            numbers = [result.score, *(token.contribution for token in result.tokens)]
            expected = [answer["score"], *answer["contributions"]]
            assert numbers == pytest.approx(expected, abs=error, rel=error - 1e-3)
            assert result.labels == answer.get("labels")
            assert result.abstain == answer.get("abstain", result.abstain)
            assert result.familiarity == pytest.approx(answer.get("familiarity"), abs=0.02)


def test_a_model_that_8_bits_would_change_is_stored_in_more(tmp_path):
    checkpoint = random_checkpoint()
    with torch.no_grad():
        # One large number in each row, which the network ignores, makes the others round coarsely.
        checkpoint.classifier.embedding.table[1:, 0] = 100
        checkpoint.classifier.heads[0].output.weight[:, -6] = 0
        for cell in checkpoint.classifier.encoder.layers[0].directions:
            cell.weight_ih_l0[:, 0] = 0
    checkpoint.save(tmp_path / "c")
    assert (
        "stored in 16 bits" in succeeds("export", tmp_path / "c", "--out", tmp_path / "m.onnx").err
    )
    assert_answers_alike(checkpoint, tmp_path / "m.onnx")
