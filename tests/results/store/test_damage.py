"""A damaged store reads as it was written, or is refused by name."""

import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import replace

from opbench.results.store.store import Store, default_path
from opbench.targets.errors import InputError
from support.commands import called
from support.runs import form, full_run, latency, run

DATA = Path(__file__).parents[1] / "data"
NAMES = ["imul reg64, reg64", "form 7", "form 99", "absent"]


def execute(script):
    with closing(sqlite3.connect(default_path())) as connection:
        connection.executescript(script)


def filled():
    with Store() as store:
        store.save(full_run(id="bcdfghjk"))
        forms = [form(f"form {n}", latency(n, snippet=f"add rax, {n}")) for n in range(100)]
        store.save(run(*forms, id="ccdfghjk", created="2026-04-01"))
        store.add("ccdfghjk", [replace(forms[7], uops=2)])


def released_schema_2():
    execute("PRAGMA auto_vacuum = FULL;" + (DATA / "store-2.sql").read_text())


def readings(path):
    """What each way of reading gives, or None where it is refused. None relies on another to refuse."""
    ways = [Store.runs]
    for run_id in ("bcdfghjk", "ccdfghjk"):
        ways += [lambda x, run_id=run_id, whole=whole: x.load(run_id, whole) for whole in (True, False)]
        ways += [lambda x, run_id=run_id, name=name: x.forms(run_id, [name]) for name in NAMES]
        ways += [lambda x, run_id=run_id: list(x.figures(run_id))]
    with Store(path) as store:
        for way in ways:
            try:
                yield way(store)
            except InputError as error:
                assert str(error).startswith(f"{path}: ")
                yield None


def damaged(content, chance):
    used = [at for at, byte in enumerate(content) if byte]
    for _ in range(150):
        at = chance.choice(used)
        yield content[:at] + bytes([content[at] ^ 1 << chance.randrange(8)]) + content[at + 1 :]
        size = chance.choice([2, 16, 512])
        yield (content[:at] + bytes(size) + content[at + size :])[: len(content)]
    for at in [*range(16, 72), *range(100, 108), *range(4096 * 2, 4096 * 2 + 8)]:
        yield content[:at] + b"\0" + content[at + 1 :]
    yield from (content[:size] for size in (1, 100, 4096, len(content) - 4096))


def test_no_damage_changes_what_is_read(tmp_path):
    filled()
    sound, path, refused = list(readings(default_path())), tmp_path / "damaged.sqlite", 0
    assert None not in sound
    for content in damaged(default_path().read_bytes(), random.Random(1)):
        path.write_bytes(content)
        found = list(readings(path))
        assert [x for x, expected in zip(found, sound, strict=True) if x not in (None, expected)] == []
        refused += None in found
    assert refused > 200


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE runs SET header = replace(header, 'node7', 'node8')",
        "UPDATE runs SET measured = 3, failed = 2",
        "UPDATE entries SET pack = NULL, slot = NULL",
        "UPDATE entries SET slot = 0",
        "DELETE FROM entries WHERE name LIKE 'imul%'",
        "PRAGMA user_version = 0",
        "PRAGMA user_version = 2",
        "ALTER TABLE runs RENAME checksum TO checksun",
    ],
)
def test_a_change_that_still_parses_is_refused(damage):
    filled()
    execute(damage)
    with Store() as store, pytest.raises(InputError, match="the store is damaged"):
        for run_id in ("bcdfghjk", "ccdfghjk"):
            store.load(run_id)


def test_an_earlier_copy_of_a_form_does_not_stand_in_for_a_lost_one():
    filled()
    execute("DELETE FROM batches WHERE number = (SELECT max(number) FROM batches)")
    with Store() as store, pytest.raises(InputError, match="run ccdfghjk: some of a run's forms are lost"):
        store.load("ccdfghjk", snippets=False)


def test_a_run_with_a_damaged_header_is_named_and_can_be_deleted(capsys):
    filled()
    execute("UPDATE runs SET header = replace(header, 'node7', 'node8')")
    assert "damaged (run bcdfghjk: " in called(capsys, "runs").err
    assert called(capsys, "delete", "--keep", 1).status == 2
    assert called(capsys, "delete", "bcdfghjk").out == "Deleted bcdfghjk\n"
    assert [x["id"] for x in called(capsys, "runs", "--json").json["runs"]] == ["ccdfghjk"]


def test_a_store_of_schema_2_opens_whole_and_gains_checksums_when_written():
    released_schema_2()
    content = default_path().read_bytes()
    with Store() as store:
        assert store.load("bcdfghjk") == full_run(id="bcdfghjk")
        assert default_path().read_bytes() == content
        store.save(full_run(id="ccdfghjk"))
        assert [store.load(x.id) for x in store.runs()] == [full_run(id=x) for x in ("bcdfghjk", "ccdfghjk")]
    execute("UPDATE runs SET header = replace(header, 'node7', 'node8') WHERE id = 'bcdfghjk'")
    with Store() as store, pytest.raises(InputError, match="fails its checksum"):
        store.load("bcdfghjk")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM entries",
        "DELETE FROM batches",
        "UPDATE entries SET pack = 0",
        "UPDATE runs SET started = 5",
    ],
)
def test_a_store_of_schema_2_is_held_against_itself(damage):
    released_schema_2()
    execute(damage)
    with Store() as store, pytest.raises(InputError, match="the store is damaged"):
        store.load("bcdfghjk")
