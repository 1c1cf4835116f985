"""The engine on a simulated host, whose true times and neighbours are known."""

import math

import pytest

from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import Doubt, OutOfTimeError
from opbench.bench.engine.rounds import Batch
from opbench.bench.engine.watch import Patience
from support.simulated_host import BUSY, QUIET, Moment, Program, SimulatedHost

STALLED = Moment(stores=1.3)
CHAIN = {"chain_above": 1.5}


def is_right(timing, cycles):
    return timing.doubt is None and timing.cycles == pytest.approx(cycles, rel=0.02)


@pytest.mark.parametrize("cycles", [0.25, 1, 1.37, 3, 120])
def test_a_quiet_core_gives_a_stable_time_from_a_few_visits(cycles):
    program = Program(cycles)
    assert is_right(SimulatedHost().time(program), cycles)
    assert program.visits <= 12


@pytest.mark.parametrize("programs", [1, 300])
def test_one_clean_visit_in_a_hundred_is_enough_for_a_batch_of_any_size(programs):
    host = SimulatedHost(lambda number: BUSY if number % 101 else QUIET)
    timings = host.times(*(Program(0.5) for _ in range(programs)), limit=1000 * programs)
    assert all(is_right(timing, 0.5) for timing in timings)


@pytest.mark.parametrize(
    "neighbour", [BUSY, Moment(issue=2, stores=2, program=2), Moment(stores=1.3, program=1.5)]
)
def test_a_neighbour_that_never_leaves_gives_no_stable_throughput(neighbour):
    assert SimulatedHost(lambda _: neighbour).time(Program(0.5)).doubt is Doubt.NEIGHBOUR


def test_a_chain_needs_no_quiet():
    timing = SimulatedHost(lambda _: BUSY._replace(program=1)).time(program := Program(3), **CHAIN)
    assert is_right(timing, 3)
    assert (timing.beside_neighbour, program.visits < 600) == (True, True)


def quiet_once(at, otherwise):
    """The first visits give the baseline, and the program under test comes after them."""
    host = SimulatedHost(lambda number: QUIET if number < 3 or number == at else otherwise)
    host.time(Program(1))
    return host


@pytest.mark.parametrize(("slowed", "is_stable"), [(1, True), (1.2, False)])
def test_one_clean_visit_vouches_for_a_floor_only_if_it_agrees(slowed, is_stable):
    timing = quiet_once(1000, BUSY._replace(program=slowed)).time(Program(5), below=0.8)
    assert is_right(timing, 5) if is_stable else timing.doubt is Doubt.NEIGHBOUR


@pytest.mark.parametrize(
    ("program", "is_seconded", "is_stable"),
    [
        (Program(0.5), True, True),
        (Program(0.5), False, False),
        (Program(0.58), True, False),
        (Program(61.3), True, False),
        (Program(0.5, has_stores=True), True, False),
    ],
)
def test_a_lone_clean_visit_does_only_for_a_round_time_that_another_program_checks(
    program, is_seconded, is_stable
):
    timing = quiet_once(1000, BUSY).time(program, is_seconded=is_seconded)
    assert is_right(timing, 0.5) if is_stable else timing.doubt is Doubt.NEIGHBOUR


@pytest.mark.parametrize(("deadline", "doubt"), [(math.inf, None), (1e9, Doubt.NEIGHBOUR)])
def test_a_few_clean_visits_do_for_an_odd_time_only_if_no_later_pass_will_come(deadline, doubt):
    host = SimulatedHost(lambda number: QUIET if number < 6 else BUSY)
    host.time(Program(1))
    host.engine.watch.wait(Patience(0.01, deadline))
    assert host.engine.time(Program(0.58, has_stores=True), 0, True, Question()).doubt is doubt


def test_a_time_in_doubt_rests_on_several_batches_however_long_they_are():
    host, batches = SimulatedHost(), []
    visit = host.visit
    host.visit = lambda batch: batches.append(batch) or visit(batch * 64)
    assert is_right(host.time(Program(2.5, has_stores=True)), 2.5)
    assert len(batches) == 2


def test_a_program_that_had_time_only_for_one_disturbed_visit_is_unstable_and_no_fault():
    host, program = SimulatedHost(lambda _: BUSY), Program(3)
    visit = host.visit
    host.visit = lambda batch: (
        Batch([], None, {program: OutOfTimeError()}) if program.visits else visit(batch)
    )
    assert host.time(program).doubt is Doubt.NEIGHBOUR


def test_where_quiet_is_easily_had_no_time_rests_on_fewer_than_three_clean_visits():
    host = SimulatedHost(lambda number: BUSY._replace(program=1) if number % 4 else QUIET)
    timings = host.times(*(Program(3) for _ in range(301)), limit=10**5, is_seconded=True, **CHAIN)
    assert min(timing.samples for timing in timings) >= 9
    assert not any(timing.beside_neighbour for timing in timings)


def test_the_visits_of_a_large_job_lie_a_batch_apart():
    host, batches = SimulatedHost(), []
    visit = host.visit
    host.visit = lambda batch: batches.append(batch) or visit(batch)
    host.times(*(Program(2) for _ in range(host.most_visits)))
    assert all(len(set(batch)) == len(batch) == host.most_visits for batch in batches[:3])


def test_a_chain_that_the_neighbour_delays_by_a_fraction_is_not_stable():
    host = SimulatedHost(lambda _: BUSY._replace(program=1.1))
    assert host.time(Program(3), **CHAIN).doubt is Doubt.NEIGHBOUR


def test_a_chain_through_memory_that_a_stalled_neighbour_speeds_up_waits_for_quiet():
    host = SimulatedHost(lambda number: STALLED._replace(program=6 / 7) if number % 50 else QUIET)
    assert is_right(host.time(Program(7, has_stores=True), **CHAIN), 7)


def test_a_slowed_chain_of_adds_does_not_make_times_read_low():
    host = SimulatedHost(lambda number: BUSY._replace(adds=1.12, program=1) if number % 3 else QUIET)
    assert is_right(host.time(Program(9), **CHAIN), 9)


def test_a_baseline_from_a_moment_when_both_clocks_were_slowed_does_not_last():
    """The canaries then seem to run at 7 and 3 instructions a cycle."""
    fooling = Moment(adds=7 / 6, multiplies=7 / 6, stores=7 / 9, program=1)
    host = SimulatedHost(lambda number: fooling if number < 3 else QUIET)
    host.time(Program(3))
    assert is_right(host.time(Program(0.5)), 0.5)


def test_a_few_visits_with_both_clocks_slowed_do_not_answer_whether_a_time_is_low():
    fooling = BUSY._replace(adds=1.1, multiplies=1.1, program=1)
    host = SimulatedHost(lambda number: fooling if number % 100 == 99 else BUSY._replace(program=1))
    assert host.time(Program(40), below=39, chain_above=1).doubt is Doubt.NEIGHBOUR


def test_of_two_common_speeds_the_faster_is_the_time_and_the_other_is_listed():
    timing = SimulatedHost().time(Program(lambda program: 6 + program.visits % 2))
    assert is_right(timing, 6)
    assert timing.also == pytest.approx([7], rel=0.02)


@pytest.mark.parametrize("factor", [1.6, 1.17, 0.6])
def test_code_that_changes_speed_at_every_run_reads_as_a_speed_that_it_has(factor):
    assert SimulatedHost().time(Program(2, short_factor=factor)).cycles == pytest.approx(2, rel=0.012)


def test_code_with_no_common_speed_is_unstable():
    timing = SimulatedHost().time(Program(lambda program: 6 * 1.1 ** (program.visits % 11)))
    assert timing.doubt is Doubt.SPEEDS


def test_a_throttle_that_only_short_runs_meet_is_not_the_time():
    assert is_right(SimulatedHost().time(Program(lambda program: 0.5 if program.stretch > 1 else 0.58)), 0.5)


def test_a_throttle_that_gives_a_whole_number_is_seen_in_code_that_draws_much_current():
    program = Program(lambda program: 0.5 if program.stretch > 1 else 1.0)
    assert is_right(SimulatedHost().time(program, is_power_hungry=True), 0.5)


@pytest.mark.parametrize(("common", "doubt"), [(0.64, Doubt.SPEEDS), (0.5, None)])
def test_the_commonest_of_very_many_speeds_stands_only_if_it_is_round(common, doubt):
    def speed(program):
        return common if program.visits % 2 else common * 1.06 ** (1 + program.visits // 2 % 12)

    assert SimulatedHost().time(Program(speed)).doubt is doubt


def test_a_time_that_is_of_no_interest_is_not_waited_for():
    host = SimulatedHost(lambda _: BUSY)
    assert host.time(program := Program(0.25), below=0.8).doubt is None
    assert program.visits < 600
