"""Times a block unrolled: finds values with which it runs, and keeps its pointers near home."""

import signal
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from opbench.bench.engine.program import Doubt
from opbench.bench.engine.sampler import BODY_INSTRUCTIONS
from opbench.bench.usercode import faults
from opbench.bench.usercode.job import Pacing, Trap, TrapError
from opbench.bench.usercode.measurement import (
    RANDOM_PASSES,
    Measurement,
    cached_passes,
    window_passes,
)
from opbench.bench.usercode.sampler import Attempt
from opbench.bench.usercode.staging import NEAR_PAGES, Setup, Staging, values_of
from opbench.bench.usercode.trials import Trials, has_known_flow
from opbench.snippets.blocks import body
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.body import Body
from opbench.snippets.blocks.counting import Counting
from opbench.snippets.blocks.layout import Arrangement
from opbench.snippets.blocks.seeds import Seeds, address_sources
from opbench.snippets.blocks.steps import Course
from opbench.snippets.blocks.straighten import follow_branches, with_reloads
from opbench.snippets.blocks.typed_seeds import Typed
from opbench.snippets.blocks.uses import Uses
from opbench.snippets.sources.source import MAX_CODE_BYTES, size_text
from opbench.targets.errors import InputError
from opbench.targets.registers import GENERAL, Register

_NEAR_BYTES = 0x5000
"""How far the pointers may walk in all, within one loop body."""
_LEAST_COPIES = 25
_UNREPEATED_PASSES = 1 << 21


class Reach(NamedTuple):
    """How far a run goes before it starts again from the starting values."""

    restarts: int
    most_copies: int
    most_pages: int
    doubt: Doubt | None = None


_REACHES = (
    Reach(1, BODY_INSTRUCTIONS, NEAR_PAGES),
    Reach(12, 24, NEAR_PAGES),
    Reach(12, 24, faults.MOST_PAGES, Doubt.MANY_PAGES),
    Reach(256, 2, faults.MOST_PAGES, Doubt.FEW_PASSES),
)


class Start(NamedTuple):
    """One guess at the values."""

    seeds: Seeds
    typed: Typed | None = None


class FailedError(Exception):
    """It would not run."""

    def __init__(self, trap: Trap, block: Block) -> None:
        self.trap, self.block = trap, block


class BlockMeter:
    def __init__(
        self, staging: Staging, block: Block, uses: Uses | None, most_copies: int, copies: int | None
    ) -> None:
        """`copies` is the user's choice."""
        self._staging, self._target, self._block, self._uses = staging, staging.target, block, uses
        self._most_copies, self._copies = most_copies, copies
        if copies and copies * len(block.code) > MAX_CODE_BYTES:
            raise InputError(f"{copies:,} copies are past the limit of {size_text(MAX_CODE_BYTES)} of code")

    def measure(self, starts: Iterator[Start]) -> Measurement:
        """Raises FailedError."""
        first: Trap | None = None
        spreading: list[Start] = []
        for tried, start, reaches in self._ways(starts, spreading):
            for reach in reaches:
                try:
                    return self._attempt(tried, start, reach)
                except TrapError as error:
                    trap = error.trap
                if not faults.depends_on_values(trap):
                    if first and trap.signal != signal.SIGALRM:
                        raise FailedError(first, self._block)
                    raise FailedError(trap, tried)
                first = trap if not first or (first.out_of_pages and tried is self._block) else first
                if trap.out_of_pages and start not in spreading:
                    spreading.append(start)
                if 0 <= trap.offset < 2 * len(self._block.code) and not trap.out_of_pages:
                    break  # Its first passes would fail however short the run.
        assert first
        raise FailedError(first, self._block)

    def _ways(
        self, starts: Iterator[Start], spreading: list[Start]
    ) -> Iterator[tuple[Block, Start, Sequence[Reach]]]:
        """Every guess at the values comes before a change to the code. Short runs are the last resort.

        Meanwhile, the caller puts the guesses that ran out of pages in `spreading`.
        """
        tried = []
        for start in starts:
            tried.append(start)
            yield self._with_counts(start.seeds), start, _REACHES[:2]
        yield from [(self._with_counts(x.seeds), x, _REACHES[2:3]) for x in spreading]
        for start in tried:
            values = values_of(start.seeds, self._moving_addresses)
            if reloading := with_reloads(self._target, self._with_counts(start.seeds), values):
                yield reloading, start, _REACHES[:2]
        yield from ((self._with_counts(x.seeds), x, _REACHES[3:]) for x in tried)

    def _with_counts(self, seeds: Seeds) -> Block:
        """An instruction that repeats itself leaves its count at zero, and its pointers further on."""
        block = self._block
        if not block.repeat_counts or block.source.annotations.instances is not None:
            return block
        repeating = (x.instruction for x in block.steps if block.rules.repeat_count(x.instruction))
        moved = {x.root for instruction in repeating for x in instruction.writes()}
        pointers = [x for x in self._moving_addresses if x.root in moved]
        values = values_of(seeds, [*block.repeat_counts, *pointers])
        cause = f"it counts {values[block.repeat_counts[0]]:,} repeats down"
        return with_reloads(self._target, block, values, cause) or block

    @cached_property
    def _moving_addresses(self) -> list[Register]:
        """The registers behind an address that the block changes. A generated snippet sees to its own."""
        block = self._block
        if block.source.annotations.instances is not None:
            return []
        roots = {x.root for x in block.live_in if x.file == GENERAL} & {x.root for x in block.live_out}
        return [self._target.registers[root] for root in sorted(roots and roots & address_sources(block))]

    def _attempt(self, block: Block, start: Start, reach: Reach) -> Measurement:
        most = min(round(BODY_INSTRUCTIONS / len(block.steps)), reach.most_copies, self._most_copies)
        copies, typed = self._copies or max(1, most), start.typed
        setup = Setup(start.seeds, reach.most_pages, extents=typed.extents if typed else ())
        strides = self._strides(block, setup)
        if (walk := sum(map(abs, strides.values()))) and not self._copies:
            copies = min(copies, max(_NEAR_BYTES // walk, _LEAST_COPIES))
        notes, is_random, walks_on = list[str](), False, False
        if self._uses and block is self._block and has_known_flow(self._uses):
            if reach is _REACHES[0]:
                setup, notes, is_random, walks_on = self._moving_on(setup, typed, copies)
            if self._uses.quiet_accesses and not (typed and typed.span):
                passes = copies * (setup.pacing.most if walks_on else 1) + 1
                setup = setup._replace(
                    pages=Trials(
                        self._staging, self._uses, setup._replace(pacing=Pacing()), Arrangement(), passes
                    ).pages()
                )
        if is_random:
            ran = replace(block, is_followed=False)
        else:
            ran = follow_branches(self._target, block, partial(self._is_taken, setup, copies))
        rewind = b"" if walks_on else body.rewinding(block, strides, copies)
        attempt = self._unrolled(ran, setup._replace(restarts=reach.restarts), copies, rewind)
        if not (rewind or self._copies or reach.restarts > 1) and setup.pacing == Pacing():
            attempt.with_copies = partial(self._unrolled, ran, setup)
        timing = self._staging.time(attempt)
        notes = [*ran.notes, *start.seeds.notes, *notes]
        if rewind:
            names = ", ".join(register.name for register in strides)
            notes.append(f"{names} went back to the start every {copies} passes, to stay in the cache")
        timing = replace(timing, doubt=reach.doubt or timing.doubt)
        return Measurement(ran, timing, tuple(notes), start.seeds, typed)

    def _moving_on(
        self, setup: Setup, typed: Typed | None, copies: int
    ) -> tuple[Setup, list[str], bool, bool]:
        """With runs that do not repeat each other, where that would teach a predictor or a cache.

        Also notes, whether its branches go both ways, and whether its pointers go on without a rewind.
        """
        uses, staging = self._uses, self._staging
        assert uses
        # Within the first-level cache, only a branch has anything to learn.
        if not typed or not (uses.branches or self._is_large(typed)):
            return setup, [], False, False
        cached = typed.span or cached_passes(typed.strides) or 0
        trials = Trials(staging, uses, setup, Arrangement(), min(cached or RANDOM_PASSES, RANDOM_PASSES))
        is_varied = uses.of_branches.loads & uses.data or uses.of_branches.roots & uses.streams.changed
        turns = (trials.turns() if is_varied else []) or []
        mixed = [
            x
            for x in turns
            if x.surprises > 1 or (x.step.course is Course.AS_WRITTEN and "branch" in uses.dependence)
        ]
        is_random = any(x.surprises > 1 for x in turns)
        carried = tuple(staging.state_offset(x.root) for x, goes_on in trials.wandering() if goes_on)
        walks_on = bool(typed.span or (is_random and cached))
        least = (
            RANDOM_PASSES
            if is_random or (carried and typed.extents)
            else window_passes(typed)
            if typed.span
            else 0
        )
        moving = (
            Counting(uses, typed).onward(None) if typed.span or is_random or self._is_large(typed) else {}
        )
        words = staging.words(
            typed.seeds, typed.numbers, {x: copies * step for x, step in moving.items()}, {}
        )
        most = max(cached // copies, 3) * walks_on
        pacing = Pacing(least // copies, most, words, (typed.span or _UNREPEATED_PASSES) // copies, carried)
        return setup._replace(pacing=pacing), list(map(str, mixed)), is_random, walks_on

    def _is_large(self, typed: Typed) -> bool:
        return bool(typed.extents or self._block.source.annotations.regions)

    def _unrolled(
        self, block: Block, setup: Setup, copies: int, tail: bytes = b"", watched: int | None = None
    ) -> Attempt:
        def make_body(address: int) -> Body:
            code = body.repeated(block, copies, address)
            return Body(
                (code if watched is None else body.watching(block, watched, code)) + tail, len(block.code)
            )

        return self._staging.attempt(block, setup, make_body, copies)

    def _strides(self, block: Block, setup: Setup) -> dict[Register, int]:
        """The registers behind an address that move by the same distance in every pass."""
        moving = [x for x in self._moving_addresses if x.root in block.chained_roots]
        evident = {register: body.evident_stride(block, register) for register in moving}
        if None not in evident.values():  # Saves starting a sandbox.
            return {register: stride for register, stride in evident.items() if stride}
        states = self._staging.trace(self._unrolled(block, setup, 1), (2, 3, 4))
        found = {}
        for register in moving:
            a, b, c = (self._staging.number_in(register, state) for state in states)
            if b - a == c - b != 0:
                found[register] = b - a
        return found

    def _is_taken(self, setup: Setup, copies: int, block: Block, index: int) -> bool:
        """Watches a late pass, since the first may be unlike the rest."""
        try:
            self._staging.trace(self._unrolled(block, setup, copies + 1, watched=index), (1,))
        except TrapError as error:
            if error.trap.offset != copies * len(block.code) + block.steps[index].end:
                raise
            return False
        return True
