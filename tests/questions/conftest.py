"""Made-up tickets that answer five questions, one of each kind and one two levels down."""

import random

import pytest

import attnserve
from tests.conftest import once_for_all_workers
from tests.helpers import FILLER, write_csv

HEADER = ("text", "queue", "team", "desk", "urgency", "tags")
QUESTIONS = [
    "queue",
    "team:under=queue",
    "desk:under=team",
    "urgency:ordered=low,normal,high",
    "tags:multi",
]
FLAGS = [word for question in QUESTIONS for word in ("--question", question)]
PATHS = {
    "invoice": ("billing", "invoices", ""),
    "visa": ("billing", "payments", "cards"),
    "transfer": ("billing", "payments", "banks"),
    "parcel": ("shipping", "parcels", ""),
    "pallet": ("shipping", "freight", ""),
    "password": ("login", "", ""),
}
URGENCIES = {"someday": "low", "soon": "normal", "now": "high"}
TAGS = {"furious": "angry", "lawyer": "legal"}


def rows(count, seed=0):
    """One word gives each answer away."""
    chance, found = random.Random(seed), []
    for _ in range(count):
        topic, when = chance.choice(list(PATHS)), chance.choice(list(URGENCIES))
        tags = chance.sample(list(TAGS), chance.randint(0, 2))
        words = [*chance.choices(FILLER, k=chance.randint(2, 6)), topic, when, *tags]
        text = " ".join(chance.sample(words, len(words)))
        found.append([text, *PATHS[topic], URGENCIES[when], ";".join(map(TAGS.get, tags)) or "[]"])
    return found


def write_rows(path, some, *columns):
    kept = [HEADER.index(name) for name in columns or HEADER]
    return write_csv(path, [[row[at] for at in kept] for row in some], [HEADER[at] for at in kept])


@once_for_all_workers
def asking(folder):
    """A folder with rnn.onnx and mixed.onnx, and test.csv."""
    data, dev = write_rows(folder / "d.csv", rows(400)), write_rows(folder / "v.csv", rows(90, 1))
    write_rows(folder / "test.csv", rows(200, 2))
    for name, arch in (("rnn", "textrnn-att"), ("mixed", "mixed-attention")):
        out = folder / f"{name}.onnx"
        attnserve.train(data, out, questions=QUESTIONS, dev=dev, arch=arch, epochs=12)


@pytest.fixture(scope="session", params=["rnn", "mixed"])
def model(request, asking):
    return attnserve.load(asking / f"{request.param}.onnx")
