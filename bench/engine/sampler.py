"""Visits generated programs, a batch at a time, in a plain worker."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opbench.bench.engine.canary import glance
from opbench.bench.engine.counter import Event
from opbench.bench.engine.depot import Call, Depot, Staged
from opbench.bench.engine.exchange import Exchange, ScriptError
from opbench.bench.engine.program import FaultError, Program
from opbench.bench.engine.rounds import Batch, Rounds
from opbench.bench.engine.scale import COUNTED, Scale, measure_scale, tripwire_resets
from opbench.bench.engine.script import RUN_CYCLES, SHORT_SHARE, call, calls_of, rounds
from opbench.targets import layout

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
_SMALL_BATCH = 96
_MISJUDGED = 0.8, 3
"""Outside these multiples of the pilot's time, runs are sized anew. The pilot may have met a neighbour, and
some code slows down once a queue is full."""
_SHORT, _LONG = 1, 2
"""Stand for a run's passes in a script that is yet to be filled in."""


class Sampler:
    most_visits, scarce_visits = 384, 1
    most_programs = 3 * most_visits
    """Each batch of them takes about 25 MB, with the forms that they are for."""

    def __init__(self, cpu: int) -> None:
        self.exchange = Exchange(cpu)
        self.runner = self.exchange.runner
        self.harness = self.runner.harness
        self._chance = np.random.default_rng(0)
        self._depot = Depot(self.exchange, self._chance)
        self._places: dict[Staged, int] = {}
        """In the last batch."""
        self._saved = 0

    def close(self) -> None:
        self.exchange.close()

    @cached_property
    def scale(self) -> Scale:
        return measure_scale(self.runner)

    def use_counter(self, event: Event) -> None:
        """From now on, times are this event's counts."""
        is_wired = tripwire_resets(self.runner)
        self.exchange.count(event)
        self.scale = COUNTED._replace(is_wired=is_wired)

    def stage(self, program: Program) -> Staged:
        heads = self.harness.heads(program.touched_units, program.live_units)
        repeats = _repeats(program, BODY_INSTRUCTIONS)
        if program.is_chain:
            wanted = max(_repeats(program, _CHAIN_INSTRUCTIONS), _CHAIN_INSTANCES // program.instances)
            repeats = min(repeats, wanted)
        return Staged(program, heads, repeats)

    def visit(self, batch: Sequence[Staged]) -> Batch[Staged]:
        """A visit for each entry. If one faults, the others must come again."""
        running = list(dict.fromkeys([staged for staged in batch if not staged.pass_cycles]))
        try:
            if running:
                self._size(running)
            if running := self._cold(batch):
                self._warm(running)
            running = list(batch)
            self._places = dict(zip(running, range(len(running)), strict=True))
            return Batch(running, self._visit(running), {})
        except ScriptError as error:
            return Batch([], None, {running[error.call // self._calls_each]: FaultError(str(error))})

    def glance(self) -> list[list[int]]:
        return glance(self.runner, self.scale)

    def saved_state(self, staged: Staged) -> bytes:
        size = self.harness.state_bytes
        return self.exchange.get(self._saved + size * self._places[staged], size)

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
                staged.repeats, staged.epoch = repeats, -1

    def _cold(self, batch: Sequence[Staged]) -> list[Staged]:
        """Those that are new to longer runs. A large batch has enough dense code to keep the core warm."""
        programs = dict.fromkeys(batch)
        if len(programs) > _SMALL_BATCH or self.harness.emulated:
            return []
        return [x for x in programs if x.stretch > x.warmed_stretch and not x.program.is_chain]

    def _warm(self, batch: Sequence[Staged]) -> None:
        self._passes(batch, [np.ceil([self.harness.warming_cycles / staged.pass_cycles for staged in batch])])
        for staged in batch:
            staged.warmed_stretch = staged.stretch

    def _passes(self, batch: Sequence[Staged], counts: Sequence[ArrayLike]) -> NDArray[np.int64]:
        """The result of a run of each of these lengths, for each entry."""
        self.exchange.begin()
        set_up, addresses = self._depot.set_up(batch)
        return self._run(len(batch), set_up, [(addresses, count, 0, 0) for count in counts])

    def _visit(self, batch: Sequence[Staged]) -> Rounds:
        own = self.exchange.begin()
        set_up, addresses = self._depot.set_up(batch)
        script = rounds(self.scale.reference_calls(own), call(0, _SHORT), call(0, _LONG))
        pass_cycles = np.array([x.pass_cycles for x in batch])
        cycles = RUN_CYCLES * self.scale.stretch * self._chance.uniform(*_LENGTHS, len(batch))
        extra = np.ceil(cycles * [x.stretch for x in batch] / pass_cycles)
        short = np.ceil(extra / SHORT_SHARE)
        long = short + extra
        runs = {_SHORT: (addresses, short, 0, 0), _LONG: (addresses, long, 0, 0)}
        timed = [words if words[0] else runs[words[1]] for words in calls_of(script)]
        instances = np.stack((short, long)) * [x.repeats * x.program.instances for x in batch]
        sampled = Rounds.of_scripts(self._run(len(batch), set_up, timed), instances.T)
        seen = sampled.runs[:, :, 1].min(axis=1) / long / self.scale.ticks_per_cycle
        low, high = _MISJUDGED
        for at in np.flatnonzero(
            (seen > 0) & (seen < low * pass_cycles) | (seen > high * pass_cycles)
        ).tolist():
            batch[at].pass_cycles = float(seen[at])
        return sampled

    def _run(self, entries: int, set_up: Sequence[Call], timed: Sequence[Call]) -> NDArray[np.int64]:
        """The results of the timed calls. The registers are saved after each entry's last."""
        own, size = self.runner.addresses, self.harness.state_bytes
        self._saved = self.exchange.reserve(size * entries)
        saving = own.copy, self._saved + size * np.arange(entries), layout.STATE_OUT, size
        calls = [*set_up, *timed, saving]
        words = [word for each in calls for word in each]
        script = self.exchange.blank(entries, len(calls))
        columns = script.reshape(entries, -1)
        columns[:] = [word if isinstance(word, int) else 0 for word in words]
        for at, word in enumerate(words):
            if not isinstance(word, int):
                columns[:, at] = word
        self._calls_each = len(calls)
        return self.exchange.run(script).reshape(entries, -1)[:, len(set_up) : len(set_up) + len(timed)]

    def count(self, program: Program, event: Event) -> float:
        """How often the event happens for an instance. The program must be known to run."""
        short = self.stage(program)
        long = Staged(program, short.heads[:1], 2 * short.repeats)
        with self.exchange.counting(event):
            counts = self._passes([short, long], (2, 4) * 4)
        # The differences leave out the call's own instructions, and then the loop's.
        once, twice = (counts[:, 1::2].min(axis=1) - counts[:, ::2].min(axis=1)) / 2
        return float(twice - once) / short.repeats / program.instances


def _repeats(program: Program, instructions: int) -> int:
    return max(1, round(instructions / program.instructions))
