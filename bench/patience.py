"""How long a measurement waits for a quiet core before it settles for unstable figures."""

import time
from collections.abc import Sequence

from opbench.bench.lane import Outcome
from opbench.bench.precision import Precision

_LEAST_SECONDS = 2.0
_SNIPPETS_IN_A_FORM = 12
_STALL_SHARE = 0.2
"""The most of the allowance that one wait may take, so a neighbour that never leaves costs little."""


class Patience:
    def __init__(self, forms: int, precision: Precision) -> None:
        self._left = _LEAST_SECONDS + forms * _SNIPPETS_IN_A_FORM * precision.patience
        self._longest_stall = max(_LEAST_SECONDS, _STALL_SHARE * self._left)
        self._stall = 0.0
        self._last_news = time.monotonic()

    @property
    def is_spent(self) -> bool:
        return self._stall > min(self._left, self._longest_stall)

    def note(self, outcomes: Sequence[Outcome]) -> None:
        """Takes in what a lane made of a batch. Time counts as waiting if nothing came of it."""
        now = time.monotonic()
        if any(0 < outcome.worst_canary <= outcome.canary_limit for outcome in outcomes):
            self._left, self._stall = self._left - self._stall, 0.0
        elif not outcomes:
            self._stall += now - self._last_news
        self._last_news = now
