"""A program in place and ready to run, in the process that will be confined."""

import ctypes
import math
import signal
from array import array
from collections.abc import Callable

from opbench.bench.engine.script import CALL_BYTES, ROUNDS, SHORT_SHARE, call, rounds
from opbench.bench.usercode.guard import Guard
from opbench.bench.usercode.job import Order, Stage, TrapError
from opbench.bench.usercode.memory import Memory, make_executable, map_at, whole_pages

_NOT_MAPPED = 1  # SEGV_MAPERR
_USUAL_VISITS = 1000
"""Slow code is visited for no longer than it would take to visit ordinary code so often."""

Sample = Callable[[bytes], tuple["array[int]", int]]
"""Runs a script. Gives the results, and how many calls were left if one of them failed."""


def code_span(code: bytes, stage: Stage) -> range:
    return range(stage.address, stage.address + stage.places * whole_pages(len(code)))


class StagedCode:
    def __init__(self, guard: Guard, sample: Sample, code: bytes, stage: Stage) -> None:
        self._guard, self._sample, self._stage = guard, sample, stage
        self._room = whole_pages(len(code))
        self.span = code_span(code, stage)
        if not map_at(stage.address, len(self.span)):
            raise OSError(f"cannot put the code at {stage.address:#x}: the address is taken or too low")
        for address in self.span[:: self._room]:
            ctypes.memmove(address, code, len(code))
        # The kernel brings the instruction cache up to date when a page first becomes executable.
        make_executable(stage.address, len(self.span))
        self._places = self.span[:: self._room]
        self._memory = Memory(stage)
        guard.set_segments(stage)

    def run(self, passes: int) -> int:
        """The ticks."""
        return sum(self._ticks(self._completed(lambda: self._calls(0, passes))))

    def visit(self, order: Order) -> tuple["array[int]", int]:
        """The results of `script.rounds` for each visit, and the passes that a long run has more."""
        extra = 1
        start = min(self.run(extra), self.run(extra))
        while (added := min(self.run(1 + extra), self.run(1 + extra)) - start) < order.ticks / SHORT_SHARE:
            extra *= 4
        each = added / extra
        extra = math.ceil(order.ticks / each)
        short = math.ceil(extra / SHORT_SHARE)
        visits = max(1, min(order.visits, int(_USUAL_VISITS * order.ticks / (start + extra * each))))
        self.run(short + extra)

        def script() -> bytes:
            places = range(len(self._places))
            each = [
                rounds(order.references, self._calls(x, short), self._calls(x, short + extra)) for x in places
            ]
            return b"".join(each[visit % len(each)] for visit in range(visits))

        results, table = self._completed(script), array("q")
        run, references = len(self._calls(0, 1)) // CALL_BYTES, len(order.references) // CALL_BYTES
        at = 0
        for is_run in (True, *(False, True, True) * ROUNDS, False) * visits:
            piece = results[at : (at := at + (run if is_run else references))]
            table.extend([sum(self._ticks(piece))] if is_run else piece)
        return table, extra

    def _calls(self, place: int, passes: int) -> bytes:
        """Of one run."""
        run = call(self._guard.address, passes, self._places[place])
        return (self._memory.restoring_calls() + run) * self._stage.restarts

    def _ticks(self, results: "array[int]") -> "array[int]":
        """Of each start, from the results of one run's calls."""
        each = len(results) // self._stage.restarts
        return results[each - 1 :: each]

    def _completed(self, script: Callable[[], bytes]) -> "array[int]":
        """The script is made anew after each page that the code turns out to need."""
        while True:
            results, left = self._sample(script())
            if not left:
                return results
            self._supply_page()

    def _supply_page(self) -> None:
        memory, stage = self._memory, self._stage
        if not (trap := self._guard.take_trap()):
            raise OSError("it upset the timing loop")
        offset = (trap.pc - stage.address) % self._room - stage.body_offset
        trap = trap._replace(offset=max(offset, -1) if trap.pc in self.span else -1)
        is_unmapped = (trap.signal, trap.code) == (signal.SIGSEGV, _NOT_MAPPED) and trap.offset >= 0
        if not is_unmapped or not memory.can_hold(trap.address):
            raise TrapError(trap)
        if memory.is_full:
            raise TrapError(trap._replace(out_of_pages=1))
        if not memory.supply(trap.address, stage.fill_by_offset.get(offset % stage.copy_bytes, stage.fill)):
            raise TrapError(trap)
