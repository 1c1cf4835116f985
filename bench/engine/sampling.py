"""Takes samples of a kernel, each beside a chain of known length and a run of NOPs. Runs in the worker."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from opbench.bench.engine.arena import Kernel

CHAIN_LENGTH = 500
"""One-cycle instructions in a pass of the calibration chain."""
CANARY_LENGTH = 720
"""NOPs in a pass of the canary. Every likely issue width divides it."""

_REFERENCE_CYCLES = 10_000
_TIMER_STEPS = 300
"""The least number of the timer's steps in anything that is timed."""
_CLOCK_DRIFT = 0.015
_STRAIGHT = 0.006
_ESTIMATES = 64
_QUIETER = 0.9
_CLEAN_IN_A_ROW = 3
_SPIN_SECONDS = 0.0005
_SHORTEST_NAP, _LONGEST_NAP = 0.0002, 0.002


class Reading(NamedTuple):
    ticks_per_cycle: float
    canary: float
    """Cycles for each NOP. It rises when a neighbour takes issue slots."""


class Sample(NamedTuple):
    cycles: float
    """For one pass."""
    canary: float
    """The worse of the readings on either side, or infinity if the clock changed between them."""


class Order(NamedTuple):
    """How to sample one kernel."""

    cycles: int
    """How long the shortest of a sample's three runs should be."""
    wanted: int
    """How many clean samples."""
    canary_limit: float
    patience: float
    """Seconds to go on trying for clean samples."""


class _Estimate(NamedTuple):
    run_ticks: int
    """Of the longer run, which shows how busy the core was."""
    overhead: float


class _Overhead:
    """What a call costs apart from its passes. With that known, a reading needs only one call."""

    def __init__(self, kernel: Kernel, passes: int) -> None:
        self._kernel, self._passes, self._few = kernel, passes, max(1, passes // 8)
        self._estimates = deque((self._estimate() for _ in range(_ESTIMATES)), _ESTIMATES)
        self._settle()

    def refine(self) -> None:
        """Follows the clock's frequency, and forgets a neighbour that was there at the start."""
        self._estimates.append(self._estimate())
        self._settle()

    def notice(self, run_ticks: int) -> None:
        """Estimates again if the core has become quieter: on Zen 5, a call costs less beside a neighbour."""
        if run_ticks < _QUIETER * self._slow_run_ticks:
            both = [*self._estimates, *(self._estimate() for _ in range(_ESTIMATES))]
            self._estimates = deque(sorted(both)[:_ESTIMATES], _ESTIMATES)
            self._settle()

    def _estimate(self) -> _Estimate:
        short, long = self._kernel(self._few), self._kernel(self._passes)
        return _Estimate(long, short - (long - short) * self._few / (self._passes - self._few))

    def _settle(self) -> None:
        # The mean of the middle half: a median would move in the timer's own steps.
        quarter = _ESTIMATES // 4
        middle = sorted(estimate.overhead for estimate in self._estimates)[quarter:-quarter]
        self.ticks = sum(middle) / len(middle)
        self._slow_run_ticks = sorted(self._estimates)[-quarter].run_ticks


class Sampler:
    def __init__(self, chain: Kernel, canary: Kernel, in_cycles: bool = False) -> None:
        """With `in_cycles`, kernels return a cycle counter's count, which needs no calibration."""
        self._chain, self._canary, self._in_cycles = chain, canary, in_cycles
        rough = _cost_per_pass(chain, 200) / CHAIN_LENGTH
        self.timer_step = timer_step(chain) / rough
        """Cycles between two values of the timer."""
        self._least_cycles = max(_REFERENCE_CYCLES, _TIMER_STEPS * self.timer_step)
        self._chain_passes = math.ceil(self._least_cycles / CHAIN_LENGTH)
        self._canary_passes = math.ceil(3 * self._least_cycles / CANARY_LENGTH)
        self._chain_overhead = _Overhead(chain, self._chain_passes)
        self._canary_overhead = _Overhead(canary, self._canary_passes)

    def read(self) -> Reading:
        ticks_per_cycle = 1.0
        if not self._in_cycles:
            chain = self._chain(self._chain_passes) - self._chain_overhead.ticks
            ticks_per_cycle = max(chain, 1) / (self._chain_passes * CHAIN_LENGTH)
        run_ticks = self._canary(self._canary_passes)
        self._canary_overhead.notice(run_ticks)
        canary = run_ticks - self._canary_overhead.ticks
        return Reading(ticks_per_cycle, canary / ticks_per_cycle / (self._canary_passes * CANARY_LENGTH))

    def await_quiet(self, canary_limit: float, deadline: float) -> Reading:
        """The last of a few clean readings in a row, or the first other one after the deadline."""
        started, in_a_row = time.monotonic(), 0
        while True:
            reading, now = self.read(), time.monotonic()
            in_a_row = in_a_row + 1 if reading.canary <= canary_limit else 0
            if in_a_row == _CLEAN_IN_A_ROW or (now > deadline and not in_a_row):
                return reading
            if now > started + _SPIN_SECONDS and not in_a_row:
                # A host tends to wake a virtual CPU on an idle core. And the neighbour may be another of
                # our lanes, waiting likewise: unequal naps let one go first.
                nap = min(max((now - started) / 10, _SHORTEST_NAP), _LONGEST_NAP)
                time.sleep(nap * (1 + now * 1e6 % 1))
                self.read()  # Brings it back into the caches.

    def ticks_per_second(self) -> float:
        started = time.perf_counter()
        return self._chain(20_000) / (time.perf_counter() - started)

    def sample(self, kernel: Kernel, order: Order, move: Callable[[], Kernel] | None = None) -> list[Sample]:
        """Samples until enough are clean or patience runs out. The kernel is the last thing to run.

        `move` copies the code to another address. Predictors remember code by its address, so samples
        taken at one could agree on a time that the next run would not repeat.
        """
        deadline = time.monotonic() + order.patience
        self.read()  # Brings both back into the caches.
        before = self.read()
        passes = self.passes(kernel, order.cycles, before)
        samples: list[Sample] = []
        clean = 0
        while clean < order.wanted:
            is_late = time.monotonic() > deadline
            if is_late and len(samples) >= order.wanted:
                break
            if before.canary > order.canary_limit and not is_late:
                before = self.read()  # Code in a sandbox cannot sleep.
                continue
            kernel = move() if move and samples else kernel
            sample, before = self.conclude(self.runs(kernel, passes), before)
            samples.append(sample)
            clean += sample.canary <= order.canary_limit
        if clean:
            self.refine()
        kernel(_counts(passes)[-1])
        return samples

    def passes(self, kernel: Kernel, cycles: int, reading: Reading) -> int:
        """How many passes take about that long. Also warms up the caches and the predictors."""
        ticks = max(cycles, self._least_cycles) * reading.ticks_per_cycle
        passes = 1
        kernel(passes)
        while (taken := min(kernel(passes), kernel(passes))) < ticks / 8:
            passes *= 4
        return max(1, round(passes * ticks / taken))

    @staticmethod
    def runs(kernel: Kernel, passes: int) -> dict[int, int]:
        """The ticks of a sample's three runs, by their numbers of passes."""
        kernel(1 + passes // 8)
        return {count: kernel(count) for count in _counts(passes)}

    def conclude(self, runs: Mapping[int, int], before: Reading) -> tuple[Sample, Reading]:
        """Takes the reading that follows those runs."""
        after = self.read()
        slow, fast = sorted((before.ticks_per_cycle, after.ticks_per_cycle), reverse=True)
        ticks = ticks_per_pass(runs, self._chain_overhead.ticks)
        if slow >= fast * (1 + _CLOCK_DRIFT):  # The slow one may have been interrupted, and be far off.
            return Sample(ticks / fast, math.inf), after
        return Sample(ticks / ((slow + fast) / 2), max(before.canary, after.canary)), after

    def refine(self) -> None:
        """Call it now and then, on a quiet core."""
        if not self._in_cycles:
            self._chain_overhead.refine()


def _counts(passes: int) -> tuple[int, int, int]:
    step = max(1, passes // 2)
    return passes, passes + step, passes + 2 * step


def ticks_per_pass(runs: Mapping[int, int], overhead: float) -> float:
    """From the ticks of three runs, by their evenly rising numbers of passes.

    Their slope leaves out whatever a start costs. But runs at different speeds have a slope that is
    neither's, and may be below both. Then the fastest run counts, less what any call costs.
    """
    (fewest, short), (_, middle), (most, long) = runs.items()
    if abs(middle - (short + long) / 2) <= _STRAIGHT * (long - short):
        return (long - short) / (most - fewest)
    return min((ticks - overhead) / passes for passes, ticks in runs.items())


def _least(kernel: Kernel, passes: int, runs: int = 20) -> int:
    return min(kernel(passes) for _ in range(runs))


def count_per_pass(kernel: Kernel, passes: int, runs: int) -> float:
    """With the cost of the call itself taken out."""
    return (_least(kernel, 2 * passes, runs) - _least(kernel, passes, runs)) / passes


def _cost_per_pass(kernel: Kernel, passes: int) -> float:
    return max(_least(kernel, passes, 5), 1) / passes


def timer_step(kernel: Kernel) -> int:
    """The ticks between two values of the timer, which may count in ones and yet move in jumps."""
    gaps = []
    for passes in range(1, 10):
        seen = Counter(kernel(passes) for _ in range(40))
        usual = max(seen, key=seen.__getitem__)
        # A jump of 31.25 ticks comes as 31 or 32, and a reading that is seen once was interrupted.
        apart = [abs(ticks - usual) for ticks, count in seen.items() if count > 1 and abs(ticks - usual) > 1]
        gaps.append(min(apart, default=1))
    return sorted(gaps)[len(gaps) // 2]
