"""Times a loop as a loop: one copy, where it lay within a cache line, with its own branches."""

import signal
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from msgspec import structs

from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.usercode import faults
from opbench.bench.usercode.job import Pacing, Trap, TrapError
from opbench.bench.usercode.measurement import (
    RANDOM_PASSES,
    Measurement,
    cached_passes,
    window_passes,
)
from opbench.bench.usercode.staging import Pages, Setup, Staging, pages_of, values_of
from opbench.bench.usercode.trials import Trials, Turns
from opbench.snippets.blocks.areas import Guess, area_of
from opbench.snippets.blocks.body import Body
from opbench.snippets.blocks.counting import Changes, Count, Counting
from opbench.snippets.blocks.layout import Arrangement, Exit, laid_out
from opbench.snippets.blocks.linear import Input, Linear, Slot
from opbench.snippets.blocks.seeds import Seeds
from opbench.snippets.blocks.steps import Course
from opbench.snippets.blocks.streams import Motion
from opbench.snippets.blocks.typed_seeds import typed
from opbench.snippets.blocks.uses import Uses
from opbench.snippets.blocks.ways import onward
from opbench.targets.registers import FLAGS, GENERAL, Register
from opbench.targets.values import word

_LEAST_PASSES = 16
_USUAL_PASSES = 256
"""At least. A loop may make one more or fewer than it is told to."""
_LONG_LAP = 3000
"""Passes. A loop that cannot make so many within the cache is too short to time without going round again."""
_FEW_SURPRISES = 3
"""In a lap. Were they all learnt, that would change its time no more than its own exit does."""
_LEAST_RANDOM_PASSES = 1024
_LARGEST_TABLE = 256 << 20
_UNREPEATED_PASSES = 1 << 21


class UnfitError(Exception):
    """It does not run as a loop on these values. `guess` is one that may do better."""

    def __init__(self, guess: Guess | None = None) -> None:
        self.guess = guess


class _LeftError(Exception):
    def __init__(self, offset: int | None) -> None:
        self.offset = offset
        """Of the exit that was taken too soon. None for those that count."""


class LoopMeter:
    """On one guess at the values."""

    def __init__(
        self, staging: Staging, uses: Uses, base: Seeds, guess: Guess, may_count: bool = True
    ) -> None:
        self._staging, self._uses, self._block, self._guess, self._base = (
            staging,
            uses,
            uses.block,
            guess,
            base,
        )
        counting = Counting(uses, first := typed(uses, base, guess))
        self._count: Count | None = counting.count() if may_count else None
        far = counting.far_bounds(self._count)
        self._typed = typed(uses, base, guess, far) if far else first
        self._onward = counting.onward(self._count)
        counted = self._count.exits if self._count else ()
        self._exits = {x.offset: Exit.ENDS if x.offset in counted else Exit.TRAPS for x in uses.exits}
        self._counter: Register | None = None
        keeps_flags = any(x.file == FLAGS for x in uses.block.live_in)
        self._spare = None if keeps_flags else next(iter(staging.free_registers(uses.block)), None)
        """A register in which a count could be added."""
        self._body: Body | None = None

    def measure(self) -> Measurement:
        """Raises UnfitError, or TrapError where no other values would help."""
        if not self._count:
            if not self._spare:
                raise UnfitError
            self._counter = self._spare
        while True:
            try:
                return self._measured()
            except _LeftError as left:
                if left.offset is None:
                    return LoopMeter(self._staging, self._uses, self._base, self._guess, False).measure()
                if (
                    self._typed.has_limits
                    and not self._guess.is_low
                    and Exit.REMOVED not in self._exits.values()
                ):
                    try:
                        return self._with_low_limits()
                    except (_LeftError, UnfitError):
                        pass
                self._exits[left.offset] = Exit.REMOVED

    def _with_low_limits(self) -> Measurement:
        other = LoopMeter(
            self._staging, self._uses, self._base, self._guess._replace(is_low=True), bool(self._count)
        )
        other._counter = self._counter
        return other._measured()

    def _measured(self) -> Measurement:
        try:
            return self._tried_and_timed()
        except TrapError as error:
            trap, body = error.trap, self._body
            if body and trap.signal == signal.SIGILL and trap.offset in body.traps:
                raise _LeftError(body.traps[trap.offset]) from None
            if trap.signal == signal.SIGALRM:
                raise
            raise UnfitError(self._with_larger_table(trap)) from None

    def _with_larger_table(self, trap: Trap) -> Guess | None:
        """A table's size shows only in the addresses that the loop makes."""
        step = self._body and self._body.steps and self._body.steps.get(trap.offset)
        places = (x for x in self._uses.streams.places if x.offset == step and x.motion is Motion.SCATTERED)
        for area in (area_of(self._uses, x) for x in places if trap.out_of_pages):
            if area in self._typed.free and isinstance(area, str | Slot):
                size, tables = trap.address - self._typed.numbers[area], dict(self._guess.tables)
                if tables.get(area, 0) < size < _LARGEST_TABLE:
                    return self._guess._replace(
                        tables=tuple((tables | {area: 1 << size.bit_length()}).items())
                    )
        return None

    def _laid_out(self, arrangement: Arrangement, address: int) -> Body:
        self._body = laid_out(self._block, arrangement, address)
        return self._body

    def _tried_and_timed(self) -> Measurement:
        uses, staging, block, span = self._uses, self._staging, self._block, self._typed.span
        is_scattered = any(x.motion is Motion.SCATTERED for x in uses.streams.places)
        most = span or cached_passes(self._typed.strides) or 0
        if is_scattered and not span:
            most = min(most or RANDOM_PASSES, RANDOM_PASSES)
        is_held = self._count and self._count.most
        most = most and max(most, 2 if span else _LEAST_PASSES)
        most = min(most or is_held, is_held) if is_held else most
        passes = min(most or RANDOM_PASSES, RANDOM_PASSES)
        arrangement = Arrangement(self._exits, self._counter)
        setup = self._setup(self._pacing(0, most, {}))
        setup = setup._replace(pages=self._checked(setup, arrangement, passes))
        trials = Trials(staging, uses, setup, arrangement, passes, self._laid_out)
        turns, wandering = trials.turns(), dict(trials.wandering())
        is_random = turns is None or sum(x.surprises for x in turns) > _FEW_SURPRISES
        carried = tuple(staging.state_offset(x.root) for x, goes_on in wandering.items() if goes_on)
        is_rewindable = not any(
            isinstance(x, Slot) and x in uses.streams.changed for x in uses.streams.factors
        )
        notes, laps = list(self._notes(turns)), 0 < most < _LONG_LAP and is_rewindable and not is_random
        if laps:
            setup, arrangement = self._lapping(setup, arrangement, most, wandering)
            setup = setup._replace(pacing=setup.pacing._replace(carried=carried))
            if self._typed.strides:
                notes.append(f"its pointers went back to the start every {most:,} passes")
        else:
            if is_random and most and not span and not is_held:
                most = max(most, min(_LEAST_RANDOM_PASSES, 8 * most))
            least = (
                RANDOM_PASSES
                if is_random or carried
                else window_passes(self._typed)
                if span
                else _USUAL_PASSES
            )
            setup = setup._replace(pacing=self._pacing(least, most, self._onward)._replace(carried=carried))
        if not span:
            trials = Trials(staging, uses, setup, arrangement, 2 if laps else most or passes, self._laid_out)
            setup = setup._replace(pages=trials.pages())
        attempt = staging.attempt(block, setup, partial(self._laid_out, arrangement), most if laps else 1)
        found = self._measurement(staging.time(attempt), turns, notes)
        return found._replace(surprises=sum(x.surprises for x in turns or ()) / passes)

    def _setup(self, pacing: Pacing) -> Setup:
        pages, borrowed = faults.MOST_PAGES, (self._counter,) if self._counter else ()
        seeds = self._typed.seeds
        # A bound in memory is written before the loop has asked for its page.
        slots = [x for x in self._changes()[1] if isinstance(x, Slot)]
        places = (x for x in self._uses.loads.values() if Slot(x.address, x.size) in slots)
        first = tuple(
            (
                (x.address.value(self._typed.numbers) or 0) + end,
                seeds.memory_by_offset.get(x.offset, seeds.memory),
            )
            for x in places
            for end in (0, 7)
        )
        return Setup(seeds, pages, pages, 1, self._typed.extents, first, pacing, borrowed)

    def _changes(self) -> tuple[Changes, Changes]:
        """What to add to the starting values, once and for each pass."""
        if self._count:
            return self._count.base, self._count.each
        assert self._counter
        return {self._counter.root: 1}, {self._counter.root: 1}

    def _numbers(self, passes: int) -> dict[Input, int]:
        base, each = self._changes()
        numbers = dict(self._typed.numbers)
        return numbers | {x: numbers.get(x, 0) + base.get(x, 0) + passes * each[x] for x in each}

    def _pacing(self, least: int, most: int, moving: Changes) -> Pacing:
        words = self._staging.words(self._typed.seeds, self._numbers(0), moving, self._changes()[1])
        return Pacing(least, most, words, self._typed.span or _UNREPEATED_PASSES, counts_itself=True)

    def _checked(self, setup: Setup, arrangement: Arrangement, passes: int) -> Pages:
        """Runs it, and gives its pages. Raises _LeftError unless it makes as many passes as it is told to."""
        if self._count and (spare := self._spare):  # In case its own count never ends it.
            seeds = replace(setup.seeds, registers={**setup.seeds.registers, spare: word(2 * passes + 8)})
            setup, arrangement = (
                setup._replace(seeds=seeds, borrowed=(spare,)),
                arrangement._replace(counter=spare),
            )
        attempt = self._staging.attempt(self._block, setup, partial(self._laid_out, arrangement))
        (state,) = self._staging.trace(attempt, [passes])
        if self._count and not self._has_made(passes, state):
            raise _LeftError(None)
        return pages_of(attempt)

    def _has_made(self, passes: int, state: bytes) -> bool:
        assert self._count
        counting, numbers = Counting(self._uses, self._typed), self._numbers(passes)
        for term, _ in sorted(self._count.test.terms, key=repr):
            if isinstance(term, str) and (stride := counting.stride(Linear.of(term))):
                moved = self._staging.number_in(self._staging.target.registers[term], state) - numbers[term]
                return any((moved - stride * (passes + more)) % 2**32 == 0 for more in range(-2, 3))
        return False

    def _lapping(
        self, setup: Setup, arrangement: Arrangement, passes: int, wandering: Mapping[Register, bool]
    ) -> tuple[Setup, Arrangement]:
        """The timing loop goes round the whole loop, and takes its pointers back each time."""
        streams, registers = self._uses.streams, self._staging.target.registers
        numbers = self._numbers(passes)
        changed = {registers[x]: word(numbers[x]) for x in self._changes()[1] if isinstance(x, str)}
        seeds = replace(setup.seeds, registers={**setup.seeds.registers, **changed})
        words = self._staging.words(
            seeds, numbers, {}, {x: 0 for x in self._changes()[1] if isinstance(x, Slot)}
        )
        moving = [
            x
            for x in numbers
            if isinstance(x, str) and x in streams.changed and streams.advance(x) is not None
        ]
        moving += (x for x in self._uses.cursors if isinstance(x, str))
        rewound = [
            *map(registers.__getitem__, moving),
            *(x for x, goes_on in wandering.items() if not goes_on),
        ]
        wanted = {
            *streams.factors,
            *self._uses.of_addresses.roots,
            *dict(self._count.test.terms if self._count else ()),
        }
        rewound = [x for x in dict.fromkeys(rewound) if x.file == GENERAL and x.root in wanted]
        values = values_of(seeds, [*rewound, *setup.borrowed])
        tail = b"".join(self._block.rules.constant(x, value) for x, value in values.items())
        return setup._replace(seeds=seeds, pacing=Pacing(words=words)), arrangement._replace(tail=tail)

    def _notes(self, turns: list[Turns] | None) -> Iterator[str]:
        yield from (*self._block.notes, *self._typed.seeds.notes, *map(str, turns or ()))
        for offset in (x for x, fate in self._exits.items() if fate is Exit.REMOVED):
            name = self._uses.steps[offset].text.split()[0]
            yield f"`{name}` at offset {offset:#x} would end the loop too soon, so it was left out"
        if self._counter:
            yield "its own count could not be set, so a count and a branch were added at its top"

    def _measurement(self, timing: Timing, turns: list[Turns] | None, notes: list[str]) -> Measurement:
        block = self._block
        if turns is None or any(x.surprises for x in turns):
            block = replace(block, is_followed=False)
        elif turns:
            taken = {x.step.offset for x in turns if x.taken}
            run = {block.steps[0].offset}
            for step in (x for x in block.steps if x.offset in run):
                ways = [x for x in onward(step) if x in self._uses.steps]
                run.add(ways[-1] if step.offset in taken else ways[0])
            steps = (x if x.offset in run else structs.replace(x, course=Course.SKIPPED) for x in block.steps)
            block = replace(block, steps=tuple(steps))
        if self._outlives_its_values():
            timing = replace(timing, doubt=Doubt.FEW_PASSES)
        return Measurement(block, timing, tuple(notes), self._typed.seeds, self._typed)

    def _outlives_its_values(self) -> bool:
        """As a binary search does, if it is kept from ending: its branches and addresses then stand still."""
        uses, streams = self._uses, self._uses.streams
        removed = (uses.steps[x] for x, fate in self._exits.items() if fate is Exit.REMOVED)
        deciding = uses.tracer.origins(uses.inputs_of(removed)).roots & streams.changed
        steering = deciding & (uses.of_branches.roots | uses.of_scattered.roots)
        return any(streams.advance(x) is None and not streams.is_cursor(x) for x in steering)
