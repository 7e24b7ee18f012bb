"""`train --teacher`."""

import numpy as np
import pandas
import pytest
import torch
import transformers

import attnserve
from attnserve._runtime.loading import open_predictor
from attnserve._system.reporter import Reporter
from attnserve._text.tokenizer import tokenize
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._pretrained.teacher import load_teacher
from attnserve.models._training import distillation
from attnserve.models._training.spans import cut_spans
from attnserve.models._training.teacher import Teacher
from attnserve.models._training.trainer import SoftLabels, Trainer
from tests.bases import tiny_base
from tests.helpers import CUES, refusal, run, succeeds, tickets, write_csv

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


def classifier(folder, labels, **options):
    """A tiny untrained one, as Hugging Face would hold it."""
    names = {"id2label": dict(enumerate(labels)), "initializer_range": 1.0}
    kind = transformers.AutoModelForSequenceClassification
    kind.from_pretrained(tiny_base(folder), **names, **options).save_pretrained(folder)
    return folder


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
    assert (predictor.card.base, predictor.card.training["rows"]) == (None, 30)
    assert predictor.card.scores == {"method": "not measured", "rows": 0}
    assert str(trained).encode() not in predictor.content


@pytest.mark.parametrize(("seed", "measured"), [(3, True), (0, False)])
def test_only_dev_rows_that_the_teacher_never_saw_give_a_verdict(trained, tmp_path, seed, measured):
    teacher, dev = attnserve.load(trained / "rnn.onnx"), tickets(400, seed)
    model = attnserve.train(tickets(60, 9), tmp_path / "m.onnx", teacher=teacher, dev=dev, epochs=1)
    assert (model.verdict is not None) == measured
    assert any("has learned from the --dev rows" in text for text in model.warnings) != measured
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
    plans, carry_out = [], distillation.carry_out
    monkeypatch.setattr(distillation, "carry_out", lambda *a: plans.append(a) or carry_out(*a))
    dev = [(f"zebra {text}", label) for text, label in tickets(30, seed=3)]
    unlabelled = pandas.Series([*(text.upper() for text, _ in dev), "xylophone refund", None])
    out, teacher = tmp_path / "m.onnx", trained / "rnn.onnx"
    attnserve.train(tickets(30), out, teacher=teacher, unlabelled=unlabelled, dev=dev, epochs=1)
    [(task, plan, *_)] = plans
    words = [task.corpus.keys[key] for row in plan.learned for key in task.corpus.text(row)]
    assert "zebra" not in words
    assert words.count("xylophone") > 1
    assert b"xylo" not in out.read_bytes()


def test_the_teachers_work_survives_an_interruption(trained, command, inbox, tmp_path, monkeypatch):
    command += ["--teacher", trained / "rnn.onnx", "--unlabelled", inbox, "--epochs", 2]
    logits, asked = Teacher.logits, []

    def counted(teacher, texts, labels):
        asked.append(len(texts))
        if len(asked) == stop:
            raise KeyboardInterrupt
        return logits(teacher, texts, labels)

    monkeypatch.setattr(Teacher, "logits", counted)
    stop = 0
    succeeds(*command)
    unbroken, chunks = (tmp_path / "m.onnx").read_bytes(), asked.count(1024)
    asked, stop = [], 3  # after the labelled rows and one chunk
    assert run(*command).status == 130
    assert "other data" in refusal(*command, "--resume", "--teacher", trained / "mixed.onnx")
    succeeds(*command, "--resume")
    assert (tmp_path / "m.onnx").read_bytes() == unbroken
    assert asked.count(1024) == chunks + 1 > 2


def test_auto_trains_its_teacher_once_and_keeps_it(on_a_base, command, tmp_path, monkeypatch):
    bases = []

    def trained_teacher(examples, dev, base, setup):
        bases.append(base)
        return Checkpoint.load(on_a_base / "base-rnn.checkpoint"), None

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("attnserve._train.learner._load_base", lambda name, *_: name)
    monkeypatch.setattr("attnserve._train.learner.train_checkpoint", trained_teacher)
    command += ["--teacher", "auto", "--epochs", 1]
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "train_epoch", interrupted)
        assert run(*command).status == 130
    assert "teacher's accuracy on unseen rows" in succeeds(*command, "--resume").out
    assert bases == ["auto"]
    assert attnserve.load(tmp_path / "m.checkpoint" / "teacher.onnx").labels == tuple(CUES)


def test_a_hugging_face_teachers_labels_are_matched_by_name(command, tmp_path):
    folder = classifier(tmp_path / "hf", ["SHIPPING", "Billing", "login"])
    pipeline = transformers.pipeline("text-classification", str(folder), top_k=None, device="cpu")
    teacher = load_teacher(folder, "cpu", Reporter())
    expected = [{s["label"].lower(): s["score"] for s in row} for row in pipeline(INBOX[:9])]
    found = teacher.logits(INBOX[:9], list(CUES)).softmax(1)
    assert torch.allclose(
        found, torch.tensor([[row[c] for c in CUES] for row in expected]), atol=1e-4
    )
    ends = teacher.logits(
        ["my " * 200 + end for end in ("parcel " * 40, "refund " * 40)], list(CUES)
    )
    assert not torch.allclose(*ends), "a long text is read to its end"
    assert "agrees with its teacher" in succeeds(*command, "--teacher", folder, "--epochs", 1).out


def test_mistakes_are_named_before_any_work(command, inbox, tmp_path):
    several = classifier(tmp_path / "several", CUES, problem_type="multi_label_classification")
    for flags, cause in (
        (["--unlabelled", inbox], "needs a --teacher"),
        (["--teacher", "auto", "--base", "auto"], "does not go with --base"),
        (["--teacher", "imdb-rnn"], "Only the teacher has 'negative', 'positive'"),
        (["--teacher", classifier(tmp_path / "two", ["login", "billing"])], "data has 'shipping'"),
        (["--teacher", tiny_base(tmp_path / "encoder")], "not a text classifier"),
        (["--teacher", several], "gives a text several labels"),
        (["--teacher", tmp_path / "absent.onnx"], "no model file"),
        (["--teacher", "auto", "--unlabelled", tmp_path / "absent.csv"], "absent.csv"),
    ):
        assert cause in refusal(*command, *flags)
    with pytest.raises(attnserve.AttnserveError, match=r"absent\.csv"):
        attnserve.train(tickets(9), tmp_path / "m.onnx", teacher="auto", unlabelled=["absent.csv"])
    assert not (tmp_path / "m.checkpoint").exists()


def test_a_teachers_favourite_class_is_taken_off_the_spans():
    first_class = torch.tensor([1.0, 0.0, 0.9, 0.9, 0.99, 0.5])  # two texts, and four spans
    soft = SoftLabels(torch.tensor([[0, 1]] * 6), torch.stack([first_class, 1 - first_class], 1))
    evened = distillation._without_bias(soft, 2, 2).probabilities[:, 0]
    assert evened[:2].tolist() == [1, 0]
    assert evened[2:].mean() == pytest.approx(0.5, abs=1e-3)
    assert evened[4] > 0.8 > evened[2] > 0.2 > evened[5]


def test_spans_are_short_parts_of_their_texts_and_many_are_clauses():
    texts = ["Well, <i>I hate it</i>. " + "it goes on and on " * 9, "好吃，但是太慢了。"]
    spans = cut_spans(texts, np.array([51, 9]), seed=0)
    assert {"I hate it", "但是太慢了", "hate"} <= set(spans)
    for span, source in spans.items():
        words = tokenize(span).texts
        assert len(words) <= 12
        assert " ".join(words) in " ".join(tokenize(texts[source]).texts)
