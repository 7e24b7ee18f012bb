"""The ways to write a label, or several in one row."""

import json

import pytest

from attnserve._data.quality import quality_warnings
from tests.data.files import label_studio, lines, read, rows_of, saved
from tests.helpers import CUES, csv_text, tagged, tickets

ROWS, TAGGED = tickets(24), tagged(40)
SEVERAL = [(text, tuple(labels)) for text, labels in TAGGED]


def test_brackets_in_a_label_are_no_list(tmp_path):
    path = saved(tmp_path, csv_text([(text, f"[old]Help Desk-{label}") for text, label in ROWS]))
    assert quality_warnings(read(path)) == []


def test_whole_floats_are_their_integers_but_01_stays(tmp_path):
    labels = ["0", "0.0", "1.0", "1", "01", "1.5"] * 4
    examples = read(saved(tmp_path, csv_text(zip((t for t, _ in ROWS), labels, strict=True))))
    assert examples.counts == {"0": 8, "1": 8, "01": 4, "1.5": 4}
    assert "or .0" in examples.notices[0]


WITH_SEVERAL = {
    "a list": lines({"text": t, "labels": y} for t, y in TAGGED),
    "a printed list": csv_text(TAGGED),
    "label studio": json.dumps([label_studio(n, *row) for n, row in enumerate(TAGGED)]),
    "columns": csv_text([(t, *[*y, "", ""][:2]) for t, y in TAGGED], ("text", "Labels", "Labels")),
    "flags": csv_text([(t, *(int(c in y) for c in CUES)) for t, y in TAGGED], ("text", *CUES)),
    "fasttext": "".join(f"{''.join(f'__label__{c} ' for c in y)}{t}\n" for t, y in TAGGED),
} | {joint: csv_text([(t, joint.join(y)) for t, y in TAGGED]) for joint in (", ", "|", "#", " ")}


@pytest.mark.parametrize("form", WITH_SEVERAL)
def test_every_form_of_several_labels(form, tmp_path):
    assert rows_of(saved(tmp_path, WITH_SEVERAL[form], "data"), multi_label=True) == SEVERAL


def test_without_the_flag_joined_labels_are_classes_and_the_warning_names_it(tmp_path):
    path = saved(tmp_path, csv_text([(t, "#".join(y)) for t, y in TAGGED if y]))
    assert "billing#login" in read(path).counts
    assert "--multi-label" in quality_warnings(read(path))[-1]
    path = saved(tmp_path, csv_text([(t, " and ".join(y)) for t, y in TAGGED]))
    assert rows_of(path, multi_label=True, label_separator=" and ") == SEVERAL
