"""Decodes a user's bytes into steps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from opbench.snippets.sources.source import MAX_CODE_BYTES, size_text
from opbench.targets.errors import InputError
from opbench.targets.model import Instruction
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


@dataclass(frozen=True, slots=True)
class Step:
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
    course: Course = Course.AS_WRITTEN

    @property
    def end(self) -> int:
        return self.offset + len(self.code)


def check_size(code: bytes) -> None:
    if len(code) > MAX_CODE_BYTES:
        raise InputError(f"{len(code):,} bytes of code are past the limit of {size_text(MAX_CODE_BYTES)}")


@lru_cache(maxsize=1 << 15)
def _decoded(target: Target, rules: CodeRules, code: bytes) -> tuple[Instruction | None, Flow, str | None]:
    """The blocks of a program have most of their instructions in common.

    There is no text where it depends on the instruction's place.
    """
    if not (decoded := target.decode(code)):
        return None, Flow.NEXT, None
    flow, destination, data = rules.reach(code, 0)
    return decoded.instruction, flow, rules.text(code, 0) if destination is None and data is None else None


def step_at(target: Target, rules: CodeRules, code: bytes, offset: int, origin: int) -> Step:
    """`code` starts with the instruction."""
    own = code[: rules.size(code)]
    instruction, flow, text = _decoded(target, rules, own)
    if instruction is None:
        longer = target.decode(code.ljust(_LONGEST_INSTRUCTION, b"\0"))
        is_short = longer is not None or len(code) < len(rules.nop(1))
        problem = "are an instruction that is cut short" if is_short else "do not decode"
        raise InputError(f"offset {offset}: the bytes {code[:8].hex(' ')} {problem}")
    if text is not None:
        return Step(offset, own, instruction, text, flow, None, None)
    flow, destination, data = rules.reach(own, origin + offset)
    destination = None if destination is None else destination - origin
    return Step(offset, own, instruction, rules.text(own, offset), flow, destination, data)


def decode_steps(target: Target, code: bytes, origin: int) -> Iterator[Step]:
    rules, offset = user_code(target).code, 0
    while offset < len(code):
        step = step_at(target, rules, code[offset : offset + _LONGEST_INSTRUCTION], offset, origin)
        yield step
        offset += len(step.code)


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
