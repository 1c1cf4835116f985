"""Where a process's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum


class Phase(Enum):
    STARTING = "starting up"
    PLANNING = "planning: generating code, or reading its cache"
    SAMPLING = "sampling on a quiet core"
    WAITING = "sampling beside a neighbour, and naps"
    SPACING = "waiting, so that takes lie apart"
    JUDGING = "judging samples"
    INFERRING = "making figures"
    SAVING = "saving"
    PRINTING = "printing"


class Stopwatch:
    def __init__(self) -> None:
        self._seconds: defaultdict[Phase, float] = defaultdict(float)
        self._inner = 0.0

    @contextmanager
    def timing(self, phase: Phase) -> Iterator[None]:
        """The time of a phase within this one counts for that one only. No task may wait in here."""
        outer, self._inner, started = self._inner, 0.0, time.perf_counter()
        try:
            yield
        finally:
            taken = time.perf_counter() - started
            self._seconds[phase] += taken - self._inner
            self._inner = outer + taken

    def take(self) -> dict[Phase, float]:
        """The seconds since the last call."""
        seconds, self._seconds = self._seconds, defaultdict(float)
        return seconds
