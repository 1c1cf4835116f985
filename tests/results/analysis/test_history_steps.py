import random

import pytest

from opbench.results.analysis.history_steps import Tolerance, course_of


def course(cycles, spread=0.01):
    return course_of(cycles, [spread] * len(cycles), Tolerance("throughput", 0.05))


def shifts(cycles, spread=0.01):
    found = course(cycles, spread).shifts
    return [(one.shape, one.before.cycles, one.after.cycles, one.arrived) for one in found]


@pytest.mark.parametrize(
    ("cycles", "expected"),
    [
        ([3, 3, 4, 4], [("step", 3, 4, 2)]),
        ([3] * 28 + [4] * 2, [("step", 3, 4, 28)]),
        ([4] * 10 + [3] * 20, [("step", 4, 3, 10)]),
        ([0] * 10 + [1] * 10, [("step", 0, 1, 10)]),
        ([3] * 10 + [4] * 10 + [5] * 10, [("step", 3, 4, 10), ("step", 4, 5, 20)]),
    ],
)
def test_a_step_is_found_at_its_run(cycles, expected):
    assert shifts(cycles) == expected


@pytest.mark.parametrize("run", range(30))
@pytest.mark.parametrize("spike", [1, 9])
def test_one_noisy_run_is_no_change_wherever_it_falls(run, spike):
    assert shifts([spike if at == run else 3 for at in range(30)]) == []


def test_two_noisy_runs_in_the_middle_are_no_change():
    assert shifts([3] * 10 + [5, 5] + [3] * 18) == []


def test_a_wild_run_does_not_hide_a_small_step():
    assert shifts([3] * 5 + [300] + [3] * 9 + [3.3] * 15) == [("step", 3, 3.3, 15)]


def test_a_regression_that_was_fixed_leaves_only_the_improvement():
    assert shifts([3] * 10 + [4] * 10 + [3] * 10) == [("step", 4, 3, 20)]


def test_a_step_within_the_spreads_is_no_change():
    assert shifts([3] * 10 + [4] * 10, spread=0.6) == []


def test_a_drift_too_slow_for_any_two_runs_to_differ_is_found():
    ((shape, before, after, _),) = shifts([3 + 0.01 * run for run in range(30)])
    assert (shape, before, after) == ("drift", pytest.approx(3.02), pytest.approx(3.27))


def test_two_steps_below_the_threshold_add_up_to_a_drift():
    assert shifts([3] * 10 + [3.1] * 10 + [3.2] * 10) == [("drift", 3, 3.2, 20)]


def test_a_drift_that_stays_below_the_threshold_is_no_change():
    assert shifts([3 + 0.003 * run for run in range(30)]) == []


def test_figures_that_flip_between_two_values_or_scatter_widely_are_jumpy():
    noise = random.Random(1)
    histories = [[noise.choice([3, 4]) for _ in range(30)] for _ in range(200)]
    histories += [[noise.gauss(3, 0.15) for _ in range(30)] for _ in range(200)]
    found = list(map(course, histories))
    # Among so many, a coin does fall the same way 13 times in a row.
    assert sum(bool(one.shifts) for one in found) <= 2
    assert sum(one.is_jumpy for one in found) >= 300


@pytest.mark.parametrize(
    ("cycles", "expected"),
    [([3, 4], True), ([3, 3, 3, 4], True), ([3, 9, 3, 4], True), ([4, 3], False), ([3], False)],
)
def test_a_slower_newest_run_awaits_confirmation(cycles, expected):
    assert (course(cycles).unconfirmed is not None, course(cycles).is_jumpy) == (expected, False)


def test_a_speed_that_odd_runs_had_before_takes_a_third_run_and_is_not_judged_until_then():
    found = course([4, 6, 4, 4, 6, 6])
    assert (found.shifts, found.unconfirmed.after.cycles, found.is_jumpy) == ([], 6, True)


def test_a_regression_stands_through_odd_runs_at_the_old_speed():
    assert shifts([4] * 3 + ([6] * 12 + [4]) * 3) == [("step", 4, 6, 3)]


def test_a_steep_slope_is_a_drift():
    assert [shape for shape, *_ in shifts([4 + run / 10 for run in range(9)])] == ["drift"]
    assert [shape for shape, *_ in shifts([3 * 1.1**run for run in range(12)])] == ["drift"]


def test_a_figure_that_flipped_regresses_once_it_has_stuck_for_longer_than_it_flipped():
    flips = [4, 4, 6, 6, 4, 4, 4, 6, 6, 4, 4, 4]
    assert (shifts(flips + [6] * 5), course(flips + [6] * 5).is_jumpy) == ([], True)
    assert shifts(flips + [6] * 6) == [("step", 4, 6, 12)]


def with_lone_odd_nights(nights, level, odd_values, noise):
    """At most every third night is odd, and never the last."""
    cycles, at = [level * noise.gauss(1, 0.004) for _ in range(nights)], noise.randrange(4)
    while at < nights - 1:
        cycles[at] = noise.choice(odd_values)
        at += noise.choice([3, 3, 4, 7, 15])
    return cycles


@pytest.mark.parametrize("seed", range(5))
def test_no_lone_odd_nights_hide_a_lasting_step_and_by_themselves_they_make_none(seed):
    noise = random.Random(seed)
    for _ in range(300):
        old = noise.choice([0.25, 1, 4, 30])
        new = old * noise.choice([1.2, 1.5, 2, 10])
        odd_values = noise.sample([new, new, old * 0.5, old * 1.1, (old + new) / 2, new * 1.6, new * 100], 2)
        calm = with_lone_odd_nights(noise.randint(4, 60), old, odd_values, noise)
        assert shifts(calm, 0) == shifts([*calm, noise.choice(odd_values)], 0) == [], calm
        stepped = calm + [new * noise.gauss(1, 0.004) for _ in range(noise.randint(3, 8))]
        expected = "step", pytest.approx(old, rel=0.02), pytest.approx(new, rel=0.02), len(calm)
        assert shifts(stepped, 0) == [expected], stepped


@pytest.mark.parametrize("seed", range(5))
def test_no_odd_nights_however_many_turn_a_lasting_step_into_an_all_clear(seed):
    noise = random.Random(seed)
    for _ in range(300):
        nights = noise.randint(5, 40)
        odd = noise.sample(range(nights), noise.randint(1, (nights - 1) // 3))
        cycles = [noise.choice([2, 5, 6, 6, 10]) if at in odd else 4 for at in range(nights)]
        found = course(cycles + [6] * noise.randint(3, 8))
        assert found.is_jumpy or any(one.after.cycles > one.before.cycles for one in found.shifts), cycles
