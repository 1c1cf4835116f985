import os
import random
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from opbench.results.records.run import Origin, Status, Throughput, without_snippets
from opbench.results.store.lookup import resolve
from opbench.results.store.store import Store
from opbench.targets.errors import InputError, OpbenchError
from support.runs import form, full_run, latency, run, written

# Adds forms in batches of ten, and prints how many are committed after each.
WRITER = """
import os, sys
from opbench.results.records.run import *
from opbench.results.store.store import Store
from opbench.targets.errors import OpbenchError
with Store() as store:
    run_id = store.begin(Run(host=Host(target="x86-64", cpu="c", core="c", clock="calibrated")))
    try:
        for batch in range(int(sys.argv[1])):
            failure = {"status": Status.FAILED, "reason": os.urandom(200).hex()}
            store.add(run_id, [FormResult(form=f"form {batch} {n}", **failure) for n in range(10)])
            print(10 * batch + 10, flush=True)
    except OpbenchError as error:
        sys.exit(str(error))
    store.finish(run_id)
"""


@pytest.fixture
def store():
    with Store() as opened:
        yield opened


def writer(batches, prelude=""):
    command = [sys.executable, "-c", prelude + WRITER, str(batches)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_a_saved_run_loads_unchanged(store):
    run_id = store.save(full_run())
    assert store.load(run_id) == full_run(id=run_id)
    assert store.load(run_id, snippets=False).forms[0].latency[0].snippet is None


def test_figures_are_the_numbers_of_the_run(store):
    ((imul, _, _, cpuid, *_),) = store.figures(store.save(full_run()))
    first = imul.latency[0]
    assert (imul.form, first.source, first.cycles, first.spread) == ("imul reg64, reg64", "op1", 3.0, 0.01)
    assert (first.also, cpuid.throughput[0].breaker) == ((3.5, 4.25), True)


def test_a_run_is_partial_until_it_is_finished(store):
    run_id = store.begin(run())
    assert store.load(run_id).partial
    store.finish(run_id)
    assert not store.load(run_id).partial


def test_a_form_added_again_replaces_the_first_and_keeps_its_place(store):
    run_id = store.begin(run())
    store.add(run_id, [form("b", status=Status.FAILED, reason="busy"), form("a")])
    store.add(run_id, [form("c"), form("b", latency(2.0))])
    assert store.load(run_id).forms == (form("b", latency(2.0)), form("a"), form("c"))
    assert [(one.measured, one.failed) for one in store.runs()] == [(3, 0)]


def test_update_replaces_header_and_forms(store):
    run_id = store.save(full_run())
    changed = full_run(id=run_id, issue_width=4, forms=(form("nop"),))
    store.update(changed)
    assert store.load(run_id) == changed


def test_runs_are_listed_by_when_they_began(store):
    times = {"second": "2026-01-01T10:00:00Z", "first": "2026-01-01T11:00:00+05:00", "now": None}
    for label, created in times.items():
        store.save(run(label=label, created=created and created.replace("2026", "2001")))
    assert [one.header.label for one in store.runs()] == ["first", "second", "now"]


def test_deleting_is_all_or_nothing_and_frees_the_space(store):
    kept = store.save(full_run())
    large = store.save(run(*(form(f"f{n}", reason=os.urandom(500).hex()) for n in range(500))))
    with pytest.raises(InputError, match="no run 'gone'"):
        store.delete(large, "gone")
    assert len(store.runs()) == 2
    size = store.path.stat().st_size
    store.delete(large)
    assert store.load(kept) == full_run(id=kept)
    assert store.path.stat().st_size < size / 4


def with_code(cycles, seeds):
    """A run whose snippets do not compress, and are the same for the same seed."""
    codes = (random.Random(seed).randbytes(1000).hex() for seed in seeds)
    return run(*(form(f"f{n}", latency(cycles, snippet=code)) for n, code in enumerate(codes)))


def test_snippets_that_repeat_are_stored_once(store):
    store.save(with_code(1.0, range(300)))
    size = store.path.stat().st_size
    for cycles in (2.0, 3.0, 4.0):
        store.save(with_code(cycles, range(300)))
    assert store.path.stat().st_size < 1.2 * size


def test_shared_snippets_last_until_their_last_run_is_deleted(store):
    runs = [with_code(1.0, range(start, start + 200)) for start in (0, 100, 150)]
    first, second, third = map(store.save, runs)
    store.delete(first)
    assert [store.load(run_id).forms for run_id in (second, third)] == [runs[1].forms, runs[2].forms]
    store.delete(second)
    again = store.save(runs[0])
    assert [store.load(run_id).forms for run_id in (again, third)] == [runs[0].forms, runs[2].forms]
    store.delete(again, third)
    assert store.path.stat().st_size < 50_000


def test_many_small_amendments_keep_every_form_and_take_little_space(store):
    chance = random.Random(1)
    header = store.load(store.save(run()))
    expected = {}
    for step in range(100):
        names = [f"f{chance.randrange(150)}" for _ in range(6)]
        forms = [form(name, latency(step, snippet=chance.choice([None, "a", name]))) for name in names]
        store.amend(replace(header, forms=tuple(forms), quiet_share=step / 100))
        expected |= {one.form: one for one in forms}
        wanted = chance.sample(list(expected), 3)
        assert store.forms(header.id, [*wanted, "absent"]) == tuple(map(expected.get, wanted))
    assert store.load(header.id) == replace(header, forms=tuple(expected.values()), quiet_share=0.99)
    assert store.runs()[0].measured == len(expected)
    with closing(sqlite3.connect(store.path)) as connection:
        assert connection.execute("SELECT count(*) FROM batches").fetchone()[0] < 25


def test_amending_only_the_header_keeps_the_forms_and_the_date(store):
    run_id = store.save(full_run())
    store.amend(full_run(id=run_id, forms=(), created=None, quiet_share=0.5))
    assert store.load(run_id) == full_run(id=run_id, quiet_share=0.5)


def test_a_figure_that_would_not_read_back_is_not_stored(store):
    run_id = store.save(full_run())
    with pytest.raises(msgspec.ValidationError, match="spread"):
        store.add(run_id, [form("nop", latency(1.0, spread=float("nan")))])
    assert store.load(run_id) == full_run(id=run_id)


def test_a_run_stored_without_snippets_gains_them_and_never_loses_them(store):
    run_id, _ = store.save_once(without_snippets(full_run()))
    for copy in (full_run(), without_snippets(full_run())):
        assert store.save_once(copy) == (run_id, False)
        assert store.load(run_id) == full_run(id=run_id)


def test_a_label_that_is_not_utf_8_is_stored_readably(store):
    assert store.load(store.save(run(label="caf\udce9"))).label == "caf?"


def test_reading_creates_no_file(store):
    assert store.runs() == []
    assert not store.path.exists()


def test_the_same_run_is_saved_once_even_under_a_new_label(store):
    undated = run(form("add", latency(1.0)))
    run_id, is_new = store.save_once(undated, label="first")
    assert is_new
    assert store.save_once(undated) == (run_id, False)
    assert store.save_once(store.load(run_id)) == (run_id, False)


def test_two_exports_of_a_run_are_stored_once_under_a_new_label(store):
    run_id, _ = store.save_once(full_run(), label="base")
    assert store.save_once(without_snippets(full_run()), label="base") == (run_id, False)


@pytest.mark.parametrize("label", ["latest", "-"])
def test_a_label_that_could_never_be_selected_is_refused_unless_a_run_has_it_already(store, label):
    for use in (lambda: store.begin(run(label=label)), lambda: store.save_once(run(), label)):
        with pytest.raises(InputError, match="cannot be a label"):
            use()
    assert store.runs() == []
    assert store.load(store.save_once(run(label=label))[0]).label == label


def test_an_edited_copy_with_the_same_id_is_another_run(store):
    original = store.load(store.save(full_run()))
    run_id, is_new = store.save_once(replace(original, forms=(form("add", Throughput(cycles=1.0)),)))
    assert is_new
    assert run_id != original.id
    assert store.load(original.id) == original


def test_kill_9_loses_nothing_that_was_committed(store):
    with writer(100_000) as process:
        committed = [int(process.stdout.readline()) for _ in range(5)][-1]
        process.send_signal(signal.SIGKILL)
    (summary,) = store.runs()
    forms = store.load(summary.id).forms
    assert summary.header.partial
    assert len(forms) == summary.failed >= committed
    assert len(forms) % 10 == 0


def test_a_full_disk_is_a_message_and_keeps_what_was_committed(store):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))"
    output, errors = writer(1000, limit).communicate()
    assert "what was saved before is intact" in errors
    assert len(store.load(store.runs()[0].id).forms) == int(output.split()[-1])


def test_a_home_that_cannot_be_written_names_the_way_out(monkeypatch):
    monkeypatch.delenv("OPBENCH_STORE")
    monkeypatch.delenv("XDG_DATA_HOME", raising=False)
    monkeypatch.setenv("HOME", os.devnull)  # A folder's mode would not stop root.
    with Store() as store, pytest.raises(OpbenchError, match="set OPBENCH_STORE"):
        store.save(run())


def test_a_read_only_store_names_the_way_out(store, monkeypatch):
    store.save(run())
    store.close()
    connect = sqlite3.connect
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **rest: connect(f"file:{path}?mode=ro", uri=True, **rest)
    )
    with pytest.raises(OpbenchError, match=r"readonly.*set OPBENCH_STORE"):
        store.save(run())
    assert len(store.runs()) == 1


def test_three_commands_can_write_at_once_to_a_new_store(store):
    for process in [writer(15) for _ in range(3)]:
        assert process.communicate()[1] == ""
    assert [(one.failed, one.header.partial) for one in store.runs()] == [(150, False)] * 3


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 7"), "has format 7.*upgrade opbench"),
        (lambda path: execute(path, "PRAGMA application_id = 0"), "another program's database"),
        (lambda path: path.write_text("name,cycles\n" * 100), "not an opbench store"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "the store is damaged"),
    ],
)
def test_a_file_that_is_not_ours_to_use_is_named_and_left_untouched(store, spoil, message):
    store.save(full_run())
    store.close()
    spoil(store.path)
    content = store.path.read_bytes()
    for use in (store.runs, lambda: store.save(run())):
        with pytest.raises(InputError, match=f"store.sqlite: .*{message}"):
            use()
    assert store.path.read_bytes() == content


@pytest.mark.parametrize(
    "damage", ["UPDATE batches SET forms = x'0102'", "UPDATE packs SET snippets = 7", "DELETE FROM packs"]
)
def test_a_damaged_record_is_a_message(store, damage):
    run_id = store.save(full_run())
    execute(store.path, damage)
    with pytest.raises(InputError, match="the store is damaged"):
        store.load(run_id)


def test_latest_is_the_newest_measured_run(store):
    store.save(run(label="table", origin=Origin.REFERENCE))
    store.save(run(label="model", origin=Origin.MODEL))
    assert resolve("latest").label == "table"
    for label, origin in [("old", Origin.MEASURED), ("new", Origin.MEASURED), ("model", Origin.MODEL)]:
        store.save(run(label=label, origin=origin))
    store.save(run(label="imported baseline", created="2001-01-01"))
    assert resolve("latest").label == "new"


def test_a_run_is_found_by_id_label_or_path(store, tmp_path):
    older, newer = store.save(run(label="main")), store.save(run(label="main"))
    assert (resolve(older).id, resolve("main").id) == (older, newer)
    assert resolve(str(written(tmp_path / "a.json", full_run()))) == full_run()
    with pytest.raises(InputError, match=r"'b\.json' is neither a file nor"):
        resolve("b.json")
