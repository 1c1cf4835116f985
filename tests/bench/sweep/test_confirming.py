"""`compare --confirm`. On a busy host nothing may be stable, and then nothing may be cleared either."""

import json

import pytest
from msgspec.structs import replace

from opbench.bench import api
from opbench.bench.sweep.confirming import seen_again
from opbench.results.records import run_json
from opbench.results.records.run import FormResult, Status, Throughput
from support.host import MULTIPLY


@pytest.fixture(scope="module")
def measured():
    return api.measure(MULTIPLY)


def with_latencies(run, change):
    (form,) = run.forms
    latency = tuple(
        replace(x, cycles=change(x.cycles), stable=True, spread=0, also=()) for x in form.latency[:1]
    )
    return replace(run, id=None, forms=(replace(form, latency=latency, throughput=()),))


def compared(opbench, tmp_path, before, after):
    for name, run in ("before", before), ("after", after):
        (tmp_path / f"{name}.json").write_text(run_json.dumps(run))
    done = opbench("compare", tmp_path / "before.json", tmp_path / "after.json", "--confirm", "--json")
    return done, json.loads(done.stdout)["differences"]


def test_a_slowdown_that_the_host_repeats_is_reported(opbench, tmp_path, measured):
    before, after = with_latencies(measured, lambda x: x / 3), with_latencies(measured, lambda x: x)
    done, differences = compared(opbench, tmp_path, before, after)
    assert (done.returncode, [x["change"] for x in differences]) == (1, ["slower"])
    assert "measured 1 difference again, of which 1 held" in done.stderr


def test_one_that_it_does_not_repeat_is_cleared_unless_a_neighbour_is_in_the_way(opbench, tmp_path, measured):
    before, after = with_latencies(measured, round), with_latencies(measured, lambda x: x + 30)
    done, differences = compared(opbench, tmp_path, before, after)
    if measured.forms[0].latency[0].stable and "neighbour" not in done.stderr:
        assert (done.returncode, differences) == (0, [])
    else:
        assert all(x["change"] == "slower" or x["after"] < 10 for x in differences)


def test_a_run_of_another_host_is_compared_as_it_stands(opbench, tmp_path, measured):
    elsewhere = replace(measured, host=replace(measured.host, kernel="2.6.32"))
    done, differences = compared(
        opbench, tmp_path, *(with_latencies(elsewhere, lambda _, x=x: x) for x in (3, 9))
    )
    assert (done.returncode, [x["after"] for x in differences]) == (1, [9])
    assert "AFTER is not of this host: its kernel was 2.6.32" in done.stderr


def form(*figures, **fields):
    return FormResult(form="add", throughput=figures, **fields)


def test_a_look_that_a_neighbour_spoilt_clears_nothing_and_one_at_several_speeds_does():
    old, new = form(Throughput(cycles=2.0)), form(Throughput(cycles=1.0, stable=False))
    assert seen_again(old, new, ["throughput"], is_disturbed=True) == old
    assert seen_again(old, new, ["throughput"], is_disturbed=False) == new


def test_only_the_figures_that_differed_are_replaced():
    old, new = (form(Throughput(cycles=x), Throughput(cycles=x, variant="count 0")) for x in (2.0, 1.0))
    assert [x.cycles for x in seen_again(old, new, ["throughput"], False).throughput] == [1, 2]


def test_a_form_that_failed_only_once_is_no_failure():
    new = form(Throughput(cycles=1.0))
    assert seen_again(form(status=Status.FAILED, reason="timed out"), new, [], False) == new
