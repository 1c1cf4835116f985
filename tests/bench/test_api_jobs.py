"""The jobs of the Python interface on stored runs, its tables, and the examples of its page."""

import re
from pathlib import Path

import pandas
import pytest
from msgspec.structs import replace

from opbench.bench import api
from opbench.bench.ports import core
from opbench.bench.ports.classes import Candidate
from opbench.results.records.run import Throughput
from support.commands import called
from support.gate_cases import AES, CASES, NAMES, REGRESSED, failed, good, night, timed
from support.histories import sweep
from support.host import IS_X86
from support.runs import form, latency, run, written
from support.simulated_cpu import SimulatedCpu
from support.spellings import IMUL

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/api.md").read_text(), re.S)


@pytest.mark.skipif(not IS_X86, reason="the examples are for x86-64")
def test_the_examples_of_the_docs_run(program, monkeypatch, capsys):
    program("llvm-mca-19", "llvm-mca-14", "llvm-mca")
    # On a busy host, real ports would take minutes.
    blockers = {"plain": ["012"], "narrow": ["1"]}
    monkeypatch.setattr(core, "HostMachine", lambda *_: SimulatedCpu(4, blockers | {IMUL: ["1"]}))
    monkeypatch.setattr(core, "candidates", lambda *_: list(map(Candidate, blockers)))
    names = {}
    for example in EXAMPLES:
        exec(example, names)
    assert (names["multiply"].form, names["history"].verdict) == (IMUL, "inconclusive")
    assert [(x["name"], x["status"]) for x in names["timed"].records()] == [
        ("imul rax, rbx", "measured"),
        ("add rax, rbx", "measured"),
    ]
    assert len(names["predicted"].records()) == 2
    assert names["check"].json["coverage"]["total"] > 0
    assert {"baseline", "tonight"} < {one["label"] for one in api.runs()}
    assert names["api"].ports(IMUL).issue_width == 4


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_regressions_gives_the_verdict_of_the_command(case):
    report = api.regressions(*case.runs)
    assert (report.verdict, report.json["coverage"]["judged"]) == (case.verdict, case.coverage[0])
    assert repr(report).startswith("Regression" if case.verdict == "regression" else "Cannot tell")


def test_reports_hold_what_the_commands_print(capsys, tmp_path):
    ids = [api.import_run(written(tmp_path / "a.json", one)).id for one in REGRESSED]
    assert [(one["id"], one["measured"]) for one in api.runs()] == [(one, 50) for one in ids]
    assert api.regressions().json == called(capsys, "regressions", "--json").json
    assert api.compare(ids[0], "latest").json == called(capsys, "compare", ids[0], "latest", "--json").json
    assert {(x["form"], x["change"], x["run"]) for x in api.regressions().records()} == {
        (AES, "slower", ids[3])
    }
    assert api.regressions(since="latest").verdict == "pass"
    assert api.compare(ids[0], "latest", threshold=150).verdict == "pass"


def test_a_failure_is_a_record_and_a_gate_is_neither_true_nor_false():
    report = api.compare(night(0), night(1, failed(AES), timed(NAMES[1], 2)))
    table = pandas.DataFrame(report.records())
    assert table.groupby("change").size().to_dict() == {"fails": 1, "slower": 4}
    with pytest.raises(TypeError, match="three verdicts"):
        bool(report)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: api.compare(*good(2), min_coverage=0.9), "min_coverage is a percentage"),
        (lambda: api.compare(*good(2), threshold=float("nan")), "threshold is a percentage"),
        (lambda: api.compare(*good(2), [AES]), "an argument of its own"),
        (api.regressions, "no run of real hardware"),
        (api.run, "give some code"),
        (lambda: api.predict(asm="nop", on=[]), "one or more runs"),
        (lambda: night(0).form("op*"), "names 49 forms"),
    ],
)
def test_bad_input_raises_input_error(call, message):
    with pytest.raises(api.InputError, match=message):
        call()


def test_records_are_flat_and_keep_doubts_and_failures():
    figures = latency(3.0, "op2", stable=False), Throughput(cycles=1.0, breaker=True)
    table = pandas.DataFrame(run(form(IMUL, *figures), failed(AES)).records())
    assert table[["form", "type", "kind", "stable", "status"]].fillna("").values.tolist() == [
        [IMUL, "latency", "exact", False, "measured"],
        [IMUL, "throughput", "at_most", True, "measured"],
        [AES, "", "", "", "failed"],
    ]
    assert table.cycles.sum() == 4.0


def test_a_large_run_shows_as_a_short_table_that_keeps_its_marks_and_its_text():
    doubtful = form("<b>\x1b", latency(3.0, "op1"), latency(5.0, "op2", stable=False))
    large = replace(sweep(0, forms=500), label="<i>")
    large = replace(large, forms=(doubtful, *large.forms))
    for text in (repr(large), large._repr_html_()):
        assert len(text) < 2000
        assert "3.00 – 5.00 ?" in text
        assert "491 more forms" in text
        assert "\x1b" not in text
    assert not re.search("<[bi]>", large._repr_html_() + doubtful._repr_html_())
    assert repr(doubtful) == "<FormResult <b>\\x1b: latency 3.00 – 5.00 ?>"
