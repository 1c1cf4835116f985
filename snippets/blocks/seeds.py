"""Chooses what a snippet's registers and memory start with, where no annotation says."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.dependencies import Location, feeds
from opbench.snippets.sources.source import Patch, Pool
from opbench.targets.idioms import Case, Idioms
from opbench.targets.model import Form, Kind, Role
from opbench.targets.registers import GENERAL, VECTOR, Register
from opbench.targets.values import ZERO, Content, filled, floating, word

THREAD_POINTER = 0x6700_0800
REPEAT_COUNT = 128
"""For an instruction that repeats itself, where nothing says how often. A sweep times this count."""
_STACK = 0x6600_0F00
_FIRST_POINTER = 0x6800_0000
_POINTER_SPACING = 0x41_0000
LOADED_POINTER = 0x6500_0200
INDEX = 0x400
"""Keeps every alignment, and stays positive while a loop body counts it down."""


class Seeding(NamedTuple):
    """One way to guess. They are tried in turn until the snippet runs."""

    all_pointers: bool = False
    memory: Content = word(LOADED_POINTER)
    other_stack_skew: bool = False


_SEEDINGS = (
    Seeding(),
    Seeding(all_pointers=True),
    Seeding(other_stack_skew=True),
    # Neither half is zero, for 32-bit divisors and offsets.
    Seeding(memory=word(LOADED_POINTER + (0x40 << 32))),
    Seeding(all_pointers=True, memory=word(LOADED_POINTER + (0x40 << 32)), other_stack_skew=True),
    Seeding(memory=word(1)),
    Seeding(all_pointers=True, memory=ZERO),
    Seeding(all_pointers=True, memory=b"\x01"),
)
_MEMORY_TEXTS = {
    **{x.memory: "the same pointer in every 8 bytes" for x in _SEEDINGS},
    word(1): "1 in every 8 bytes",
    ZERO: "zeros",
    b"\x01": "1 in every byte",
}


@dataclass(frozen=True)
class Seeds:
    registers: Mapping[Register, Content]
    memory: Content
    """What fills a page that is mapped on demand."""
    memory_by_offset: Mapping[int, Content | Pool]
    """What fills it instead, if the step at this offset is the first to touch it."""
    given: tuple[Register, ...] = ()
    """The registers whose values are the user's."""
    patches: tuple[Patch, ...] = ()
    notes: tuple[str, ...] = ()
    held: tuple[str, ...] = ()
    """In words, what its loads get."""


def seeds_to_try(block: Block, idioms: Idioms, preset: Mapping[Register, Content]) -> Iterator[Seeds]:
    """`preset` is what the code before the loop leaves in registers. An annotation overrules it."""
    annotated, tried = block.source.annotations.registers, []
    preset = {x: content for x, content in preset.items() if not any(map(x.aliases, annotated))}
    ways: list[tuple[Mapping[Register, Content], str | None]] = [(annotated, None)]
    if preset:
        values = ", ".join(f"{x.name} = {_content_text(content)}" for x, content in preset.items())
        ways = [
            ({**preset, **annotated}, f"from the code before the loop: {values}"),
            (annotated, f"it faults with what the code before the loop sets ({values}), so has other values"),
        ]
    for given, note in ways:
        for seeding in _SEEDINGS:
            seeds = replace(_seeds(block, idioms, seeding, given), notes=(note,) if note else ())
            if seeds not in tried:
                tried.append(seeds)
                yield seeds


def segment_bases(block: Block) -> dict[str, int]:
    """Of the segments that it uses, and those that an annotation sets."""
    used = (block.rules.segment(step.code) for step in block.steps)
    return {**{x.name: THREAD_POINTER for x in used if x}, **block.source.annotations.segments}


def _content_text(content: Content) -> str:
    """A vector whose elements are alike is given by one of them."""
    size = next(
        (n for n in (4, 8) if content == filled(content[:n], len(content)) and len(content) > 8), None
    )
    number = int.from_bytes(content[:size], "little")
    return f"{number:#x}" + f" in every {size} bytes" * bool(size and number)


def address_sources(block: Block, pointers_only: bool = False) -> set[str]:
    """The roots of the registers whose first values end up in an address.

    With `pointers_only`, only a base counts, and of the terms that are added up to it, only the first.
    """
    wanted: set[str] = set()
    found: set[str] = set()
    for _ in range(2 if block.has_addresses else 0):
        for step, (reads, writes, _) in zip(reversed(block.steps), reversed(block.accesses), strict=True):
            outputs = [x.operand for x in writes if _key(x.location) in wanted]
            wanted.difference_update(_key(x.location) for x in writes)
            used = {x.operand.name for x in (*reads, *writes) if x.operand.kind is Kind.MEMORY}
            if block.rules.is_prefetch(step.instruction.form):
                used = {x.operand.parent for x in reads if x.operand.parent}
            for output in outputs:
                inputs = [x for x in reads if feeds(x.operand, output) and _is_integer(x.location)]
                inputs = [x for x in inputs if x.operand.parent not in used]
                if output.kind is Kind.MEMORY or output.reads or not inputs:
                    inputs.sort(key=lambda x: x.operand is not output)
                wanted.update(_key(x.location) for x in inputs[: 1 if pointers_only else None])
            for operand, location in reads:
                if operand.parent in used and (operand.role is Role.BASE or not pointers_only):
                    wanted.add(_key(location))
        found |= wanted
        if not any(_key(x.location) in wanted for step in block.accesses for x in step.writes):
            break
    return found


def _key(location: Location) -> str:
    return location if isinstance(location, str) else location.root


def _is_integer(location: Location) -> bool:
    return isinstance(location, str) or location.file == GENERAL


def _seeds(block: Block, idioms: Idioms, seeding: Seeding, given: Mapping[Register, Content]) -> Seeds:
    pointers, indices = address_sources(block, pointers_only=True), address_sources(block)
    demanded, widths = _demands(block, idioms)
    usual_width = next(iter(widths.values()), 0)
    live_roots = {register.root for register in block.live_in}
    registers: dict[Register, Content] = {}
    count = 0
    for step, (reads, *_) in zip(block.steps, block.accesses, strict=True):
        for operand, location in reads:
            if not isinstance(location, Register) or location.root not in live_roots:
                continue
            register, root = idioms.root(location), location.root
            if register in registers or register.units & block.unset_units:
                continue
            if register is block.rules.stack_pointer:
                skew = block.rules.entry_skew * (block.is_function != seeding.other_stack_skew)
                registers[register] = word(_STACK + skew)
            elif register in block.repeat_counts:
                registers[register] = word(REPEAT_COUNT)
            elif location.file == GENERAL and root in demanded and root not in pointers:
                registers[register] = demanded[root]
            elif location.file == GENERAL and (root in pointers or seeding.all_pointers):
                registers[register], count = word(pointer(count)), count + 1
            elif root in indices:
                registers[register] = word(INDEX) if location.file == GENERAL else ZERO
            elif location.file == VECTOR and (bits := widths.get(root, usual_width)):
                registers[register] = floating(1.0, bits)
            else:
                registers[register] = idioms.benign(step.instruction.form, operand)
    for register in given:
        # What is left of a register when a part of it is given is zero, as after a load.
        registers = {x: content for x, content in registers.items() if not x.aliases(register)}
    fills = {} if seeding.all_pointers else _floating_loads(block, usual_width)
    held = [_MEMORY_TEXTS[seeding.memory], *["1.0 where floats are read"] * bool(fills)]
    return Seeds({**registers, **given}, seeding.memory, fills, tuple(given), held=tuple(held))


def pointer(number: int) -> int:
    """Each has pages of its own, and a place in them that is far from the others', to avoid 4K aliasing."""
    spread = int(f"{number:05b}"[::-1][:5], 2)
    return _FIRST_POINTER + number % 16 * _POINTER_SPACING + (0x400 + 0x80 * spread) % 0x1000


@cache
def _usual_case(idioms: Idioms, form: Form) -> Case:
    return next(iter(idioms.special(form).cases), Case())


def _demands(block: Block, idioms: Idioms) -> tuple[dict[str, Content], dict[str, int]]:
    """By root: what a special case needs, such as a small dividend; and the size of floating numbers."""
    demanded: dict[str, Content] = {}
    widths: dict[str, int] = {}
    for step, (reads, *_) in zip(block.steps, block.accesses, strict=True):
        form = step.instruction.form
        case = _usual_case(idioms, form)
        for operand, location in reads:
            if isinstance(location, Register) and (content := case.contents.get(operand.name)):
                demanded.setdefault(location.root, content[: location.bits // 8].ljust(8, b"\0"))
            if form.element_bits in (16, 32, 64) and idioms.is_floating(form, operand):
                widths.setdefault(_key(location), form.element_bits)
    return demanded, widths


def _floating_loads(block: Block, usual_width: int) -> dict[int, Content]:
    """A pointer would be a denormal number, so what a vector is loaded from holds ones."""
    found = {}
    for step, (reads, writes, _) in zip(block.steps, block.accesses, strict=True):
        files = {x.file for _, x in (*reads, *writes) if isinstance(x, Register)}
        bits = step.instruction.form.element_bits
        if any(x.operand.kind is Kind.MEMORY for x in reads):
            if VECTOR in files and usual_width:
                found[step.offset] = floating(1.0, usual_width)
            elif bits and VECTOR not in files:
                found[step.offset] = floating(1.0, bits)
    return found
