"""`check` says how much of a run it judged."""

import json

import pytest
from msgspec.structs import replace

from opbench.results.records.run import Example, Gap, Status, Throughput
from support.runs import HOST, form, latency, needs_x86_model, run, written

pytestmark = needs_x86_model


def imul(name, text="imul rax, rbx", **fields):
    return form(name, latency(3.0, **fields), Throughput(cycles=1.0, **fields), example=Example(text, ""))


@pytest.fixture
def check(opbench, program, tmp_path):
    def of(a_run, *options):
        path = written(tmp_path / "a.json", a_run)
        return opbench("check", path, "--llvm-mca", program("llvm-mca-19"), *options)

    return of


def test_it_leads_with_the_coverage(check):
    lines = check(run(imul("a"), imul("b"), imul("c", stable=False))).stdout.splitlines()
    assert lines[:2] == [
        "Compared 4 of 6 figures (66.6%). Not compared: 2 unstable.",
        "The model agrees with 4 (100.0%) of those compared.",
    ]


def test_a_sliver_gives_no_share(check):
    lost = form("lost", gaps=(Gap("throughput", "timed out"),), example=Example("nop", ""))
    others = [imul("b", stable=False), imul("c", "frob"), lost, form("d", status=Status.FAILED)]
    sliver = run(imul("a"), *others, form("hlt", status=Status.SKIPPED))
    text, report = check(sliver).stdout, json.loads(check(sliver, "--json").stdout)
    assert "Cannot tell how well the model agrees: too few figures" in text
    assert "100.0%" not in text
    assert report["agreement"] is None
    counts = {"judged": 2, "total": 10, "unstable": 2, "unpredicted": 2, "unmeasured": 4, "bounds": 0}
    assert report["coverage"] == counts


def test_a_stopped_sweep_gives_no_share(check):
    assert "agrees: the sweep was stopped" in check(run(imul("a"), partial=True)).stdout


def test_a_guessed_core_is_said_to_be_one(check):
    guessed = run(imul("a"), host=replace(HOST, details={"core_is_guess": "yes"}))
    assert "'zen3', is a guess" in check(guessed).stderr
    assert check(guessed, "--llvm-cpu", "znver3").stderr == ""
