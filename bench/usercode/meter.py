"""Finds starting values with which a block runs, keeps its pointers near home, and times it."""

import signal
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import Doubt, FaultError, OutOfTimeError, Shape, Timing
from opbench.bench.engine.sampler import BODY_INSTRUCTIONS
from opbench.bench.usercode import faults
from opbench.bench.usercode.job import Framed, Stage, Trap, TrapError
from opbench.bench.usercode.sampler import Allowance, Attempt, SandboxSampler
from opbench.snippets.blocks import body
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.seeds import THREAD_POINTER, Seeds, address_sources, seeds_to_try, segment_bases
from opbench.snippets.blocks.straighten import follow_branches, with_reloads
from opbench.snippets.dataflow import Usage, usage
from opbench.snippets.sources.source import CODE_ROOM, IMAGE
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.registers import GENERAL, Register, units_of
from opbench.targets.target import Target
from opbench.targets.user_code import user_code
from opbench.targets.values import ZERO, Content, filled

_PLACES = 4
_MARK = bytes.fromhex("5ac396e17b2dd487")
_NEAR_PAGES = 40
"""More than this may not fit the first-level TLB."""
_NEAR_BYTES = 0x5000
"""How far the pointers may walk in all, within one loop body."""
_LEAST_COPIES = 25


class Reach(NamedTuple):
    """How far a run goes before it starts again from the starting values."""

    restarts: int
    most_copies: int
    most_pages: int
    doubt: Doubt | None = None


_REACHES = (
    Reach(1, BODY_INSTRUCTIONS, _NEAR_PAGES),
    Reach(12, 24, _NEAR_PAGES),
    Reach(12, 24, faults.MOST_PAGES, Doubt.MANY_PAGES),
    Reach(256, 2, faults.MOST_PAGES, Doubt.FEW_PASSES),
)


@dataclass(frozen=True)
class Measurement:
    block: Block
    """As it ran, with its `steps`, `dependencies` and `chains`."""
    timing: Timing
    """For one pass."""
    notes: tuple[str, ...]


class BlockMeter:
    """Measures one block."""

    def __init__(
        self, target: Target, sampler: SandboxSampler, engine: Engine[Attempt], timeout: float
    ) -> None:
        assert target.idioms
        self._target, self._idioms = target, target.idioms
        self._sampler, self._engine, self._harness = sampler, engine, sampler.harness
        self._timeout, self._allowance = timeout, Allowance(timeout)

    def measure(self, block: Block) -> Measurement:
        """Raises OpbenchError, with the reason, if it will not run."""
        first: Trap | None = None
        spreading: list[Seeds] = []
        try:
            for tried, seeds, reaches in self._ways(block, spreading):
                for reach in reaches:
                    try:
                        return self._attempt(tried, seeds, reach)
                    except TrapError as error:
                        trap = error.trap
                    if not faults.depends_on_values(trap):
                        if first and trap.signal != signal.SIGALRM:
                            raise self._failure(first, block)
                        raise self._failure(trap, tried)
                    first = trap if not first or (first.out_of_pages and tried is block) else first
                    if trap.out_of_pages and seeds not in spreading:
                        spreading.append(seeds)
                    if 0 <= trap.offset < 2 * len(block.code) and not trap.out_of_pages:
                        break  # Its first passes would fail however short the run.
        except OutOfTimeError:
            raise OpbenchError(faults.out_of_time(self._timeout)) from None
        except FaultError as error:
            raise OpbenchError(str(error)) from None
        assert first
        raise self._failure(first, block)

    def _ways(self, block: Block, spreading: list[Seeds]) -> Iterator[tuple[Block, Seeds, Sequence[Reach]]]:
        """Every guess at the values comes before a change to the code. Short runs are the last resort.

        Meanwhile, the caller puts the guesses that ran out of pages in `spreading`.
        """
        guesses = partial(seeds_to_try, block, self._idioms, self._preset(block))
        counted = partial(self._with_counts, block)
        yield from ((counted(seeds), seeds, _REACHES[:2]) for seeds in guesses())
        yield from [(counted(seeds), seeds, _REACHES[2:3]) for seeds in spreading]
        moving = self._moving_addresses(block)
        for seeds in guesses():
            if reloading := with_reloads(self._target, counted(seeds), _values(seeds, moving)):
                yield reloading, seeds, _REACHES[:2]
        yield from ((counted(seeds), seeds, _REACHES[3:]) for seeds in guesses())

    def _preset(self, block: Block) -> dict[Register, Content]:
        """Runs the code from before the loop. If that faults, the loop gets the usual guesses."""
        if not block.preset:
            return {}
        setup = Block(block.source, block.rules, block.setup)
        try:
            (state,) = self._sampler.trace(self._stage(setup, Seeds({}, ZERO, {}), _REACHES[0], 1), (1,))
        except (TrapError, InputError):
            return {}
        return {register: self._harness.content_of(register, state) for register in block.preset}

    def _with_counts(self, block: Block, seeds: Seeds) -> Block:
        """An instruction that repeats itself leaves its count at zero, and its pointers further on."""
        if not block.repeat_counts or block.source.annotations.instances is not None:
            return block
        repeating = (x.instruction for x in block.steps if block.rules.repeat_count(x.instruction))
        moved = {x.root for instruction in repeating for x in instruction.writes()}
        pointers = [x for x in self._moving_addresses(block) if x.root in moved]
        values = _values(seeds, [*block.repeat_counts, *pointers])
        cause = f"it counts {values[block.repeat_counts[0]]:,} repeats down"
        return with_reloads(self._target, block, values, cause) or block

    def _moving_addresses(self, block: Block) -> list[Register]:
        """The registers behind an address that the block changes. A generated snippet sees to its own."""
        if block.source.annotations.instances is not None:
            return []
        roots = {x.root for x in block.live_in if x.file == GENERAL} & {x.root for x in block.live_out}
        return [self._target.registers[root] for root in sorted(roots and roots & address_sources(block))]

    def _failure(self, trap: Trap, block: Block) -> OpbenchError:
        return OpbenchError(faults.describe(trap, block, self._harness.features, self._timeout))

    def _attempt(self, block: Block, seeds: Seeds, reach: Reach) -> Measurement:
        copies = max(1, min(round(BODY_INSTRUCTIONS / len(block.steps)), reach.most_copies))
        strides = self._strides(block, seeds, reach)
        walk = sum(map(abs, strides.values()))
        if walk:
            copies = min(copies, max(_NEAR_BYTES // walk, _LEAST_COPIES))
        ran = follow_branches(self._target, block, partial(self._is_taken, seeds, reach, copies))
        rewind = body.rewinding(block, strides, copies)
        timing = self._engine.time(self._stage(ran, seeds, reach, copies, rewind))
        notes = [*ran.notes, *filter(None, [seeds.note])]
        if rewind:
            names = ", ".join(register.name for register in strides)
            notes.append(f"{names} went back to the start every {copies} passes, to stay in the cache")
        return Measurement(ran, replace(timing, doubt=reach.doubt or timing.doubt), tuple(notes))

    def _stage(
        self,
        block: Block,
        seeds: Seeds,
        reach: Reach,
        copies: int,
        tail: bytes = b"",
        watched: int | None = None,
    ) -> Attempt:
        """The block in its timing loop, with all that surrounds it."""
        annotations, used = block.source.annotations, _usage(self._target, block)
        offset = self._harness.frame(_MARK, *used).index(_MARK)
        address = annotations.address or IMAGE - CODE_ROOM
        code = body.repeated(block, copies, address + offset)
        if watched is not None:
            code = body.watching(block, watched, code)
        system = user_code(self._target).system
        stage = Stage(
            address=address,
            places=1 if body.has_fixed_place(block) else _PLACES,
            body_offset=offset,
            copy_bytes=len(block.code),
            regions=annotations.regions,
            patches=block.source.patches,
            fill=seeds.memory,
            fill_by_offset=seeds.memory_by_offset,
            most_pages=reach.most_pages,
            restarts=reach.restarts,
            segment_calls=system.segment_calls(segment_bases(block), THREAD_POINTER),
        )
        # An instruction that needs a missing register is left to fault, which names it.
        features = self._harness.features
        contents = {x: content for x, content in seeds.registers.items() if block.rules.exists(x, features)}
        framed = self._harness.frame(code + tail, *used)
        program = Framed(framed, self._harness.pack_state(contents), annotations.memory)
        instances = copies * reach.restarts
        return Attempt(program, stage, Shape(instances, instances, len(block.steps)), self._allowance)

    def _strides(self, block: Block, seeds: Seeds, reach: Reach) -> dict[Register, int]:
        """The registers behind an address that move by the same distance in every pass."""
        moving = [x for x in self._moving_addresses(block) if x.root in block.chained_roots]
        evident = {register: body.evident_stride(block, register) for register in moving}
        if None not in evident.values():  # Saves starting a sandbox.
            return {register: stride for register, stride in evident.items() if stride}
        states = self._sampler.trace(self._stage(block, seeds, reach._replace(restarts=1), 1), (2, 3, 4))
        found = {}
        for register in moving:
            a, b, c = (int.from_bytes(self._harness.content_of(register, x), "little") for x in states)
            if b - a == c - b != 0:
                found[register] = b - a
        return found

    def _is_taken(self, seeds: Seeds, reach: Reach, copies: int, block: Block, index: int) -> bool:
        """Watches a late pass, since the first may be unlike the rest."""
        try:
            self._sampler.trace(
                self._stage(block, seeds, reach._replace(restarts=1), copies + 1, watched=index), (1,)
            )
        except TrapError as error:
            if error.trap.offset != copies * len(block.code) + block.steps[index].end:
                raise
            return False
        return True


def _values(seeds: Seeds, registers: Iterable[Register]) -> dict[Register, int]:
    """What each starts with, even if only its low part was given."""
    held = {x.root: filled(content, x.bits // 8) for x, content in seeds.registers.items() if not x.offset}
    return {x: int.from_bytes(held.get(x.root, ZERO), "little") for x in registers}


def _usage(target: Target, block: Block) -> Usage:
    """The loop counts in a register that is not marked as touched."""
    used = usage(step.instruction for step in block.steps)
    counter = block.source.annotations.loop_register
    if counter is None:
        return used
    if any(counter.aliases(register) for register in block.live_out):
        raise InputError(f"the snippet writes {counter.name}, which is its LOOP-REGISTER")
    others = units_of(x for x in target.registers.values() if x.file == GENERAL and x.root != counter.root)
    return used._replace(touched_units=others)
