import pytest

from tests.helpers import CUES, tickets, write_csv


@pytest.fixture
def inbox(tmp_path, monkeypatch):
    """The working folder has inbox.csv and classes.txt. Returns each text's true label."""
    truth = dict(tickets(300, seed=5))
    write_csv(tmp_path / "inbox.csv", list(enumerate(truth)), ("id", "message"))
    (tmp_path / "classes.txt").write_text(
        "".join(f"{label}\t{' '.join(cues)}\n" for label, cues in CUES.items()), encoding="utf-8"
    )
    monkeypatch.chdir(tmp_path)
    return truth
