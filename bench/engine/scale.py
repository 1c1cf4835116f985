"""How long the reference kernels and the runs must be for this host's timer."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from operator import floordiv, mul
from typing import NamedTuple

from opbench.bench.engine.runner import IN_A_PASS, Addresses, Runner
from opbench.bench.engine.script import ReferenceCalls, References, call

_PASSES = References(empty=1, adds=20, multiplies=13, issue=15, stores=10)
_FINE_PASSES, _FINE_STEP = _PASSES._replace(adds=10, multiplies=7), 4
"""For a timer whose step is so few cycles, as Intel's is, shorter clocks are as good."""
_USUAL = References(*map(mul, IN_A_PASS, _PASSES))
_USUAL_STEP = 45
"""Cycles between two values of the timer, up to which those passes are enough. AMD's moves every 10 ns."""
_TRIPPED, _TRIPPED_SECONDS = 1.1, 0.5
"""A tripwire's links are so much slower than their twins in its state, which seldom lasts so long."""


class Scale(NamedTuple):
    step: float
    """Ticks between two values of the timer, which may count in ones and yet move in jumps."""
    ticks_per_cycle: float
    """Roughly."""
    stretch: int = 1
    """How many times longer than usual everything must run, for a coarse timer."""
    instructions: References = _USUAL
    """How many each reference kernel runs in a call."""
    is_counter: bool = False
    """The ticks are a counter's cycles, and need no clock."""
    is_wired: bool = False
    """The canary of stores has the harness's tripwire in it."""

    def reference_calls(self, addresses: Addresses) -> ReferenceCalls:
        kernels = References(*addresses.kernels)
        if self.is_wired:
            kernels = kernels._replace(stores=addresses.tripwire[-1])
        warm = [call(kernel, 2, addresses.line) for kernel in (kernels.issue, kernels.stores)]
        passes = (1, *map(floordiv, self.instructions[1:], IN_A_PASS[1:]))
        timed = [call(*pair, addresses.line) for pair in zip(kernels, passes, strict=True)]
        return ReferenceCalls(b"".join(timed[: -len(warm)]), b"".join(warm + timed[-len(warm) :]))


COUNTED = Scale(step=1.0, ticks_per_cycle=1.0, is_counter=True)


def _chain_ticks(runner: Runner, passes: int, runs: int) -> list[int]:
    script = call(References(*runner.addresses.kernels).adds, passes) * runs
    return list(runner.ask_own("run_own", script))


def measure_scale(runner: Runner) -> Scale:
    ticks_per_cycle = max(min(_chain_ticks(runner, 200, 5)), 1) / (200 * IN_A_PASS.adds)
    step = timer_step([_chain_ticks(runner, passes, 40) for passes in range(1, 10)])
    stretch = 1 if runner.harness.emulated else math.ceil(step / ticks_per_cycle / _USUAL_STEP)
    usual = map(mul, IN_A_PASS, _FINE_PASSES) if step / ticks_per_cycle <= _FINE_STEP else _USUAL
    instructions = References(*(count * stretch for count in usual))
    return Scale(step, ticks_per_cycle, stretch, instructions, is_wired=tripwire_resets(runner))


def tripwire_resets(runner: Runner) -> bool:
    """Whether the core is soon seen out of the state that trips it. If not, no round might ever be clean."""
    chains, deadline = runner.addresses.tripwire[:2], time.monotonic() + _TRIPPED_SECONDS
    while chains and time.monotonic() < deadline:
        ticks = runner.ask_own("run_own", b"".join(call(chain, 1) for chain in chains) * 5)
        if min(ticks[::2]) < _TRIPPED * min(ticks[1::2]):
            return True
    return False


def timer_step(series: Sequence[Sequence[int]]) -> int:
    """From the ticks of many runs of each of several lengths."""
    gaps = []
    for readings in series:
        seen = Counter(readings)
        usual = max(seen, key=seen.__getitem__)
        # A jump of 31.25 ticks comes as 31 or 32, and a reading that is seen once was interrupted.
        apart = [abs(ticks - usual) for ticks, count in seen.items() if count > 1 and abs(ticks - usual) > 1]
        gaps.append(min(apart, default=1))
    return sorted(gaps)[len(gaps) // 2]


def cycles_per_second(runner: Runner) -> float:
    """How fast the chain of one-cycle instructions runs, by the wall clock."""
    passes, seconds = 200_000, math.inf
    for _ in range(5):
        started = time.perf_counter()
        _chain_ticks(runner, passes, 1)
        seconds = min(seconds, time.perf_counter() - started)
    return passes * IN_A_PASS.adds / seconds
