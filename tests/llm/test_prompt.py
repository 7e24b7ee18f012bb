import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from attnserve._llm.prompt import Prompt, Query

CLASSES = {"login": "", "billing": "Invoices", "1": ""}


@pytest.mark.parametrize(
    ("reply", "kind", "expected"),
    [
        ('```json\n{"label": "Login"}\n```', "single", ["login"]),
        ('Here it is: {"Label": "login", "why": {"a": 1}}. Bye!', "single", ["login"]),
        ("billing", "single", ["billing"]),
        ('"billing"', "single", ["billing"]),
        ('{"label": 1}', "single", ["1"]),
        ('{"label": 1.0}', "ordered", ["1"]),
        ("None of these.", "single", []),
        ("It is billing, I think", "single", None),
        ('{"label": ["login", "billing"]}', "single", None),
        ('{"label": "login or billing"}', "single", None),
        ('The text says {"label": "login"}, but {"label": "billing"}', "single", None),
        ('<think>So {"label": "login"}', "single", None),
        ('{"labels": ["login", "billing"]}', "multi", ["billing", "login"]),
        ('{"label": "login"}', "multi", ["login"]),
        ('{"labels": ["login", "made up"]}', "multi", None),
        ('{"labels": ["login", "none of these"]}', "multi", None),
        ('{"labels": []}', "multi", []),
        ("null", "multi", None),
    ],
)
def test_an_answer_is_never_guessed_at(reply, kind, expected):
    query = Query(CLASSES, kind=kind)
    assert Prompt([query]).said_in(reply).get(query.key) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ({"queue": "login", "sub": "reset"}, {"queue": ["login"], "sub": ["reset"]}),
        ({"queue": "billing", "sub": "reset"}, {"queue": ["billing"]}),
        ({"queue": "made up", "sub": "reset"}, {}),
        ({"queue": "none of these", "sub": "reset"}, {"queue": []}),
    ],
)
def test_a_child_counts_only_under_its_parent(reply, expected):
    children = {"login": ["reset"], "billing": [], "1": []}
    queries = [
        Query(CLASSES, "queue", one_of_several=True),
        Query({"reset": ""}, "sub", "under", True, "queue", children),
    ]
    assert Prompt(queries).said_in(json.dumps(reply)) == expected


@given(st.text('{}[]":, \\\nlogin1'))
def test_any_text_is_only_data_and_any_reply_gives_only_classes(text):
    prompt = Prompt([Query(CLASSES)])
    system, user = prompt.messages(text)
    assert system == prompt.messages("other words")[0]
    assert json.loads(user["content"]) == {"text": text}
    for reply in (text, f'{{"label": {text}}}'):
        assert set(prompt.said_in(reply).get("label", ())) <= CLASSES.keys()
