"""Puts a snippet in its timing loop with all that surrounds it, and has it traced or timed."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import Shape, Timing
from opbench.bench.usercode.job import Framed, Pacing, Stage, Word
from opbench.bench.usercode.sampler import Allowance, Attempt, SandboxSampler
from opbench.snippets.blocks import body
from opbench.snippets.blocks.areas import Extent
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.body import Body
from opbench.snippets.blocks.counting import Changes
from opbench.snippets.blocks.linear import Input
from opbench.snippets.blocks.seeds import THREAD_POINTER, Seeds, segment_bases
from opbench.snippets.blocks.values import Type, generated
from opbench.snippets.dataflow import Usage, usage
from opbench.snippets.sources.source import CODE_ROOM, IMAGE, Pool, Region
from opbench.targets.errors import InputError
from opbench.targets.layout import STATE_IN
from opbench.targets.registers import GENERAL, Register, units_of
from opbench.targets.target import Target
from opbench.targets.user_code import user_code
from opbench.targets.values import ZERO, Content, filled

NEAR_PAGES = 40
"""More than this may not fit the first-level TLB."""
_PLACES = 4
_MARK = bytes.fromhex("5ac396e17b2dd487")
_CHUNK_BYTES = 8 << 20
_MAPPED_A_SECOND = 50 << 20
"""The time that large memory takes to set up is not the snippet's."""

Pages = tuple[tuple[int, Content | Pool], ...]


class Setup(NamedTuple):
    """All that a snippet runs with, besides its code."""

    seeds: Seeds
    most_pages: int = NEAR_PAGES
    own_pages: int = NEAR_PAGES
    restarts: int = 1
    extents: tuple[Extent, ...] = ()
    pages: Pages = ()
    pacing: Pacing = Pacing()
    borrowed: tuple[Register, ...] = ()
    """The registers that added code uses."""


class Staging:
    """For one snippet. Its attempts share the time that it is allowed."""

    def __init__(
        self, target: Target, sampler: SandboxSampler, engine: Engine[Attempt], timeout: float
    ) -> None:
        self.target, self.harness = target, sampler.harness
        self._sampler, self._engine, self._allowance = sampler, engine, Allowance(timeout)
        self._files: dict[Extent, int] = {}

    def release(self) -> None:
        """Frees the memory of the extents."""
        while self._files:
            os.close(self._files.popitem()[1])

    def attempt(
        self, block: Block, setup: Setup, make_body: Callable[[int], Body], copies: int = 1
    ) -> Attempt:
        """`make_body` is given the body's address. A pass of the timing loop is `copies` of the snippet's."""
        seeds, annotations = setup.seeds, block.source.annotations
        used = _usage(self.target, block, setup.borrowed)
        offset = self.harness.frame(_MARK, *used).index(_MARK)
        address = annotations.address or IMAGE - CODE_ROOM
        made, fills = make_body(address + offset), seeds.memory_by_offset
        framed = self.harness.frame(made.code, *used)
        stage = Stage(
            address=address,
            places=1 if body.has_fixed_place(block) or _PLACES * len(framed) > CODE_ROOM // 2 else _PLACES,
            body_offset=offset,
            copy_bytes=made.copy_bytes,
            regions=(*annotations.regions, *map(self._region, setup.extents)),
            patches=(*seeds.patches, *block.source.patches),
            fill=seeds.memory,
            fill_by_offset={at: fills[x] for at, x in made.steps.items() if x in fills}
            if made.steps
            else fills,
            most_pages=setup.most_pages,
            restarts=setup.restarts,
            segment_calls=user_code(self.target).system.segment_calls(segment_bases(block), THREAD_POINTER),
            own_pages=setup.own_pages,
            has_stores=_has_stores(block),
            pages=setup.pages,
            pacing=setup.pacing,
        )
        # An instruction that needs a missing register is left to fault, which names it.
        features = self.harness.features
        contents = {x: content for x, content in seeds.registers.items() if block.rules.exists(x, features)}
        program = Framed(framed, self.harness.pack_state(contents), annotations.memory)
        instances = copies * setup.restarts
        return Attempt(program, stage, Shape(instances, instances, len(block.steps)), self._allowance)

    def trace(self, attempt: Attempt, counts: Sequence[int]) -> list[bytes]:
        """The registers after each of these numbers of passes. Raises TrapError."""
        return self._sampler.trace(attempt, counts)

    def time(self, attempt: Attempt) -> Timing:
        return self._engine.time(attempt)

    def number_in(self, register: Register, state: bytes) -> int:
        return int.from_bytes(self.harness.content_of(register, state), "little")

    def state_offset(self, root: str) -> int:
        return self.harness.pack_state({self.target.registers[root]: _MARK}).index(_MARK)

    def words(
        self, seeds: Seeds, numbers: Mapping[Input, int], per_start: Changes, per_pass: Changes
    ) -> tuple[Word, ...]:
        found = []
        for x in dict.fromkeys([*per_start, *per_pass]):
            value = numbers.get(x, 0)
            if isinstance(x, str):
                address = STATE_IN + self.state_offset(x)
            else:
                address = x.address.value(numbers) or 0
                # A word is eight bytes, so a shorter number takes its neighbour along.
                beside = (data for at, data in seeds.patches if x.size < 8 and at == address + x.size)
                value += int.from_bytes(next(beside, b"")[: 8 - x.size], "little") << 8 * x.size
            found.append(Word(address, value, per_start.get(x, 0), per_pass.get(x, 0)))
        return tuple(found)

    def free_registers(self, block: Block) -> list[Register]:
        """The general registers that neither the snippet nor its annotations use."""
        annotations, rules = block.source.annotations, block.rules
        named = [*annotations.registers, *filter(None, [annotations.loop_register]), rules.stack_pointer]
        used = usage(step.instruction for step in block.steps).touched_units | units_of(named)
        used |= rules.unset_units([])
        general = (x for x in self.target.registers.values() if x.file == GENERAL and x.name == x.root)
        return [x for x in general if not x.units & used]

    def _region(self, extent: Extent) -> Region:
        if extent not in self._files:
            self._files[extent] = file = os.memfd_create("data")
            with open(file, "wb", closefd=False) as stream:
                stream.writelines(_chunks(extent))
            self._allowance.seconds += extent.size / _MAPPED_A_SECOND
        return Region(extent.size, ZERO, (extent.address,), f"/proc/{os.getpid()}/fd/{self._files[extent]}")


def _chunks(extent: Extent) -> Iterable[bytes]:
    record, data = extent.record, extent.data
    if extent.nodes:
        yield generated(record, data, extent.nodes * record.size, 0, is_list=True).ljust(extent.size, b"\0")
        return
    # Only what leads to other memory is worth making anew for each chunk.
    is_varied = any(x.type in (Type.INDEX, Type.POINTER) for _, x in record.fields)
    size = len(data.content) * -(-_CHUNK_BYTES // len(data.content)) if data.content else _CHUNK_BYTES
    chunk, left = b"", extent.size
    while left:
        skipped = 0 if chunk else (extent.address - extent.origin) % record.size
        if is_varied or not chunk:
            chunk = generated(record, data, min(size, extent.size + record.size), extent.address + left)
        yield (part := chunk[skipped : skipped + left])
        left -= len(part)


def pages_of(attempt: Attempt) -> Pages:
    """Those that it has turned out to need."""
    stage = attempt.stage
    found = attempt.pages
    return (
        *stage.pages,
        *((x, stage.fill_by_offset.get(at % stage.copy_bytes, stage.fill)) for x, at in found),
    )


def values_of(seeds: Seeds, registers: Iterable[Register]) -> dict[Register, int]:
    """What each starts with, even if only its low part was given."""
    held = {x.root: filled(content, x.bits // 8) for x, content in seeds.registers.items() if not x.offset}
    return {x: int.from_bytes(held.get(x.root, ZERO), "little") for x in registers}


def _has_stores(block: Block) -> bool:
    return any(isinstance(x, str) for step in block.accesses for _, x in step.writes)


def _usage(target: Target, block: Block, borrowed: Iterable[Register]) -> Usage:
    """The loop counts in a register that is not marked as touched."""
    used = usage(step.instruction for step in block.steps)
    counter = block.source.annotations.loop_register
    if counter is None:
        return used._replace(touched_units=used.touched_units | units_of(borrowed))
    if any(counter.aliases(register) for register in block.live_out):
        raise InputError(f"the snippet writes {counter.name}, which is its LOOP-REGISTER")
    others = units_of(x for x in target.registers.values() if x.file == GENERAL and x.root != counter.root)
    return used._replace(touched_units=others)
