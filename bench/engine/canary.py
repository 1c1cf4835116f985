"""Decides what the canary reads on a core that has no neighbour."""

import hashlib
import os
import time
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from opbench.bench.engine.runner import Runner
from opbench.bench.engine.sampling import Reading

_MARGIN = 1.03
"""A reading this far above the baseline is still clean."""
_TOO_GOOD = 1.15
_AGREEING = 24
"""Readings that must agree within 1% before they count as a level."""
_LOOP_OVERHEAD = 0.07
"""The share of a whole number of NOPs a cycle that the canary's own loop may cost."""
_SEARCH_SECONDS = 3.0
_WIDEST = 16


class Canary:
    """The baseline is the best level seen on this CPU model, in this run or an earlier one."""

    def __init__(self, runner: Runner, cpu_model: str) -> None:
        self._least_rate = runner.harness.least_filler_rate
        self._is_whole = runner.harness.canary is None
        self._better: list[float] = []
        self.file = _cache_file(cpu_model)
        self.baseline: float | None = None
        """Cycles for each NOP, or None while no reading has been believable."""
        with suppress(OSError, ValueError):
            remembered = float(self.file.read_text())
            self.baseline = remembered if self._is_believable(remembered) else None
        self.emulated = runner.harness.emulated
        if not self.emulated:
            self._search(runner)

    @property
    def limit(self) -> float:
        """The highest clean reading."""
        if self.emulated:
            return float("inf")
        return (self.baseline or 1 / (self._least_rate * (1 - _LOOP_OVERHEAD))) * _MARGIN

    def flatters(self, reading: float) -> bool:
        """Far better than the baseline: interrupts slowed the calibration on both sides of a sample."""
        return self.baseline is not None and reading < self.baseline / _TOO_GOOD

    def _is_believable(self, reading: float) -> bool:
        """A core that is left alone issues a whole number of NOPs a cycle."""
        if not 1 / _WIDEST < reading < 2:
            return False
        rate = 1 / reading
        if not self._is_whole:
            return rate >= self._least_rate
        width = round(rate / (1 - _LOOP_OVERHEAD / 2))
        return width >= self._least_rate and 1 - _LOOP_OVERHEAD <= rate / width <= 1.01

    def _search(self, runner: Runner) -> None:
        # A first visit listens for longer than a neighbour's usual burst.
        until = time.monotonic() + (0 if self.baseline else 0.25)
        deadline = until + _SEARCH_SECONDS
        while True:
            self.observe(steady(runner.listen(200)))
            if time.monotonic() > (until if self.baseline else deadline):
                return

    def observe(self, readings: Iterable[float]) -> None:
        """Takes a better level as the baseline, once enough readings agree on it."""
        ceiling = self.baseline / _MARGIN if self.baseline else 2
        better = [reading for reading in readings if reading < ceiling and self._is_believable(reading)]
        if not better or self.emulated:
            return
        self._better = ordered = sorted(self._better + better)[:1000]
        for start, lowest in enumerate(ordered):
            if bisect_right(ordered, lowest * 1.01) - start >= _AGREEING:
                level = ordered[start : bisect_right(ordered, lowest * _MARGIN)]
                self.baseline, self._better = level[len(level) // 2], []
                self._remember()
                return

    def _remember(self) -> None:
        with suppress(OSError):  # A home folder that is read-only costs only the memory.
            self.file.parent.mkdir(parents=True, exist_ok=True)
            draft = self.file.with_suffix(f".{os.getpid()}")
            draft.write_text(f"{self.baseline}\n")
            draft.replace(self.file)


def steady(readings: Sequence[Reading]) -> list[float]:
    """The canaries whose calibration agrees with the one before: a slowed one flatters the canary."""
    return [
        now.canary
        for last, now in pairwise(readings)
        if abs(now.ticks_per_cycle / last.ticks_per_cycle - 1) < 0.01
    ]


def _cache_file(cpu_model: str) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("opbench") / f"canary-{hashlib.sha256(cpu_model.encode()).hexdigest()[:16]}"
