"""A program in place and ready to run, in the process that will be confined."""

import ctypes
import signal
from functools import partial
from itertools import cycle

from opbench.bench.engine import arena
from opbench.bench.usercode.guard import Guard
from opbench.bench.usercode.job import Stage, TrapError
from opbench.bench.usercode.memory import Memory, make_executable, map_at, whole_pages

_NOT_MAPPED = 1  # SEGV_MAPERR


def code_span(code: bytes, stage: Stage) -> range:
    return range(stage.address, stage.address + stage.places * whole_pages(len(code)))


class StagedCode:
    def __init__(self, guard: Guard, code: bytes, stage: Stage) -> None:
        self._guard, self._stage = guard, stage
        self._room = whole_pages(len(code))
        self.span = code_span(code, stage)
        if not map_at(stage.address, len(self.span)):
            raise OSError(f"cannot put the code at {stage.address:#x}: the address is taken or too low")
        for address in self.span[:: self._room]:
            ctypes.memmove(address, code, len(code))
        # The kernel brings the instruction cache up to date when a page first becomes executable.
        make_executable(stage.address, len(self.span))
        self._places = cycle(self.span[:: self._room])
        self.memory = Memory(stage)

    def kernel(self) -> arena.Kernel:
        """The code at the next of its addresses."""
        return partial(self._run, next(self._places))

    def _run(self, address: int, passes: int) -> int:
        ticks = 0
        for _ in range(self._stage.restarts):
            ticks += self._run_once(address, passes)
        return ticks

    def _run_once(self, address: int, passes: int) -> int:
        memory, stage = self.memory, self._stage
        while True:
            memory.restore()
            ticks: int = self._guard.call(passes, address)
            if ticks != -1 or not (trap := self._guard.take_trap()):
                return ticks
            offset = trap.pc - address - stage.body_offset
            trap = trap._replace(offset=max(offset, -1) if trap.pc in self.span else -1)
            is_unmapped = (trap.signal, trap.code) == (signal.SIGSEGV, _NOT_MAPPED) and trap.offset >= 0
            if not is_unmapped or not memory.can_hold(trap.address):
                raise TrapError(trap)
            if memory.is_full:
                raise TrapError(trap._replace(out_of_pages=1))
            if not memory.supply(
                trap.address, stage.fill_by_offset.get(offset % stage.copy_bytes, stage.fill)
            ):
                raise TrapError(trap)
