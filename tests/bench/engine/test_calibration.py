"""What is found by timing, from the readings that known cores give."""

from contextlib import closing

import numpy as np
import pytest

from opbench.bench.engine.bursts import on_the_line
from opbench.bench.engine.calibration import Calibration, best_filler, timer_step, warming_calls
from opbench.bench.engine.sampler import Sampler
from opbench.bench.host import topology

LONG_NOP, NOP, MOVE = range(3)


@pytest.mark.parametrize(
    ("rates", "chosen"),
    [
        ([[6], [6], [6]], LONG_NOP),
        ([[6, 9, 12], [12], [6]], MOVE),
        ([[7.2], [5.2, 5.9, 5.9, 5.9, 5.9, 7.6], [7.6]], LONG_NOP),
        ([[6.7], [5.2, 5.9, 5.9, 5.9, 5.9, 7.6], [7.6]], MOVE),
        ([[4], [5], [4]], NOP),
        ([[6], [4], [5, 5.5]], LONG_NOP),
    ],
    ids=[
        "all alike",
        "NOPs fuse",
        "long NOPs nearly keep up",
        "short NOPs seldom keep up",
        "long NOPs are slow",
        "not all moves are eliminated",
    ],
)
@pytest.mark.parametrize("busy_share", [0, 0.8])
def test_the_filler_is_the_fastest_that_is_steady_and_not_fused(rates, chosen, busy_share):
    chance = np.random.default_rng(0)
    ticks = np.array([3600 / np.resize(some, 240) for some in rates])
    ticks *= np.where(chance.random(240) < busy_share, chance.uniform(1.3, 2, ticks.shape), 1)
    assert best_filler(ticks, 2, MOVE, LONG_NOP) == chosen


@pytest.mark.parametrize(
    ("slopes", "longest"),
    [
        ([1, 1, 1.01, 1.35], 48),
        ([1, 1.2, 1.4, 1.6], 24),
        ([2, 2.01, 1.99, 2], 72),
        ([0, 0, 0, 0], 24),
        ([1, 1, 0, 1], 36),
    ],
)
def test_a_burst_is_only_as_long_as_is_known_to_stay_on_the_line(slopes, longest):
    assert on_the_line(slopes) == longest


@pytest.mark.parametrize("slow_calls", [0, 2, 240])
def test_the_warm_up_lasts_until_dense_code_has_its_final_speed(slow_calls):
    ticks = [1500] * slow_calls + [1000, 1010, 1800, 1005] * 100
    assert warming_calls(ticks[:400]) == slow_calls


@pytest.mark.parametrize(
    ("readings", "step"), [([500, 501, 502, 500, 501, 9000], 1), ([494, 520, 520, 494, 520, 521, 7000], 26)]
)
def test_a_timer_that_moves_in_jumps_is_found_out(readings, step):
    assert timer_step([readings] * 3) == step


def test_scattered_readings_do_not_make_the_timer_seem_coarser():
    scattered, close = [520, 520, 520, 572, 572, 650], [494, 494, 520, 520, 520]
    assert timer_step([scattered] * 5 + [close] * 3 + [[520] * 5]) == 26


def test_a_fence_that_does_not_drain_this_core_is_passed_over():
    with closing(Sampler(topology.default_cpu())) as sampler:
        runner, harness = sampler.runner, sampler.harness
        harness.fences = [[harness.fillers[0]], harness.fences[-1], [harness.fillers[0]]]
        runner.close()
        runner._own_code = runner._kernels()
        assert Calibration(runner).fence == 1
