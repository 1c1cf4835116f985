"""The cache of generated code may be lost, damaged or full, and costs only time then."""

import os
import random
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from opbench.snippets import cache
from opbench.snippets.snippet import NoSnippetError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "folder" / "code.sqlite"


def fetch(path, fresh, key="key", name="form"):
    """What a process gets, if it would make `fresh` itself."""
    with closing(cache.Cache(path, key)) as kept:
        entry = kept.entry(name)
        piece = entry.piece("piece", bytes, lambda: fresh)
        kept.save(entry)
    return piece


def test_a_piece_is_made_once_for_each_key(path):
    assert [fetch(path, b"first"), fetch(path, b"second"), fetch(path, b"third", key="other")] == [
        b"first",
        b"first",
        b"third",
    ]


def test_that_there_is_no_piece_is_kept_too():
    def refuse():
        raise NoSnippetError("why not")

    entry = cache.Cache(None).entry("form")
    for make in refuse, lambda: b"made":
        with pytest.raises(NoSnippetError, match="why not"):
            entry.piece("piece", bytes, make)


def test_damage_anywhere_never_gives_other_code(path):
    chance = random.Random(0)
    code = chance.randbytes(3000)
    fetch(path, code)
    sound = path.read_bytes()
    for _ in range(150):
        at = chance.randrange(len(sound))
        path.write_bytes(sound[:at] + chance.choice([b"", chance.randbytes(8) + sound[at + 8 :]]))
        assert fetch(path, code) == code


def test_a_file_that_is_no_cache_is_replaced(path):
    path.parent.mkdir()
    path.write_bytes(b"rubbish" * 1000)
    fetch(path, b"first")
    assert fetch(path, b"first") == fetch(path, b"second") == b"first"


def test_another_forms_row_is_not_taken(path):
    fetch(path, b"theirs", name="other")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE entries SET name = 'form'")
    assert fetch(path, b"ours") == b"ours"


def test_a_folder_that_cannot_be_made_is_done_without(path):
    path.parent.write_text("a file")
    assert fetch(path, b"first") == b"first"


def test_it_stays_within_its_bound(path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 64 << 10)
    for name in range(40):
        fetch(path, os.urandom(10_000), name=str(name))
        assert not path.exists() or path.stat().st_size <= 64 << 10


def test_other_features_give_another_key():
    def key(*features):
        harness = SimpleNamespace(features=frozenset(features), vector_bits=0, pack_state=lambda _: b"")
        return cache.fingerprint("x86-64", harness)

    assert key("sse") == key("sse") != key("sse", "avx")
