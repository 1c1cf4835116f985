"""`measure`, `sweep` and `doctor` on this machine. Nothing here depends on how quiet it is."""

import json
import platform
import sys

import pytest

from opbench.bench import cli
from opbench.bench.sweep.choice import swept_forms
from opbench.targets import registry
from support.host import ADD, IS_X86, MULTIPLY

x86_only = pytest.mark.skipif(not IS_X86, reason="needs an x86-64 host")


def test_measure_gives_a_run_with_its_host(opbench):
    done = opbench("measure", ADD.upper(), MULTIPLY, "--json")
    run = json.loads(done.stdout)
    assert (done.returncode, run["format"], run["partial"]) == (0, 1, False)
    assert run["host"]["kernel"] == platform.release()
    assert all(run["host"][key] for key in ("target", "cpu", "core", "clock", "opbench", "store_bypass"))
    add, multiply = run["forms"]
    assert (add["form"], add["status"], multiply["form"]) == (ADD, "measured", MULTIPLY)
    for form, least, most in (add, 0.7, 2.2), (multiply, 1.5, 8):
        figure = next(x for x in form["latency"] if (x["from"], x["to"]) == ("op2", "op1"))
        assert least < figure["cycles"] < most
        assert figure["stable"] or figure["note"]
        assert form["throughput"][0]["cycles"] > 0


@x86_only
def test_an_mmx_input_that_is_never_written_costs_no_more_than_one_that_is(opbench):
    (form,) = json.loads(opbench("measure", "paddd mm, mm", "--json").stdout)["forms"]
    beside_a_constant, rotating = sorted(form["latency"], key=lambda figure: figure["from"])[:2]
    assert beside_a_constant["cycles"] < 2.5 * rotating["cycles"]


def test_show_prints_the_code_with_the_operand_that_was_set(opbench):
    register = "rcx" if IS_X86 else "x7"
    done = opbench("measure", MULTIPLY, "--set", f"op2={register}", "--show")
    assert f"OPBENCH-SNIPPET {MULTIPLY}: latency op2 -> op1" in done.stdout
    timed = [
        line for line in done.stdout.splitlines() if line.startswith(("imul r", "mul x")) and line != MULTIPLY
    ]
    assert timed
    assert all(line.split(", ")[1] == register for line in timed)


def test_a_sweep_lists_each_form_once_and_is_stored(opbench):
    done = opbench("sweep", "--only", "s[bw]*", "--precision", "quick", "--label", "few", "--json")
    run = json.loads(done.stdout)
    features = frozenset(json.loads(opbench("doctor", "--json").stdout)["features"])
    expected = swept_forms(registry.host(), features, only=["s[bw]*"])
    assert [form["form"] for form in run["forms"]] == [form.name for form in expected]
    assert all(
        form["throughput"] if form["status"] == "measured" else form["reason"] for form in run["forms"]
    )
    stored = json.loads(opbench("show", "few", "--json").stdout)
    assert stored == run


def test_doctor_says_which_clock_and_why(opbench):
    assert "calibrated, since it was asked for" in opbench("doctor", "--clock", "calibrated").stdout


@x86_only
@pytest.mark.parametrize(
    ("what", "reason"),
    [("hlt", "privileged"), ("ud2", "raises an exception"), ("vexp2pd", "lacks avx512er")],
)
def test_a_form_that_cannot_run_gives_the_reason(opbench, what, reason):
    done = opbench("measure", what)
    assert done.returncode == 1
    assert reason in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["measure", "ret_"], "The nearest: ret;"),
        (["measure", ADD, "--set", "op9=1"], "has no operand 'op9'; it has op1, op2"),
        (["measure", ADD, "--set", "op2"], "--set takes OPERAND=VALUE"),
        (["measure", ADD, "--cpu", "99999"], "there is no CPU 99999"),
        (["sweep", "--extension", "bsae"], "there is no extension 'bsae'. Did you mean base?"),
        (["sweep", "--resume"], "there is no stopped sweep"),
        (["describe", "add", "--target", "arch64"], "Did you mean aarch64?"),
        (["describe", "x" * 300], "longer than 200 characters"),
        (["generate", "add", "--target", "bpf"], "can be described but not generated"),
    ],
)
def test_bad_input_is_named(capsys, arguments, message):
    assert cli.main(arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert printed.out == ""


@pytest.mark.parametrize(
    ("system", "machine", "message"),
    [
        ("darwin", "arm64", "measuring needs 64-bit Linux on x86-64 or aarch64"),
        ("linux", "riscv64", "on riscv64"),
        ("win32", "AMD64", "Windows is not supported"),
    ],
)
def test_an_unsupported_host_is_told_so(capsys, monkeypatch, system, machine, message):
    monkeypatch.setattr(sys, "platform", system)
    if system != "linux":
        monkeypatch.delattr("os.sched_getaffinity")
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert cli.main(["measure", "add"]) == 1
    assert message in capsys.readouterr().err


def test_version(opbench):
    assert opbench("--version").stdout.startswith("opbench 0.")
