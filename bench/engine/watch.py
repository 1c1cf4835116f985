"""Keeps track of how quiet a core has been, and of how much longer that is worth waiting for."""

import math
from collections.abc import Callable
from typing import NamedTuple

_SCARCE_SHARE = 0.04
_RECENT_SECONDS = 10.0
_HOPE = 0.2, 0.05
"""Until it knows better, a watch takes it that it has seen so much quiet, for so many seconds."""


class Patience(NamedTuple):
    """How long programs wait for a quiet core before they are given up."""

    seconds: float
    """Since clean rounds last settled one."""
    deadline: float = math.inf
    """By `time.monotonic`, which all processes share."""
    grace: float = 0.0
    """Seconds past the deadline in which chains may still find their floors."""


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
        self.now = now
        self._seen, self._recent = Quiet(), Quiet(_HOPE[0] * _HOPE[1], _HOPE[1])
        self.wait(Patience(0))

    def wait(self, patience: Patience) -> None:
        """Starts to be that patient."""
        self._patience = patience
        self._last_clean = self._last_settled = self._last_look = self.now()

    def stay_hurried(self) -> None:
        self._patience = self._patience._replace(seconds=-math.inf)

    def note(self, share: float) -> None:
        """That share of a look at the core was quiet, and stands for all the time since the last."""
        now = self.now()
        seconds, self._last_look = now - self._last_look, now
        kept = math.exp(-seconds / _RECENT_SECONDS)
        self._seen = self._seen.plus(seen := Quiet(share * seconds, seconds))
        self._recent = seen.plus(Quiet(kept * self._recent.quiet_seconds, kept * self._recent.seconds))

    def note_clean_rounds(self) -> None:
        self._last_clean = self._last_look

    def note_settled(self) -> None:
        self._last_settled = self._last_look

    def take(self) -> Quiet:
        """What it has seen since it was last asked."""
        seen, self._seen = self._seen, Quiet()
        return seen

    @property
    def seconds_without_quiet(self) -> float:
        return self._last_look - self._last_clean

    @property
    def is_overdue(self) -> bool:
        return self._last_look > self._patience.deadline

    @property
    def has_time_to_return(self) -> bool:
        """A job with a deadline comes back to what it gives up before that."""
        return self._last_look <= self._patience.deadline < math.inf

    @property
    def is_past_grace(self) -> bool:
        return self._last_look > self._patience.deadline + self._patience.grace

    @property
    def is_hurried(self) -> bool:
        return self._last_look - self._last_settled > self._patience.seconds or self.is_overdue

    @property
    def is_scarce(self) -> bool:
        """Clean visits tell more than a floor does, so long as they are easily had."""
        return self.is_hurried or self._recent.quiet_seconds < _SCARCE_SHARE * self._recent.seconds
