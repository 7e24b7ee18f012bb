"""Choosing a base, and refusing one before any work is done."""

import json
import os
import shutil
import socket
import subprocess
from fnmatch import fnmatch
from types import SimpleNamespace
from unittest import mock

import huggingface_hub as hub
import pytest
import safetensors.torch
import torch
import transformers

import attnserve
from attnserve import AttnserveError
from attnserve._system.reporter import Reporter
from attnserve._text.subwords import SubwordInputs
from attnserve._text.tokenizer import tokenize
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._pretrained.base import load_base
from attnserve.models._pretrained.choice import ENGLISH, MULTILINGUAL, PINNED, choose_base
from attnserve.models._pretrained.embeddings import embeddings
from tests.bases import tiny_base
from tests.helpers import refusal, tickets, write_csv
from tests.servers import PROGRAM

_ENGLISH = ["Where is my parcel?", "I was charged twice for the café order", "Can't log in"]


@pytest.mark.parametrize(
    ("texts", "base"),
    [
        (_ENGLISH, ENGLISH),
        (["Wo ist mein Paket?", "Was kostet das in Berlin?", "Ich will kündigen"], MULTILINGUAL),
        (["Waar is mijn pakket?", "Ik had het al betaald", "Dat was te laat"], MULTILINGUAL),
        (["我的快递在哪里", "iPhone 坏了"], MULTILINGUAL),
        ([*_ENGLISH, "Где моя посылка?"], MULTILINGUAL),
        (["1234", "?!"], MULTILINGUAL),
    ],
)
def test_auto_takes_the_english_base_only_for_english(texts, base):
    assert choose_base(texts)[0] == base


def configured(**changes):
    def change(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))

    return change


def pickled(folder):
    weights = folder / "model.safetensors"
    torch.save(safetensors.torch.load_file(weights), folder / "pytorch_model.bin")
    weights.unlink()


def sentencepiece_only(folder):
    (folder / "tokenizer.json").rename(folder / "spiece.model")


def python_tokeniser(folder):
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("<cls>\n<pad>\n<eos>\n<unk>\na\n<mask>")
    transformers.EsmTokenizer(folder / "vocab.txt").save_pretrained(folder)
    configured(model_type="esm")(folder)


def with_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    configured(model_type="own", auto_map={"AutoConfig": "own.Config"})(folder)


def pooled_by(**settings):
    def change(folder):
        (folder / "1_Pooling").mkdir()
        (folder / "1_Pooling" / "config.json").write_text(json.dumps(settings))

    return change


def model2vec(folder):
    (folder / "config.json").write_text('{"tokenizer_name": "a", "apply_pca": 256}')


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (model2vec, "static vectors, as Model2Vec"),
        (configured(model_type="model2vec"), "static vectors, as Model2Vec"),
        (lambda folder: (folder / "0_StaticEmbedding").mkdir(), "static vectors, as Model2Vec"),
        (pooled_by(pooling_mode="max"), "asks for 'max', and only mean and cls"),
        (pickled, "save_pretrained"),
        (sentencepiece_only, "only a SentencePiece model"),
        (python_tokeniser, "EsmTokenizer is written in Python only"),
        (with_code, "code of its own, which is never run"),
        (transformers.GPT2Config().save_pretrained, "gpt2 model, not a BERT-like"),
        (transformers.T5Config().save_pretrained, "t5 model, not a BERT-like"),
        (configured(num_hidden_layers=2), "lacks the weights"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"x"), "could not be loaded"),
    ],
)
def test_an_unsuitable_base_is_refused_before_any_work(damage, reason, tmp_path):
    damage(base := tiny_base(tmp_path / "base"))
    data = write_csv(tmp_path / "data.csv", tickets(30))
    assert reason in refusal("train", data, "--base", base, "--out", tmp_path / "m.onnx")
    assert sorted(tmp_path.iterdir()) == [base, data]
    assert not (base / "ran").exists()


@pytest.mark.parametrize(
    ("settings", "states"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, slice(1)),
        ({"pooling_mode": "cls"}, slice(1)),
        ({"pooling_mode": "mean"}, slice(1, -1)),
    ],
)
def test_a_texts_vector_is_pooled_as_the_card_says(settings, states, tmp_path):
    pooled_by(**settings)(tiny_base(tmp_path))
    texts = ["my parcel", "refund my invoice please"]
    found = embeddings(load_base(tmp_path, [], Reporter()), texts, "cpu")
    model = transformers.AutoModel.from_pretrained(tmp_path)
    for text, vector in zip(texts, found, strict=True):
        ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(text, return_tensors="pt")
        expected = model(**ids)[0][0, states].mean(0).detach()
        assert vector == pytest.approx((expected / expected.norm()).numpy(), abs=0.01)


def test_a_base_that_pools_by_cls_exports_also_from_its_checkpoint(tmp_path):
    pooled_by(pooling_mode="cls")(base := tiny_base(tmp_path / "tiny"))
    model = attnserve.train(tickets(30), tmp_path / "m.onnx", base=base, dev=tickets(9, 1))
    assert model._predictor.card.base.pooling == "cls"
    assert Checkpoint.load(model.checkpoint).classifier.embedding.pools_by_cls


def test_a_missing_folder_and_a_foreign_flag_are_named(tmp_path):
    command = ["train", write_csv(tmp_path / "d.csv", tickets(30)), "--out", tmp_path / "m.onnx"]
    assert "There is no folder" in refusal(*command, "--base", tmp_path / "absent")
    assert "--embedding-size" in refusal(*command, "--base", "auto", "--embedding-size", 8)


def test_without_a_network_the_error_says_what_to_do(tmp_path):
    data = write_csv(tmp_path / "data.csv", tickets(30))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{unheard.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "NO_PROXY": "127.0.0.1",
        }
        command = [*PROGRAM, "train", data, "--base", "auto", "--out", tmp_path / "m.onnx"]
        ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert ended.returncode == 2
    assert "could not be fetched" in ended.stderr
    assert "Traceback" not in ended.stderr


@pytest.mark.parametrize(
    ("file", "content", "prefix"),
    [
        ("README.md", 'Each input text should start with "query: " or "passage: ".', "query: "),
        ("config_sentence_transformers.json", '{"prompts": {"classification": "my: "}}', "my: "),
        ("config_sentence_transformers.json", '{"prompts": {"query": "search for: "}}', ""),
    ],
)
def test_a_base_gets_the_prefix_that_its_card_asks_for(file, content, prefix, tmp_path):
    (tiny_base(tmp_path) / file).write_text(content)
    stored = load_base(tmp_path, [], Reporter()).inputs.to_json()
    codes = SubwordInputs.from_json(stored, 128).window(tokenize("my parcel")).codes
    expected = transformers.AutoTokenizer.from_pretrained(tmp_path)(f"{prefix}my parcel").input_ids
    assert codes.ids.tolist() == expected
    assert codes.ranges[:, 0].tolist() == [len(expected) - 3, len(expected) - 2]


OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Of the hub, with two commits of one model. The newer one's weights never came."""
    repo = tmp_path / "models--made--up"
    shutil.copytree(tiny_base(repo / "snapshots" / OLD), repo / "snapshots" / NEW)
    (repo / "snapshots" / NEW / "model.safetensors").unlink()
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(NEW)
    monkeypatch.setattr("attnserve.models._pretrained.download.HF_HUB_CACHE", tmp_path)
    return repo / "snapshots"


def test_offline_the_newest_whole_copy_is_used_but_never_another_revision(cache, monkeypatch):
    monkeypatch.setattr(hub, "model_info", mock.Mock(side_effect=ConnectionError("offline")))
    for name in ("made/up", f"made/up@{OLD}", "made/up@aaaaaaa"):
        source = load_base(name, [], Reporter()).source
        assert (source.name, source.revision) == ("made/up", OLD)
    for revision in (NEW, "main"):
        with pytest.raises(AttnserveError, match="could not be fetched"):
            load_base(f"made/up@{revision}", [], Reporter())
    shutil.rmtree(cache / NEW)  # as if it had stopped before the first file
    assert load_base("made/up", [], Reporter()).source.revision == OLD


@pytest.mark.parametrize(
    ("name", "revision"), [("made/up@v2", "v2"), (ENGLISH, PINNED[ENGLISH]), ("made/up", None)]
)
def test_a_revision_is_asked_for_and_a_bad_tokeniser_stops_the_download(
    cache, monkeypatch, name, revision
):
    python_tokeniser(cache / OLD)
    files = [SimpleNamespace(rfilename=path.name) for path in (cache / OLD).iterdir()]
    info = mock.Mock(return_value=SimpleNamespace(sha=OLD, siblings=files))
    monkeypatch.setattr(hub, "model_info", info)
    monkeypatch.setattr(hub, "snapshot_download", fetch := mock.Mock(return_value=cache / OLD))
    with pytest.raises(AttnserveError, match="Python only"):
        load_base(name, [], Reporter())
    assert info.call_args.kwargs["revision"] == revision
    [asked] = fetch.call_args_list
    assert not any(fnmatch("model.safetensors", x) for x in asked.kwargs["allow_patterns"])
