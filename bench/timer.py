"""Samples a program until its time has settled, and says how far that time can be trusted."""

import statistics
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from opbench.bench.canary import Canary
from opbench.bench.precision import Precision
from opbench.bench.runner import Program, Runner
from opbench.bench.sampling import Order, Sample

BODY_INSTRUCTIONS = 300
"""About how long a loop body is: its counter costs little, and it fits the µop cache."""
WARM_STRETCH = 4
"""Code that keeps wide units busy may be throttled for its first 15 µs, so its runs must outlast that."""
LONG_STRETCH = 16
"""For the times when such a throttle lasts longer."""
NOISY = "the core was never quiet for long enough"
DISAGREEING = "its samples disagree"
EMULATED = "measured under an emulator"

_MOST_ROUNDS = 4
_LEVEL_SHARE = 0.3
_BURST_SECONDS = 0.3
"""The longest wait for one request: a neighbour that stays longer is not a burst."""
_GLANCE_SECONDS = 0.03
_GIVING_WAY_SECONDS = 0.15
_HURRIED_SHARE = 0.25
_STARTING_BUDGET = 1.5


@dataclass(frozen=True, slots=True)
class Timing:
    cycles: float
    """For one instance: the median of the clean samples."""
    spread: float
    """Half the range of the samples, less the outer fifths."""
    samples: int
    is_quiet: bool
    """Enough samples were clean. If not, the figures come from dirty ones."""
    drift: str | None
    saved_state: bytes

    def doubt(self, tolerance: float, figure: float | None = None) -> str | None:
        """Why a figure derived from this time is unstable, if it is."""
        if not self.is_quiet:
            return NOISY
        if self.drift:
            return self.drift
        if self.cycles <= 0 or self.spread > tolerance * max(self.cycles if figure is None else figure, 1):
            return DISAGREEING
        return None


def unrepeatable(least: float, most: float) -> str:
    return f"it read from {least:.2f} to {most:.2f} at different times"


class DisturbedError(Exception):
    """The core did not fall quiet, and the timer was told to give way in that case."""


class Timer:
    def __init__(self, runner: Runner, canary: Canary, precision: Precision) -> None:
        self.runner, self.canary, self.precision = runner, canary, precision
        self._budget = _STARTING_BUDGET
        self._gives_way = self._is_hurried = self._is_heedless = False
        self.worst_canary = 0.0
        """The highest reading behind any time given since this was last set to 0."""

    def renew_patience(self) -> None:
        self._budget = max(self._budget, _STARTING_BUDGET)

    def await_quiet(self) -> bool:
        """Whether the core is quiet, or soon falls so."""
        return self.runner.await_quiet(self.canary.limit, _GLANCE_SECONDS)

    @contextmanager
    def hurried(self) -> Iterator[None]:
        """Hardly waits for a quiet core."""
        self._is_hurried = True
        try:
            yield
        finally:
            self._is_hurried = False

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Raises DisturbedError in place of giving a time from a busy core."""
        self._gives_way = not self.canary.emulated
        try:
            yield
        finally:
            self._gives_way = False

    @contextmanager
    def heedless(self) -> Iterator[None]:
        """Takes samples at once, neighbour or not. Such a time may confirm a figure, but not give one."""
        self._is_heedless = True
        try:
            yield
        finally:
            self._is_heedless = False

    def time(self, program: Program, instances: int, rough: bool = False, stretch: int = 1) -> Timing:
        """The time of one of the `instances` in the program's loop body. Raises FaultError.

        A `rough` time is good enough to choose by. `stretch` makes the samples that much longer.
        """
        if self.canary.emulated:  # Only whether it runs is of any interest.
            (sample,), saved = self.runner.sample(program, Order(0, 1, float("inf"), 0))
            drift = self.runner.harness.drift(saved)
            return Timing(sample.cycles / instances, 0.0, 1, True, drift or EMULATED, saved)
        precision = self.precision
        count = 2 if rough else precision.samples
        if self._is_heedless:
            order = Order(precision.sample_cycles * stretch, count, float("inf"), 0)
            taken, saved = self.runner.sample(program, order)
            return Timing(min(sample.cycles for sample in taken) / instances, 0.0, count, False, None, saved)
        self._budget += precision.patience
        aim = precision.tolerance / 2 / min(stretch, 2)
        samples: list[Sample] = []
        for _ in range(1 if rough else _MOST_ROUNDS):
            taken, saved = self._sample(program, count, precision.sample_cycles * stretch)
            samples += taken
            timing = self._summarize(samples, count, instances, saved)
            if not timing.is_quiet or timing.spread <= aim * max(timing.cycles, 1):
                break
        if self._gives_way and not timing.is_quiet:
            raise DisturbedError
        used = [sample.canary for sample in samples if sample.canary <= self.canary.limit]
        self.worst_canary = max(self.worst_canary, *used) if timing.is_quiet else float("inf")
        return timing

    def _sample(self, program: Program, count: int, cycles: int) -> tuple[list[Sample], bytes]:
        patience = max(0.0, min(self._budget, _BURST_SECONDS)) + self.precision.patience
        if self._gives_way or self._is_hurried:
            patience = _GIVING_WAY_SECONDS if self._gives_way else _HURRIED_SHARE * self.precision.patience
        started = time.monotonic()
        samples, saved = self.runner.sample(
            program, Order(cycles, count, self.canary.limit, patience, self._gives_way)
        )
        self._budget = max(0.0, self._budget - (time.monotonic() - started))
        self.canary.observe(sample.canary for sample in samples)
        return samples, saved

    def _summarize(self, samples: Sequence[Sample], count: int, instances: int, saved: bytes) -> Timing:
        clean = [sample for sample in samples if sample.canary <= self.canary.limit]
        is_quiet = len(clean) >= count and self.canary.baseline is not None
        chosen = clean if is_quiet else sorted(samples, key=lambda sample: sample.canary)[:count]
        values = sorted(sample.cycles / instances for sample in chosen)
        if len(values) >= _MOST_ROUNDS * count:
            values = _lowest_level(values, self.precision.tolerance) or values
        outer = len(values) // 5
        spread = (values[-1 - outer] - values[outer]) / 2
        drift = self.runner.harness.drift(saved)
        return Timing(statistics.median(values), spread, len(values), is_quiet, drift, saved)


def _lowest_level(values: list[float], tolerance: float) -> list[float] | None:
    """Of many sorted samples, the lowest that agree, if hardly any lie below them.

    Some code runs at one of two speeds, by where it lies. Only the faster is the instruction's own.
    """
    for start in range(len(values) // 10 + 1):
        end = bisect_right(values, values[start] + tolerance * max(values[start], 1))
        if end - start >= _LEVEL_SHARE * len(values):
            return values[start:end]
    return None
