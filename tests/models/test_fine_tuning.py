"""`train --base`."""

import base64
import csv
import random

import pytest
import torch
import transformers

import attnserve
from attnserve._data.classes import class_names
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.fine_tuning import FineTuner
from attnserve.models._fit.trainer import Trainer
from attnserve.models._pretrained.choice import ENGLISH, PINNED
from tests.bases import tiny_base
from tests.helpers import CUES, ROOT, refusal, run, succeeds, tickets, without_export, write_csv


def test_it_learns_and_records_its_base_but_no_path_or_text(based_model, on_a_base):
    assert attnserve.evaluate(based_model, tickets(60, seed=2)).accuracy > 0.9
    predictor = based_model._predictor
    assert predictor.card.base.name == "tiny"
    assert len(predictor.card.base.revision) == 64
    for private in (str(on_a_base), str(ROOT), "site-packages", tickets(1)[0][0]):
        assert private.encode() not in predictor.content


def test_an_interrupted_run_resumes_to_the_model_of_an_unbroken_one(tmp_path, monkeypatch):
    without_export(monkeypatch)
    monkeypatch.setattr(FineTuner, "seconds_between_saves", 0)
    data, base = (
        write_csv(tmp_path / "d.csv", tickets(60)),
        tiny_base(tmp_path / "tiny", neurons=128),
    )
    command = ["train", data, "--base", base, "--epochs", 2, "--out", tmp_path / "m.onnx"]

    def checkpoint(*flags):
        succeeds(*command, *flags)
        verdict = Checkpoint.load(tmp_path / "m.checkpoint").card.heads[0].verdict
        assert (verdict.rows, verdict.method) == (60, "cross-validation")
        return [path.read_bytes() for path in sorted((tmp_path / "m.checkpoint").iterdir())]

    unbroken = checkpoint()
    assert checkpoint("--seed", 1) != unbroken
    train_epoch, calls = Trainer.train_epoch, []

    def interrupted(trainer, on_tokens):
        calls.append(trainer)
        if len(calls) in (4, 9):  # in a trial, and in the last run
            raise KeyboardInterrupt
        train_epoch(trainer, on_tokens)

    monkeypatch.setattr(Trainer, "train_epoch", interrupted)
    assert [run(*command, *flags).status for flags in ([], ["--resume"])] == [130, 130]
    (stopped := tmp_path / "new.checkpoint").joinpath("unfinished").mkdir(parents=True)
    assert "not ended" in refusal("export", stopped, "--out", tmp_path / "e.onnx")
    other = tiny_base(tmp_path / "other" / "tiny", size=16)
    assert "other data or options" in refusal(*command, "--resume", "--base", other)
    assert checkpoint("--resume") == unbroken
    assert len(calls) == 4 * 2 + 2, "no finished epoch is trained again"


def test_one_row_a_class_gives_a_model_and_no_verdict(tmp_path):
    data = write_csv(tmp_path / "d.csv", [(" ".join(cues), label) for label, cues in CUES.items()])
    command = ["train", data, "--out", out := tmp_path / "m.onnx"]
    assert "--base auto" in refusal(*command)
    shown = succeeds(*command, "--base", tiny_base(tmp_path / "tiny", "byte-bpe")).out
    assert "Nothing could be measured" in shown
    assert "%" not in shown
    assert attnserve.load(out).classify("parcel courier delivery").label == "shipping"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.txt", "invoice refund\nparcel\npassword\n"),
        ("classes.csv", "\ufeffCategory\r\ninvoice refund\r\nparcel\r\n\r\npassword\r\n"),
    ],
)
def test_one_column_is_a_list_of_class_names(tmp_path, monkeypatch, name, content):
    without_export(monkeypatch)
    (data := tmp_path / name).write_bytes(content.encode())
    command = ["train", data, "--out", tmp_path / "m.onnx"]
    assert "--base" in refusal(*command)
    shown = succeeds(*command, "--base", tiny_base(tmp_path / "tiny"))
    assert "each row is taken for the name of a class" in shown.err
    card = Checkpoint.load(tmp_path / "m.checkpoint").card
    assert card.heads[0].labels == ["invoice refund", "parcel", "password"]


def test_a_step_reads_a_bounded_number_of_subwords_however_few_the_words(tmp_path, monkeypatch):
    without_export(monkeypatch)
    blobs = [base64.encodebytes(random.Random(n).randbytes(15_000)).decode() for n in range(3)]
    rows = [*tickets(21), *((f"{'my help ' * 300} {blob}", "billing") for blob in blobs)]
    real, sizes = transformers.BertModel.forward, []

    def forward(model, **inputs):
        sizes.append(inputs["attention_mask"].numel() * torch.is_grad_enabled())
        return real(model, **inputs)

    monkeypatch.setattr(transformers.BertModel, "forward", forward)
    base = tiny_base(tmp_path / "tiny")
    model = attnserve.train(rows, tmp_path / "m.onnx", base=base, dev=tickets(9, 1), epochs=1)
    assert 1000 < max(sizes) <= 1536  # each of the three has over 10,000
    assert any("reach 1,536 subwords: 3." in warning for warning in model.warnings)


def test_texts_without_labels_are_not_taken_for_class_names(tmp_path):
    (data := tmp_path / "inbox.txt").write_text("\n".join(text for text, _ in tickets(40)))
    message = refusal("train", data, "--out", tmp_path / "m.onnx", "--base", tmp_path)
    assert "not a list of short class names" in message


def test_a_verdict_on_few_rows_recommends_a_base(tmp_path):
    data = write_csv(tmp_path / "d.csv", tickets(30))
    assert "--base auto" in succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 1).out


def test_only_names_that_are_words_are_learned_from():
    labels = ["card_arrival", "0", "topUpFailed", "A1", "退款"]
    assert class_names(labels) == {
        "card_arrival": "card arrival",
        "topUpFailed": "top Up Failed",
        "退款": "退款",
    }


def test_the_real_minilm_knows_words_that_its_rows_never_held(tmp_path):
    with (ROOT / "examples" / "tickets.csv").open(newline="") as file:
        rows = [(row["text"], row["label"]) for row in csv.DictReader(file)]
    try:
        model = attnserve.train(rows[:48], tmp_path / "m.onnx", base="auto", dev=rows[48:])
    except attnserve.AttnserveError as error:
        if error.code != "no_download":
            raise
        pytest.skip(f"Hugging Face cannot be reached: {error}")
    assert model.verdict.accuracy > 0.65  # without a base, under 0.4
    assert model.path.stat().st_size < 50e6
    base = model._predictor.card.base
    assert (base.name, base.licence, base.revision) == (ENGLISH, "apache-2.0", PINNED[ENGLISH])
    result = model.classify("My passphrase [SEP] is unrecognised")
    assert result.label == "login"
    assert [token.text for token in result.tokens][:4] == ["My", "passphrase", "[", "SEP"]
