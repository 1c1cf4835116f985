"""Predictions from made-up runs, of real code."""

import re
from functools import partial

import pytest
from msgspec.structs import replace

from opbench.bench.figures import infer
from opbench.results.analysis import core_model
from opbench.results.analysis.unpaired import ANY, HIGHEST, LOWEST
from opbench.results.records.run import LatencyKind, PortUse, Throughput
from opbench.results.store.store import Store
from opbench.snippets import subject
from opbench.targets.plain_forms import AFTER_COMPARE, APART_FROM_COMPARE
from support.commands import called
from support.runs import HOST, form, latency, needs_x86_model, run, written

AT_MOST = LatencyKind.AT_MOST


def pace(cycles, variant=None):
    return Throughput(cycles=cycles, variant=variant)


def both(cycles):
    return latency(cycles, "op1"), latency(cycles, "op2")


SWEEP = (
    form("imul reg64, reg64", *both(3.0), pace(1.0)),
    form("add reg64, reg64", *both(1.0), pace(0.33)),
    form("add reg64, imm8", latency(1.0, "op1"), pace(0.33)),
    form("cmp reg64, reg64", pace(0.33)),
    form("xor reg32, reg32", *both(1.0), pace(0.33)),
    form("mov reg64, reg64", latency(0.0), latency(1.0, variant="same register"), pace(0.25)),
    form("mov reg64, mem64", latency(4.0, "op2.base"), latency(5.0, kind=AT_MOST), pace(0.5)),
    form("mov mem64, reg64", latency(5.0, kind=AT_MOST), pace(0.5)),
    form("pop reg64", latency(1.0, "rsp", "rsp"), pace(0.5)),
    form("popcnt reg64, reg64", latency(3.0), pace(1.0)),
    form("shl reg64, imm8", latency(1.0, "op1"), latency(7.0, "op1", variant="immediate 0"), pace(0.5)),
    form("rep stosb", pace(10.0, "count 0"), pace(42.0, "count 128")),
    form("jne rel8", pace(0.5, "not taken"), pace(2.0, "taken")),
    form("nop", pace(0.25)),
)
FUSING = form("jne rel8", pace(0.5, "not taken"), pace(2.0, AFTER_COMPARE), pace(2.25, APART_FROM_COMPARE))
ZEROING = form("xor reg32, reg32", *both(1.0), pace(0.33), traits=("zero idiom",))
WAITING = form(
    "popcnt reg64, reg64", latency(3.0), latency(3.0, "op1", variant="false dependency"), pace(1.0)
)


@pytest.fixture
def predict(capsys, tmp_path):
    def with_forms(forms, *arguments, **fields):
        path = written(tmp_path / "run.json", run(*{x.form: x for x in forms}.values(), **fields))
        return called(capsys, "predict", "--on", path, *arguments)

    return with_forms


def only(done):
    ((prediction,),) = (snippet["predictions"] for snippet in done.json["snippets"])
    return prediction


@needs_x86_model
@pytest.mark.parametrize(
    ("code", "more", "cycles", "by"),
    [
        pytest.param("480fafc3 4801c8", (), 4, "chain", id="imul rax, rbx; add rax, rcx"),
        pytest.param(
            "480fafc3 4889c1 4889c8", (), 3, "chain", id="imul rax, rbx; mov rcx, rax; mov rax, rcx"
        ),
        pytest.param("480fafc3 4889c0", (), 4, "chain", id="imul rax, rbx; mov rax, rax"),
        pytest.param("31c0 480fafc3", (), 4, "chain", id="xor eax, eax; imul rax, rbx"),
        pytest.param("31c0 480fafc3", (ZEROING,), 1, "throughput", id="the same with a zero idiom"),
        pytest.param("f3480fb8c3", (), 1, "throughput", id="popcnt rax, rbx"),
        pytest.param("f3480fb8c3", (WAITING,), 3, "chain", id="the same with a false dependency"),
        pytest.param(
            "488b07 480fafc3 488907", (), 9, "chain", id="mov rax, [rdi]; imul rax, rbx; mov [rdi], rax"
        ),
        pytest.param(
            "488b07 48894710 4883c708", (), 3, "chain", id="mov rax, [rdi]; mov [rdi+16], rax; add rdi, 8"
        ),
        pytest.param("488b07 48894708", (), 0.5, "width", id="mov rax, [rdi]; mov [rdi+8], rax"),
        pytest.param("488907 488906", (), 1, "throughput", id="mov [rdi], rax; mov [rsi], rax"),
        pytest.param("58 5b 59 488b17", (), 2, "throughput", id="pop rax; pop rbx; pop rcx; mov rdx, [rdi]"),
        pytest.param("58 4883c408", (), 2, "chain", id="pop rax; add rsp, 8"),
        pytest.param("48c1e000", (), 7, "chain", id="shl rax, 0"),
        pytest.param("f3aa", (), 42, "throughput", id="rep stosb"),
        pytest.param("909090 4839d8 75f8", (), 1.25, "width", id="three nops; cmp rax, rbx; jne"),
        pytest.param("909090 4839d8 75f8", (FUSING,), 1, "width", id="the same, fused"),
        pytest.param("9090 4839d8 90 75f8", (FUSING,), 1.25, "width", id="the same, apart"),
    ],
)
def test_each_allowance_comes_from_what_the_run_measured(predict, code, more, cycles, by):
    prediction = only(predict((*SWEEP, *more), "--hex", code, "--json"))
    assert (prediction["cycles"], prediction["by"], prediction["missing"]) == (cycles, by, [])


@needs_x86_model
def test_a_use_of_a_port_counts_for_as_long_as_it_holds_it(predict):
    forms = [
        form("sqrtpd xmm, xmm", pace(4.0), ports=(PortUse(1, ("a",), 4),), issue_slots=1),
        form("popcnt reg64, reg64", pace(1.0), ports=(PortUse(1, ("a",)),), issue_slots=1),
    ]
    prediction = only(predict(forms, "--hex", "660f51c1 f3480fb8c3", "--json", issue_width=4))
    assert (prediction["cycles"], prediction["limit"]["ports"]) == (5, ["a"])


@needs_x86_model
def test_a_table_s_range_is_split_between_values_and_addresses(predict):
    ends = [latency(3.0, ANY, ANY, variant=LOWEST), latency(8.0, ANY, ANY, variant=HIGHEST)]
    table = [form("imul reg64, mem64", *ends, pace(1.0), ports=(PortUse(1, ("p1",)),))]
    found = predict(table, "--hex", "480faf07", "--hex", "480faf00", "--json").json["snippets"]
    assert [snippet["predictions"][0]["cycles"] for snippet in found] == [3, 8]


@needs_x86_model
def test_instructions_with_no_figure_are_named(predict):
    done = predict(SWEEP, "--hex", "480fafc3 480fc8")
    assert "≥3.00 cycles a pass" in done.out
    assert "no figure: bswap reg64" in done.out
    assert only(predict(SWEEP, "--hex", "480fc8", "--json"))["cycles"] is None
    assert only(predict(SWEEP, "--hex", "480fafc3 4839d8 4883d000", "--json"))["missing"] == [
        "cmp reg64, reg64",  # The run lacks its latency, and it is on a chain.
        "adc reg64, imm8",
    ]


@needs_x86_model
def test_stored_runs_stand_side_by_side_and_a_bad_block_costs_only_itself(capsys, tmp_path):
    with Store() as store:
        store.save(run(*SWEEP, label="old"))
        store.save(run(form("imul reg64, reg64", *both(2.0), pace(1.0)), label="new"))
    (tmp_path / "b.csv").write_text("480fafc3\n48zz\n")
    predict = partial(called, capsys, "predict", "--blocks", tmp_path / "b.csv", "--on", "old", "--on", "new")
    good, bad = predict("--json").json["snippets"]
    assert [(x["run"], x["cycles"]) for x in good["predictions"]] == [("old", 3), ("new", 2)]
    assert [x["cycles"] for x in bad["predictions"]] == [None, None]
    done = predict()
    assert re.search(r"1 +3.00  chain +2.00  chain\n", done.out)
    assert (done.status, "1 of 2 snippets could not be predicted" in done.err) == (0, True)


def test_runs_of_two_isas_are_refused(predict, tmp_path):
    other = written(tmp_path / "arm.json", run(host=replace(HOST, target="aarch64")))
    done = predict(SWEEP, "--hex", "90", "--on", other)
    assert (done.status, "the runs are of aarch64 and x86-64" in done.err) == (2, True)


def test_aarch64_is_predicted_on_any_host(predict, program):
    program("llvm-mc", "llvm-mc-19")
    forms = [
        form("ldr reg64, [reg64], imm", latency(1.0, "op2.base", "op2.base"), pace(0.5)),
        form("madd reg64, reg64, reg64, reg64", latency(4.0), latency(1.0, "op4"), pace(1.0)),
        form("cbnz reg64, imm", pace(0.5, "not taken")),
    ]
    text = "hash:\nmov x2, 31\n.L2:\nldr x3, [x0], 8\nmadd x1, x1, x2, x3\ncbnz x3, .L2\nret"
    done = predict(forms, "--asm", text, "--json", host=replace(HOST, target="aarch64"))
    (snippet,) = done.json["snippets"]
    assert snippet["name"].endswith("hash+0x4 (.L2)")
    assert (snippet["bytes_per_pass"], only(done)["cycles"], only(done)["missing"]) == (8, 4, [])


def test_a_macro_cannot_make_llvm_mc_include_a_file(predict, program, tmp_path):
    program("llvm-mc", "llvm-mc-19")
    (tmp_path / "other.s").write_text("nop\n")
    text = f'.macro get how\n.\\how "{tmp_path}/other.s"\n.endm\nget include'
    assert ".incbin are refused" in predict([], "--asm", text, host=replace(HOST, target="aarch64")).err


def test_the_names_that_are_looked_for_are_those_that_a_sweep_writes():
    assert (core_model.SAME_REGISTER, core_model.FALSE_DEPENDENCY, core_model.ZERO_IDIOM) == (
        subject.SAME_REGISTER,
        infer.FALSE_DEPENDENCY,
        infer.ZERO_IDIOM,
    )


@needs_x86_model
def test_a_latency_that_the_input_gives_replaces_the_measured_one(predict):
    text = "# LLVM-MCA-LATENCY 25\nimul rax, rbx\n# LLVM-MCA-LATENCY\nadd rax, rcx"
    (snippet,) = predict(SWEEP, "--asm", text, "--json").json["snippets"]
    assert snippet["predictions"][0]["cycles"] == 26
