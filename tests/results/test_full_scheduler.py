"""The latency in a full scheduler stands beside the plain one, and nothing mistakes it for that."""

import pytest
import yaml
from msgspec.structs import replace

from opbench.bench.llvm.patch.evidence import Axis, Evidence, Load
from opbench.results.analysis.comparison import Verdict, compare
from opbench.results.analysis.predictions import Prediction, matching_latency
from opbench.results.formats import osaca, trusted
from opbench.results.records.run import Origin, Throughput
from opbench.results.reports.table import render
from support.runs import form, latency, run

RATE = Throughput(cycles=0.25)
PADDB = form("paddb xmm, xmm", RATE, latency(1.0), latency(2.0, variant="full scheduler"))
DIVIDE = form(
    "divps xmm, xmm",
    Throughput(cycles=3.0, variant="slow values"),
    latency(10.0, variant="slow values"),
    latency(11.0, variant="slow values, full scheduler"),
)


def lines(*forms):
    return [" ".join(line.split()) for line in render(run(*forms)).splitlines()[2:]]


def test_it_follows_its_own_case_among_the_pairs():
    assert lines(PADDB)[2:4] == [
        "latency 1.00 ±0.00 op2 -> op1",
        "2.00 ±0.00 op2 -> op1, in a full scheduler",
    ]
    assert lines(DIVIDE)[1:5] == [
        "· slow values",
        "throughput 3.00 ±0.00",
        "latency 10.00 ±0.00 op2 -> op1",
        "11.00 ±0.00 op2 -> op1, in a full scheduler",
    ]


def test_it_has_a_column_in_the_table_of_many_forms():
    printed = lines(PADDB, DIVIDE, *(form(f"other{n}", RATE) for n in range(3)))
    assert printed[0] == "form throughput latency full sched."
    assert printed[2:4] == ["paddb xmm, xmm 0.25 1.00 2.00", "divps xmm, xmm (slow values) 3.00 10.00 11.00"]


def test_a_notebook_shows_it_beside_the_latency():
    assert repr(PADDB) == "<FormResult paddb xmm, xmm: latency 1.00; full scheduler 2.00; throughput 0.25>"
    assert "latency 10.00; full scheduler 11.00;" in repr(DIVIDE)


def test_a_sweep_that_lacks_it_loses_no_coverage():
    without = [replace(one, latency=one.latency[:1]) for one in (PADDB, DIVIDE)]
    coverage = compare(run(PADDB, DIVIDE), run(*without, label="later")).gate.coverage
    assert (coverage.judged, coverage.total) == (4, 4)


@pytest.mark.parametrize(("measured", "plain"), [(PADDB, 1), (DIVIDE, 10)])
def test_a_model_is_held_against_the_plain_latency_and_patched_to_it(measured, plain):
    prediction = Prediction(latency=plain + 1, throughput=1.0, uops=1)
    assert matching_latency(measured, prediction).cycles == plain
    assert Evidence(measured, prediction, Load(0, False), 0.05).wanted[Axis.LATENCY] == plain


def test_exports_have_the_plain_latency():
    entries = yaml.safe_load(osaca.write(run(PADDB, DIVIDE)))["instruction_forms"]
    assert [entry["latency"] for entry in entries] == [1.0, 10.0]
    assert trusted.slowest_exact(PADDB.latency) == 1.0


@pytest.mark.parametrize(("variant", "expected"), [(None, Verdict.FASTER), ("highest", Verdict.SAME)])
def test_only_the_end_of_a_tables_range_may_meet_it(variant, expected):
    table = run(form(PADDB.form, latency(2.0, "any", "any", variant=variant)), origin=Origin.REFERENCE)
    assert compare(table, run(PADDB)).verdicts[expected] == 1
