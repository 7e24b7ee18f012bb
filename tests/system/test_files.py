"""A file that is written anew keeps its permissions and its links, and leaves nothing behind."""

import os
import subprocess
import sys

import pytest

from attnserve._data.writers import unguarded, write_table
from attnserve._system.files import replacing, write_whole
from tests.helpers import linux_only, read_csv

pytestmark = linux_only


@pytest.mark.parametrize("mode", [0o600, 0o664])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_permissions_and_links_stay(mode, link, tmp_path):
    (real := tmp_path / "real").write_bytes(b"old")
    real.chmod(mode)
    link(real, tmp_path / "link")
    with replacing(tmp_path / "link") as file:
        file.write(b"new")
        assert os.fstat(file.fileno()).st_mode & 0o077 == 0
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", mode)
    assert (tmp_path / "link").samefile(real)
    assert len(list(tmp_path.iterdir())) == 2


def test_what_a_killed_writer_left_is_removed_and_a_living_ones_is_not(tmp_path):
    program = (
        "import os, pathlib; from attnserve._system.files import replacing\n"
        "with replacing(pathlib.Path('out')): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path)
    [leftover] = tmp_path.iterdir()
    with replacing(tmp_path / "out") as slow:
        assert not leftover.exists()
        write_whole(tmp_path / "out", b"quick")
        slow.write(b"slow")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"slow"]


def test_a_formula_after_any_number_of_spaces_is_guarded(tmp_path):
    write_table(tmp_path / "d.csv", {"text": "string"}, [[text := " " * 60 + "=1+1"]])
    [row] = read_csv(tmp_path / "d.csv")
    assert (row["text"], unguarded(row["text"])) == (f"'{text}", text)
