import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from opbench.results.records.run import without_snippets
from opbench.results.store.store import Store, default_path
from opbench.targets.errors import InputError
from support.runs import form, full_run, run

DATA = Path(__file__).parents[1] / "data"
IDS = ("bcdfghjk", "ccdfghjk")
A_SECOND_RUN = """
INSERT INTO runs SELECT 2, 'ccdfghjk', started, replace(header, 'bcdfghjk', 'ccdfghjk'), NULL, 4, 1, 1
    FROM runs;
INSERT INTO forms SELECT position + 10, 2, name, status, readings, record FROM forms;
"""

# Stores a run, but dies at the end of the transaction whose number is given, with its changes on disk.
WRITER = """
import os, sqlite3, sys
from opbench.results.records.run import Host, Run
from opbench.results.store.store import Store
left, connect = int(sys.argv[1]), sqlite3.connect
def trace(statement):
    global left
    left -= statement == "COMMIT"
    if left == 0:
        os.kill(os.getpid(), 9)
def traced(*args, **options):
    connection = connect(*args, **options)
    connection.execute("PRAGMA cache_size = 1")
    connection.set_trace_callback(trace)
    return connection
sqlite3.connect = traced
Store().save(Run(host=Host(target="x86-64")))
"""


def execute(script):
    with closing(sqlite3.connect(default_path())) as connection:
        connection.executescript(script)


def has_old_table():
    with closing(sqlite3.connect(default_path())) as connection:
        return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'forms'").fetchall())


@pytest.fixture
def store():
    execute("PRAGMA auto_vacuum = FULL;" + (DATA / "store-1.sql").read_text() + A_SECOND_RUN)
    with Store() as opened:
        yield opened


def assert_whole(store, ids=IDS):
    for run_id in ids:
        expected = full_run(id=run_id)
        assert store.load(run_id) == expected
        assert store.load(run_id, snippets=False) == without_snippets(expected)
        rates = [(form.form, form.throughput) for forms in store.figures(run_id) for form in forms]
        assert rates == [(form.form, form.throughput) for form in without_snippets(expected).forms]
        assert store.forms(run_id, ["absent", "imul reg64, reg64"]) == expected.forms[:1]
    assert [(one.measured, one.skipped, one.failed) for one in store.runs() if one.id in ids] == [
        (4, 1, 1)
    ] * len(ids)


def test_a_read_only_store_is_read_as_it_is(store, monkeypatch):
    connect = sqlite3.connect  # A file's mode would not stop root.
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **rest: connect(f"file:{path}?mode=ro", uri=True, **rest)
    )
    assert_whole(store)


def test_the_first_write_migrates_every_run(store):
    store.add(IDS[1], [form("nop")])
    assert not has_old_table()
    assert_whole(store, IDS[:1])
    assert store.load(IDS[1]).forms == (*full_run().forms, form("nop"))


@pytest.mark.parametrize("transaction", [1, 3, 5])
def test_a_crash_during_the_migration_loses_nothing(store, transaction):
    assert subprocess.run([sys.executable, "-c", WRITER, str(transaction)]).returncode == -signal.SIGKILL
    assert_whole(store)
    assert has_old_table()
    store.save(run())
    assert_whole(store)
    assert not has_old_table()


def test_three_commands_can_migrate_at_once(store):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, "-1"]) for _ in range(3)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert_whole(store)
    assert len(store.runs()) == 5


def test_deleting_an_old_run_keeps_the_others(store):
    store.delete(IDS[0])
    assert_whole(store, IDS[1:])
    assert len(store.runs()) == 1


def test_a_damaged_run_stops_no_other_and_can_be_deleted(store):
    execute("UPDATE forms SET record = x'0102' WHERE position = 2")
    store.save(run(form("nop")))
    for use in (lambda: store.load(IDS[0]), lambda: store.add(IDS[0], [form("nop")])):
        with pytest.raises(InputError, match="the store is damaged"):
            use()
    store.delete(IDS[0])
    assert not has_old_table()
    assert_whole(store, IDS[1:])
