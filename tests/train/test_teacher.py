"""`train --teacher`."""

from dataclasses import replace

import numpy as np
import pandas
import pytest
import torch
import transformers

import attnserve
from attnserve._runtime.loading import open_predictor
from attnserve._runtime.questions import Question
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import tokenize
from attnserve._train import pipeline, soft_labels
from attnserve._train.teacher import Teacher, _of_predictor, open_teacher
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.fine_tuning import Base
from attnserve.models._fit.rows import Role
from attnserve.models._fit.trainer import Trainer
from attnserve.models._pretrained.teacher import TextClassifier
from tests.bases import _byte_bpe, tiny_base, tiny_classifier
from tests.helpers import CUES, refusal, rows_of, run, succeeds, tickets, write_csv

FIRST_CUES = {label: cues[:1] for label, cues in CUES.items()}
INBOX = [text for text, _ in tickets(300, seed=5)]


@pytest.fixture
def command(tmp_path):
    """The labelled rows hold one of each class's four cues."""
    data = write_csv(tmp_path / "few.csv", tickets(30, cues=FIRST_CUES))
    return ["train", data, "--out", tmp_path / "m.onnx"]


@pytest.fixture
def inbox(tmp_path):
    (path := tmp_path / "inbox.txt").write_text("\n".join(INBOX), "utf-8")
    return path


@pytest.mark.parametrize("arch", ["textrnn-att", "mixed-attention"])
def test_a_student_learns_words_that_only_its_teacher_knew(trained, command, inbox, tmp_path, arch):
    flags = ["--teacher", trained / "rnn.onnx", "--unlabelled", inbox, "--arch", arch]
    result = succeeds(*command, *flags, "--epochs", 2)
    shown = result.out + result.err
    assert attnserve.evaluate(tmp_path / "m.onnx", tickets(90, seed=2)).accuracy > 0.95
    assert "accuracy cannot be measured" in shown
    assert "agrees with its teacher on" in shown
    assert "95% interval" not in shown
    predictor = open_predictor(tmp_path / "m.onnx")
    assert (predictor.card.base, predictor.card.training.rows) == (None, 30)
    assert predictor.card.heads[0].verdict is None
    assert str(trained).encode() not in predictor.content


@pytest.mark.parametrize(("seed", "measured"), [(3, True), (0, False)])
def test_only_dev_rows_that_the_teacher_never_saw_give_a_verdict(trained, tmp_path, seed, measured):
    teacher, dev = attnserve.load(trained / "rnn.onnx"), tickets(400, seed)
    model = attnserve.train(tickets(60, 9), tmp_path / "m.onnx", teacher=teacher, dev=dev, epochs=1)
    assert (model.verdict is not None) == measured
    assert any("has learned from the `dev` rows" in text for text in model.warnings) != measured
    texts = [text for text, _ in dev]
    pairs = zip(model.classify_many(texts), teacher.classify_many(texts), strict=True)
    agreement = np.mean([ours.label == theirs.label for ours, theirs in pairs])
    assert (model.teacher.agreement, model.teacher.rows) == (
        pytest.approx(agreement, abs=0.01),
        400,
    )


def test_nothing_of_a_held_out_text_is_learned_nor_a_word_of_one_text(
    trained, tmp_path, monkeypatch
):
    seen, real = [], pipeline.ScratchTrainer
    monkeypatch.setattr(pipeline, "ScratchTrainer", lambda *a, **k: seen.append(a) or real(*a, **k))
    dev = [(f"zebra {text}", label) for text, label in tickets(30, seed=3)]
    unlabelled = pandas.Series([*(text.upper() for text, _ in dev), "xylophone refund", None])
    out, teacher = tmp_path / "m.onnx", trained / "rnn.onnx"
    attnserve.train(tickets(30), out, teacher=teacher, unlabelled=unlabelled, dev=dev, epochs=1)
    [(learned, _)] = seen
    words = [learned.keys[key] for key in np.concatenate(learned.tokens)]
    assert "zebra" not in words
    assert words.count("xylophone") > 1
    assert b"xylo" not in out.read_bytes()


def test_the_teachers_work_survives_an_interruption(trained, command, inbox, tmp_path, monkeypatch):
    command += ["--teacher", trained / "rnn.onnx", "--unlabelled", inbox, "--epochs", 2]
    logits, asked = Teacher.logits, []

    def counted(teacher, texts):
        asked.append(len(texts))
        if len(asked) == stop:
            raise KeyboardInterrupt
        return logits(teacher, texts)

    monkeypatch.setattr(Teacher, "logits", counted)
    stop = 0
    succeeds(*command)
    unbroken, chunks = (tmp_path / "m.onnx").read_bytes(), asked.count(1024)
    asked, stop = [], 3  # after the labelled rows and one chunk
    assert run(*command).status == 130
    assert "other data" in refusal(*command, "--resume", "--teacher", trained / "mixed.onnx")
    succeeds(*command)
    assert (tmp_path / "m.onnx").read_bytes() == unbroken
    assert asked.count(1024) == chunks + 1 > 2


def test_auto_trains_its_teacher_once_and_keeps_it(on_a_base, command, tmp_path, monkeypatch):
    real, teachers = pipeline.learn, []

    def learn(rows, run, measured=True):
        if not run.options.base:
            return real(rows, run, measured)
        teachers.append(run.base.source)
        return Checkpoint.load(on_a_base / "base-rnn.checkpoint")

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("attnserve._train.run._load_base", lambda name, *_: Base(None, None, name))
    monkeypatch.setattr(pipeline, "learn", learn)
    command += ["--teacher", "auto", "--epochs", 1]
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", interrupted)
        assert run(*command).status == 130
    assert "teacher's accuracy on unseen rows" in succeeds(*command).out
    assert teachers == ["auto"]
    assert attnserve.load(tmp_path / "m.checkpoint" / "teacher.onnx").labels == tuple(CUES)


def test_a_hugging_face_teachers_labels_are_matched_by_name(command, tmp_path):
    folder = tiny_classifier(tmp_path / "hf", ["SHIPPING", "Billing", "login"])
    theirs = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")
    teacher = open_teacher(folder, rows_of(tickets(9)), "cpu", Reporter())
    expected = [{s["label"].lower(): s["score"] for s in row} for row in theirs(INBOX[:9])]
    found = torch.tensor(teacher.logits(INBOX[:9])[0]).softmax(1)
    assert torch.allclose(
        found, torch.tensor([[row[c] for c in CUES] for row in expected]), atol=1e-4
    )
    [ends] = teacher.logits(["my " * 200 + end for end in ("parcel " * 40, "refund " * 40)])
    assert not np.allclose(*ends), "a long text is read to its end"
    assert "agrees with its teacher" in succeeds(*command, "--teacher", folder, "--epochs", 1).out


def test_mistakes_are_named_before_any_work(command, inbox, tmp_path):
    several = tiny_classifier(tmp_path / "several", CUES, problem_type="multi_label_classification")
    for flags, cause in (
        (["--unlabelled", inbox], "needs --base auto"),
        (["--teacher", "auto", "--base", "auto"], "does not go with --base"),
        (["--teacher", "imdb-rnn"], "Only the teacher has 'negative', 'positive'"),
        (
            ["--teacher", tiny_classifier(tmp_path / "two", ["login", "billing"])],
            "data has 'shipping'",
        ),
        (["--teacher", tiny_base(tmp_path / "encoder")], "not a text classifier"),
        (["--teacher", several], "Train with --multi-label"),
        (
            ["--teacher", tiny_classifier(tmp_path / "n", ["x"], problem_type="regression")],
            "number",
        ),
        (["--teacher", tmp_path / "absent.onnx"], "no model file"),
        (["--teacher", "auto", "--unlabelled", tmp_path / "absent.csv"], "absent.csv"),
    ):
        assert cause in refusal(*command, *flags)
    with pytest.raises(attnserve.AttnserveError, match=r"absent\.csv"):
        attnserve.train(tickets(9), tmp_path / "m.onnx", teacher="auto", unlabelled=["absent.csv"])
    assert not (tmp_path / "m.checkpoint").exists()


def test_rows_without_a_label_are_labelled_by_the_teacher(trained, tmp_path):
    rows = [*tickets(30, cues=FIRST_CUES), *((text, "") for text in INBOX)]
    model = attnserve.train(rows, tmp_path / "m.onnx", teacher=trained / "rnn.onnx", epochs=2)
    assert (model.rows, model.classify("my courier").label) == (30, "shipping")


def test_labels_without_names_are_matched_by_the_rows_or_refused(trained):
    named, rows = _of_predictor(open_predictor(trained / "rnn.onnx")), rows_of(tickets(30))
    unnamed = replace(
        named,
        questions=[Question("", ["LABEL_0", "LABEL_1", "LABEL_2"])],
        predict=lambda texts: [named.predict(texts)[0][:, [2, 0, 1]]],
    )
    reporter = Reporter()
    assert np.array_equal(unnamed.matched(rows, reporter).logits(INBOX), named.logits(INBOX))
    assert "'LABEL_0' is 'shipping'" in reporter.warnings[0]
    useless = replace(unnamed, predict=lambda texts: [np.tile([1.0, 0, 0], (len(texts), 1))])
    with pytest.raises(attnserve.AttnserveError, match="write the classes into id2label"):
        useless.matched(rows, reporter)


def test_one_logit_is_the_log_odds_of_one_class_of_two(tmp_path):
    folder = tiny_classifier(tmp_path, ["LABEL_0"])
    theirs = transformers.pipeline("text-classification", str(folder), device="cpu")(INBOX[:9])
    ours = torch.tensor(TextClassifier(folder, False, "cpu", Reporter())(INBOX[:9])).softmax(1)
    assert ours[:, 1].tolist() == pytest.approx([row["score"] for row in theirs], abs=1e-4)


def test_a_teacher_that_does_not_say_its_kind_can_give_several_labels(tmp_path):
    rows = rows_of([("refund parcel", ["billing", "shipping"]), ("locked", ["login"])])
    teacher = open_teacher(tiny_classifier(tmp_path, CUES), rows, "cpu", Reporter())
    assert teacher.questions[0].multi_label


def test_a_teacher_without_a_padding_token_labels_batches(tmp_path):
    (tokenizer := _byte_bpe()).save_pretrained(tmp_path)
    shape = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), id2label=dict(enumerate(CUES)), **shape
    )
    (model := transformers.GPT2ForSequenceClassification(config).eval()).save_pretrained(tmp_path)
    texts = ["my parcel", "my refund"]
    alone = [model(**tokenizer(text, return_tensors="pt")).logits[0].tolist() for text in texts]
    teacher = open_teacher(tmp_path, rows_of(tickets(9)), "cpu", Reporter())
    np.testing.assert_allclose(teacher.logits(texts)[0], alone, atol=1e-5)


def test_a_teachers_favourite_class_is_taken_off_the_spans():
    first_class = np.array([0.9, 0.9, 0.99, 0.5])
    scores = np.column_stack([first_class, 1 - first_class])
    evened = soft_labels.balanced(np.array([[0, 1]] * 4), scores, np.ones(2))[:, 0]
    assert evened.mean() == pytest.approx(0.5, abs=1e-3)
    assert evened[2] > 0.8 > evened[0] > 0.2 > evened[3]


def test_spans_are_short_parts_of_their_texts_and_many_are_clauses():
    texts = ["Well, <i>I hate it</i>. " + "it goes on and on " * 9, "好吃，但是太慢了。"]
    spans = soft_labels.with_spans(rows_of(zip(texts, "ab", strict=True)), 0).having(Role.SPAN)
    assert {"I hate it", "但是太慢了", "hate"} <= set(spans.text)
    for span, source in zip(spans.text, spans.group, strict=True):
        words = tokenize(span).texts
        assert len(words) <= 12
        assert " ".join(words) in " ".join(tokenize(texts[source]).texts)
