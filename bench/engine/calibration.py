"""What differs from core to core, found by timing on this host: for sweeps and for the sandbox alike."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from operator import floordiv, mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine.runner import FENCED_LINKS, IN_A_PASS, Addresses, Runner
from opbench.bench.engine.script import ReferenceCalls, References, call

_PASSES = References(empty=1, adds=15, multiplies=10, issue=15, stores=10)
_USUAL_STEP = 45
"""Cycles between two values of the timer, up to which those passes are enough. AMD's moves every 10 ns."""
_FUSED = 1.35
"""A filler that runs so many times as fast as moves shares its issue slots."""
_AT_ITS_BEST, _AS_FAST = 1.02, 1.08
"""The first filler that is about as fast as any will do. Moves come last, since in one process of a hundred
Zen 5 runs them a sixth slower for good, which would pass for a neighbour."""
_FILLER_TRIES, _FILLER_READINGS = 48, 1000
_DRAINS = 0.9
"""Of the time of a chain. Chains that overlap take a third or less."""
_WARM = 1.05
_WARMING_CALLS, _WARMING_CALL_CYCLES = 400, 30_000
"""About 4 ms. Zen 3 gives dense code its full speed after 2.4 ms, and Intel's wide units wake in 20 µs."""


class Scale(NamedTuple):
    """How long the reference kernels and the runs must be for this host's timer."""

    step: float
    """Ticks between two values of the timer, which may count in ones and yet move in jumps."""
    ticks_per_cycle: float
    """Roughly."""
    stretch: float = 1
    """How many times longer than usual everything must run, for a coarse timer."""
    instructions: References = References._make(map(mul, IN_A_PASS, _PASSES))
    """How many each reference kernel runs in a call."""
    is_counter: bool = False
    """The ticks are a counter's cycles, and need no clock."""


COUNTED = Scale(step=1.0, ticks_per_cycle=1.0, is_counter=True)


class Calibration:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._harness = runner, runner.harness
        self.scale = self.timer = _measure_scale(runner)
        """That of the samples, which may come from a counter; and that of the timer."""
        self._filler_ticks = np.empty((len(self._harness.fillers), 0))
        self.filler = 0
        """Which of the harness's fills issue slots on this core, and is the canary of those."""
        self.choose_filler()

    def reference_calls(self, own: Addresses, filler: int | None = None) -> ReferenceCalls:
        issue = own.fillers[self.filler if filler is None else filler]
        kernels = References(own.empty, own.adds, own.multiplies, issue, own.stores)
        warm = [call(kernel, 2, own.line) for kernel in (kernels.issue, kernels.stores)]
        passes = (1, *map(floordiv, self.scale.instructions[1:], IN_A_PASS[1:]))
        timed = [call(*pair, own.line) for pair in zip(kernels, passes, strict=True)]
        return ReferenceCalls(b"".join(timed[: -len(warm)]), b"".join(warm + timed[-len(warm) :]))

    def choose_filler(self) -> None:
        """They take turns as the canary, to meet the same moments. Each call adds to the evidence."""
        harness, own = self._harness, self._runner.addresses
        if not harness.emulated:
            script = b"".join(b"".join(self.reference_calls(own, at)) for at in range(len(own.fillers)))
            ticks = np.reshape(
                self._runner.ticks(script * _FILLER_TRIES), (_FILLER_TRIES, len(own.fillers), -1)
            )
            self._filler_ticks = np.hstack((self._filler_ticks, ticks[:, :, -2].T))[:, -_FILLER_READINGS:]
            move = harness.fillers.index(harness.restart)
            self.filler = best_filler(self._filler_ticks, self.timer.step, move, self.filler)

    @cached_property
    def fence(self) -> int:
        """The first of the harness's for which independent chains on either side add up, or else the last."""
        own, passes = self._runner.addresses, 2 * IN_A_PASS.multiplies
        chain = call(own.multiplies, FENCED_LINKS * passes // IN_A_PASS.multiplies)
        whole, *fenced = self._least([chain, *(call(kernel, passes) for kernel in own.fences)], 12)
        return next((at for at, ticks in enumerate(fenced) if ticks > _DRAINS * whole), len(fenced) - 1)

    @cached_property
    def warming_cycles(self) -> float:
        """How long dense code must run before the core lets it have its full speed."""
        if self._harness.emulated:
            return 0
        own, ticks = self._runner.addresses, _WARMING_CALL_CYCLES * self.timer.ticks_per_cycle
        passes = math.ceil(20 * ticks / self._least([call(own.dense, 20, own.line)], 3)[0])
        script = call(own.dense, passes, own.line) * _WARMING_CALLS
        return _WARMING_CALL_CYCLES * warming_calls(self._runner.ticks(script))

    def _least(self, calls: Sequence[bytes], tries: int) -> list[float]:
        """The ticks of each at its best, but for one accident. They take turns, to meet the same moments."""
        ticks = np.reshape(self._runner.ticks(b"".join(calls) * tries), (tries, -1))
        return np.maximum(np.sort(ticks, axis=0)[1], 1).tolist()  # type: ignore[no-any-return]


def best_filler(ticks: NDArray[np.float64], step: float, move: int, present: int) -> int:
    """From a row of readings for each: the first that is fast, not fused, and often at its best."""
    lowest = np.sort(ticks)[:, 2:3]
    is_at_best = ticks <= _AT_ITS_BEST * lowest + 1.5 * step
    levels, hits = (ticks * is_at_best).sum(axis=1) / is_at_best.sum(axis=1), is_at_best.sum(axis=1)
    hits[levels * _FUSED < levels[move]] = 0
    levels[2 * hits < hits.max()] = np.inf
    is_as_fast = levels <= _AS_FAST * levels.min()
    return present if is_as_fast[present] else int(is_as_fast.argmax())


def warming_calls(ticks: Sequence[int]) -> int:
    """Of a row of equal calls, how many came before the speed that they ended with."""
    last = sorted(ticks[len(ticks) * 3 // 4 :])
    return int(np.argmax(np.array(ticks) <= _WARM * last[len(last) // 4]))


def _chain_ticks(runner: Runner, passes: int, runs: int) -> list[int]:
    return runner.ticks(call(runner.addresses.adds, passes) * runs)


def _measure_scale(runner: Runner) -> Scale:
    ticks_per_cycle = max(min(_chain_ticks(runner, 200, 5)), 1) / (200 * IN_A_PASS.adds)
    step = timer_step([_chain_ticks(runner, passes, 40) for passes in range(1, 10)])
    stretch = 1 if runner.harness.emulated else max(step / ticks_per_cycle / _USUAL_STEP, 1)
    passes = (round(x * stretch) for x in _PASSES)
    return Scale(step, ticks_per_cycle, stretch, References._make(map(mul, IN_A_PASS, passes)))


def timer_step(series: Sequence[Sequence[int]]) -> int:
    """From the ticks of many runs of each of several lengths."""
    gaps = []
    for readings in series:
        seen = Counter(readings)
        usual = max(seen, key=seen.__getitem__)
        # A jump of 31.25 ticks comes as 31 or 32, and a reading that is seen once was interrupted.
        apart = [abs(ticks - usual) for ticks, count in seen.items() if count > 1 and abs(ticks - usual) > 1]
        gaps += sorted(apart)[:1]
    # Beside a neighbour the readings scatter, and the nearest that repeats may be several steps away.
    return sorted(gaps)[len(gaps) // 4] if 2 * len(gaps) > len(series) else 1


def cycles_per_second(runner: Runner) -> float:
    """How fast the chain of one-cycle instructions runs, by the wall clock."""
    passes, seconds = 200_000, math.inf
    for _ in range(5):
        started = time.perf_counter()
        _chain_ticks(runner, passes, 1)
        seconds = min(seconds, time.perf_counter() - started)
    return passes * IN_A_PASS.adds / seconds
