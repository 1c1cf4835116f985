"""Tells the rounds in which the core had no neighbour. Every process learns its baseline anew."""

import math
from collections import deque

import numpy as np

from opbench.bench.engine.calibration import Calibration
from opbench.bench.engine.rounds import Clocked, Flags, Floats, Rounds, clocked, low_level
from opbench.bench.engine.runner import IN_A_PASS, Runner
from opbench.bench.engine.script import call, rounds

_MARGIN = 0.02
"""A clean reading lies within this and a step of the baseline: the clock of one visit is no better."""
_ACCIDENTS = 2
"""So many of the lowest readings, or of the lowest levels, are left out."""
_FREQUENCY_STEP = 0.05
"""A step of 100 MHz can make a reading so much too fast. The level must take in the true ones above it."""
_LOW_LEVELS = 0.1
"""So large a share of the recent levels may have been drawn down by such readings all the same."""
_WHOLE_RATE = 0.97, 1.06
"""Of a whole number of instructions a cycle: the clock's error, and the canary's own start."""
_LOOP_CYCLES = 2
"""That a pass of the canary may take beyond its instructions' own."""
_LEVELS_KEPT = 128
"""Batches, or about a second, for which a baseline lasts once the core has shown another."""


class Canary:
    def __init__(self, least_rate: int, has_whole_rates: bool) -> None:
        self._least_rate, self._has_whole_rates = least_rate, has_whole_rates
        self._levels = deque[list[float]](maxlen=_LEVELS_KEPT)
        self.baseline: Floats | None = None
        """The cycles of a filler and of a store, on a quiet core."""

    def forget(self) -> None:
        self._levels.clear()
        self.baseline = None

    def learn(self, samples: Clocked) -> None:
        """A neighbour that never leaves is told by a rate that is too low, or is no whole number."""
        readings = samples.canaries.T[:, :, samples.clocks_agree].reshape(2, -1)
        if not readings.size:
            return
        level = low_level(readings, samples.canary_step[:, None], _ACCIDENTS, _FREQUENCY_STEP).tolist()
        low, high = _WHOLE_RATE
        rates = [math.ceil(low / cycles) for cycles in level]
        is_whole = all(
            x * rate <= high + _LOOP_CYCLES * rate / IN_A_PASS.issue
            for x, rate in zip(level, rates, strict=True)
        )
        if rates[0] >= self._least_rate and (is_whole or not self._has_whole_rates):
            self._levels.append(level)
            at = max(min(_ACCIDENTS, len(self._levels) // 3), int(_LOW_LEVELS * len(self._levels)))
            self.baseline = np.sort(np.array(self._levels), axis=0)[at]

    def clean_rounds(self, samples: Clocked) -> Flags:
        """By visit and round. A canary that is too fast shows a slowed clock, so it is not clean either."""
        if self.baseline is None:
            return np.zeros(samples.times.shape, bool)
        margin = _MARGIN * self.baseline + samples.canary_step
        clean = np.asarray((np.abs(samples.canaries - self.baseline) <= margin).all(axis=2))
        return np.asarray(clean[:, :-1] & clean[:, 1:])

    def quiet_share(self, runner: Runner, calibration: Calibration, count: int) -> float:
        self.learn(samples := clocked(listen(runner, calibration, count), calibration.timer))
        return float(self.clean_rounds(samples).mean())


def listen(runner: Runner, calibration: Calibration, count: int) -> Rounds:
    """So many visits that run nothing but the reference kernels."""
    nothing = call(runner.addresses.empty, 1)
    script = rounds(calibration.reference_calls(runner.addresses), nothing, nothing)
    return Rounds.of_scripts(np.reshape(runner.ticks(script * count), (count, -1)), (0, 1))
