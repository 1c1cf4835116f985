"""runs, show, delete, compare, export and import, as a user calls them."""

import gzip
import json

import pytest
from msgspec.structs import replace

from opbench.results.records import run_json
from opbench.results.records.run import Origin, without_snippets
from opbench.results.store.store import Store, default_path
from support.runs import HOST, form, full_run, latency, run, written


@pytest.fixture
def stored():
    with Store() as store:
        return store.save(full_run())


def stored_ids():
    with Store() as store:
        return [one.id for one in store.runs()]


def test_runs_lists_and_delete_removes(opbench, stored):
    (listed,) = json.loads(opbench("runs", "--json").stdout)["runs"]
    assert (listed["id"], listed["counts"]) == (stored, {"measured": 4, "skipped": 1, "failed": 1})
    assert f"{stored}  2026-03-01 04:05  nightly" in opbench("runs").stdout
    assert opbench("delete", stored, "unknown").returncode == 2
    assert opbench("delete", "latest").stdout.startswith(f"Deleted {stored}")
    assert "No runs in" in opbench("runs").stdout


def test_delete_refuses_a_label_that_several_runs_have(opbench, stored):
    with Store() as store:
        store.save(full_run())
    assert "several runs are labelled 'nightly'" in opbench("delete", "nightly").stderr
    assert len(stored_ids()) == 2


def test_delete_keeps_the_newest_runs_of_each_cpu_and_its_last_finished_one(opbench):
    other = replace(HOST, cpu="Another CPU")
    kinds = [{"origin": Origin.REFERENCE}, {}, {"host": other}, {}, {"host": other}, {}]
    kinds += [{"host": other, "partial": True}] * 3
    with Store() as store:
        ids = [store.save(run(created=f"2026-01-0{day}", **kind)) for day, kind in enumerate(kinds, 1)]
    assert opbench("delete", "--keep", 2, "--dry-run").stdout.count("Would delete") == 3
    assert json.loads(opbench("delete", "--keep", 2, "--json").stdout)["deleted"] == [ids[1], ids[2], ids[6]]
    assert stored_ids() == [ids[at] for at in (0, 3, 4, 5, 7, 8)]
    assert opbench("delete", "--keep", 2).stdout == "There is nothing to delete.\n"


@pytest.mark.parametrize("options", [[], ["--keep", "0"], ["latest", "--keep", "1"]])
def test_delete_refuses_an_unclear_choice(opbench, stored, options):
    assert (opbench("delete", *options).returncode, stored_ids()) == (2, [stored])


def test_a_run_goes_through_gzip_with_or_without_its_snippets(opbench, stored, tmp_path):
    path, bare = tmp_path / "a.json.gz", run_json.dumps(without_snippets(full_run(id=stored))) + "\n"
    opbench("export", stored, "-o", path)
    assert run_json.loads(gzip.decompress(path.read_bytes()).decode(), "f") == full_run(id=stored)
    assert opbench("show", path, "--json", "--no-snippets").stdout == bare
    assert opbench("export", stored, "--no-snippets").stdout == bare
    with path.open("rb") as file:
        assert "already stored" in opbench("import", "-", stdin=file).stdout


@pytest.mark.parametrize(
    ("options", "forms"),
    [
        (["IMUL"], ["imul reg64, reg64"]),
        (["xor  reg32,reg32", "vaddpsyrm"], ["xor reg32, reg32", "vaddps ymm, ymm, mem256"]),
        (["--only", "*mem*"], ["vaddps ymm, ymm, mem256"]),
        (["--extension", "BASE", "--unstable"], ["xor reg32, reg32"]),
        (["--status", "failed"], ["ud2"]),
    ],
)
def test_show_filters(opbench, stored, options, forms):
    shown = json.loads(opbench("show", stored, *options, "--json").stdout)
    assert [one["form"] for one in shown["forms"]] == forms


def test_show_names_a_filter_that_matches_nothing(opbench, stored):
    done = opbench("show", stored, "imol")
    assert (done.returncode, done.stderr) == (
        2,
        "opbench: the run has no form that matches 'imol'. The nearest: imul\n",
    )


def test_show_prints_the_snippet_behind_a_figure(opbench, stored):
    assert "imul rax, rbx" in opbench("show", "latest", "--snippets").stdout


def test_terminal_codes_in_a_run_stay_text(opbench):
    with Store() as store:
        store.save(run(form("\x1b[2J", latency(1.0)), label="\x1b]0;title\x07"))
    for command in (["runs"], ["show", "latest"], ["compare", "latest", "latest"]):
        output = opbench(*command).stdout
        assert "\x1b" not in output
        assert r"\x1b]0;title\x07" in output


def test_compare_exits_1_only_on_a_regression(opbench, tmp_path):
    fast, slow = (written(tmp_path / f"{n}.json", run(form("imul", latency(n)))) for n in (3.0, 4.0))
    done = opbench("compare", fast, slow, "--json")
    (difference,) = json.loads(done.stdout)["differences"]
    assert done.returncode == 1
    assert list(difference.values())[:4] == ["imul", "latency op2 -> op1", 3.0, 4.0]
    done = opbench("compare", slow, fast)
    assert (done.returncode, "0 slower and 1 faster" in done.stdout) == (0, True)
    assert opbench("compare", fast, slow, "--threshold", "40%").returncode == 0
    assert opbench("compare", fast, slow, "--threshold", "nan").returncode == 2
    assert "### Slower: 1 figure in 1 group" in opbench("compare", fast, slow, "--markdown").stdout


def test_compare_warns_when_there_is_nothing_to_trust(opbench, tmp_path):
    emulated = written(tmp_path / "a.json", run(form("nop"), host=replace(HOST, emulated=True)))
    done = opbench("compare", emulated, emulated)
    assert (done.returncode, "under an emulator" in done.stderr) == (3, True)


def test_a_run_and_its_exports_are_stored_once(opbench, stored, tmp_path):
    files = [tmp_path / "a.json", tmp_path / "a.csv"]
    for path in files:
        assert opbench("export", stored, "--format", path.suffix[1:], "-o", path).returncode == 0
    assert opbench("import", *files).stdout.count(f"already stored as run {stored}") == 2
    opbench("delete", stored)
    entries = json.loads(opbench("import", *files, "--json").stdout)["runs"]
    assert [(entry["id"], entry["new"]) for entry in entries] == [(stored, True), (stored, False)]


def test_import_reads_standard_input_and_takes_a_label(opbench, tmp_path):
    opbench("import", "-", "--label", "piped", input=written(tmp_path / "a", full_run()).read_text())
    assert json.loads(opbench("show", "piped", "--json").stdout)["host"]["name"] == "node7"


@pytest.mark.parametrize(
    "content", [b"", b'{"format": 1, "ho', b"name,age\nx,3\n", b"\x89PNG\r\n\0\0", b"[1]"]
)
def test_one_bad_file_is_named_and_nothing_is_stored(opbench, tmp_path, content):
    (tmp_path / "bad").write_bytes(content)
    done = opbench("import", written(tmp_path / "good", full_run()), tmp_path / "bad")
    assert (done.returncode, stored_ids()) == (2, [])
    assert done.stderr.startswith(f"opbench: {tmp_path / 'bad'}: ")


def test_export_does_not_overwrite_the_store_or_write_into_a_missing_folder(opbench, stored, tmp_path):
    assert "is the store" in opbench("export", stored, "-o", default_path()).stderr
    assert "does not exist" in opbench("export", stored, "-o", tmp_path / "no" / "a.json").stderr
    assert stored_ids() == [stored]


def test_import_gives_its_label_to_a_run_that_is_stored_already(opbench, stored, tmp_path):
    path = written(tmp_path / "a.json", full_run(id=stored))
    assert "now labelled 'base' instead of 'nightly'" in opbench("import", path, "--label", "base").stderr
    assert "already stored" in opbench("import", path).stdout
    assert json.loads(opbench("show", "base", "--json").stdout)["id"] == stored
    assert stored_ids() == [stored]
