"""A program in its sandbox: the scripts that put it in place, run it and visit it."""

import mmap
import re
import signal
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, cycle, islice

from opbench.bench.engine.script import CALL_BYTES, ReferenceCalls, call, rounds
from opbench.bench.usercode.job import Framed, Order, Pages, Stage, Trap, TrapError
from opbench.bench.usercode.memory import TAKEN, Memory, mapping_call, whole_pages
from opbench.bench.usercode.runs import Runs
from opbench.bench.usercode.sandbox import Sandbox
from opbench.targets import layout
from opbench.targets.values import filled

_NOT_MAPPED = 1  # SEGV_MAPERR
_SHORT, _LONG = b"a short run", b"a long run"
_WARMING_CALLS = 40_000
"""At most, so that the script leaves room for the visits."""


class StagedCode:
    def __init__(self, sandbox: Sandbox, memory: Memory, program: Framed, stage: Stage) -> None:
        self._sandbox, self._shared = sandbox, sandbox.shared
        self._memory, self._program, self._stage = memory, program, stage
        self._room = whole_pages(len(program.code))
        self.span = range(stage.address, stage.address + stage.places * self._room)
        self._places = self.span[:: self._room]
        self.pages: list[tuple[int, int]] = []
        self._mappings = b"".join(memory.supplying(*page) for page in stage.pages)
        """The calls that map the pages which have been supplied since the last script."""
        self._runs = runs = Runs(self._shared, memory, stage)
        self._calls, self._is_time = runs.calls, runs.is_time
        size = self._shared.rules.state_bytes
        self._state = self._shared.reserve(size)
        self._saving = call(self._shared.copy, self._state, layout.STATE_OUT, size + -size % 8)

    def placing(self) -> Iterator[tuple[bytes, str]]:
        """The calls that put the code and its inputs in place, each with what to say if it fails."""
        shared, (code, state, memory), start = self._shared, self._program, self.span.start
        yield mapping_call(shared, start, len(self.span)), f"cannot put the code at {start:#x}: {TAKEN}"
        calls = [shared.copying(start, code), shared.copying(layout.STATE_IN, state)]
        calls += (call(shared.copy, x, start, len(code) + -len(code) % 8) for x in self._places[1:])
        calls += [shared.copying(layout.DATA, filled(memory, layout.DATA_BYTES))] if memory else []
        # The kernel brings the instruction cache up to date when a page first becomes executable.
        calls.append(shared.system_call("mprotect", start, len(self.span), mmap.PROT_READ | mmap.PROT_EXEC))
        yield b"".join(calls), "cannot map executable memory: {}"
        for name, *arguments in self._stage.segment_calls:
            yield shared.system_call(name, *arguments), "cannot set a segment's base: {}"

    @property
    def state(self) -> bytes:
        """The registers after the last run."""
        return self._shared.get(self._state, self._shared.rules.state_bytes)

    def state_after(self, passes: int) -> bytes:
        self.runs([passes])
        return self.state

    def supply(self, pages: Pages) -> None:
        for address, offset in pages:
            self._supply(address, offset)

    def visit(self, order: Order) -> "array[int]":
        """The results of `script.rounds` for each visit."""
        longest = order.passes[0][1]
        # The first run finds the pages.
        first_runs = 1 + min(order.warming // longest, _WARMING_CALLS // len(self._is_time()))

        def script() -> bytes:
            parts = [self._calls(self._places[0], longest) * first_runs]
            for place, (short, long) in zip(cycle(self._places), order.passes):
                parts += self._visit_calls(order.references, place, short, long)
            return b"".join(parts)

        results = self._completed(script)
        run, restarts = self._is_time(), self._stage.restarts
        del results[: first_runs * len(run)]
        is_time, counts = _times_of_a_visit(order.references, tuple(run), restarts)
        times = compress(results, is_time * len(order.passes))
        if restarts == 1:
            return array("q", list(times))
        return array("q", (sum(islice(times, count)) for count in counts * len(order.passes)))

    def _visit_calls(self, references: ReferenceCalls, place: int, short: int, long: int) -> list[bytes]:
        first = self._calls(place, short)
        if self._runs.are_alike:
            return [first, rounds(references, first, self._calls(place, long))]
        lengths = {_SHORT: short, _LONG: long}
        parts = re.split(b"(%b|%b)" % (_SHORT, _LONG), rounds(references, _SHORT, _LONG))
        return [first, *(self._calls(place, lengths[x]) if x in lengths else x for x in parts)]

    def runs(self, lengths: Sequence[int]) -> list[int]:
        """The ticks of a run of each of these numbers of passes."""
        results = self._completed(lambda: b"".join(self._calls(self._places[0], x) for x in lengths))
        times = compress(results, self._is_time() * len(lengths))
        return [sum(islice(times, self._stage.restarts)) for _ in lengths]

    def _completed(self, script: Callable[[], bytes]) -> "array[int]":
        """The script is made anew after each page that the code turns out to need."""
        trap = None
        while True:
            mappings, self._mappings = self._mappings, b""
            results, left = self._sandbox.run(mappings + script() + self._saving)
            del results[: len(mappings) // CALL_BYTES]
            if not left:
                return results[:-1]
            if left > len(results):
                raise TrapError(trap) if trap else OSError("cannot map a page that it had before")
            trap = self._missing_page()
            self._supply(trap.address, trap.offset)

    def _supply(self, address: int, offset: int) -> None:
        content = self._stage.fill_by_offset.get(offset % self._stage.copy_bytes, self._stage.fill)
        self._mappings += self._memory.supplying(address, content)
        self.pages.append((address, offset))

    def _missing_page(self) -> Trap:
        """Raises TrapError if the code stopped for any other reason, or can have no such page."""
        if not (trap := self._shared.take_trap()):
            raise OSError("it upset the timing loop")
        offset = (trap.pc - self._stage.address) % self._room - self._stage.body_offset
        trap = trap._replace(offset=max(offset, -1) if trap.pc in self.span else -1)
        is_unmapped = (trap.signal, trap.code) == (signal.SIGSEGV, _NOT_MAPPED) and trap.offset >= 0
        if not is_unmapped or not self._memory.can_hold(trap.address):
            raise TrapError(trap)
        if self._memory.is_full:
            raise TrapError(trap._replace(out_of_pages=1))
        return trap


@lru_cache(maxsize=256)
def _times_of_a_visit(
    references: ReferenceCalls, run: tuple[bool, ...], restarts: int
) -> tuple[list[bool], list[int]]:
    """Which of its calls give a time, and how many of those add up to each result of `script.rounds`."""
    is_run = rounds(ReferenceCalls(*(bytes(len(calls) // CALL_BYTES) for calls in references)), b"\1", b"\1")
    is_time = [*[False] * len(run), *(x for flag in is_run for x in (run if flag else [True]))]
    return is_time, [restarts if flag else 1 for flag in is_run]
