"""Made-up tickets, tiny models, and the real program."""

import csv
import io
import random
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

import attnserve
from attnserve._evaluate.predictions import Predictions
from attnserve._runtime.card import Card, Head, Training
from attnserve._runtime.decision import Decision, Outputs
from attnserve._runtime.model_file import with_card
from attnserve._runtime.questions import MultiLabel, Question
from attnserve.models._checkpoint import Checkpoint
from attnserve.models._fit.rows import Role, Rows, Targets
from attnserve.models._fit.vocabulary import build_vocabulary
from attnserve.models._hyperparameters import FromScratch

ROOT = Path(__file__).parent.parent
CUES = {
    "billing": ["invoice", "charged", "refund", "发票"],
    "login": ["password", "locked", "signin", "密码"],
    "shipping": ["parcel", "courier", "delivery", "快递"],
}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
FILLER = ["i", "my", "the", "is", "not", "please", "help", "with", "today", "again", "don't", "bad"]


def tickets(count, seed=0, cues=CUES):
    """(text, label) rows in which one word gives the label away."""
    chance = random.Random(seed)
    rows = []
    for index in range(count):
        label = list(cues)[index % len(cues)]
        words = chance.choices(FILLER, k=chance.randint(3, 9))
        words.insert(chance.randint(0, len(words)), chance.choice(cues[label]))
        rows.append((" ".join(words), label))
    return rows


def tagged(count, seed=0):
    """(text, labels) rows with none to two labels, each given away by one word."""
    chance, rows = random.Random(seed), []
    for _ in range(count):
        labels = sorted(chance.sample(list(CUES), chance.choice([0, 1, 1, 2, 2])))
        words = chance.choices(FILLER, k=chance.randint(3, 9))
        words += [chance.choice(CUES[label]) for label in labels]
        rows.append((" ".join(chance.sample(words, len(words))), labels))
    return rows


def off_topic(count, seed=0):
    words = ["who", "won", "the", "match", "zebras", "graze", "at", "dawn", "school", "is", "today"]
    chance = random.Random(seed)
    return [(" ".join(chance.sample(words, chance.randint(4, 8))), "other") for _ in range(count)]


def csv_text(rows, header=("text", "label"), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows([header, *rows] if header else rows)
    return buffer.getvalue()


def write_csv(path, rows, header=("text", "label")):
    path.write_bytes(csv_text(rows, header).encode())
    return path


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def rows_of(pairs, groups=None):
    texts, labels = zip(*pairs, strict=True)
    multi_label = isinstance(labels[0], list)
    labels = labels if multi_label else [[label] for label in labels]
    classes = sorted({name for names in labels for name in names})
    targets = Targets.empty((MultiLabel if multi_label else Question)("label", classes))
    return Rows.empty(targets).added(Role.LABELLED, texts, [targets.of(labels)], groups)


def judged(labels, truth, logits, familiarity=None, rule=None):
    """Of made-up outputs. The model has the first of the `labels`, one for each logit."""
    rule = rule or Decision(Question("label", list(labels[: logits.shape[1]])))
    rule = replace(rule, familiarity=None if familiarity is None else lambda *_: familiarity)
    return Predictions.of(list(labels), truth, rule(Outputs.of(logits, {}, np.ones(len(truth)))))


def about(expected, tolerance=1e-4):
    """Equal to any JSON of the same shape whose numbers are this near."""
    if isinstance(expected, dict):
        return {key: about(value, tolerance) for key, value in expected.items()}
    if isinstance(expected, list):
        return [about(value, tolerance) for value in expected]
    return pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected


def random_checkpoint(classes=3, **changes):
    """Untrained, with weights large enough that every part of the network matters."""
    hparams = FromScratch(**{"embedding_size": 6, "hidden_size": 5, "window": 16} | changes)
    vocabulary = build_vocabulary(rows_of(tickets(60)), hparams)
    torch.manual_seed(0)
    question = Question("label", [*CUES, *map(str, range(len(CUES), classes))])
    classifier = hparams.make_classifier(vocabulary, [(question, False)]).eval()
    with torch.no_grad():
        for parameter in classifier.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
        classifier.embedding.table[0] = 0
    card = Card(
        [Head(Decision(question), temperature=1.3)], hparams.architecture(), Training(60, 1)
    )
    return Checkpoint(classifier, vocabulary, card)


def with_labels(card, labels):
    own = card.heads[0].decision
    return card.with_head(0, decision=replace(own, question=replace(own.question, labels=labels)))


def without_familiarity(path, folder):
    """A copy that answers everything. A tiny model finds most odd texts unfamiliar."""
    predictor = attnserve.load(path)._predictor
    heads = [
        replace(x, decision=replace(x.decision, familiarity=None)) for x in predictor.card.heads
    ]
    (copy := Path(folder, path.name)).write_bytes(
        with_card(predictor.content, replace(predictor.card, heads=heads))
    )
    return copy


def train_tickets(out, arch, device, epochs=6):
    """Without the command line, which needs pydantic."""
    dev = tickets(60, seed=1)
    attnserve.train(tickets(400), out, dev=dev, arch=arch, device=device, epochs=epochs)
    return out


def run(*words, stdin=b""):
    """The program's `main`, in this process, which saves importing torch for each command."""
    from attnserve._cli.main import main  # late: the GPU check's training half has no pydantic

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch("sys.argv", ["attnserve", *map(str, words)]),
        mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin), "utf-8")),
        mock.patch("signal.signal"),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    out, err = (stream.buffer.getvalue().decode() for stream in (out, err))
    return SimpleNamespace(status=status, out=out, err=err)


def succeeds(*words, **options):
    result = run(*words, **options)
    assert result.status == 0, result.err
    return result


def refusal(*words, **options):
    """The message of a command that must end as a user's mistake."""
    result = run(*words, **options)
    assert result.status == 2, result
    return result.err


def without_export(monkeypatch):
    """The checkpoint is the whole model, and tracing a base would take most of a test's time."""
    content = (ROOT / "tests" / "fixtures" / "format-2" / "textrnn-att.onnx").read_bytes()
    monkeypatch.setattr("attnserve._train.pipeline._exported", lambda kept, *_: (content, kept))
