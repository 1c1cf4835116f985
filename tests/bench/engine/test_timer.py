"""What is made of samples, with a runner that hands out the ones a test gives it."""

from itertools import cycle, islice
from types import SimpleNamespace

import pytest

from opbench.bench.engine.canary import Canary
from opbench.bench.engine.precision import PRECISIONS
from opbench.bench.engine.sampling import Reading, Sample
from opbench.bench.engine.timer import NOISY, Timer

CLEAN, SHARED = 1 / 6, 1 / 3


class ScriptedRunner:
    def __init__(self, samples=(), canary=CLEAN, drift=None):
        self._samples, self._canary = cycle(samples), canary
        self.harness = SimpleNamespace(
            least_filler_rate=4, canary=None, emulated=False, drift=lambda _: drift
        )

    def listen(self, count):
        return [Reading(1.0, self._canary)] * count

    def sample(self, program, cycles, count):
        return list(islice(self._samples, 2 * count)), b""


@pytest.fixture(autouse=True)
def no_remembered_baseline(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("opbench.bench.engine.canary._SEARCH_SECONDS", 0.01)


def timer_of(*samples, **options):
    runner = ScriptedRunner([Sample(*sample) for sample in samples], **options)
    return Timer(runner, Canary(runner, "a model"), PRECISIONS["normal"], runner.sample)


def figure(*samples, **options):
    timing = timer_of(*samples, **options).time(None, 1)
    return timing.cycles, timing.doubt(0.02)


def test_samples_beside_a_neighbour_are_dropped():
    assert figure((1.0, CLEAN), (2.0, SHARED)) == (1.0, None)


def test_samples_with_a_better_canary_than_the_core_can_give_are_dropped():
    flattered = (0.25, CLEAN / 3.5)
    assert figure(flattered, (2.0, SHARED)) == (2.0, NOISY)
    assert figure(flattered, flattered, (1.0, CLEAN)) == (1.0, None)


def test_a_time_with_no_clean_samples_is_unstable_however_well_they_agree():
    assert figure((2.0, SHARED)) == (2.0, NOISY)


def test_a_neighbour_that_never_leaves_is_not_taken_for_the_baseline():
    assert figure((2.0, SHARED), canary=SHARED) == (2.0, NOISY)


def test_a_rate_that_is_no_whole_number_is_not_taken_for_the_baseline():
    assert figure((2.0, 1 / 4.4), canary=1 / 4.4) == (2.0, NOISY)


def test_the_best_baseline_of_a_cpu_model_is_remembered():
    assert figure((1.0, CLEAN)) == (1.0, None)
    assert figure((1.5, 1 / 4), canary=1 / 4) == (1.5, NOISY)


def test_samples_that_disagree_are_unstable():
    assert figure(*((3 + 0.1 * step, CLEAN) for step in range(10)))[1] == "its samples disagree"


def test_one_low_sample_does_not_set_the_figure():
    assert figure((2.0, CLEAN), *[(3.0, CLEAN)] * 9) == (3.0, None)


def test_values_that_drifted_make_a_time_unstable():
    assert figure((4.5, CLEAN), drift="a denormal") == (4.5, "a denormal")
