"""Real code in a real worker. A neighbour can at most double a time, and these allow for that."""

from contextlib import closing

import numpy as np
import pytest

from opbench.bench.engine import clock, exchange
from opbench.bench.engine.clock import choose_clock, try_counter
from opbench.bench.engine.counter import SOFTWARE, CounterError, Event
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import FaultError, Program
from opbench.bench.engine.sampler import Sampler
from opbench.bench.engine.scale import timer_step
from opbench.bench.engine.thresholds import PRECISIONS
from opbench.bench.engine.watch import Patience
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


def program(sampler, block, instructions=1):
    return Program(block, instructions, 1, *usage([sampler.harness.cycle]), sampler.harness.pack_state({}))


def time(sampler, block, instructions=1):
    engine = Engine(sampler, PRECISIONS["normal"])
    engine.watch.wait(Patience(0.1))
    return engine.time(
        sampler.stage(program(sampler, block, instructions)), instructions, False, Question()
    ).cycles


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
    batch = [sampler.stage(program(sampler, block)) for block in (add, add, ILLEGAL, add)]
    assert list(sampler.visit(batch).errors) == [batch[2]]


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
    assert (chosen.name, counting.scale.is_counter) == ("calibrated", False)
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


@pytest.mark.parametrize(
    ("readings", "step"), [([500, 501, 502, 500, 501, 9000], 1), ([494, 520, 520, 494, 520, 521, 7000], 26)]
)
def test_a_timer_that_moves_in_jumps_is_found_out(readings, step):
    assert timer_step([readings] * 3) == step


def test_a_program_runs_itself_in_once_before_its_longer_runs(sampler, monkeypatch):
    if sampler.harness.emulated:
        pytest.skip("an emulator draws no current of its own")
    staged = sampler.stage(program(sampler, registry.host().encode(sampler.harness.cycle)))
    sampler.visit([staged])
    cycles, passes = [], sampler._passes

    def counted(batch, counts):
        cycles.append(counts[0][0] * staged.pass_cycles)
        return passes(batch, counts)

    monkeypatch.setattr(sampler, "_passes", counted)
    for staged.stretch in 1, 12, 12:
        assert sampler.visit([staged]).rounds
    assert cycles == [pytest.approx(sampler.harness.warming_cycles, rel=0.01)]
