"""Where each operand of some code lies, and which registers are live around that code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opbench.snippets.blocks.block import widest
from opbench.snippets.blocks.control_flow import ControlFlow
from opbench.snippets.blocks.dependencies import accesses_of
from opbench.snippets.blocks.steps import Step
from opbench.targets.model import Kind, Operand
from opbench.targets.registers import Register, units_of
from opbench.targets.user_code import CodeRules, address_parts


@dataclass(frozen=True, kw_only=True)
class Location:
    """Field names are the JSON's keys."""

    name: str
    """The operand's, as `describe` has it."""
    kind: str
    explicit: bool
    reads: bool
    writes: bool


@dataclass(frozen=True, kw_only=True)
class RegisterLocation(Location):
    register: str
    dwarf: int | None
    size: int
    offset: int
    """Both in bits. The offset is from the low end of the widest register that it is part of."""


@dataclass(frozen=True, kw_only=True)
class MemoryLocation(Location):
    base: str | None
    dwarf: int | None
    """The base's."""
    offset: int | None
    """In bytes from the base. None if it depends on the length of vectors."""
    size: int | None
    """In bits. None if nothing is accessed, or if the size is not fixed."""
    index: str | None
    index_dwarf: int | None
    scale: int | None
    segment: str | None


@dataclass(frozen=True, kw_only=True)
class ConstantLocation(Location):
    value: int


def locations(rules: CodeRules, step: Step) -> Iterator[Location]:
    """The parts of an address are within its location, unless one is also written."""
    for operand, value in zip(step.instruction.form.operands, step.instruction.values, strict=True):
        name, explicit, reads, writes = operand.name, operand.explicit, operand.reads, operand.writes
        if operand.parent and not writes:
            continue
        if operand.kind is Kind.MEMORY:
            yield _memory(rules, step, operand)
        elif isinstance(value, Register):
            yield RegisterLocation(
                name=name, kind="register", explicit=explicit, reads=reads, writes=writes,
                register=value.name, dwarf=value.dwarf, size=value.bits, offset=value.offset,
            )  # fmt: skip
        elif value is not None:
            yield ConstantLocation(
                name=name, kind="constant", explicit=explicit, reads=True, writes=False, value=value
            )


def _memory(rules: CodeRules, step: Step, operand: Operand) -> MemoryLocation:
    base, index, scale, _ = address_parts(step.instruction, operand)
    total, segment = rules.address(step.instruction, operand), rules.segment(step.code)
    if total and index:
        # An index that is added only afterwards is no part of the address.
        scale = sum(count for term, count in total.terms if term is index) - (index is base)
        index = index if scale else None
    return MemoryLocation(
        name=operand.name,
        kind="memory",
        explicit=operand.explicit,
        reads=operand.reads,
        writes=operand.writes,
        base=base.name if base else None,
        dwarf=base.dwarf if base else None,
        offset=total.constant if total else None,
        size=operand.bits or None,
        index=index.name if index else None,
        index_dwarf=index.dwarf if index else None,
        scale=scale if index else None,
        segment=segment.name if segment and operand.explicit else None,
    )


class Liveness(NamedTuple):
    live_in: list[Register]
    """What some path reads before it writes it."""
    live_out: list[Register]
    """What is written, since any of it may be wanted afterwards."""


def liveness(rules: CodeRules, steps: Sequence[Step]) -> Liveness:
    flow, unset = ControlFlow(rules, steps), rules.unset_units([step.instruction for step in steps])
    accesses = [accesses_of(rules, step.instruction, step.data) for step in steps]
    reads = [[x for _, x in found.reads if isinstance(x, Register)] for found in accesses]
    writes = [
        [x for _, x in found.writes if isinstance(x, Register) and x.units & ~unset] for found in accesses
    ]
    written = dict.fromkeys(flow.entries, unset)
    """Before each step, on every path to it."""
    pending = list(written)
    while pending:
        after = written[index := pending.pop()] | units_of(writes[index])
        for successor in flow.successors[index]:
            if (common := written.get(successor, after) & after) != written.get(successor):
                written[successor] = common
                pending.append(successor)
    live_in = (x for index in sorted(written) for x in reads[index] if x.units & ~written[index])
    return Liveness(widest(live_in), widest(x for registers in writes for x in registers))
