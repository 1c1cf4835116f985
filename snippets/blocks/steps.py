"""Decodes a user's bytes into steps."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from opbench.snippets.sources.source import MAX_CODE_BYTES, size_text
from opbench.targets.errors import InputError
from opbench.targets.footprints import Footprint
from opbench.targets.model import Form, Instruction, Kind, Operand
from opbench.targets.registers import SPECIAL, Register
from opbench.targets.target import Target
from opbench.targets.user_code import CodeRules, Flow, user_code

_LONGEST_INSTRUCTION = 16


class Course(Enum):
    """What was done to a step, or was seen of it."""

    AS_WRITTEN = auto()
    FALLS_THROUGH = auto()
    """A branch that now leads to the next step either way."""
    SKIPPED = auto()
    """A branch jumps over it."""


class Step(msgspec.Struct, frozen=True, gc=False):
    """One instruction of a snippet."""

    offset: int
    code: bytes
    instruction: Instruction
    text: str
    flow: Flow
    destination: int | None
    """Of a direct branch, as an offset."""
    data: int | None
    """The address that it forms from its own, if the code lies at its origin."""
    footprint: Footprint
    course: Course = Course.AS_WRITTEN

    @property
    def end(self) -> int:
        return self.offset + len(self.code)


def check_size(code: bytes) -> None:
    if len(code) > MAX_CODE_BYTES:
        raise InputError(f"{len(code):,} bytes of code are past the limit of {size_text(MAX_CODE_BYTES)}")


@cache
def tracked_operands(form: Form) -> list[tuple[int, Operand, bool]]:
    """Each with its position, and whether it is only written."""
    operands = enumerate(form.operands)
    return [(at, x, _is_overwritten(x)) for at, x in operands if x.kind is not Kind.IMMEDIATE]


def _is_overwritten(operand: Operand) -> bool:
    return operand.explicit and operand.kind is Kind.REGISTER and operand.writes and not operand.reads


def _footprint(rules: CodeRules, instruction: Instruction) -> Footprint:
    if rules.keeps_registers(instruction):
        return Footprint()
    cancelled, values = rules.idle_operands(instruction), instruction.values
    reads = writes = idle = addressing = 0
    loads = stores = False
    for position, operand, is_overwritten in tracked_operands(instruction.form):
        if isinstance(value := values[position], Register):
            units = value.units if value.file != SPECIAL else 0
            if is_overwritten or operand.name in cancelled:
                idle |= units
            elif operand.reads:
                reads |= units
                addressing |= units if operand.parent else 0
            writes |= units if operand.writes else 0
        elif operand.kind is Kind.MEMORY:
            loads, stores = loads or operand.reads, stores or operand.writes
    return Footprint(reads, idle, writes, addressing, loads, stores)


@lru_cache(maxsize=1 << 15)
def _decoded(target: Target, rules: CodeRules, code: bytes) -> Step | None:
    """At address 0. The blocks of a program have most of their instructions in common."""
    if not (decoded := target.decode(code)):
        return None
    instruction, (flow, destination, data) = decoded.instruction, rules.reach(code, 0)
    return Step(
        0, code, instruction, rules.text(code, 0), flow, destination, data, _footprint(rules, instruction)
    )


def step_at(target: Target, rules: CodeRules, code: bytes, offset: int, origin: int) -> Step:
    """`code` starts with the instruction."""
    return _placed(
        rules,
        _decoded(target, rules, code[: rules.size(code)]) or _refuse(target, rules, code, offset),
        offset,
        origin,
    )


def _refuse(target: Target, rules: CodeRules, code: bytes, offset: int) -> NoReturn:
    longer = target.decode(code.ljust(_LONGEST_INSTRUCTION, b"\0"))
    is_short = longer is not None or len(code) < len(rules.nop(1))
    problem = "are an instruction that is cut short" if is_short else "do not decode"
    raise InputError(f"offset {offset}: the bytes {code[:8].hex(' ')} {problem}")


def _placed(rules: CodeRules, step: Step, offset: int, origin: int) -> Step:
    if step.destination is None and step.data is None:
        return replace(step, offset=offset)
    if step.data is not None and rules.has_relative_data:
        return replace(step, offset=offset, data=(step.data + origin + offset) % 2**64)
    _, destination, data = rules.reach(step.code, origin + offset)
    destination = None if destination is None else destination - origin
    return replace(
        step, offset=offset, text=rules.text(step.code, offset), destination=destination, data=data
    )


def decode_steps(target: Target, code: bytes, origin: int) -> Iterator[Step]:
    rules, offset = user_code(target).code, 0
    for size in rules.sizes(code):
        step = _decoded(target, rules, code[offset : offset + size])
        yield _placed(
            rules,
            step or _refuse(target, rules, code[offset : offset + _LONGEST_INSTRUCTION], offset),
            offset,
            origin,
        )
        offset += size


def decodable_steps(target: Target, code: bytes, origin: int) -> Iterator[Step]:
    """Passes over what is no instruction, such as a function's constants."""
    rules, offset = user_code(target).code, 0
    while offset < len(code):
        try:
            step = step_at(target, rules, code[offset : offset + _LONGEST_INSTRUCTION], offset, origin)
        except InputError:
            offset += len(rules.nop(1))
        else:
            yield step
            offset = step.end


def steps_in_a_row(target: Target, pieces: Iterable[tuple[int, bytes]]) -> Iterator[Step]:
    """Takes an instruction from each address and its code, and gives them offsets one after another."""
    rules, offset = user_code(target).code, 0
    for address, code in pieces:
        step = step_at(target, rules, code[:_LONGEST_INSTRUCTION], offset, address - offset)
        yield step
        offset = step.end
