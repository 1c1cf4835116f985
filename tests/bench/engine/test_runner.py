"""Real code in a real worker."""

from contextlib import closing

import pytest

from opbench.bench.engine import runner as runner_module
from opbench.bench.engine.backlog import Job, Shift
from opbench.bench.engine.clock import choose_clock
from opbench.bench.engine.counter import SOFTWARE, CounterError, Event, difference
from opbench.bench.engine.runner import FaultError, Runner
from opbench.bench.host import topology
from opbench.bench.sweep.lane import Lane, Options, Turn
from opbench.results.records.run import Status
from opbench.snippets.dataflow import usage
from opbench.targets import registry
from opbench.targets.errors import OpbenchError
from support.host import ADD, ENDLESS_LOOP, ILLEGAL, MULTIPLY

TASK_CLOCK, DUMMY, NO_SUCH_EVENT = Event(SOFTWARE, 1), Event(SOFTWARE, 9), Event(SOFTWARE, 9999)


@pytest.fixture
def runner():
    with closing(Runner(registry.host(), topology.default_cpu())) as started:
        yield started


@pytest.fixture
def counting(runner):
    try:
        runner.try_counter(TASK_CLOCK)
    except CounterError as error:
        if "kernel" not in str(error):
            raise
        pytest.skip(f"perf_event_open is closed here: {error}")
    return runner


def time(runner, body):
    program = runner.program(body, usage([runner.harness.cycle]), {}, None)
    ((_, samples, _),), _ = runner.work([Job(1, *program, 20_000, 31)], Shift(0, float("inf"), insists=True))
    return sorted(sample.cycles for sample in samples)[15]


def adds(runner, count):
    return time(runner, registry.host().encode(runner.harness.cycle) * count)


def test_a_chain_of_adds_takes_a_cycle_each_and_twice_the_chain_twice_as_long(runner):
    short, long = adds(runner, 100), adds(runner, 200)
    assert 70 < short < 140
    assert 1.5 < long / short < 2.6


@pytest.mark.parametrize(("body", "reason"), [(ILLEGAL, "SIGILL"), (ENDLESS_LOOP, "timed out")])
def test_a_fault_is_named_and_the_worker_replaced(runner, monkeypatch, body, reason):
    first = runner.pid
    with monkeypatch.context() as patch, pytest.raises(FaultError, match=reason):
        patch.setattr(runner_module, "SNIPPET_SECONDS", 1.0)
        time(runner, body)
    assert adds(runner, 100) > 70
    assert runner.pid != first


def test_a_form_that_faults_costs_only_itself(monkeypatch):
    with closing(Lane(Options(precision="quick"))) as lane:
        doomed = lane.target.form(MULTIPLY)
        assembler = lane.timer.assembler
        assemble = assembler.assemble
        monkeypatch.setattr(assembler, "assemble", lambda x: ILLEGAL if x[0].form is doomed else assemble(x))
        outcomes = lane.advance(Turn(lane.cpu, [ADD, MULTIPLY, ADD], has_more=False, insists=True)).outcomes
        while len(outcomes) < 3:
            outcomes += lane.advance(Turn(lane.cpu, [], has_more=False, insists=True)).outcomes
    healthy, failed = (Status.MEASURED, None), (Status.FAILED, "SIGILL")
    assert [(x.result.status, x.result.reason) for x in outcomes] == [healthy, failed, healthy]


def test_a_counter_is_read_through_the_system_call(counting):
    """The task clock counts nanoseconds, so a hundred adds take between 10 and 200 of them."""
    assert choose_clock(counting, "counter", TASK_CLOCK).name == "counter"
    short, long = adds(counting, 100), adds(counting, 200)
    assert 10 < short < 200
    assert 1.4 < long / short < 2.8


def test_a_replaced_worker_goes_on_with_the_counter(counting):
    choose_clock(counting, "counter", TASK_CLOCK)
    with pytest.raises(FaultError):
        time(counting, ILLEGAL)
    assert {reading.ticks_per_cycle for reading in counting.listen(5)} == {1.0}


def test_auto_refuses_a_counter_that_disagrees_with_the_calibrated_clock(counting):
    clock = choose_clock(counting, "auto", TASK_CLOCK)
    assert (clock.name, counting.cycle_event) == ("calibrated", None)
    assert "for a cycle of the calibrated clock" in clock.reason


def test_auto_takes_a_counter_that_agrees(runner, monkeypatch):
    monkeypatch.setattr(runner, "try_counter", lambda event: (1.005, 1e-6))
    monkeypatch.setattr(runner, "use_counter", lambda event: None)
    assert choose_clock(runner, "auto").name == "counter"


def test_a_counter_that_stays_at_zero_is_refused(counting):
    with pytest.raises(OpbenchError, match="does not count"):
        choose_clock(counting, "counter", DUMMY)


def test_a_missing_counter_is_an_error_only_if_it_was_asked_for(runner):
    assert choose_clock(runner, "auto", NO_SUCH_EVENT).reason.startswith("there is no cycle counter")
    with pytest.raises(OpbenchError, match="there is no cycle counter"):
        choose_clock(runner, "counter", NO_SUCH_EVENT)


def test_a_multiplexed_reading_is_refused_and_not_scaled():
    assert difference(100, 10, 10, 350, 30, 30) == 250
    with pytest.raises(CounterError, match="multiplexed"):
        difference(100, 10, 10, 350, 30, 20)
