"""The engine on a simulated host, whose true times and neighbours are known."""

import numpy as np
import pytest

from opbench.bench.engine.engine import Batch
from opbench.bench.engine.program import Doubt, FaultError, OutOfTimeError
from support.simulated_host import BURSTS, BUSY, LOOP, QUIET, Moment, Program, SimulatedHost


def is_right(timing, cycles):
    return timing.doubt is None and timing.cycles == pytest.approx(cycles, rel=0.02)


def takes_of(program):
    return len({visit.take for visit in program.visits})


@pytest.mark.parametrize("shape", [LOOP, BURSTS], ids=["loop", "bursts"])
@pytest.mark.parametrize("cycles", [1, 3, 120])
def test_a_quiet_core_gives_a_round_time_from_three_takes(cycles, shape):
    program = Program(cycles, shape)
    assert is_right(SimulatedHost().time(program), cycles)
    assert takes_of(program) == 3


@pytest.mark.parametrize(("shape", "takes"), [(LOOP, 12), (BURSTS, 9)])
def test_a_time_that_is_not_round_gets_more_takes(shape, takes):
    program = Program(2.5, shape)
    assert is_right(SimulatedHost().time(program), 2.5)
    assert takes_of(program) == takes


def test_the_takes_of_a_stable_time_lie_apart():
    program = Program(1)
    assert is_right(SimulatedHost().time(program, apart=1.5), 1)
    assert program.visits[-1].seconds - program.visits[0].seconds >= 1.5
    assert takes_of(program) == 3


def test_first_timings_come_without_that_wait():
    host = SimulatedHost()
    host.times(apart=100, limit=10**9)
    (timing,) = host.engine.first_timings(host.engine.start([Program(2)]))
    assert (timing.cycles, host.seconds < 1) == (pytest.approx(2, rel=0.02), True)


@pytest.mark.parametrize("slow_spell", [(0, 1), (1, 2)])
def test_a_state_that_lasts_a_second_is_not_the_time_and_is_not_dropped(slow_spell):
    """As when a neighbour that has gone leaves multiplies a cycle slow, and no canary shows it."""
    program = Program(lambda visit: 6 if slow_spell[0] <= visit.seconds < slow_spell[1] else 5, BURSTS)
    timing = SimulatedHost().time(program, apart=1.5, limit=10**6)
    assert timing.doubt is Doubt.SPEEDS or is_right(timing, 5)
    assert sorted(round(x) for x in (timing.cycles, *timing.also)) == [5, 6]


def test_a_speed_that_only_one_process_shows_is_not_stable():
    assert SimulatedHost().time(Program(lambda visit: 3 + visit.take % 2)).doubt is Doubt.SPEEDS


@pytest.mark.parametrize("programs", [1, 100])
def test_one_clean_visit_in_a_hundred_is_enough_for_a_batch_of_any_size(programs):
    host = SimulatedHost(lambda number: BUSY if number % 101 else QUIET)
    timings = host.times(*(Program(0.5) for _ in range(programs)), limit=2000 * programs)
    assert all(is_right(timing, 0.5) for timing in timings)


@pytest.mark.parametrize(
    "neighbour", [BUSY, Moment(issue=2, stores=2, program=2), Moment(stores=1.3, program=1.5)]
)
def test_a_neighbour_that_never_leaves_gives_no_stable_throughput(neighbour):
    timing = SimulatedHost(lambda _: neighbour).time(Program(0.5))
    assert (timing.doubt, timing.cycles) == (
        Doubt.NEIGHBOUR,
        pytest.approx(0.5 * neighbour.program, rel=0.03),
    )


def test_a_chain_that_a_neighbour_steadily_slows_to_another_whole_number_is_not_stable():
    timing = SimulatedHost(lambda _: Moment(issue=2, stores=2, program=2.5)).time(Program(4, BURSTS))
    assert timing.doubt is Doubt.NEIGHBOUR


def test_the_guess_at_a_chain_beside_a_neighbour_is_not_its_luckiest_slope():
    host = SimulatedHost(lambda number: BUSY._replace(program=0.6 if number % 50 < 3 else 1))
    assert host.time(Program(3, BURSTS)).cycles == pytest.approx(3, abs=0.35)


def test_two_takes_that_agree_do_once_the_wait_is_over():
    program = Program(2)
    host = SimulatedHost(lambda _: QUIET if len(program.visits) < 8 else BUSY)
    assert is_right(host.time(program, limit=300), 2)


def test_one_take_never_does():
    program = Program(2)
    host = SimulatedHost(lambda _: QUIET if len(program.visits) < 4 else BUSY)
    assert host.time(program, limit=300).doubt is Doubt.NEIGHBOUR


def failing(host, program, error, after):
    visit = host.visit

    def visited(batch, *rest):
        if len(program.visits) >= after and program in batch:
            return Batch(np.arange(0), np.empty((0, 0)), {batch.index(program): error})
        return visit(batch, *rest)

    host.visit = visited


def test_a_program_that_had_time_only_for_disturbed_visits_is_unstable_and_no_fault():
    host, program = SimulatedHost(lambda _: BUSY), Program(3)
    failing(host, program, OutOfTimeError(), after=1)
    assert host.time(program).doubt is Doubt.NEIGHBOUR


def test_a_fault_costs_only_its_own_program():
    host, program, error = SimulatedHost(), Program(3), FaultError("SIGILL")
    failing(host, program, error, after=0)
    first, second, third = host.times(Program(1), program, Program(2))
    assert (is_right(first, 1), second, is_right(third, 2)) == (True, error, True)


def test_a_chain_through_memory_that_a_stalled_neighbour_speeds_up_waits_for_quiet():
    host = SimulatedHost(lambda number: Moment(stores=1.3, program=6 / 7) if number % 50 else QUIET)
    assert is_right(host.time(Program(7, BURSTS)), 7)


def test_a_slowed_chain_of_adds_does_not_make_times_read_low():
    host = SimulatedHost(lambda number: QUIET._replace(adds=1.12) if number % 3 else QUIET)
    assert is_right(host.time(Program(9, BURSTS)), 9)


def test_a_baseline_from_a_moment_when_both_clocks_were_slowed_does_not_last():
    """The canaries then seem to run at 7 and 3 instructions a cycle."""
    fooling = Moment(adds=7 / 6, multiplies=7 / 6, stores=7 / 9, program=1)
    host = SimulatedHost(lambda number: fooling if number < 4 else QUIET)
    host.time(Program(3))
    assert is_right(host.time(Program(0.5)), 0.5)


@pytest.mark.parametrize("fast_takes", [1, 2])
def test_of_two_common_speeds_the_faster_is_the_time_and_the_other_is_listed(fast_takes):
    timing = SimulatedHost().time(Program(lambda visit: 6 if visit.take % 3 < fast_takes else 7))
    assert is_right(timing, 6)
    assert timing.also == pytest.approx([7], rel=0.02)


def test_a_lone_slow_take_is_listed_and_costs_only_more_takes():
    timing = SimulatedHost().time(Program(lambda visit: 7 if visit.take == 1 else 6))
    assert (is_right(timing, 6), timing.also) == (True, pytest.approx([7], rel=0.02))


def test_a_rare_faster_speed_is_a_loops_time_but_leaves_a_slope_unstable():
    loop, chain = (Program(lambda visit: 5 if visit.take in (1, 8, 15) else 6, x) for x in (LOOP, BURSTS))
    assert is_right(SimulatedHost().time(loop), 5)
    assert SimulatedHost().time(chain).doubt is Doubt.SPEEDS


@pytest.mark.parametrize("step", [1.1, 1.02])
def test_code_with_no_common_speed_or_with_a_smear_is_unstable(step):
    assert (
        SimulatedHost().time(Program(lambda visit: 6 * step ** (visit.take * 5 % 11))).doubt is Doubt.SPEEDS
    )


def test_the_spread_is_that_of_the_takes_and_does_not_reach_to_a_whole_number():
    timing = SimulatedHost().time(Program(lambda visit: 6.3 + 0.04 * (-1) ** (visit.take // 2)))
    assert (timing.cycles, timing.spread) == (pytest.approx(6.3, abs=0.04), pytest.approx(0.04, abs=0.025))


@pytest.mark.parametrize("factor", [1.6, 1.17, 0.6])
def test_code_that_changes_speed_at_every_run_reads_as_a_speed_that_it_has(factor):
    assert SimulatedHost().time(Program(2, short_factor=factor)).cycles == pytest.approx(2, rel=0.012)


@pytest.mark.parametrize("speeds", [(0.58, 0.5, 0.5), (0.7, 0.58, 0.5)])
def test_dense_code_runs_longer_until_two_lengths_agree(speeds):
    program = Program(lambda visit: speeds[(visit.passes > 60) * 1 + (visit.passes > 600)])
    assert is_right(SimulatedHost().time(program), 0.5)


def test_a_slower_rhythm_that_only_long_runs_fall_into_is_not_the_time():
    timing = SimulatedHost().time(Program(lambda visit: 0.7 if visit.passes > 60 else 0.58))
    assert (is_right(timing, 0.58), timing.also) == (True, pytest.approx([0.7], rel=0.02))


def test_only_dense_code_is_warmed_up():
    dense, sparse, chain = Program(0.5), Program(3), Program(1, BURSTS)
    SimulatedHost().times(dense, sparse, chain)
    assert dense.visits[-1].warming * 150 == pytest.approx(90_000, rel=0.2)
    assert not any(visit.warming for visit in (*sparse.visits, *chain.visits))


def test_a_time_that_is_of_no_interest_is_not_waited_for():
    program = Program(0.3, BURSTS._replace(below=0.7))
    assert SimulatedHost().time(program, apart=100, limit=10**9).doubt is None
    assert takes_of(program) == 2


def test_a_higher_precision_rests_on_more_takes():
    program = Program(2)
    assert is_right(SimulatedHost(precision="high").time(program), 2)
    assert takes_of(program) == 8


def test_a_loop_that_ran_far_shorter_than_it_was_sized_for_gives_no_take():
    """As with a flush, which is slow only while the lines are dirty. Such a run is all start and no loop."""
    program = Program(lambda visit: 2 if program.visits else 500)
    assert is_right(SimulatedHost().time(program), 2)
    assert next(x.take for x in program.visits if x.passes > 10 * program.visits[0].passes) == 0
