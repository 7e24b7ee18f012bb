import json
import signal
import subprocess

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import attnserve
from attnserve._runtime.loading import open_predictor
from attnserve.models._hyperparameters import Hyperparameters
from attnserve.models._training.calibration import TEMPERATURE_BOUNDS, calibrate
from attnserve.models._training.corpus import Corpus, build_vocabulary
from attnserve.models._training.from_scratch import ScratchTrainer
from attnserve.models._training.split import held_out_sets, linked_groups
from attnserve.models._training.trainer import Task, Trainer
from tests.helpers import refusal, run, succeeds, tickets, write_csv
from tests.servers import PROGRAM, started, wait_until


@pytest.fixture
def data(tmp_path):
    return write_csv(tmp_path / "data.csv", tickets(90))


def test_awkward_labels_stay_strings_and_the_verdict_is_complete(tmp_path):
    names = ["zebra", "10", "2", "apple", "NA", "01"]
    cues = dict(
        zip(names, [["red"], ["green"], ["blue"], ["pink"], ["grey"], ["black"]], strict=True)
    )
    rows = sorted(tickets(240, cues=cues), key=lambda row: row[1])
    data = write_csv(tmp_path / "d.csv", [*rows, ("quite alone", "single")])
    result = succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 8)
    model = attnserve.load(tmp_path / "m.onnx")
    assert [model.classify(f"my {cues[name][0]} today").label for name in names] == names
    assert {score.label for score in model.classify("red", top_k=99).scores} == {*names, "single"}
    assert open_predictor(tmp_path / "m.onnx").card.training["rows"] == 241
    assert "single row cannot be tested: 'single'" in result.err
    for part in (
        "240 unseen rows (cross-validation)",
        "Macro F1",
        "95% interval",
        "Always",
        "serve",
    ):
        assert part in result.out


def test_the_seed_decides_the_model(data, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        succeeds("train", data, "--out", tmp_path / f"{name}.onnx", "--seed", seed, "--epochs", 1)
    a, b, c = ((tmp_path / f"{name}.onnx").read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize("epochs_done", [1, 5, 11])
def test_an_interrupted_run_resumes_to_the_same_model(data, tmp_path, monkeypatch, epochs_done):
    command = ["train", data, "--epochs", 2, "--out", out := tmp_path / "m.onnx"]
    succeeds(*command)
    unbroken = out.read_bytes()
    train_epoch, calls = Trainer.train_epoch, []

    def interrupted(trainer, on_tokens):
        calls.append(trainer)
        if len(calls) == epochs_done + 1:
            raise KeyboardInterrupt
        train_epoch(trainer, on_tokens)

    monkeypatch.setattr(Trainer, "train_epoch", interrupted)
    assert "--resume" in run(*command).err
    assert "other data or options" in refusal(*command, "--resume", "--seed", 5)
    out.unlink()
    succeeds(*command, "--resume")
    assert out.read_bytes() == unbroken
    assert len(calls) == 6 * 2 + 1, "no finished epoch is trained again"
    assert not (tmp_path / "m.checkpoint" / "unfinished").exists()


def test_a_killed_run_leaves_the_old_model_and_checkpoint_whole(data, tmp_path):
    succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 1)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    command = [*PROGRAM, "train", data, "--out", tmp_path / "m.onnx", "--epochs", 9999]
    with started(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: list(tmp_path.rglob("run-1.safetensors")))
        process.send_signal(signal.SIGKILL)
    assert {path: path.read_bytes() for path in before} == before


def trained_for_an_epoch(texts, **hparams):
    """Each forward pass's token counts, and the progress that was reported."""
    task = Task(Corpus.of(texts), torch.arange(len(texts)) % 3, 3, Hyperparameters(**hparams))
    trainer, seen, progress = ScratchTrainer(task, np.arange(len(texts)), np.arange(0)), [], []
    trainer.classifier.encoder.register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[1].sum(1).tolist())
    )
    trainer.train_epoch(progress.append)
    return seen, progress


def test_a_greeting_and_a_signature_of_unseen_words_count_for_little(model):
    rows = tickets(90, seed=2)
    letters = [(f"Dear team, good morning. {text} Regards, Head of Sales", y) for text, y in rows]
    plain, lettered = (attnserve.evaluate(model, data).accuracy for data in (rows, letters))
    assert lettered >= plain - 0.03


def test_among_long_texts_phrases_come_again_and_without_noise():
    texts = [f"not {n}" for n in range(30)] + [f"{n} " + "word " * 39 for n in range(30)]
    batches, progress = trained_for_an_epoch(texts, phrase_length=32, distracted=1.0)
    phrases, long_texts = ([b for b in batches if (b[0] < 32) == short] for short in (True, False))
    assert phrases == [[2] * 30] * 3, "each with one pass, and no random words"
    first_pass, adversarial_pass = long_texts
    assert first_pass == adversarial_pass
    assert 40 <= min(first_pass) < max(first_pass) <= 40 + 24
    assert sum(progress) == 30 * (2 + 40)


def test_the_best_epoch_is_kept_and_not_the_last():
    rows = tickets(120)
    labels = torch.arange(120) % 3
    labels[90:] = (labels[90:] + 1) % 3  # held-out labels that get worse as the model learns
    task = Task(Corpus.of(text for text, _ in rows), labels, 3, Hyperparameters(epochs=12))
    trainer = ScratchTrainer(task, np.arange(90), held_out := np.arange(90, 120))
    for _ in range(12):
        trainer.train_epoch(lambda _: None)
    trainer.keep_best_epoch()
    losses = [calibrate(logits, labels[90:]).loss for logits in trainer.history]
    assert calibrate(trainer.predict(held_out), labels[90:]).loss == min(losses) < losses[-1]


@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ("abcdefghij", (0, 1, 2), ["", "", "x", "y"]))), min_size=1
    )
)
def test_no_text_or_group_is_on_both_sides_and_no_class_is_lost(rows):
    texts, labels, groups = zip(*rows, strict=True)
    linked = linked_groups(Corpus.of(texts).twins(), groups)
    for held_out in held_out_sets(np.array(labels), linked, seed=0):
        rest = np.setdiff1d(np.arange(len(rows)), held_out)
        for column in (texts, groups):
            assert {column[row] for row in held_out} & {column[row] for row in rest} <= {""}
        assert {labels[row] for row in rest} == set(labels)


def test_folds_are_stratified_even_when_rows_are_sorted_by_label():
    labels = np.repeat([0, 1, 2], [400, 50, 1])
    sets = held_out_sets(labels, np.arange(451), seed=0)
    assert [np.bincount(labels[rows], minlength=3).tolist() for rows in sets] == [[80, 10, 0]] * 5


def test_texts_that_read_the_same_are_twins():
    assert Corpus.of(["Don’t  go", "stop", "don't go"]).twins().tolist() == [0, 1, 0]


def test_the_vocabulary_holds_nothing_seen_in_only_one_text():
    texts = ["xylophone xylophone card 4111 2222", "card 4111 2222 jo@mail.example"]
    corpus = Corpus.of([*texts, texts[0].upper(), "mail jo@mail.example"])
    vocabulary = build_vocabulary(corpus, np.arange(4), Hyperparameters())
    assert set(vocabulary.words) == {"card", "4111", "2222", "<email>"}
    assert all(piece in "<card> <4111> <2222>" for piece in vocabulary.pieces)
    rows = vocabulary.word_rows(["card", "4111", "2222"])
    assert (vocabulary.pair_rows(rows[:2], rows[1:]) > 0).tolist() == [True, False]


def test_calibration_finds_the_true_temperature():
    torch.manual_seed(0)
    logits = 3 * torch.randn(4000, 4)
    labels = torch.distributions.Categorical(logits=logits / 2).sample()
    assert calibrate(logits, labels)[0] == pytest.approx(2, rel=0.08)


def test_a_tiny_held_out_set_cannot_wreck_calibration():
    logits = torch.tensor([[1.0, -1.0], [-1.0, 1.0]] * 2)
    perfect = calibrate(logits, torch.tensor([0, 1, 0, 1])).temperature
    assert (logits / perfect).softmax(-1).max() < 0.9
    assert calibrate(logits, torch.tensor([1, 0, 1, 0]))[0] == TEMPERATURE_BOUNDS[1]


def test_rows_that_are_also_in_the_dev_file_are_not_trained_on(tmp_path):
    rows = list(dict(tickets(60)).items())
    data, dev = write_csv(tmp_path / "a.csv", rows), write_csv(tmp_path / "b.csv", rows[:9])
    result = succeeds("train", data, "--dev", dev, "--out", tmp_path / "m.onnx", "--epochs", 1)
    assert "9 training rows are left out" in result.err
    card = json.loads((tmp_path / "m.checkpoint" / "model.json").read_bytes())["card"]
    assert (card["training"]["rows"], card["scores"]["rows"]) == (len(rows) - 9, 9)


def test_four_rows_with_no_word_in_common_still_give_a_model(tmp_path):
    data = write_csv(tmp_path / "d.csv", [("aa", "x"), ("bb", "x"), ("cc", "y"), ("dd", "y")])
    result = succeeds("train", data, "--out", tmp_path / "m.onnx", "--epochs", 1)
    assert "not clearly better" in result.out
    assert attnserve.load(tmp_path / "m.onnx").classify("aa").coverage == 0


@pytest.mark.parametrize(
    ("rows", "flags", "reason"),
    [
        ([("one text", "a"), ("another", "a")], [], "at least two classes"),
        ([("one text", "a"), ("another", "b")], [], "No row can be held out"),
        ([(f"text {n}", f"id{n}") for n in range(40)], [], "40 different labels"),
        (tickets(9), ["--arch", "mixed-attention", "--cell", "gru"], "textrnn-att only"),
        pytest.param(
            tickets(9),
            ["--device", "cuda"],
            "CUDA cannot be used",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU"),
        ),
    ],
)
def test_what_cannot_be_trained_is_refused(rows, flags, reason, tmp_path):
    data = write_csv(tmp_path / "d.csv", rows)
    assert reason in refusal("train", data, "--out", tmp_path / "m.onnx", *flags)
    assert list(tmp_path.iterdir()) == [data]
