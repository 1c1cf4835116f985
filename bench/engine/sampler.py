"""Visits generated programs, a batch at a time, in a plain worker."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine import arena
from opbench.bench.engine.counter import Event
from opbench.bench.engine.exchange import Exchange, ScriptError
from opbench.bench.engine.program import FaultError, Program
from opbench.bench.engine.rounds import VISIT_RESULTS, Batch, Rounds
from opbench.bench.engine.scale import COUNTED, Scale, measure_scale
from opbench.bench.engine.script import CALL_BYTES, RUN_CYCLES, SHORT_SHARE, call, rounds
from opbench.targets import layout
from opbench.targets.target import Target
from opbench.targets.values import filled

BODY_INSTRUCTIONS = 300
"""About how long a loop body is: its counter costs little, and it fits the µop cache."""
_PILOT = (1, 1, 4, 1, 4)
_RING_BYTES = 61 * layout.PAGE_BYTES
_FILLS = [layout.PAGE_BYTES << n for n in range((layout.DATA_BYTES // layout.PAGE_BYTES).bit_length() - 1)]


@dataclass(eq=False, slots=True)
class Staged:
    program: Program
    heads: tuple[bytes, ...]
    repeats: int
    loop: bytes
    short: int = 0
    long: int = 0
    """Passes, or 0 until it is known how long one takes."""
    saved_state: bytes = b""


class Sampler:
    most_visits = 256

    def __init__(self, target: Target, cpu: int) -> None:
        self.exchange = Exchange(target, cpu)
        self.runner = self.exchange.runner
        self.harness = self.runner.harness
        self._random = random.Random(0)
        self._place = 0

    def close(self) -> None:
        self.exchange.close()

    @cached_property
    def scale(self) -> Scale:
        return measure_scale(self.runner)

    def use_counter(self, event: Event) -> None:
        """From now on, times are this event's counts."""
        self.exchange.count(event)
        self.scale = COUNTED

    def stage(self, program: Program) -> Staged:
        heads = self.harness.heads(program.touched_units, program.live_units)
        repeats = max(1, round(BODY_INSTRUCTIONS / program.instructions))
        return Staged(program, heads, repeats, self._loop(program, repeats))

    def _loop(self, program: Program, repeats: int) -> bytes:
        return self.harness.loop(program.block * repeats, program.touched_units, program.live_units)

    def visit(self, batch: Sequence[Staged]) -> Batch[Staged]:
        """A visit for each entry. If one faults, the others must come again."""
        running = [staged for staged in dict.fromkeys(batch) if not staged.long]
        try:
            if running:
                self._size(running)
            running = list(batch)
            return Batch(running, self._visit(running), {})
        except ScriptError as error:
            return Batch([], None, {running[error.call // self._calls_each]: FaultError(str(error))})

    def _size(self, batch: Sequence[Staged]) -> None:
        ticks, wanted = self._passes(batch, _PILOT), RUN_CYCLES * self.scale.stretch
        short, long = np.minimum(ticks[:, 1], ticks[:, 3]), np.minimum(ticks[:, 2], ticks[:, 4])
        # Code is never faster than the issue width, though a coarse timer may say so.
        each = np.maximum((long - short) / (_PILOT[2] - _PILOT[1]) / self.scale.ticks_per_cycle, 40)
        for staged, cycles in zip(batch, each.tolist(), strict=True):
            repeats = staged.repeats
            while repeats > 1 and cycles * repeats / staged.repeats > wanted / SHORT_SHARE:
                repeats //= 2
            if repeats < staged.repeats:
                cycles *= repeats / staged.repeats
                staged.repeats, staged.loop = repeats, self._loop(staged.program, repeats)
            extra = math.ceil(wanted / cycles)
            staged.short = math.ceil(extra / SHORT_SHARE)
            staged.long = staged.short + extra

    def _passes(self, batch: Sequence[Staged], counts: Sequence[int]) -> NDArray[np.int64]:
        """The result of a run of each of these lengths, for each entry."""
        self.exchange.begin()
        scripts = []
        for staged in batch:
            address, setup = self._set_up(staged)
            scripts.append(setup + b"".join(call(address, passes) for passes in counts))
        return self._run(scripts)[:, -len(counts) :]

    def _visit(self, batch: Sequence[Staged]) -> Rounds:
        exchange, size = self.exchange, self.harness.state_bytes
        addresses = exchange.begin()
        references = self.scale.reference_calls(addresses)
        scripts, saved = [], {}
        for staged in batch:
            address, setup = self._set_up(staged)
            saved[staged] = copy = exchange.reserve(size)
            timed = rounds(references, call(address, staged.short), call(address, staged.long))
            scripts.append(setup + timed + call(addresses.copy, copy, layout.STATE_OUT, size))
        ticks = self._run(scripts)[:, -1 - VISIT_RESULTS : -1]
        for staged, copy in saved.items():
            staged.saved_state = exchange.get(copy, size)
        return Rounds.of_scripts(ticks, [(x.long - x.short) * x.repeats * x.program.instances for x in batch])

    def _run(self, scripts: Sequence[bytes]) -> NDArray[np.int64]:
        self._calls_each = len(scripts[0]) // CALL_BYTES
        return self.exchange.run(b"".join(scripts)).reshape(len(scripts), -1)

    def _set_up(self, staged: Staged) -> tuple[int, bytes]:
        """Where the code will lie, and the calls that put it and its inputs in place.

        Predictors remember code by its address, so visits at one could agree on an accident.
        """
        addresses, put, program = self.runner.addresses, self.exchange.put, staged.program
        code, copy = self._random.choice(staged.heads) + staged.loop, addresses.copy
        assert len(code) <= arena.CODE_BYTES - _RING_BYTES
        address = addresses.code + self._place
        self._place = (self._place + len(code) + -len(code) % layout.PAGE_BYTES) % _RING_BYTES
        calls = [
            call(copy, address, put(code), len(code)),
            call(addresses.sync, address, address + len(code)) * bool(addresses.sync),
            call(copy, layout.STATE_IN, put(program.state), len(program.state)),
        ]
        if program.memory:
            page = put(filled(program.memory, layout.PAGE_BYTES))
            calls.append(call(copy, layout.DATA, page, layout.PAGE_BYTES))
            calls += [call(copy, layout.DATA + size, layout.DATA, size) for size in _FILLS]
        else:
            calls.append(call(copy, layout.DATA, layout.STATE_IN, 0) * (1 + len(_FILLS)))
        return address, b"".join(calls)

    def count(self, program: Program, event: Event) -> float:
        """How often the event happens for an instance. The program must be known to run."""
        short = self.stage(program)
        long = Staged(program, short.heads[:1], 2 * short.repeats, self._loop(program, 2 * short.repeats))
        with self.exchange.counting(event):
            counts = self._passes([short, long], (2, 4) * 4)
        # The differences leave out the call's own instructions, and then the loop's.
        once, twice = (counts[:, 1::2].min(axis=1) - counts[:, ::2].min(axis=1)) / 2
        return float(twice - once) / short.repeats / program.instances
