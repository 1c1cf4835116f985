"""Real code in a real worker. A neighbour can at most double a time, and these allow for that."""

from contextlib import closing

import numpy as np
import pytest

from opbench.bench.engine import clock, exchange
from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.clock import choose_clock, try_counter
from opbench.bench.engine.counter import SOFTWARE, CounterError, Event
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import PRECISIONS, FaultError, Setup
from opbench.bench.engine.sampler import Sampler
from opbench.bench.host import topology
from opbench.bench.sweep.options import Options
from opbench.bench.sweep.session import Session
from opbench.results.records.run import Status
from opbench.snippets.dataflow import usage
from opbench.targets import registry
from opbench.targets.errors import OpbenchError
from support.host import ADD, ENDLESS_LOOP, ILLEGAL, MULTIPLY

TASK_CLOCK, DUMMY, NO_SUCH_EVENT = Event(SOFTWARE, 1), Event(SOFTWARE, 9), Event(SOFTWARE, 9999)


@pytest.fixture
def sampler():
    with closing(Sampler(topology.default_cpu())) as started:
        yield started


@pytest.fixture
def counting(sampler):
    try:
        try_counter(sampler, TASK_CLOCK)
    except CounterError as error:
        if "kernel" not in str(error):
            raise
        pytest.skip(f"perf_event_open is closed here: {error}")
    return sampler


def staged(sampler, block, instructions=1, bursts=None):
    units, state = usage([sampler.harness.cycle]), sampler.harness.pack_state({})
    return sampler.stage(block, Setup(instructions, 1, *units, state, bursts=bursts))


def time(sampler, *program):
    engine = Engine(sampler, PRECISIONS["normal"])
    engine.watch.begin(TimeBudget(0.1))
    return engine.time(staged(sampler, *program)).cycles


def adds(sampler, count):
    return time(sampler, registry.host().encode(sampler.harness.cycle) * count, count)


def test_a_chain_of_adds_takes_a_cycle_each_and_twice_the_chain_twice_as_long(sampler):
    short, long = adds(sampler, 100), adds(sampler, 200)
    assert 90 < short < 150
    assert 1.4 < long / short < 2.8


@pytest.mark.parametrize(("block", "reason"), [(ILLEGAL, "SIGILL"), (ENDLESS_LOOP, "timed out")])
def test_a_fault_is_named_and_the_worker_replaced(sampler, monkeypatch, block, reason):
    first = sampler.runner.pid
    adds(sampler, 100)
    with monkeypatch.context() as patch, pytest.raises(FaultError, match=reason):
        patch.setattr(exchange, "SCRIPT_SECONDS", 1.0)
        time(sampler, block)
    assert adds(sampler, 100) > 70
    assert sampler.runner.pid != first


def test_a_fault_in_the_middle_of_a_batch_is_traced_to_its_program(sampler):
    add = registry.host().encode(sampler.harness.cycle)
    batch = [staged(sampler, block) for block in (add, add, ILLEGAL, add)]
    assert list(sampler.pilot(batch, [1]).faults) == [2]


def test_a_form_that_faults_costs_only_itself(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with Session(Options(precision="quick", max_seconds=0)) as session:
        doomed, assembler = session.target.form(MULTIPLY), session.core.compiler.assembler
        each = assembler.each
        monkeypatch.setattr(
            assembler, "each", lambda x: [(ILLEGAL, "")] * len(x) if x[0].form is doomed else each(x)
        )
        results = {x.form: (x.status, x.reason) for x in session.measure([ADD, MULTIPLY])}
    assert results == {ADD: (Status.MEASURED, None), MULTIPLY: (Status.FAILED, "SIGILL")}


def test_a_counter_is_read_through_the_system_call(counting):
    """The task clock counts nanoseconds, so a hundred adds take between 10 and 200 of them."""
    assert choose_clock(counting, "counter", TASK_CLOCK).name == "counter"
    short, long = adds(counting, 100), adds(counting, 200)
    assert 10 < short < 200
    assert 1.3 < long / short < 3


def test_a_replaced_worker_goes_on_with_the_counter(counting):
    choose_clock(counting, "counter", TASK_CLOCK)
    with pytest.raises(FaultError):
        time(counting, ILLEGAL)
    assert 10 < adds(counting, 100) < 90


def test_auto_refuses_a_counter_that_disagrees_with_the_calibrated_clock(counting):
    chosen = choose_clock(counting, "auto", TASK_CLOCK)
    assert (chosen.name, counting.calibration.scale.is_counter) == ("calibrated", False)
    assert "for a cycle of the calibrated clock" in chosen.reason


def test_auto_takes_a_counter_that_agrees(sampler, monkeypatch):
    monkeypatch.setattr(clock, "try_counter", lambda sampler, event: (1.005, 1e-6))
    monkeypatch.setattr(sampler, "use_counter", lambda event: None)
    assert choose_clock(sampler, "auto").name == "counter"


def test_a_counter_that_stays_at_zero_is_refused(counting):
    with pytest.raises(OpbenchError, match="does not count"):
        choose_clock(counting, "counter", DUMMY)


def test_a_missing_counter_is_an_error_only_if_it_was_asked_for(sampler):
    assert choose_clock(sampler, "auto", NO_SUCH_EVENT).reason.startswith("there is no cycle counter")
    with pytest.raises(OpbenchError, match="there is no cycle counter"):
        choose_clock(sampler, "counter", NO_SUCH_EVENT)


def test_a_multiplexed_reading_is_refused_and_not_scaled():
    assert exchange.differences(np.array([[[100, 10, 10], [350, 30, 30]]])).tolist() == [250]
    with pytest.raises(CounterError, match="multiplexed"):
        exchange.differences(np.array([[[100, 10, 10], [350, 30, 20]]]))


def test_the_slope_of_two_bursts_leaves_the_fence_out(sampler):
    assert 7 < time(sampler, registry.host().encode(sampler.harness.cycle) * 10, 10, (1, 3)) < 16


def test_takes_go_by_turns_to_two_processes(sampler):
    batch, pids = [staged(sampler, registry.host().encode(sampler.harness.cycle))], []
    for take in range(3):
        sampler.visit(batch, np.array([[1, 2]]), np.zeros(1, int), np.array([take]))
        pids.append(sampler.exchange.runner.pid)
    assert pids[0] == pids[2] != pids[1]
