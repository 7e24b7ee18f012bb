import json
import shlex
import subprocess
import sys
from datetime import date

import pandas
import pytest

import attnserve
from attnserve._data.options import ReadOptions
from attnserve._monitor.traffic import read_traffic
from attnserve._system.reporter import Reporter
from attnserve._text.typical_phrases import typical_phrases
from tests.helpers import ROOT, off_topic, read_csv, refusal, run, succeeds, tickets, write_csv
from tests.questions.data import rows as asked_rows

HOSTILE = "<script>alert(1)</script> zebras graze \x1b[2J"


def texts_of(rows):
    return [row[0] for row in rows]


def days_in(*written):
    frame = pandas.DataFrame(
        {
            "due date": "2030-01-01",
            "day": "2031-01-01",
            "sent": written,
            "text": texts_of(tickets(len(written))),
        }
    )
    return [own.day for own in read_traffic([frame], ReadOptions(labelled=False), Reporter())]


@pytest.fixture(scope="module")
def calibrated(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("monitor") / "tickets.onnx"
    return attnserve.calibrate(trained / "rnn.onnx", tickets(400, seed=7), out).path


def test_the_same_traffic_is_unchanged_and_needs_no_torch(calibrated, tmp_path):
    traffic = write_csv(tmp_path / "a.csv", [[x] for x in texts_of(tickets(500, seed=8))], ["body"])
    code = "import sys; sys.modules |= dict.fromkeys(['torch', 'sklearn', 'scipy']); "
    code += "from attnserve._cli.main import main; main()"
    words = (
        "monitor",
        calibrated,
        traffic,
        "--fail-if-changed",
        "--json",
        "--report",
        tmp_path / "a.html",
    )
    found = json.loads(subprocess.check_output([sys.executable, "-c", code, *words]))
    assert (found["changed"], found["days"], found["rows"] > 490) == (False, [], True)
    assert list(found["checks"]) == ["given_to_a_person", "score", "familiarity", "class_mix"]
    assert found["checks"]["familiarity"]["now"] == pytest.approx(0.5, abs=0.06)
    assert "says nothing of accuracy" in (tmp_path / "a.html").read_text()


def test_a_new_topic_is_found_and_named_and_every_step_runs(
    calibrated, tiny, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    truth = dict([*tickets(400, seed=8), *((f"{HOSTILE} {x}", y) for x, y in off_topic(100))])
    write_csv(tmp_path / "the week.csv", [[text] for text in truth], ["text"])
    shown = run("monitor", calibrated, "the week.csv", "--fail-if-changed", "--report", "week.html")
    assert (shown.status, "has changed" in shown.out) == (1, True)
    page = (tmp_path / "week.html").read_text()
    assert "\x1b" not in shown.out
    assert "<script" not in page
    assert "&lt;script&gt;" in page

    found = attnserve.monitor(calibrated, "the week.csv")
    assert found.checks["given_to_a_person"].changed
    assert 60 < sum(group.size for group in found.groups if HOSTILE in group.examples[0]) <= 100
    assert set(" ".join(found.groups[0].phrases).split()) & {"zebras", "graze", "alert", "script"}
    for step in found.next_steps:
        assert step["command"] in shown.out
        _, command, *words = shlex.split(step["command"])
        if command != "label":
            succeeds(command, *words)
            continue
        succeeds("suggest", *words, "--base", tiny, "--count", 60)  # the same rows, in a file
        rows = read_csv(output := words[-1])
        assert ({row["reason"] for row in rows} == {"random"}) == ("--random" in words)
        filled = [(row | {"label": truth[row["text"]]}).values() for row in rows]
        write_csv(tmp_path / output, filled, list(rows[0]))
    assert attnserve.load("next.onnx")._predictor.card.heads[0].usual.rows == 60


def test_a_change_of_the_last_day_shows_in_a_long_record(calibrated, tiny, tmp_path):
    usual = [
        (f"2026-03-{1 + n % 20:02} 09:30", x) for n, (x, _) in enumerate(tickets(4000, seed=9))
    ]
    last = [("2026-03-21T09:30:00Z", x) for x in texts_of(tickets(60, seed=3) + off_topic(30))]
    frame = pandas.DataFrame(
        [*usual, *last, ("soon", "my parcel"), ("2062-03-01", "my invoice")],
        columns=["Created at", "text"],
    )
    found = attnserve.monitor(calibrated, frame, report=tmp_path / "a.html")
    assert not any(check.changed for check in found.checks.values())
    assert (found.changed, found.recent.first) == (True, "2026-03-21")
    assert [day.changed for day in found.days] == [False] * 20 + [True, False]
    assert "1 text" in found.warnings[0]
    assert "From 2026-03-21 on" in (tmp_path / "a.html").read_text()
    assert [day.first for day in attnserve.monitor(calibrated, frame, days=2).days] == [
        "2026-03-20",
        "2026-03-21",
        "2062-03-01",
    ]
    assert "--days 1 " in found.next_steps[0]["command"]
    chosen = attnserve.suggest(frame, tmp_path / "a.csv", base=tiny, days=1, count=20, random=True)
    assert {row.text for row in chosen.rows} <= {"my invoice", *(text for _, text in last)}


@pytest.mark.parametrize(
    "written",
    [
        "2026-03-04T23:59:59.5-08:00",
        "2026/3/4 9:00",
        "2026年3月4日",
        "4.3.2026",
        20260304,
        "04/Mar/26 3:15 PM",
        "March 4, 2026",
        "Wed, 4 Mar 2026 10:00:00 +0100",
        "Wed Mar 04 10:00:00 +0000 2026",
        1772620000,
        1772620000123.0,
        date(2026, 3, 4),
        pandas.Timestamp("2026-03-04 10:00"),
    ],
)
def test_a_day_is_read_as_people_write_it(written):
    assert days_in(written) == [date(2026, 3, 4)]


def test_the_order_of_day_and_month_is_the_whole_columns():
    for written in (["04/03/2026", "14/03/2026"], ["3/4/26 9:00", "3/14/26 9:00"]):
        assert days_in(*written) == [date(2026, 3, 4), date(2026, 3, 14)]
    assert date(2026, 3, 14) not in days_in("14/03/2026", "03/15/2026")


def test_a_day_that_could_be_two_is_never_guessed(calibrated, tmp_path):
    rows = [("03/04/2026", text) for text in texts_of(tickets(60, seed=8))]
    path = write_csv(tmp_path / "a.csv", rows, ["date", "text"])
    assert "two days" in succeeds("monitor", calibrated, path).err
    assert "two days" in refusal("monitor", calibrated, path, "--time-column", "date")
    assert "no column 'when'" in refusal("monitor", calibrated, path, "--time-column", "when")
    assert "--days needs" in refusal("monitor", calibrated, path, "--days", 7)


def test_a_model_that_was_only_trained_says_so(tmp_path):
    model = attnserve.train(tickets(90), tmp_path / "a.onnx", epochs=1)
    assert "never calibrated" in attnserve.monitor(model, texts_of(tickets(60, seed=8))).warnings[0]


def test_copies_are_one_text(calibrated):
    with pytest.raises(attnserve.AttnserveError, match="1 different text,"):
        attnserve.monitor(calibrated, ["Ping", "ping!"] * 100)
    assert not attnserve.monitor(
        calibrated, texts_of(tickets(300, seed=8)) + ["ping"] * 300
    ).changed


def test_each_question_is_checked(asking):
    urgent = [row for row in asked_rows(900, 5) if row[4] == "high"]
    found = attnserve.monitor(
        asking / "rnn.onnx", texts_of(urgent), reference=texts_of(asked_rows(300, 6))
    )
    assert found.changed
    mixes = {name: own.checks["class_mix"].changed for name, own in found.questions.items()}
    assert [name for name in mixes if mixes[name]] == ["urgency"]
    assert len(attnserve.monitor(asking / "rnn.onnx", texts_of(urgent)).questions) == 5


def test_what_is_usual_outlasts_a_lesson_under_the_new_names(calibrated, tmp_path):
    new = attnserve.teach(
        calibrated, tickets(6, seed=2), tmp_path / "a.onnx", rename={"login": "access"}
    )
    found = attnserve.monitor(new, texts_of(tickets(300, seed=8)))
    assert (found.changed, set(found.usual.labels)) == (False, {"billing", "access", "shipping"})
    assert "was taught after" in found.warnings[0]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_stored_model_is_checked_as_far_as_its_file_allows(version):
    path = min((ROOT / f"tests/fixtures/format-{version}").glob("*.onnx"))
    head = attnserve.load(path)._predictor.card.heads[0]
    assert 0.7 * head.verdict.rows < sum(head.usual.labels.values()) <= head.verdict.rows
    assert set(head.usual.labels) <= set(head.labels)
    found = attnserve.monitor(path, texts_of(tickets(60, seed=8)))
    assert "class_mix" in found.checks
    assert "only some of the checks" in found.warnings[0]


def test_a_group_is_named_by_words_that_tell_its_topic():
    texts = [f"Is the {x} job open to me?" for x in ("night", "day", "shop")] + ["My parcel"] * 9
    assert typical_phrases(texts, [range(3)]) == [["job open"]]
