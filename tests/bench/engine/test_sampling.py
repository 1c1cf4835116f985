"""Readings and samples, from kernels whose costs a test sets."""

import math
import random

import pytest

from opbench.bench.engine.sampling import (
    CANARY_LENGTH,
    CHAIN_LENGTH,
    Reading,
    Sampler,
    ticks_per_pass,
    timer_step,
)

QUIET, SHARED = (8, 450), (4, 150)
"""NOPs a cycle, and what a call costs."""


@pytest.mark.parametrize("states", [(SHARED, QUIET), (QUIET, SHARED, QUIET)])
def test_a_quiet_core_reads_its_full_width_whatever_it_was_doing_at_the_start(states):
    now = states[0]
    calls = []

    def canary(passes):
        calls.append(passes)
        return now[1] + passes * CANARY_LENGTH // now[0]

    sampler = Sampler(lambda passes: 100 + passes * CHAIN_LENGTH, canary)
    for now in states:
        assert 1 / sampler.read().canary == pytest.approx(now[0], rel=0 if now is QUIET else 0.05, abs=0.01)
    calls.clear()
    sampler.read()
    assert len(calls) == 1


def test_an_interrupted_calibration_spoils_a_sample_without_making_it_look_fast():
    sampler = Sampler(lambda passes: passes * CHAIN_LENGTH, lambda passes: passes * CANARY_LENGTH // 8)
    sample, _ = sampler.conclude({10: 3000, 15: 4500, 20: 6000}, Reading(20.0, 1 / 160))
    assert sample == (300, math.inf)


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
