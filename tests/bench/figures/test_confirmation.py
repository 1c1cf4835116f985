"""What becomes of a figure, by what its visits read."""

from itertools import cycle

import pytest

from opbench.bench.engine.timer import DISAGREEING, NOISY
from opbench.bench.figures.confirmation import confirm
from opbench.results.records.run import Throughput
from support.runs import latency


def settle(*readings):
    """The verdict, and the number of visits. The readings come round again when they run out."""
    figures = cycle(Throughput(cycles=x) if isinstance(x, float) else x for x in readings)
    visits = []
    verdict = confirm(next(figures), lambda visit: visits.append(visit) or next(figures), 0.02)
    return verdict, 1 + len(visits)


@pytest.mark.parametrize(
    ("readings", "cycles", "visits"),
    [
        ((0.5,), 0.5, 2),
        ((latency(3.01),), 3.01, 2),
        ((latency(None),), None, 2),
        ((1.5,), 1.5, 8),
        ((latency(3.48),), 3.48, 8),
        ((0.64, 0.5, 0.5), 0.5, 3),
        ((1.0, 0.5, 0.5), 0.5, 3),  # Round, but by accident.
        ((7.5, 8.5), 7.5, 12),
        ((7.9, *[7.5] * 8), 7.5, 9),
        ((Throughput(cycles=0.6, stable=False, note=DISAGREEING), 0.5, 0.5), 0.5, 3),
    ],
)
def test_a_figure_that_repeats_is_stable(readings, cycles, visits):
    verdict, count = settle(*readings)
    assert (verdict.cycles, verdict.stable, count) == (cycles, True, visits)


def test_a_stable_figure_names_the_other_speeds_that_were_seen():
    assert settle(0.64, 0.5, 0.5)[0].also == (0.64,)
    assert settle(0.5)[0].also == ()


def test_two_odd_levels_are_unstable_and_both_are_named():
    verdict, _ = settle(latency(6.3), latency(7.5))
    assert (verdict.stable, verdict.note) == (False, "it read from 6.30 to 7.50 at different times")


def test_a_best_rate_that_is_rare_is_unstable():
    assert not settle(1.08, *[1.18] * 6)[0].stable


def test_a_slow_level_is_not_stable_once_a_round_one_below_it_has_been_seen():
    verdict, _ = settle(3.5, 3.0, *[3.5] * 20)
    assert (verdict.cycles, verdict.stable, verdict.spread) == (3.5, False, 0.5)


def test_a_doubt_that_no_visit_could_lift_stays():
    drifted = Throughput(cycles=4.0, stable=False, note="a value became denormal")
    assert settle(drifted, 4.0) == (drifted, 1)


def test_a_visit_beside_a_neighbour_confirms_nothing():
    verdict, _ = settle(0.5, Throughput(cycles=0.5, stable=False, note=NOISY))
    assert (verdict.stable, verdict.note) == (False, NOISY)
