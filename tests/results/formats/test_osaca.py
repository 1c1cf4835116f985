import os
import re
import subprocess
import sys

import pytest
import yaml
from msgspec.structs import replace

from opbench.results.formats import osaca
from opbench.results.records.run import Example, Gap, LatencyKind, Origin, PortUse, Throughput
from support.runs import HOST, form, full_run, latency, run, written


def figures(*forms, **fields):
    entries = yaml.safe_load(osaca.write(run(*forms, **fields)))["instruction_forms"]
    return {entry["name"]: (entry["latency"], entry["throughput"]) for entry in entries}


def test_osaca_gets_att_order_ports_and_the_latency_through_registers():
    model = yaml.safe_load(osaca.write(full_run()))
    imul, _, vaddps, _ = model["instruction_forms"]
    assert (model["isa"], model["ports"]) == ("x86", ["a", "b", "c", "d", "unknown"])
    assert (imul["latency"], imul["throughput"], imul["port_pressure"]) == (3.01, 1.0, [[1, ["b"]]])
    assert [operand["class"] for operand in vaddps["operands"]] == ["memory", "register", "register"]
    assert (vaddps["latency"], vaddps["port_pressure"]) == (3.0, [[0.5, ["unknown"]]])


def test_osaca_gets_the_widest_of_the_forms_that_it_cannot_tell_apart():
    forms = [form(f"div reg{bits}", latency(bits / 4)) for bits in (8, 64, 32)]
    forms += [
        form("mov reg64, mem64", latency(4.0, "op2.base"), latency(9.0)),
        form("lock inc mem8", latency(8.0)),
    ]
    entries = yaml.safe_load(osaca.write(run(*forms)))["instruction_forms"]
    assert [(entry["name"], entry["latency"]) for entry in entries] == [("div", 16.0), ("mov", 4.0)]


def test_osaca_gets_aarch64_operands():
    texts = ["fmla v0.4s, v1.4s, v2.s[1]", "ldr x0, [x1, #8]!", "add x0, x1, #3, lsl #12"]
    forms = [form(text, Throughput(cycles=0.5), example=Example(text, "")) for text in texts]
    model = yaml.safe_load(osaca.write(run(*forms, host=replace(HOST, target="aarch64"))))
    fmla, ldr, add = (entry["operands"] for entry in model["instruction_forms"])
    assert fmla == [{"class": "register", "prefix": "v", "shape": "s"}] * 3
    assert (ldr[0]["prefix"], ldr[1]["pre_indexed"], ldr[1]["post_indexed"]) == ("x", True, False)
    assert [operand["class"] for operand in add] == ["register", "register", "immediate"]


def test_osaca_gets_a_number_for_each_figure_or_not_the_form():
    rate, bound = Throughput(cycles=0.5), {"kind": LatencyKind.AT_MOST}
    cases = [(9.0, 7.0, "fast values"), (18.0, 12.0, "slow values")]
    assert figures(
        form("nop", rate),
        form("movd xmm, reg32", latency(6.0, **bound), rate),
        form("neg reg64", latency(1.0), Throughput(cycles=0.4, breaker=True)),
        form(
            "div reg64",
            *(latency(a, variant=v) for a, _, v in cases),
            *(Throughput(cycles=b, variant=v) for _, b, v in cases),
        ),
        form("inc reg64", latency(1.0, stable=False), rate),
        form("dec reg64", latency(1.0), replace(rate, stable=False)),
        form("not reg64", rate, gaps=(Gap("latency op1 -> op1", "it faulted"),)),
    ) == {"nop": (0, 0.5), "movd": (6, 0.5), "neg": (1, 0.4), "div": (18, 12)}


def test_osaca_gets_the_way_through_registers_of_a_table():
    ends = (
        latency(4.0, "any", "any", variant="lowest"),
        latency(13.0, "any", "any", variant="highest", kind=LatencyKind.AT_MOST),
    )
    forms = (
        form("addps xmm, mem128", *ends, Throughput(cycles=0.5)),
        form("movd xmm, reg32", Throughput(cycles=1.0)),
    )
    assert figures(*forms, origin=Origin.REFERENCE) == {"addps": (4, 0.5)}


def test_osaca_needs_both_kinds_of_figure(opbench, tmp_path):
    done = opbench(
        "export", written(tmp_path / "a.json", full_run()), "--format", "osaca", "--figure", "latency"
    )
    assert (done.returncode, "leave out --figure" in done.stderr) == (2, True)


def on_port(name, example, port, cycles=None, source="op2"):
    pairs = [] if cycles is None else [latency(cycles, source)]
    return form(
        name, *pairs, Throughput(cycles=1.0), example=Example(example, ""), ports=(PortUse(1, (port,)),)
    )


X86 = (
    replace(HOST, core="zen5"),
    [
        on_port("mov reg64, mem64", "", "b", 5.0, "op2.base"),
        on_port("imul reg64, reg64", "", "a", 3.0),
        on_port("movzx reg32, reg8", "", "a", 1.0),
        on_port("jne rel8", "", "c"),
    ],
    # The model has no `imul` from memory, so OSACA adds a load to the one between registers.
    ".L1:\nimul (%rdi), %rax\nmovzbl %al, %eax\njnz .L1\n",
)
AARCH64 = (
    replace(HOST, target="aarch64", core="neoverse_n1"),
    [
        on_port("ldr", "ldr x0, [x1]", "b", 5.0, "op2.base"),
        on_port("mul", "mul x0, x1, x2", "a", 3.0),
        on_port("add", "add x0, x1, #3", "a", 1.0),
        on_port("str", "str x0, [x1]", "c"),
    ],
    "ldr x3, [x1]\nmul x0, x0, x3\nadd x0, x0, #1\nstr x0, [x2]\n",
)


@pytest.mark.parametrize(("host", "forms", "code"), [X86, AARCH64], ids=["x86-64", "aarch64"])
def test_osaca_itself_analyses_a_loop_with_the_model_loaded_as_its_first_line_says(
    tmp_path, host, forms, code
):
    model = osaca.write(run(*forms, host=host))
    path, arch = re.match(r"# Save this as ~/(\S+), and run: osaca --arch (\w+) FILE", model).groups()
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(model)
    (tmp_path / "loop.s").write_text(code)
    command = [sys.executable, "-m", "osaca", "--arch", arch, tmp_path / "loop.s"]
    done = subprocess.run(command, env=os.environ | {"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (totals,) = re.findall(r"^[ \d.]+\d *$", done.stdout, re.MULTILINE)
    # The three ports, the critical path, and the chain from one pass to the next.
    assert list(map(float, totals.split())) == [2, 1, 1, 9, 4]
