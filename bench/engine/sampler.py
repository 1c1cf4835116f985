"""Visits generated programs, a batch at a time, in plain workers."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from opbench.bench.engine.buffer import Call, ProgramBuffer, Staged
from opbench.bench.engine.calibration import COUNTED, Calibration
from opbench.bench.engine.counter import Event
from opbench.bench.engine.engine import Batch
from opbench.bench.engine.exchange import WORKER, Exchange, ScriptError
from opbench.bench.engine.program import FaultError, Setup, Shape
from opbench.bench.engine.rounds import Indices
from opbench.bench.engine.script import CALL_BYTES, call, calls_of, rounds
from opbench.targets import layout, registry

BODY_INSTRUCTIONS = 300
"""About how long a loop body is: its counter costs little, and it fits the µop cache."""
_SLOW_INSTRUCTIONS = 24
_SHAPING = attrgetter("instructions", "instances", "bursts", "length", "expects_round", "below")
_SHORT, _LONG = 1, 2
"""Stand for a run's passes in a script that is yet to be filled in."""


class Sampler:
    most_programs, visits, visits_each = 1024, (24, 256), 1

    def __init__(self, cpu: int, worker: str = WORKER) -> None:
        self.exchange = Exchange(cpu, worker)
        self.runner = self.exchange.runner
        self.harness = self.runner.harness
        try:
            self.calibration = Calibration(self.runner)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.exchange.close()

    def move_to(self, cpu: int) -> None:
        for runner in self.exchange.runners:
            runner.move_to(cpu)

    def use_counter(self, event: Event) -> None:
        """From now on, times are this event's counts."""
        self.exchange.count(event)
        self.calibration.scale = COUNTED

    @cached_property
    def _buffer(self) -> ProgramBuffer:
        fence = self.harness.fences[self.calibration.fence]
        return ProgramBuffer(self.exchange, b"".join(registry.host().encode(x) or b"" for x in fence))

    def stage(self, block: bytes, setup: Setup) -> Staged:
        return Staged(block, setup, *_shaped(setup, BODY_INSTRUCTIONS), setup.result)

    def shorten(self, staged: Staged) -> None:
        (staged.repeats, staged.shape), staged.epoch = _shaped(staged.setup, _SLOW_INSTRUCTIONS), -1

    def pilot(self, batch: Sequence[Staged], passes: Sequence[int]) -> Batch:
        self.exchange.begin()
        set_up, _, long = self._buffer.set_up(batch)
        return self.run(len(batch), set_up, [(long, count, 0, 0) for count in passes])

    def visit(
        self, batch: Sequence[Staged], passes: NDArray[np.int64], warming: Indices, takes: Indices
    ) -> Batch:
        own = self.exchange.begin(takes[0] % 2)
        set_up, short, long = self._buffer.set_up(batch, takes)
        few, many = passes.T
        untimed = few + warming * (np.arange(len(batch)) == np.argmax(warming > 0))
        # Short bursts hide less of a mispredicted exit than long ones, and so need more training.
        set_up += [(long, untimed, 0, 0), *[(short, np.where(few == many, few, 1), 0, 0)] * 2]
        references = self.calibration.reference_calls(own)
        script = rounds(references, call(0, _SHORT), call(0, _LONG)).removeprefix(references.clocks)
        runs = {_SHORT: (short, few, 0, 0), _LONG: (long, many, 0, 0)}
        ran = self.run(len(batch), set_up, [x if x[0] else runs[x[1]] for x in calls_of(script)])
        # The clocks that close one visit open the next, a few microseconds later. The first visit
        # borrows the second's, since one reading alone may be of cold code.
        closing = ran.ticks[:, -len(references.clocks) // CALL_BYTES :]
        return ran._replace(ticks=np.hstack((np.vstack((closing[:2][-1:], closing))[:-1], ran.ticks)))

    def run(self, entries: int, set_up: Sequence[Call], timed: Sequence[Call]) -> Batch:
        """If an entry faults, the others must come again."""
        exchange, size = self.exchange, self.harness.state_bytes
        saved = exchange.reserve(size * entries)
        saving = exchange.runner.addresses.copy, saved + size * np.arange(entries), layout.STATE_OUT, size
        calls = [*set_up, *timed, saving]
        words = [word for each in calls for word in each]
        script = exchange.blank(entries, len(calls))
        columns = script.reshape(entries, -1)
        columns[:] = [word if isinstance(word, int) else 0 for word in words]
        for at, word in enumerate(words):
            if not isinstance(word, int):
                columns[:, at] = word
        try:
            ticks = exchange.run(script).reshape(entries, -1)[:, len(set_up) : -1]
        except ScriptError as error:
            nothing = np.empty((0, len(timed)), np.int64)
            return Batch(np.arange(0), nothing, {error.call // len(calls): FaultError(str(error))})
        return Batch(np.arange(entries), ticks, {}, exchange.table(saved, entries, size))

    def count(self, block: bytes, setup: Setup, event: Event) -> float:
        """How often the event happens for an instance. The program must be known to run."""
        short = self.stage(block, setup)
        long = replace(short, repeats=(2 * short.repeats[0],) * 2)
        with self.exchange.counting(event):
            counts = self.pilot([short, long], (2, 4) * 4).ticks
        # The differences leave out the call's own instructions, and then the loop's.
        once, twice = (counts[:, 1::2].min(axis=1) - counts[:, ::2].min(axis=1)) / 2
        return float(twice - once) / short.shape.long


def _shaped(setup: Setup, body_instructions: int) -> tuple[tuple[int, int], Shape]:
    return _shape(body_instructions, *_SHAPING(setup))


@lru_cache(4096)
def _shape(
    body: int, instructions: int, each: int, bursts: tuple[int, int] | None, *rest: Any
) -> tuple[tuple[int, int], Shape]:
    loop = max(1, round(body / instructions))
    short, long = repeats = bursts or (loop, loop)
    return repeats, Shape(short * each, long * each, instructions / each, *rest)
