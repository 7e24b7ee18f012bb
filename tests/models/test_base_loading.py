"""Choosing a base, and refusing one before any work is done."""

import json
import os
import socket
import subprocess

import pytest
import safetensors.torch
import torch
import transformers

from attnserve.models._pretrained.choice import ENGLISH, MULTILINGUAL, choose_base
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


def with_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    configured(model_type="own", auto_map={"AutoConfig": "own.Config"})(folder)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (pickled, "no model.safetensors"),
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
