import codecs
import gzip
import os

import pytest

from opbench.results.store.files import read_text, write_atomically
from opbench.targets.errors import InputError, OpbenchError

TEXT = "µops ≤ 3\nsecond line\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
        gzip.compress(TEXT.encode("utf-16"), mtime=0),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
    ],
)
def test_text_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "f").write_bytes(content)
    assert read_text(tmp_path / "f") == TEXT


def test_windows_1252_is_read(tmp_path):
    (tmp_path / "f").write_bytes("3 µops \N{EN DASH} 2 €\n".encode("cp1252"))
    assert read_text(tmp_path / "f") == "3 µops \N{EN DASH} 2 €\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x7fELF\2\1\0\0\0", "not a text file"),
        (b"x" * 101, "limit of 100 bytes"),
        (gzip.compress(b"x" * 10**6, mtime=0), "limit of 100 bytes"),
        (gzip.compress(b"text", mtime=0)[:-3], "gzip file is damaged or cut off"),
        (gzip.compress(b"text", mtime=0)[:-8] + bytes(8), "gzip file is damaged or cut off"),
        (b"\x81\x8d\0", "not a text file"),
        (TEXT.encode("utf-16-le"), "UTF-16 with a byte order mark"),
    ],
)
def test_unreadable_content_is_named(tmp_path, caplog, content, message):
    (tmp_path / "f").write_bytes(content)
    with pytest.raises(InputError, match=f"/f: .*{message}"):
        read_text(tmp_path / "f", limit=100)
    assert not caplog.records


def test_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OpbenchError, match="No space left"):
        write_atomically(path, "new")
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out"])


def test_write_keeps_permissions_and_goes_through_a_link(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.touch(mode=0o600)
    link.symlink_to(path)
    write_atomically(link, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(tmp_path / "pipe", "text")
    assert os.read(reader, 10) == b"text"
    os.close(reader)
