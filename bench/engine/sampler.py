"""Visits generated programs, a batch at a time, in a plain worker."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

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
_CHAIN_INSTRUCTIONS, _CHAIN_INSTANCES = 64, 24
"""A chain hides the counter, but for a cycle now and then, which so many instances share.

Its body has one size whatever its speed, since a size can set a rhythm.
"""
_SLOW_CYCLES, _SLOW_INSTRUCTIONS = 13, 24
"""Instructions that take longer get a short body, or one pass would outlast a scrap of quiet."""
_LENGTHS = 0.75, 1.25
"""Of the usual run. Visits of one length could agree on a mere start-up, or on a rhythm of that length."""
_PILOT = (1, 1, 4, 1, 4)
_WIDEST = 6
_RING_BYTES = 61 * layout.PAGE_BYTES
_FILLS = [layout.PAGE_BYTES << n for n in range((layout.DATA_BYTES // layout.PAGE_BYTES).bit_length() - 1)]
_WORDS = CALL_BYTES // 8
_SHORT, _LONG = 1, 2
"""Stand for a run's passes in a script that is yet to be filled in."""

Calls = NDArray[np.uint64]
"""By entry of a batch, call and word."""


@dataclass(eq=False, slots=True)
class Staged:
    program: Program
    heads: tuple[bytes, ...]
    repeats: int
    loop: bytes
    pass_cycles: float = 0
    """Roughly, or 0 until that is known."""
    stretch: int = 1
    saved_state: bytes = b""


class Sampler:
    most_visits = 384

    def __init__(self, target: Target, cpu: int) -> None:
        self.exchange = Exchange(target, cpu)
        self.runner = self.exchange.runner
        self.harness = self.runner.harness
        self._chance = np.random.default_rng(0)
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
        repeats = _repeats(program, BODY_INSTRUCTIONS)
        if program.is_chain:
            wanted = max(_repeats(program, _CHAIN_INSTRUCTIONS), _CHAIN_INSTANCES // program.instances)
            repeats = min(repeats, wanted)
        return Staged(program, heads, repeats, self._loop(program, repeats))

    def _loop(self, program: Program, repeats: int) -> bytes:
        return self.harness.loop(program.block * repeats, program.touched_units, program.live_units)

    def visit(self, batch: Sequence[Staged]) -> Batch[Staged]:
        """A visit for each entry. If one faults, the others must come again."""
        running = [staged for staged in dict.fromkeys(batch) if not staged.pass_cycles]
        try:
            if running:
                self._size(running)
            running = list(batch)
            return Batch(running, self._visit(running), {})
        except ScriptError as error:
            return Batch([], None, {running[error.call // self._calls_each]: FaultError(str(error))})

    def _size(self, batch: Sequence[Staged]) -> None:
        ticks = self._passes(batch, _PILOT)
        short, long = np.minimum(ticks[:, 1], ticks[:, 3]), np.minimum(ticks[:, 2], ticks[:, 4])
        each = (long - short) / (_PILOT[2] - _PILOT[1]) / self.scale.ticks_per_cycle
        for staged, cycles in zip(batch, each.tolist(), strict=True):
            program, instructions = staged.program, staged.repeats * staged.program.instructions
            # Code is never faster than the issue width, though a coarse timer may say so.
            staged.pass_cycles = max(cycles, instructions / _WIDEST)
            if cycles > _SLOW_CYCLES * instructions and not program.is_chain:
                repeats = _repeats(program, _SLOW_INSTRUCTIONS)
                staged.pass_cycles *= repeats / staged.repeats
                staged.repeats, staged.loop = repeats, self._loop(program, repeats)

    def _passes(self, batch: Sequence[Staged], counts: Sequence[int]) -> NDArray[np.int64]:
        """The result of a run of each of these lengths, for each entry."""
        self.exchange.begin()
        set_up, addresses = self._set_up(batch)
        runs = np.zeros((len(batch), len(counts), _WORDS), np.uint64)
        runs[:, :, 0], runs[:, :, 1] = addresses[:, None], counts
        return self._run(set_up, runs)[:, -len(counts) :]

    def _visit(self, batch: Sequence[Staged]) -> Rounds:
        exchange, size = self.exchange, self.harness.state_bytes
        own = exchange.begin()
        set_up, addresses = self._set_up(batch)
        saved = {staged: exchange.reserve(size) for staged in dict.fromkeys(batch)}
        script = rounds(self.scale.reference_calls(own), call(0, _SHORT), call(0, _LONG))
        template = np.frombuffer(script + call(own.copy, 0, layout.STATE_OUT, size), np.uint64).reshape(
            -1, _WORDS
        )
        timed = np.tile(template, (len(batch), 1, 1))
        cycles = RUN_CYCLES * self.scale.stretch * self._chance.uniform(*_LENGTHS, len(batch))
        extra = np.ceil(cycles * [x.stretch / x.pass_cycles for x in batch])
        short = np.ceil(extra / SHORT_SHARE)
        for length, passes in (_SHORT, short), (_LONG, short + extra):
            at = (template[:, 0] == 0) & (template[:, 1] == length)
            timed[:, at, 0], timed[:, at, 1] = addresses[:, None], passes[:, None]
        timed[:, -1, 1] = [saved[staged] for staged in batch]
        ticks = self._run(set_up, timed)[:, -1 - VISIT_RESULTS : -1]
        for staged, copy in saved.items():
            staged.saved_state = exchange.get(copy, size)
        in_a_pass = [x.repeats * x.program.instances for x in batch]
        return Rounds.of_scripts(ticks, np.stack((short * in_a_pass, (short + extra) * in_a_pass), axis=1))

    def _run(self, set_up: Calls, timed: Calls) -> NDArray[np.int64]:
        script = np.concatenate((set_up, timed), axis=1)
        self._calls_each = script.shape[1]
        return self.exchange.run(script.tobytes()).reshape(len(script), -1)

    def _set_up(self, batch: Sequence[Staged]) -> tuple[Calls, NDArray[np.int64]]:
        """For each entry, the calls that put its code and inputs in place, and where the code will lie.

        Predictors remember code by its address, so visits at one could agree on an accident.
        """
        own, put = self.runner.addresses, cache(self.exchange.put)
        pages = cache(lambda memory: put(filled(memory, layout.PAGE_BYTES)) if memory else 0)
        states = cache(lambda state: put(state.ljust(self.harness.state_bytes, b"\0")))
        distinct = {staged: at for at, staged in enumerate(dict.fromkeys(batch))}
        heads = {ways: at for at, ways in enumerate(dict.fromkeys(x.heads for x in distinct))}
        rows = [
            (heads[x.heads], put(x.loop), len(x.loop), states(x.program.state), pages(x.program.memory))
            for x in distinct
        ]
        kind, loop_at, loop_size, state_at, page_at = np.array(rows)[[distinct[x] for x in batch]].T
        counts = np.array([len(ways) for ways in heads])
        way = (counts.cumsum() - counts)[kind] + self._chance.integers(counts[kind])
        head_at, head_size = np.array([(put(head), len(head)) for ways in heads for head in ways])[way].T
        room = ((head_size + loop_size) | (layout.PAGE_BYTES - 1)) + 1
        assert room.max() <= arena.CODE_BYTES - _RING_BYTES
        ends = self._place + room.cumsum()
        address, self._place = own.code + (ends - room) % _RING_BYTES, int(ends[-1]) % _RING_BYTES
        has_memory = page_at > 0
        calls: list[tuple[ArrayLike, ...]] = [
            (own.copy, address, head_at, head_size),
            (own.copy, address + head_size, loop_at, loop_size),
            *([(own.sync, address, address + head_size + loop_size, 0)] if own.sync else []),
            (own.copy, layout.STATE_IN, state_at, self.harness.state_bytes),
            (own.copy, layout.DATA, np.where(has_memory, page_at, state_at), has_memory * layout.PAGE_BYTES),
            *((own.copy, layout.DATA + size, layout.DATA, has_memory * size) for size in _FILLS),
        ]
        table = np.empty((len(batch), len(calls), _WORDS), np.uint64)
        for at, words in enumerate(calls):
            for column, word in enumerate(words):
                table[:, at, column] = word
        return table, address

    def count(self, program: Program, event: Event) -> float:
        """How often the event happens for an instance. The program must be known to run."""
        short = self.stage(program)
        long = Staged(program, short.heads[:1], 2 * short.repeats, self._loop(program, 2 * short.repeats))
        with self.exchange.counting(event):
            counts = self._passes([short, long], (2, 4) * 4)
        # The differences leave out the call's own instructions, and then the loop's.
        once, twice = (counts[:, 1::2].min(axis=1) - counts[:, ::2].min(axis=1)) / 2
        return float(twice - once) / short.repeats / program.instances


def _repeats(program: Program, instructions: int) -> int:
    return max(1, round(instructions / program.instructions))
