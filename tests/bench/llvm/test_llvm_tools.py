"""`check` and the export for llvm-exegesis, against the real programs of LLVM 14 and 19."""

import csv
import json
import os
import subprocess

import pytest
import yaml
from msgspec.structs import replace

from opbench.bench.llvm.check import check_run
from opbench.bench.llvm.mca import LlvmMca
from opbench.bench.llvm.tools import find_tool, newest_tool
from opbench.results.records.run import Example, Throughput
from opbench.results.store.store import Store
from opbench.targets.errors import InputError
from opbench.targets.llvm_cpus import llvm_cpu_of
from opbench.targets.target import Dialect
from support.runs import HOST, form, full_run, latency, needs_x86_model, run, written

INTEL = Dialect("x86_64-unknown-linux-gnu", preamble=".intel_syntax noprefix")


@pytest.fixture(params=[14, 19, 22])
def llvm(request, program):
    return lambda name: program(f"{name}-{request.param}")


@pytest.fixture
def sweep(tmp_path):
    """`imul` as LLVM's model of Zen 3 has it, and `and` as if it took 7 cycles."""

    def simple(name, text, cycles, rate, **fields):
        return form(name, latency(cycles), Throughput(cycles=rate), example=Example(text, ""), **fields)

    forms = [
        simple("imul reg64, reg64", "imul rax, rbx", 3.0, 1.0),
        simple("or reg64, reg64", "or rax, rbx", 1.0, 0.25),
        simple("and reg64, reg64", "and rax, rbx", 7.0, 0.25, llvm_opcode="AND64rr"),
        simple("frob", "frob rax", 1.0, 1.0),
    ]
    return written(tmp_path / "sweep.json", run(*forms))


def predict(mca, instructions):
    return {name: answer for batch in mca.predict(instructions) for name, answer in batch.items()}


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_each_instruction_gets_its_own_answer_whatever_fails_around_it(llvm):
    lines = [
        "frob rax",
        "imul rax, rbx",
        "vaddps zmm0, zmm1, zmm2",
        "vmulps zmm0, zmm1, zmm2",
        "add rax, qword ptr [rdi]",
        "finit",
        'nop; .include "other.s"',
        "mov qword ptr [rdi], rax",
    ]
    answers = predict(LlvmMca(llvm("llvm-mca"), INTEL, "znver3"), {line: line for line in lines})
    frob, imul, vaddps, vmulps, load, finit, directive, store = (answers[line] for line in lines)
    assert (imul.latency, imul.throughput, imul.uops, imul.resources) == (3, 1.0, 1, (("Zn3ALU1", 1.0),))
    assert (load.latency, load.loads, load.stores, store.loads, store.stores) == (5, True, False, False, True)
    assert frob == "llvm-mca cannot assemble it: invalid instruction mnemonic 'frob'"
    assert vaddps == vmulps == "LLVM's model of znver3 does not cover it"
    assert finit == "llvm-mca takes it for 2 instructions"
    assert directive == "its example is not one plain instruction"


def test_aarch64_is_predicted_too(llvm):
    mca = LlvmMca(llvm("llvm-mca"), Dialect("aarch64-linux-gnu", comment="//"), llvm_cpu_of("cortex_a72"))
    answers = predict(mca, {"load": "ldr x0, [x1, #8]", "add": "add x0, x1, #1"})
    assert (answers["add"].latency, answers["load"].latency, answers["load"].loads) == (1, 4, True)


def test_a_crash_costs_only_the_instruction_that_caused_it(program, tmp_path):
    real = program("llvm-mca-19", "llvm-mca-14")
    body = f's=$(cat); case "$s" in *popcnt*) kill -KILL $$;; esac; echo "$s" | {real} "$@"'
    lines = ["add rax, rbx", "popcnt rax, rbx", "imul rax, rbx"]
    answers = predict(
        LlvmMca(script(tmp_path / "mca", body), INTEL, "znver3"), {line: line for line in lines}
    )
    assert answers["popcnt rax, rbx"] == "llvm-mca failed: it died of signal 9"
    assert (answers["add rax, rbx"].latency, answers["imul rax, rbx"].latency) == (1, 3)


def test_an_unknown_cpu_is_refused_rather_than_given_a_generic_model(llvm):
    with pytest.raises(InputError, match=r"no model of the CPU 'znver99'.*--llvm-cpu"):
        predict(LlvmMca(llvm("llvm-mca"), INTEL, "znver99"), {"nop": "nop"})


@pytest.mark.parametrize(
    ("core", "cpu"),
    [
        ("zen4", "znver4"),
        ("skylake_avx512", "skylake-avx512"),
        ("neoverse_n1", "neoverse-n1"),
        ("m1", "apple-m1"),
    ],
)
def test_cores_get_llvms_names(core, cpu):
    assert llvm_cpu_of(core) == cpu


def test_the_newest_numbered_tool_is_found(tmp_path, monkeypatch):
    for version in (9, 19, 14):
        script(tmp_path / f"llvm-mca-{version}", "")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_tool("llvm-mca") == "llvm-mca-19"


@pytest.mark.parametrize(("plain", "newest"), [(14, "llvm-mca-19"), (23, "llvm-mca")])
def test_check_takes_the_newest_llvm_whatever_its_name(tmp_path, monkeypatch, plain, newest):
    script(tmp_path / "llvm-mca", f"echo LLVM version {plain}.0.0")
    script(tmp_path / "llvm-mca-19", "echo Debian LLVM version 19.1.7")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert newest_tool("llvm-mca") == newest


@needs_x86_model
def test_gathers_scatters_and_branches_are_predicted(llvm):
    examples = {
        "vgatherdps ymm0, dword ptr [rbx+ymm1], ymm2": "c4e26d92040b",
        "vscatterdps dword ptr [rbx+zmm1]{k1}, zmm0": "62f27d49a2040b",
        "je .+2": "7400",
        "{disp32} je .+6": "0f8400000000",
    }
    forms = [
        form(text, Throughput(cycles=1.0), example=Example(text, code)) for text, code in examples.items()
    ]
    found = check_run(run(*forms), 0.05, llvm_mca=llvm("llvm-mca"), llvm_cpu="skylake-avx512").findings
    assert [(one.loads, one.stores) for one in found.predictions.values()] == [
        (True, False),
        (False, True),
        (False, False),
        (False, False),
    ]


def test_without_llvm_mca_check_says_how_to_install_it(opbench, sweep, tmp_path):
    done = opbench("check", sweep, env={**os.environ, "PATH": str(tmp_path)})
    assert (done.returncode, "apt install llvm" in done.stderr) == (2, True)


@needs_x86_model
def test_check_finds_the_disagreement_and_its_command_reproduces_it(opbench, llvm, sweep):
    report = json.loads(opbench("check", sweep, "--llvm-mca", llvm("llvm-mca"), "--json").stdout)
    (found,) = report["differences"]
    assert (found["form"], found["llvm_opcode"]) == ("and reg64, reg64", "AND64rr")
    assert (found["before"], found["after"]) == (1.0, 7.0)
    assert [entry["form"] for entry in report["unpredicted"]] == ["frob"]
    output = subprocess.run(found["command"], shell=True, capture_output=True, text=True, check=True).stdout
    assert ["1", "1", "0.25", "and", "rax,", "rbx"] in [line.split() for line in output.splitlines()]


@needs_x86_model
def test_the_model_is_stored_once_as_a_run_that_compare_takes(opbench, program, sweep):
    mca = program("llvm-mca-19")
    opbench("import", sweep)
    ranking, clusters = (
        opbench("check", "latest", "--llvm-mca", mca, *more).stdout for more in ([], ["--clusters"])
    )
    assert "1. latency: LLVM says 1.00, measured 7.00" in ranking
    assert "Scheduling classes whose members do not measure alike: 1" in clusters
    with Store() as store:
        _, model = store.runs()
    assert model.header.label.startswith("LLVM 19.")
    compared = json.loads(opbench("compare", model.id, "latest", "--json").stdout)
    assert [one["form"] for one in compared["differences"]] == ["and reg64, reg64"]


@needs_x86_model
def test_check_warns_when_the_core_is_only_a_level_of_the_isa(opbench, program, tmp_path):
    nop = form("nop", Throughput(cycles=0.25), example=Example("nop", "90"))
    path = written(tmp_path / "a.json", run(nop, host=replace(HOST, core="x86_64_v3")))
    assert "is no particular CPU" in opbench("check", path, "--llvm-mca", program("llvm-mca-19")).stderr


@needs_x86_model
def test_a_patched_model_is_checked_as_patched(opbench, program, sweep, tmp_path):
    body = f"""{program("llvm-mca-19", "llvm-mca-14")} "$@" | sed '/ and.rax/s/^ 1      1 / 1      7 /'"""
    report = json.loads(
        opbench("check", sweep, "--llvm-mca", script(tmp_path / "mca", body), "--json").stdout
    )
    assert (report["differences"], report["counts"]["same"]) == ([], 6)


@needs_x86_model
@pytest.mark.parametrize(
    ("figure", "expected"), [("latency", [1.0, 3.01, 11.0]), ("throughput", [0.25, 0.5, 1.0])]
)
def test_llvm_exegesis_analyses_our_export(opbench, llvm, tmp_path, figure, expected):
    options = ["--format", "exegesis", "--figure", figure, "--llvm-mc", llvm("llvm-mc")]
    opbench("export", written(tmp_path / "a.json", full_run()), *options, "-o", tmp_path / "a.yaml")
    command = [llvm("llvm-exegesis"), "-mode=analysis", "-benchmarks-file=a.yaml", "-analysis-numpoints=1"]
    outputs = ["-analysis-clusters-output-file=a.csv", "-analysis-inconsistencies-output-file=a.html"]
    subprocess.run([*command, *outputs], cwd=tmp_path, check=True, capture_output=True)
    rows = [row for row in csv.reader((tmp_path / "a.csv").read_text().splitlines()[1:]) if row]
    assert sorted(float(row[-1]) for row in rows) == expected
    assert any(row[1].startswith("imulq") for row in rows)


@needs_x86_model
def test_the_export_has_llvms_operands_and_can_be_imported(opbench, llvm, tmp_path):
    path = written(tmp_path / "a.json", full_run())
    text = opbench("export", path, "--format", "exegesis", "--llvm-mc", llvm("llvm-mc")).stdout
    imul, _, vaddps = yaml.safe_load_all(text)
    assert vaddps["key"]["instructions"] == ["VADDPSYrm YMM0 YMM1 RDI i_0x1 %noreg i_0x0 %noreg"]
    assert imul["info"] == "opbench: imul reg64, reg64; ports 1*b"
    opbench("import", "-", input=text)
    assert json.loads(opbench("compare", "latest", path, "--json").stdout)["counts"]["same"] == 3


@needs_x86_model
def test_the_export_keeps_its_operands_where_no_register_is_printed_as_nothing(opbench, program, tmp_path):
    """As by LLVM 22."""
    mc = script(tmp_path / "mc", f"""{program("llvm-mc-19")} "$@" | sed 's/Reg:0>/Reg:>/'""")
    text = opbench(
        "export", written(tmp_path / "a.json", full_run()), "--format", "exegesis", "--llvm-mc", mc
    )
    assert "- VADDPSYrm YMM0 YMM1 RDI i_0x1 %noreg i_0x0 %noreg\n" in text.stdout


@needs_x86_model
def test_without_llvm_mc_the_export_uses_the_recorded_opcodes_and_warns(opbench, tmp_path):
    path = written(tmp_path / "a.json", full_run(forms=full_run().forms[:1]))
    done = opbench("export", path, "--format", "exegesis", env={**os.environ, "PATH": str(tmp_path)})
    assert yaml.safe_load(done.stdout)["key"]["instructions"] == ["IMUL64rr RAX RAX RBX"]
    assert "llvm-mc is not on PATH" in done.stderr


def test_llvm_exegesis_reads_an_aarch64_export(opbench, program, tmp_path):
    example = Example("ldr x0, [x1], #-8", "20845ff8")
    load = form("ldr reg64, [reg64], imm", latency(4.0, "op2.base"), example=example)
    path = written(tmp_path / "a.json", run(load, host=replace(HOST, target="aarch64", core="neoverse_n1")))
    text = opbench("export", path, "--format", "exegesis", "--llvm-mc", program("llvm-mc-19")).stdout
    assert yaml.safe_load(text)["key"]["instructions"] == ["LDRXpost X1 X0 X1 i_0x-8"]
    path.write_text(text)
    options = ["-mode=analysis", f"-benchmarks-file={path}", "-analysis-clusters-output-file=-"]
    options.append("-analysis-numpoints=1")
    done = subprocess.run([program("llvm-exegesis-19"), *options], capture_output=True, text=True)
    assert "x0, [x1], #-8" in done.stdout
