"""Samples a program until its time has settled, and says how far that time can be trusted."""

import statistics
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opbench.bench.engine.canary import Canary
from opbench.bench.engine.precision import Precision
from opbench.bench.engine.runner import Program, Runner
from opbench.bench.engine.sampling import Sample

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

Sampling = Callable[[Program, int, int], tuple[list[Sample], bytes]]
"""Takes a run's length in cycles and how many clean samples to seek. Also gives the registers at the end."""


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


class Timer:
    def __init__(self, runner: Runner, canary: Canary, precision: Precision, sample: Sampling) -> None:
        self.runner, self.canary, self.precision, self._sample = runner, canary, precision, sample

    def time(self, program: Program, instances: int, rough: bool = False, stretch: int = 1) -> Timing:
        """The time of one of the `instances` in the program's loop body. Raises FaultError.

        A `rough` time is good enough to choose by. `stretch` makes the samples that much longer.
        """
        if self.canary.emulated:  # Only whether it runs is of any interest.
            (sample,), saved = self._sample(program, 0, 1)
            drift = self.runner.harness.drift(saved)
            return Timing(sample.cycles / instances, 0.0, 1, True, drift or EMULATED, saved)
        precision = self.precision
        count = 2 if rough else precision.samples
        aim = precision.tolerance / 2 / min(stretch, 2)
        samples: list[Sample] = []
        for _ in range(1 if rough else _MOST_ROUNDS):
            taken, saved = self._sample(program, precision.sample_cycles * stretch, count)
            self.canary.observe(sample.canary for sample in taken)
            samples += taken
            timing = self._summarize(samples, count, instances, saved)
            if timing.is_quiet and timing.spread <= aim * max(timing.cycles, 1):
                break
            # The worker has waited as long as it may, unless it took a flattered sample for a clean one.
            if not timing.is_quiet and not any(self.canary.flatters(sample.canary) for sample in taken):
                break
        return timing

    def _summarize(self, samples: Sequence[Sample], count: int, instances: int, saved: bytes) -> Timing:
        credible = [sample for sample in samples if not self.canary.flatters(sample.canary)]
        clean = [sample for sample in credible if sample.canary <= self.canary.limit]
        is_quiet = len(clean) >= count and self.canary.baseline is not None
        chosen = clean if is_quiet else sorted(credible or samples, key=lambda sample: sample.canary)[:count]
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
