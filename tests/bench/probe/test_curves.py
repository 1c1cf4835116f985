"""The curve reader, on curves of a Zen 5 and on made-up ones."""

import json
import random
from pathlib import Path

import pytest

from opbench.bench.probe import front_end, memory, window
from opbench.bench.probe.curves import Point, Sharpness, geometric, plateau, steps

RECORDED = json.loads(Path(__file__).with_name("zen5-curves.json").read_text())
SHARP = Sharpness(rise=1.3, width=1.17)
XS = geometric(8, 1400, 1.02)


def recorded(name):
    return [Point(x, cycles) for x, cycles in RECORDED[name]]


def made_up(knee=200, noise=0.0, seed=0, outliers=0):
    chance = random.Random(seed)
    times = [(300 + x / 8 + 300 * (x > knee)) * chance.gauss(1, noise) for x in XS]
    for at in chance.sample(range(0, len(XS), 3), outliers):
        times[at] *= chance.choice((0.5, 2, 5))
    return list(map(Point, XS, times))


@pytest.mark.parametrize(
    ("name", "sharpness", "least", "most"),
    [
        ("reorder buffer", window.SHARPNESS, 432, 448),
        ("store queue", window.SHARPNESS, 104, 105),
        ("integer schedulers", window.SHARPNESS, 86, 88),
        ("return stack", front_end.RETURNING, 30, 32),
    ],
)
def test_a_recorded_curve_has_one_knee(name, sharpness, least, most):
    (step,) = steps(recorded(name), sharpness)
    assert least <= step.knee <= most


def test_a_recorded_chase_gives_each_caches_size_and_latency():
    curve = recorded("L2 size")
    first, second, _ = memory.levels(curve, steps(curve, memory.CACHE))
    assert first.step.knee == pytest.approx(48 << 10, rel=0.03)
    assert second.step.knee == pytest.approx(1 << 20, rel=0.15)
    assert [round(plateau(curve, x.start, x.end).cycles) for x in (first, second)] == [4, 14]
    # The host backed this guest with scattered small pages.
    assert not memory.is_ramp(curve, first.step.knee, 4) and memory.is_ramp(curve, second.step.knee, 14)


def test_a_level_hidden_in_a_gentle_rise_does_not_get_the_next_ones_size():
    def cycles(size):
        return (
            4
            if size <= 32 << 10
            else 500
            if size > 16 << 20
            else min(max(14, 14 * (size / 2**18) ** 0.5), 50)
        )

    curve = [Point(x, cycles(x)) for x in geometric(4096, 1 << 28, 1.1)]
    _, second = memory.levels(curve, steps(curve, memory.CACHE))
    assert second.step is None


@pytest.mark.parametrize("seed", range(40))
def test_noise_and_lone_outliers_neither_move_a_knee_nor_make_one(seed):
    knee = random.Random(seed).randrange(40, 700)
    (step,) = steps(made_up(knee, 0.02, seed, outliers=6), SHARP)
    assert step.knee == pytest.approx(knee, rel=0.06)
    assert steps(made_up(10_000, 0.02, seed, outliers=6), SHARP) == []


def test_a_step_needs_several_points_on_either_side():
    assert steps(made_up(XS[-3]), SHARP) == steps(made_up(XS[1]), SHARP) == steps([], SHARP) == []


def test_a_knee_is_stable_only_between_stable_points_and_after_enough_of_them():
    def is_stable(first, last):
        (step,) = steps([x._replace(is_stable=not first <= x.x <= last) for x in made_up()], SHARP)
        return step.is_stable

    assert is_stable(500, 1400)
    assert not is_stable(190, 215)
    assert not is_stable(8, 150)


def test_a_ragged_step_is_unstable():
    ramp = [Point(x, 300 + 300 * min(max(x / 30 - 6, 0), 1)) for x in XS]
    bumped = [point._replace(cycles=400) if 165 < point.x < 170 else point for point in ramp]
    assert [steps(curve, SHARP)[0].is_stable for curve in (ramp, bumped)] == [True, False]


def test_a_plateau_is_the_lowest_level_that_several_stable_points_share():
    times = [9, 14, 14.1, 13.9, 14, 17, 19, 21]
    assert plateau(list(map(Point, range(8), times))) == (14, True)
    assert plateau([Point(x, 14, False) for x in range(8)]) == (14, False)
    assert plateau([Point(1, 14)]) is None
