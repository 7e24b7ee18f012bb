"""Made-up tickets that answer five questions, one of each kind and one two levels down."""

import random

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
