"""The calls of one timed run. No run may teach a predictor or a cache what the next will do."""

import random

from opbench.bench.engine.script import call
from opbench.bench.usercode.job import Stage
from opbench.bench.usercode.memory import Memory
from opbench.bench.usercode.sandbox import Shared
from opbench.targets.layout import STATE_IN, STATE_OUT
from opbench.targets.values import word


class Runs:
    def __init__(self, shared: Shared, memory: Memory, stage: Stage) -> None:
        self._shared, self._memory, self._pacing, self._restarts = (
            shared,
            memory,
            stage.pacing,
            stage.restarts,
        )
        self._carrying = b"".join(
            call(shared.copy, STATE_IN + x, STATE_OUT + x, 8) for x in stage.pacing.carried
        )
        self._start = random.randrange(stage.pacing.span or 1)

    def calls(self, place: int, passes: int) -> bytes:
        pacing, shared = self._pacing, self._shared
        start = self._start if self._start + passes <= pacing.span else 0
        self._start = start + passes
        setting = (
            shared.copying(x.address, word(x.value + start * x.per_start + passes * x.per_pass))
            for x in pacing.words
        )
        running = call(shared.guard, 1 if pacing.counts_itself else passes, place)
        return b"".join([self._memory.restoring(), *setting, running, self._carrying]) * self._restarts

    @property
    def are_alike(self) -> bool:
        """Whether the same calls will do for every run of one length."""
        return not self._pacing.words and not self._memory.has_fresh_data

    def is_time(self) -> list[bool]:
        """For each of those calls, whether its result is a time."""
        before = self._memory.restoring_calls + len(self._pacing.words)
        return [*[False] * before, True, *[False] * len(self._pacing.carried)] * self._restarts
