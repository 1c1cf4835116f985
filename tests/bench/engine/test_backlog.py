"""The worker's queue, on a core whose neighbour comes and goes as a test says."""

from itertools import chain, repeat

import pytest

from opbench.bench.engine import arena
from opbench.bench.engine.backlog import Backlog, Job, Shift
from opbench.bench.engine.patience import Patience
from opbench.bench.engine.precision import PRECISIONS
from opbench.bench.engine.sampling import Reading, Sampler

QUIET, SHARED, LIMIT = 1 / 6, 1 / 3, 0.18


class ScriptedSampler(Sampler):
    def __init__(self, *canaries):
        """The last reading goes on for ever."""
        self._canaries = chain(canaries, repeat(canaries[-1]))
        self._least_cycles, self._in_cycles = 100, True
        self._chain_overhead = type("Overhead", (), {"ticks": 0})

    def read(self):
        return Reading(1.0, next(self._canaries))


@pytest.fixture
def backlog(monkeypatch):
    monkeypatch.setattr(arena, "write_inputs", lambda *_: None)
    monkeypatch.setattr(arena, "read_saved_state", bytes)
    return Backlog(lambda code: lambda passes: len(code) * passes, lambda key: None, 0)


def work(backlog, canaries, keys=(), insists=False, seconds=60):
    """The canaries of each finished job's samples. A job's pass takes as many cycles as its key."""
    jobs = [Job(key, bytes(key), b"", None, 100, 2) for key in keys]
    done, _ = backlog.work(ScriptedSampler(*canaries), jobs, Shift(seconds, LIMIT, insists))
    assert all(sample.cycles == key for key, samples, _ in done for sample in samples)
    return {key: [sample.canary for sample in samples] for key, samples, _ in done}


def test_one_quiet_spell_serves_several_jobs(backlog):
    assert work(backlog, [SHARED] * 5 + [QUIET], [1, 2, 3]) == {key: [QUIET] * 2 for key in (1, 2, 3)}


def test_a_job_that_a_neighbour_cut_short_keeps_its_clean_samples(backlog):
    assert work(backlog, [QUIET] * 5 + [SHARED], [1, 2]) == {1: [QUIET, QUIET]}
    assert work(backlog, [QUIET]) == {2: [QUIET, SHARED, QUIET]}


def test_a_busy_core_gives_samples_only_to_one_who_insists(backlog):
    assert work(backlog, [SHARED], [1], seconds=0.005) == {}
    assert work(backlog, [SHARED], insists=True) == {1: [SHARED, SHARED]}


def test_code_that_always_upsets_the_canary_is_given_up(backlog):
    (canaries,) = work(backlog, [SHARED] * 2 + [QUIET, QUIET, QUIET, SHARED] * 100, [1]).values()
    assert set(canaries) == {SHARED}


def test_patience_lasts_while_the_core_is_quiet_now_and_then_but_not_for_ever():
    patience = Patience(20, PRECISIONS["normal"])
    for _ in range(1000):
        patience.note(clean_jobs=20, waited_seconds=0.1)
    assert not patience.is_spent
    patience.note(clean_jobs=0, waited_seconds=5)
    assert patience.is_spent
