"""Keeps track of how quiet a core has been, and of how much longer that is worth waiting for."""

import math
from collections.abc import Callable
from typing import NamedTuple


class TimeBudget(NamedTuple):
    wait: float
    """Seconds without a clean round, after which programs are given up."""
    deadline: float = math.inf
    """After this, by `time.monotonic`, none waits for quiet any more."""
    apart: float = 0.0
    """Seconds that the takes of a stable time must span."""


class Quiet(NamedTuple):
    """How much of the time a core had no neighbour."""

    quiet_seconds: float = 0.0
    seconds: float = 0.0

    def plus(self, other: "Quiet") -> "Quiet":
        return Quiet(self.quiet_seconds + other.quiet_seconds, self.seconds + other.seconds)

    @property
    def share(self) -> float | None:
        return round(self.quiet_seconds / self.seconds, 4) if self.seconds else None


class Watch:
    """Its answers hold for the last look at the core, so that a whole batch is judged alike."""

    def __init__(self, now: Callable[[], float]) -> None:
        self.now, self._seen = now, Quiet()
        self.begin(TimeBudget(0))

    def begin(self, budget: TimeBudget) -> None:
        self.budget, self._last_look = budget, self.now()
        self.seconds_without_quiet = 0.0
        """Spent on samples since the last clean round."""

    def note(self, share: float, started: float) -> None:
        """That share of a batch was quiet, and stands for all the time since the last."""
        now = self.now()
        seconds, self._last_look = now - self._last_look, now
        self._seen = self._seen.plus(Quiet(share * seconds, seconds))
        self.seconds_without_quiet = 0 if share else self.seconds_without_quiet + now - started

    def take(self) -> Quiet:
        """What it has seen since it was last asked."""
        seen, self._seen = self._seen, Quiet()
        return seen

    @property
    def is_overdue(self) -> bool:
        return self._last_look > self.budget.deadline

    @property
    def is_spent(self) -> bool:
        return self.seconds_without_quiet > self.budget.wait or self.is_overdue
