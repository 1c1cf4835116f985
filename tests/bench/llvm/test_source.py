"""`check --llvm-source` as a command, on a small back end."""

import shutil
import subprocess

import pytest
from msgspec.structs import replace

from opbench.bench.llvm import tblgen
from opbench.results.records.run import Origin, PortUse, Throughput
from opbench.results.store.store import Store
from support.commands import called
from support.runs import needs_x86_model, written
from support.toy_runs import toy_form, toy_run

pytestmark = needs_x86_model

MODEL = "llvm/lib/Target/X86/X86ScheduleToy.td"
SLOW_MULTIPLIER = toy_run(MULrr=(4, 1), MULrm=(8, 1))


@pytest.fixture
def check(capsys, toy, tmp_path):
    def of(run, *options, source=toy):
        return called(capsys, "check", written(tmp_path / "run.json", run), "--llvm-source", source, *options)

    return of


@pytest.fixture
def copy(toy, tmp_path):
    return shutil.copytree(toy, tmp_path / "copy")


def words(text):
    return " ".join(text.split())


def test_disagreements_are_grouped_by_their_real_class_with_its_place(check, toy):
    run = toy_run(ENCrm=(9, 1), SHLrr=(2, 1), SHRrr=(2, 1), SARrr=(3, 1), FENCE=(1, 900))
    shift, load, system = check(run, "--json").json["groups"]
    assert (shift["class"], sorted(shift["forms"])) == ("WriteShift", ["sarrr", "shlrr", "shrrr"])
    assert (shift["latency"], shift["throughput"], shift["resources"]) == (1, 1.0, {"ToyP0": 1})
    lines = (toy / MODEL).read_text().splitlines()
    assert [(x["name"], x["file"], lines[x["line"] - 1][:17]) for x in load["sources"]] == [
        ("InstRW", MODEL, "def : InstRW<[Toy"),
        ("ToyWriteENCrm", MODEL, "def ToyWriteENCrm"),
    ]
    assert (system["forms"], system["oddity"]) == (["fence"], True)


def test_ports_are_held_against_resources(check):
    on = {
        "ADDrr": "ab",
        "SUBrr": "ab",
        "ANDrr": "ab",
        "SHLrr": "a",
        "SHRrr": "a",
        "SARrr": "a",
        "ROLrr": "ab",
    }
    forms = [
        replace(one, ports=(PortUse(1, tuple(on[one.llvm_opcode])),)) if one.llvm_opcode in on else one
        for one in toy_run().forms
    ]
    (group,) = check(toy_run(*forms), "--json").json["groups"]
    assert group["ports"] == [{"form": "rolrr", "measured": "1*a/b", "lacking": ["ToyP01"]}]


def test_a_program_puts_first_what_it_uses(check, program, tmp_path):
    (tmp_path / "a.s").write_text("imul %rbx, %rax\n" * 3)
    subprocess.run(
        [program("llvm-mc-19"), "-triple=x86_64", "-filetype=obj", "a.s", "-o", "a.o"], cwd=tmp_path
    )
    used = replace(toy_form("MULrr", 4, 1), form="imul reg64, reg64")
    run = toy_run(used, SHLrr=(9, 1))
    assert [one["class"] for one in check(run, "--json").json["groups"]] == ["WriteShift", "WriteMul"]
    weighed = check(run, "--weigh", tmp_path / "a.o", "--json").json["groups"]
    assert [(one["class"], one["uses"]) for one in weighed] == [("WriteMul", 3), ("WriteShift", 0)]
    assert "is not a whole ELF" in words(check(run, "--weigh", tmp_path / "a.s").err)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_patch_applies_and_the_checkout_is_not_touched(check, copy, tmp_path, line_end):
    model = copy / MODEL
    model.write_bytes(original := model.read_bytes().replace(b"\n", line_end))
    done = check(SLOW_MULTIPLIER, "--patch", tmp_path / "a.patch", source=copy)
    assert (done.status, model.read_bytes()) == (0, original)
    assert "| before | 32 | 34 | 94.1% |\n| after | 34 | 34 | 100.0% |" in done.out
    assert "this also changes it for: lodger" in words(done.out)
    assert "    opbench sweep\n    opbench check latest --llvm-source . --llvm-cpu toy\n" in done.out
    with Store() as store:
        assert [", patch " in one.header.label for one in store.runs()] == [False, True]
    subprocess.run(["git", "apply", tmp_path / "a.patch"], cwd=copy, check=True, capture_output=True)
    assert model.read_bytes() == original.replace(b"[ToyMultiplier], 3", b"[ToyMultiplier], 4")
    assert check(SLOW_MULTIPLIER, "--json", source=copy).json["agreement"] == 1.0


def test_no_patch_is_written_where_the_model_is_right(check, tmp_path):
    assert "Nothing can be mended" in check(toy_run(), "--patch", tmp_path / "a.patch").out
    assert not (tmp_path / "a.patch").exists()


def test_a_second_check_comes_from_the_cache(check, monkeypatch):
    first = check(SLOW_MULTIPLIER, "--json").json
    monkeypatch.setattr(tblgen, "_Pass", None)
    assert check(SLOW_MULTIPLIER, "--json").json["groups"] == first["groups"] != []


@pytest.mark.parametrize("options", [[], ["--all"], ["--clusters"]])
def test_no_line_but_a_command_is_wider_than_80_columns(check, tmp_path, options):
    name = "vfmaddsub231ps zmm{k}{z}, zmm, mem32{1to16}, imm8, {er}"
    bound = toy_form("SHLrr", 1, Throughput(cycles=0.5, breaker=True))
    run = toy_run(replace(toy_form("MULrm", 8, 1), form=name), replace(bound, form=f"k{name}"), MULrr=(4, 1))
    run = replace(run, label="a nightly sweep " * 8)
    lines = check(run, *options, "--patch", tmp_path / "a.patch").out.splitlines()
    assert [x for x in lines if len(x) > 80 and "opbench " not in x and "a.patch" not in x] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--llvm-tblgen", "no-such-program"], "cannot run 'no-such-program'"),
        (["--llvm-tblgen", "llvm-tblgen-14"], "llvm-tblgen-14 is of LLVM 14"),
        (["--llvm-cpu", "toi"], "knows no CPU 'toi'. Choose one with --llvm-cpu; the nearest: toy"),
        (["--llvm-cpu", "bare"], "no model of the instructions of 'bare'"),
        (["--llvm-cpu", "lodger", "--patch", "a.patch"], "borrows ToyModel from toy"),
        (["--patch", "model.td"], "is no place for the diff"),
        (["--patch", "run.json"], "is no place for the diff"),
        (["--only", "frob"], "'frob'"),
    ],
)
def test_bad_options_get_a_message(check, program, tmp_path, monkeypatch, options, message):
    program("llvm-tblgen-14")
    monkeypatch.chdir(tmp_path)
    done = check(SLOW_MULTIPLIER, *options)
    assert (done.status, message in words(done.err)) == (2, True), done.err
    assert not (tmp_path / "a.patch").exists()


def test_a_borrowed_model_is_checked_with_a_warning(check):
    done = check(SLOW_MULTIPLIER, "--llvm-cpu", "lodger")
    assert (done.status, "lodger has no model of its own" in words(done.err)) == (0, True)


def test_an_emulated_run_makes_no_patch(check, tmp_path):
    run = replace(SLOW_MULTIPLIER, host=replace(SLOW_MULTIPLIER.host, emulated=True))
    assert "no patch is made, as the run was measured under an emulator" in words(
        check(run, "--patch", tmp_path / "a.patch").err
    )


def test_a_folder_that_is_no_checkout_gets_advice(check, toy, tmp_path):
    assert "Give the folder that holds llvm/" in words(check(SLOW_MULTIPLIER, source=tmp_path).err)
    assert f"Give {toy}" in words(check(SLOW_MULTIPLIER, source=toy / "llvm").err)


def test_a_missing_llvm_tblgen_gets_advice(check, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "llvm-tblgen is not on PATH" in (message := words(check(SLOW_MULTIPLIER).err))
    assert "`apt install llvm-" in message


def test_a_fault_in_the_source_is_given_with_its_line(check, copy):
    (copy / MODEL).write_text("def Broken : Missing;\n")
    assert "X86ScheduleToy.td:1:14: error:" in words(check(SLOW_MULTIPLIER, source=copy).err)


def test_the_summary_of_a_table_checks_that_table_and_not_the_latest_sweep(check, tmp_path):
    table = replace(SLOW_MULTIPLIER, origin=Origin.REFERENCE)
    summary = check(table, "--only", "mul*", "--patch", tmp_path / "a.patch", "--json").json["patch"][
        "summary"
    ]
    assert summary.splitlines()[-2:] == [
        "    opbench import FILE --core toy --label table",
        "    opbench check table --llvm-source . --llvm-cpu toy --only 'mul*'",
    ]
