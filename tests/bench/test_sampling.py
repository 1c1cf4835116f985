import random

import pytest

from opbench.bench.sampling import ticks_per_pass, timer_step


def test_the_cost_of_a_start_is_left_out():
    assert ticks_per_pass({100: 8000, 150: 10500, 200: 13000}, overhead=100) == 50


@pytest.mark.parametrize("speeds", [(55, 50, 50), (55, 55, 50), (50, 55, 55), (50, 50, 55), (50, 55, 50)])
def test_runs_at_two_speeds_give_the_faster_and_nothing_below_it(speeds):
    runs = {passes: 100 + passes * speed for passes, speed in zip((100, 150, 200), speeds, strict=True)}
    assert ticks_per_pass(runs, overhead=100) == 50


@pytest.mark.parametrize(
    ("jump", "ticks_per_pass", "expected"),
    [(1, 166.7, (1,)), (1, 4.2, (1,)), (31.25, 171, (30, 31, 32)), (40, 171, (40,))],
)
def test_a_timers_step_is_its_jump_and_not_its_unit(jump, ticks_per_pass, expected):
    chance = random.Random(0)

    def kernel(passes):
        start = chance.uniform(0, 1e6)
        return int((start + passes * ticks_per_pass) // jump * jump) - int(start // jump * jump)

    assert timer_step(kernel) in expected
