"""Readings and samples, from kernels whose costs a test sets."""

import math

import pytest

from opbench.bench.sampling import CANARY_LENGTH, CHAIN_LENGTH, Reading, Sampler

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
