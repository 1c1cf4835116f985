import json
import re
import subprocess
import sys
from dataclasses import replace

import msgspec
import pyperf
import pytest
import yaml

from opbench.results.formats import bencher, markdown, osaca, pyperf_suite
from opbench.results.records.run import Example, Throughput
from opbench.targets.errors import InputError
from support.runs import HOST, form, full_run, latency, run, written


def test_markdown_has_a_row_for_each_figure_and_keeps_bars_as_text():
    lines = markdown.write(full_run(label="a|b")).splitlines()
    assert lines[0].startswith(r"## a\|b, Test CPU (zen3)")
    assert r"| imul reg64, reg64 | latency op2 -> flags | ≤4.00 | through setc | 1\*b |" in lines
    assert "| hlt |  |  | skipped: privileged |  |" in lines
    assert any("| 0.12 | unstable; busy sibling |" in line for line in lines)


def test_pyperf_reads_the_stable_figures_as_nanoseconds():
    suite = pyperf.BenchmarkSuite.loads(pyperf_suite.write(full_run(label="two\nlines")))
    benchmark = suite.get_benchmark("imul reg64, reg64: latency op1 -> op1")
    assert benchmark.mean() == pytest.approx(3e-9)
    assert benchmark.get_metadata()["opbench_ports"] == "1*b"
    assert not [name for name in suite.get_benchmark_names() if "same register" in name]


def test_pyperf_compares_two_exports(tmp_path):
    for name, cycles in [("a.json", 3.0), ("b.json", 6.0)]:
        forms = form("imul", latency(cycles), Throughput(cycles=1.0)), form("mov", latency(0.0))
        (tmp_path / name).write_text(pyperf_suite.write(run(*forms)))
    command = [sys.executable, "-m", "pyperf", "compare_to", "a.json", "b.json"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert re.search(r"imul: latency op2 -> op1: .* 3.00 ns .* 6.00 ns .*: 2.00x slower", output)
    assert "not significant (1): imul: throughput" in output


def test_bencher_gets_values_with_their_bounds():
    metrics = json.loads(bencher.write(full_run()))
    assert metrics["imul reg64, reg64: latency op1 -> op1"] == {
        "latency-cycles": {"value": 3.0, "lower_value": 2.99, "upper_value": 3.01}
    }
    assert metrics["cpuid: throughput at most"]["cycles-per-instruction"]["value"] == 2900.5
    assert metrics["xor reg32, reg32: ports a/b/c/d"] == {"uops": {"value": 1}}


class Variant(msgspec.Struct, forbid_unknown_fields=True):
    """What bencher.dev/v1/bmf.json asks of each entry of a benchmark."""

    measures: dict[str, dict[str, float]]
    parameters: dict[str, str | float | bool] = {}


def test_bencher_version_1_has_the_same_figures_in_lists_of_variants(opbench, tmp_path):
    text = opbench("export", written(tmp_path / "a.json", full_run()), "--format", "bencher-v1").stdout
    expected = {name: [Variant(measures)] for name, measures in json.loads(bencher.write(full_run())).items()}
    assert msgspec.json.decode(text, type=dict[str, list[Variant]]) == expected


def test_osaca_gets_att_order_ports_and_the_latency_through_registers():
    model = yaml.safe_load(osaca.write(full_run()))
    imul, _, vaddps = model["instruction_forms"]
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


@pytest.mark.parametrize("module", [bencher, osaca, pyperf_suite])
def test_a_run_with_no_stable_figure_is_refused(module):
    with pytest.raises(InputError, match="no stable figure"):
        module.write(run(form("add reg64, reg64", latency(1.0, stable=False))))
