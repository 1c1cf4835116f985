import errno
import json
import os
import subprocess
import sys

import pytest

from opbench.results.dashboard.folder import write_site
from opbench.targets.errors import InputError, OpbenchError


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_new_site_replaces_the_old_one_and_leaves_other_files(tmp_path):
    write_site(tmp_path, {"index.html": "old", "data/a.js": "a", "data/b.js": "b"})
    for name in ("CNAME", "data/mine.js"):
        (tmp_path / name).write_text("mine")
    (tmp_path / "data/copy.js").write_bytes((tmp_path / "data/b.js").read_bytes())
    write_site(tmp_path, {"index.html": "new", "data/a.js": "a"})
    assert listing(tmp_path) == ["CNAME", "data/a.js", "data/copy.js", "data/mine.js", "index.html"]
    assert (tmp_path / "index.html").read_text().endswith("\nnew")


def test_a_file_in_the_way_stops_the_build_before_anything_is_written(tmp_path):
    (tmp_path / "table.html").write_text("mine")
    with pytest.raises(InputError, match=r"table\.html: opbench did not write this"):
        write_site(tmp_path, {"data/a.js": "a", "table.html": "ours"})
    assert listing(tmp_path) == ["table.html"]
    assert (tmp_path / "table.html").read_text() == "mine"


def test_a_full_disk_leaves_the_earlier_site_whole(tmp_path, monkeypatch):
    write_site(tmp_path, {"data/a.js": "old", "index.html": "old"})
    room = [None]

    def fsync(descriptor):
        if not room:
            raise OSError(errno.ENOSPC, "No space left on device")
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OpbenchError, match="No space left on device, so no file was changed; make room"):
        write_site(tmp_path, {"data/a.js": "new", "data/b.js": "new", "index.html": "new"})
    assert listing(tmp_path) == ["data/a.js", "index.html"]
    assert (tmp_path / "data/a.js").read_text().endswith("\nold")


def test_a_link_in_the_way_is_not_written_through(tmp_path):
    (tmp_path / "index.html").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="opbench did not write this"):
        write_site(tmp_path, {"index.html": "ours"})
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize("output", ["notes", "notes/site"])
def test_a_file_named_as_the_folder_is_refused(opbench, tmp_path, output):
    (tmp_path / "notes").write_text("mine")
    done = opbench("dashboard", "-o", tmp_path / output)
    assert (done.returncode, (tmp_path / "notes").read_text()) == (2, "mine")
    assert "notes: is a file, where the site needs a folder" in done.stderr


def test_a_damaged_run_leaves_no_folder(opbench, tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1, "forms": [')
    done = opbench("dashboard", tmp_path / "run.json", "-o", tmp_path / "site")
    assert (done.returncode, (tmp_path / "site").exists()) == (2, False)
    assert "run.json: line 1" in done.stderr


def test_json_says_where_the_first_page_is(opbench, tmp_path):
    done = opbench("dashboard", "-o", tmp_path / "a/b", "--json")
    assert json.loads(done.stdout) == {"format": 1, "index": str(tmp_path / "a/b/index.html"), "runs": 0}


def test_the_next_build_removes_what_a_killed_one_left(tmp_path):
    write_site(tmp_path, {"index.html": "old"})
    (tmp_path / ".opbench-notes.tmp").write_text("mine")
    script = """
import os, pathlib, sys
from opbench.results.dashboard.folder import write_site
pathlib.Path.replace = lambda *_: os.kill(os.getpid(), 9)
write_site(pathlib.Path(sys.argv[1]), {"data/a.js": "a", "index.html": "new"})
"""
    subprocess.run([sys.executable, "-c", script, tmp_path])
    assert len(listing(tmp_path)) == 4
    write_site(tmp_path, {"index.html": "new"})
    assert listing(tmp_path) == [".opbench-notes.tmp", "index.html"]
