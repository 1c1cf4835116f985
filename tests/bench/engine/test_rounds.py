"""Which rounds are clean, by a timer that is fine enough to show every small disturbance."""

import numpy as np
import pytest

from opbench.bench.engine.calibration import Scale
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.rounds import ISSUE, Rounds, clocked
from opbench.bench.engine.script import ROUNDS
from support.simulated_host import QUIET_CYCLES

SCALE, VISITS, OVERHEAD = Scale(step=2, ticks_per_cycle=0.8), 400, 60


def clean_share(disturb):
    chance, canary = np.random.default_rng(0), Canary(4, True)
    for _ in range(20):
        ticks = np.tile(QUIET_CYCLES * SCALE.ticks_per_cycle, (VISITS, ROUNDS + 1, 1))
        disturb(ticks)
        ticks += OVERHEAD + chance.normal(0, 1.5, ticks.shape)
        runs, instances = np.tile([660, 3060], (VISITS, ROUNDS, 1)), np.tile([750, 3750], (VISITS, 1))
        rounds = Rounds(
            ticks[:, ::ROUNDS, :ISSUE] // 2 * 2,
            ticks[:, :, ISSUE:] // 2 * 2,
            runs,
            instances,
            np.ones(VISITS),
        )
        canary.learn(samples := clocked(rounds, SCALE))
    return canary.clean_rounds(samples).mean()


@pytest.mark.parametrize("at", [1, ROUNDS])
def test_a_few_canaries_at_a_higher_frequency_do_not_make_a_quiet_core_seem_busy(at):
    def rise(ticks):
        ticks[::50, at, ISSUE:] *= 0.972

    assert clean_share(rise) > 0.97


def test_quiet_visits_are_clean_among_many_whose_empty_call_a_neighbour_slowed():
    def neighbour(ticks):
        busy = np.arange(VISITS) % 20 > 0
        ticks[busy, :, ISSUE:] *= 1.7
        ticks[busy] += 25

    assert clean_share(neighbour) == pytest.approx(1 / 20, rel=0.1)


@pytest.mark.parametrize(
    ("rate", "is_quiet"), [(8, True), (7.43, True), (7.25, True), (5.3, False), (4.4, False)]
)
def test_fillers_may_fall_short_of_a_wide_core_by_what_their_loop_costs(rate, is_quiet):
    def issue(ticks):
        ticks[:, :, ISSUE] = SCALE.instructions.issue / rate * SCALE.ticks_per_cycle

    assert round(clean_share(issue)) == is_quiet


def test_a_quiet_visit_keeps_its_clock_among_many_whose_chains_a_neighbour_slowed_a_little():
    ticks = np.tile(QUIET_CYCLES * SCALE.ticks_per_cycle, (VISITS, ROUNDS + 1, 1))
    busy = np.arange(VISITS) % 8 > 0
    ticks[busy, :, :ISSUE] *= 1.012
    ticks[busy, :, ISSUE:] *= 1.7
    ticks += OVERHEAD
    bursts = np.tile([3, 15], (VISITS, 1))
    runs = np.repeat(OVERHEAD + 20 * SCALE.ticks_per_cycle * bursts[:, None], ROUNDS, axis=1)
    rounds = Rounds(ticks[:, ::ROUNDS, :ISSUE], ticks[:, :, ISSUE:], runs, bursts, np.zeros(VISITS))
    assert clocked(rounds, SCALE).times[~busy] == pytest.approx(20, abs=0.01)
