import random

import pytest

from opbench.results.analysis.history_steps import awaits_confirmation, find_shifts


def differs(before, after):
    return abs(after.cycles - before.cycles) > max(0.05 * before.cycles, before.spread + after.spread)


def shifts(cycles, spread=0.01):
    found = find_shifts(cycles, [spread] * len(cycles), differs)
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


def test_figures_that_flip_between_two_values_or_scatter_widely_are_no_change():
    noise = random.Random(1)
    histories = [[noise.choice([3, 4]) for _ in range(30)] for _ in range(200)]
    histories += [[noise.gauss(3, 0.15) for _ in range(30)] for _ in range(200)]
    assert [found for found in map(shifts, histories) if found] == []


@pytest.mark.parametrize(
    ("cycles", "expected"),
    [([3, 4], True), ([3, 3, 3, 4], True), ([3, 4, 3, 4], False), ([4, 3], False), ([3], False)],
)
def test_only_a_newest_run_slower_than_all_others_awaits_confirmation(cycles, expected):
    assert awaits_confirmation(cycles, [0.01] * len(cycles), differs) is expected
