"""Which columns are chosen, and which rivals are named."""

import pytest

from tests.data.files import lines, read, saved
from tests.helpers import csv_text, tickets

ROWS = tickets(24)


@pytest.mark.parametrize(
    ("header", "more", "mention"),
    [
        ("rating", lambda n, y: n % 5, "'rating' could be the label too"),
        ("reply", lambda n, y: f"Thank you, we will see to case {n} today", "too: 'reply'"),
        ("fixed", lambda n, y: "login" * (n % 8 == 0), "'fixed' may correct some labels"),
    ],
)
def test_a_column_that_could_as_well_have_been_chosen_is_named(header, more, mention, tmp_path):
    rows = [(t, y, more(n, y)) for n, (t, y) in enumerate(ROWS)]
    examples = read(saved(tmp_path, csv_text(rows, ("text", "label", header))))
    assert examples.labels == [label for _, label in ROWS]
    assert mention in " ".join(examples.notices)


def test_codes_point_to_their_names(tmp_path):
    items = [{"text": t, "label": len(y), "label_desc": y} for t, y in ROWS]
    assert "'label_desc' has the names" in read(saved(tmp_path, lines(items))).notices[0]


def test_a_date_or_an_id_is_never_the_text(tmp_path):
    rows = [
        (f"Mon May {n + 1} 10:00:00 UTC 2026", f"case-{n}-of-the-year", f"word{'s' * n} here", y)
        for n, (_, y) in enumerate(ROWS)
    ]
    assert read(saved(tmp_path, csv_text(rows, ("x", "y", "z", "label")))).text_columns == ["z"]
