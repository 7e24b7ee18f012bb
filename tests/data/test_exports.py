"""The shapes that annotation tools, ticket systems and surveys export."""

import json

import pytest

from tests.data.files import label_studio, lines, read, rows_of, saved
from tests.helpers import CUES, csv_text, tickets

ROWS = tickets(24)
ROLES = ("system", "user", "assistant")


EXPORTS = {
    "label studio": json.dumps([label_studio(n, t, [y]) for n, (t, y) in enumerate(ROWS)]),
    "rasa": json.dumps(
        {"rasa_nlu_data": {"common_examples": [{"text": t, "intent": y} for t, y in ROWS]}}
    ),
    "doccano": lines({"id": n, "text": t, "label": [y]} for n, (t, y) in enumerate(ROWS)),
    "spacy": lines({"text": t, "cats": {c: float(c == y) for c in CUES}} for t, y in ROWS),
    "spacy's pairs": json.dumps([[t, {"cats": {c: c == y for c in CUES}}] for t, y in ROWS]),
    "prodigy's choices": lines({"text": t, "accept": [y], "answer": "accept"} for t, y in ROWS),
    "one of several flags": csv_text(
        [(t, *(int(c == y) for c in CUES)) for t, y in ROWS], ("text", *CUES)
    ),
    "a header among the rows": csv_text([*ROWS[:3], ("text", "label"), *ROWS[3:]], None),
    "fasttext with a comma": "".join(f"__label__{y},{t}\n" for t, y in ROWS),
    "fasttext, a comma in every line": "".join(f"__label__{y}，{t}\n" for t, y in ROWS),
    "chats": lines(
        {
            "messages": [
                {"role": x, "content": said}
                for x, said in zip(ROLES, ("Sort it", *row), strict=True)
            ]
        }
        for row in ROWS
    ),
    "github": json.dumps(
        [
            {"title": t, "body": None, "labels": [{"id": len(y), "name": y, "color": "d73a4a"}]}
            for t, y in ROWS
        ]
    ),
    "any list of objects": lines(
        {"text": t, "tags": [{"id": f"T{len(y)}", "name": y}]} for t, y in ROWS
    ),
    "google forms": csv_text(
        [(f"2025/03/{n + 1} 9:10:00 AM GMT+1", *row) for n, row in enumerate(ROWS)],
        ("Timestamp", "Tell us, in your own words, what went wrong.", "Team"),
    ),
    "qualtrics": csv_text(
        [
            ("Start Date", "Response Type", "What went wrong?", "Which team?"),
            ['{"ImportId":"x"}'] * 4,
            *(
                ("2025-03-01 09:10", ("IP Address", "Preview")[n % 2], *x)
                for n, x in enumerate(ROWS)
            ),
        ],
        ("StartDate", "Status", "Q1", "Q2"),
    ),
    "surveymonkey": csv_text(
        [
            ("", "", "Open-Ended Response", "Response"),
            *((n, n % 2, *x) for n, x in enumerate(ROWS)),
        ],
        ("Respondent ID", "Collector ID", "Tell us what happened", "Which team?"),
    ),
    "an object for a label": lines(
        {"description": t, "category": {"link": f"https://a.example/{len(y)}", "shown": y}}
        for t, y in ROWS
    ),
    "objects around a list of labels": json.dumps(
        {
            "users": [{"id": n, "bio": f"likes the number {'x' * n}"} for n in range(40)],
            "threads": [
                {"source": {"body": t}, "tags": {"type": "list", "tags": [{"id": 1, "name": y}]}}
                for t, y in ROWS
            ],
        }
    ),
    "a document for a text, beside a stock description": lines(
        {
            "fields": {
                "description": {"content": [{"content": [{"content": [{"text": t}]}]}]},
                "labels": [y],
                "type": {"description": f"One separate job for team {'AB'[n % 2]} to do"},
            }
        }
        for n, (t, y) in enumerate(ROWS)
    ),
    "a few questions beside their answers": csv_text(
        [
            (f"North {n} - Q1", ("What could we do better?", "Why that score?")[n % 2], *x)
            for n, x in enumerate(ROWS)
        ],
        ("Comment ID", "question", "answer", "theme"),
    ),
    "json in a cell, beside its annotator": csv_text(
        [(n % 2, t, json.dumps([{"taxonomy": [[y]]}])) for n, (t, y) in enumerate(ROWS)],
        ("annotator", "text", "area"),
    ),
    "single quotes": csv_text(ROWS, quotechar="'", quoting=1),
}


@pytest.mark.parametrize("kind", EXPORTS)
def test_exports_read_with_no_flags(kind, tmp_path):
    assert rows_of(saved(tmp_path, EXPORTS[kind], "data")) == ROWS


def test_rejected_rows_are_counted_and_not_learned(tmp_path):
    answers = ["accept", "reject", "ignore"] * 8
    items = [{"text": t, "label": y, "answer": a} for (t, y), a in zip(ROWS, answers, strict=True)]
    examples = read(saved(tmp_path, lines(items)))
    assert examples.texts == [text for text, _ in ROWS[::3]]
    assert examples.skips.describe()[0].startswith("16 rows, each of which was rejected")


def test_answers_are_the_labels_where_there_are_no_others(tmp_path):
    rows = [(text, ("accept", "reject")[n % 2]) for n, (text, _) in enumerate(ROWS)]
    assert rows_of(saved(tmp_path, csv_text(rows, ("text", "answer")))) == rows
    path = saved(tmp_path, lines({"text": t, "label": "SPAM", "answer": y} for t, y in rows))
    assert rows_of(path) == [(t, "SPAM" if y == "accept" else "not SPAM") for t, y in rows]
    path.write_text(path.read_text() + lines([{"text": "a", "label": "SPAM", "answer": "ignore"}]))
    assert rows_of(path, label_columns=("answer",)) == rows


def test_label_studio_goes_by_the_majority_of_what_was_not_cancelled(tmp_path):
    def annotation(label, **more):
        controls = {"topic": label, "urgency": "high"}
        result = [{"from_name": x, "value": {"choices": [y]}} for x, y in controls.items()]
        return {"result": result, **more}

    a, b, cancelled = annotation("a"), annotation("b"), annotation("b", was_cancelled=True)
    votes = [[cancelled, a], [b, a, a], [b, b, annotation("a", ground_truth=True)], [b]]
    votes += [[a, b], [cancelled], []]
    tasks = [
        {"data": {"text": f"text {n}", "label": "old"}, "annotations": x}
        for n, x in enumerate(votes)
    ]
    examples = read(path := saved(tmp_path, json.dumps(tasks)))
    assert (examples.labels, examples.unlabelled) == (["a", "a", "a", "b"], ["text 6"])
    assert list(examples.skips.places.values()) == [["item 5"], ["item 6"]]
    assert read(path, label_columns=("urgency",)).labels == ["high"] * 5


@pytest.mark.parametrize("several", [False, True])
def test_rows_that_nobody_has_seen_are_not_learned_as_having_no_label(several, tmp_path):
    rows = [(text, label * (number % 4 > 0)) for number, (text, label) in enumerate(ROWS)]
    doccano = [{"id": 1, "text": t, "label": [y] * bool(y), "Comments": []} for t, y in rows]
    for content in (csv_text(rows), lines(doccano)):
        examples = read(saved(tmp_path, content), multi_label=several)
        assert (len(examples.texts), len(examples.unlabelled)) == (18, 6)
    said = csv_text([(text, label or "[]") for text, label in rows])
    assert read(saved(tmp_path, said), multi_label=True).labels.count(()) == 6
