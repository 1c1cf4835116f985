import json
import re
import subprocess
import sys

import msgspec
import pyperf
import pytest

from opbench.results.formats import bencher, markdown, osaca, pyperf_suite
from opbench.results.records.run import Throughput
from opbench.targets.errors import InputError
from support.runs import form, full_run, latency, run, written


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


@pytest.mark.parametrize("module", [bencher, osaca, pyperf_suite])
def test_a_run_with_no_stable_figure_is_refused(module):
    with pytest.raises(InputError, match="no stable figure"):
        module.write(run(form("add reg64, reg64", latency(1.0, stable=False))))
