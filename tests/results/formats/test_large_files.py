"""A large file is refused at its first fault, and a sound one reads whatever its layout."""

import gzip
import json
import tracemalloc

import pytest

from opbench.results.formats import csv_table
from opbench.results.formats.detect import read_any
from opbench.results.records import run_json
from opbench.results.store import files
from opbench.results.store.lookup import resolve
from opbench.targets.errors import InputError
from support.runs import form, latency, run

HEAD = '{"format": 1, "host": {"target": "x86-64"}, '
COLUMNS = "form,figure,cycles,target\n"


@pytest.mark.parametrize(
    ("start", "piece", "message"),
    [
        ("[", "[],", 'no "format" key'),
        (HEAD + '"forms": [', "[],", r"forms\[0\]: expected an object, got a list"),
        (HEAD + '"forms": [{"form": "a", "reason": null}, ', '{"form": "b"},', "'b' is there twice"),
        (HEAD + '"forms": [{"form": "a", "latency": [', "[],", "unpacks to over 250 times"),
        (HEAD, " ", "unpacks to over 250 times"),
        (COLUMNS, "[],[],[],[]\n", "line 2, column"),
        (COLUMNS, "a,throughput,1,x86-64\n", "line 3: 'throughput' of 'a' is there twice"),
        (COLUMNS, ",", "no rows below the header"),
        ("mode: [", "[],", "nothing so deep or long|unpacks to over"),
    ],
)
def test_a_small_file_cannot_fill_the_memory(tmp_path, start, piece, message):
    member = gzip.compress((piece * ((4 << 20) // len(piece))).encode())
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(start.encode()) + member * 60)
    with pytest.raises(InputError, match=message):
        read_any(str(path))


def test_a_fault_far_into_a_file_stops_it_there():
    sound = "".join(f'{{"form": "{n}"}},' for n in range(30_000))
    text = HEAD + '"forms": [' + sound + "[]," * 5_000_000
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"forms\[30000\]: expected an object"):
            run_json.loads(text, "f")
        assert tracemalloc.get_traced_memory()[1] < len(text)
    finally:
        tracemalloc.stop()


def test_one_value_has_a_limit():
    with pytest.raises(InputError, match="line 1, column 55: not a run: a value is longer than 4 MiB"):
        run_json.loads(HEAD + '"forms": [{"form": "a", "note": "' + "a" * (5 << 20), "f")


LARGE = run(*(form(f"form {n}", latency(n, note=f'µ, {{"form": {"≤" * 200}')) for n in range(2000)))


@pytest.mark.parametrize(
    ("write", "encoding"),
    [
        (run_json.dumps, "utf-8"),
        (lambda x: json.dumps(run_json.to_json(x), indent=1, ensure_ascii=False), "utf-8"),
        (lambda x: json.dumps(run_json.to_json(x), sort_keys=True, ensure_ascii=False), "utf-16"),
        (csv_table.write, "utf-8"),
    ],
)
def test_the_look_at_a_large_files_start_refuses_no_sound_one(tmp_path, monkeypatch, write, encoding):
    monkeypatch.setattr(files, "_SMALL_BYTES", (1 << 20) + 2)
    (path := tmp_path / "a").write_text(write(LARGE), encoding)
    assert path.stat().st_size > files._SMALL_BYTES
    assert read_any(str(path)).run == LARGE


def test_a_run_that_is_named_by_its_file_is_read_alike(tmp_path):
    (path := tmp_path / "a.json.gz").write_bytes(
        gzip.compress((HEAD + '"forms": [' + "[]," * 3_000_000).encode())
    )
    with pytest.raises(InputError, match=r"forms\[0\]"):
        resolve(str(path))
