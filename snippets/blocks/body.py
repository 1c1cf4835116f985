"""Repeats a block to fill a timing loop."""

from collections.abc import Mapping
from typing import NamedTuple

from opbench.snippets.blocks.block import Block
from opbench.snippets.sources.source import IMAGE
from opbench.targets.errors import OpbenchError
from opbench.targets.registers import Register
from opbench.targets.user_code import Flow


class Body(NamedTuple):
    """What goes in the timing loop."""

    code: bytes
    copy_bytes: int
    steps: Mapping[int, int] | None = None
    """By each offset of a copy, that of its step. None if they are the same."""
    traps: Mapping[int, int] = {}
    """Likewise for the traps that catch exits."""


def has_fixed_place(block: Block) -> bool:
    return block.source.annotations.address is not None or any(x.data is not None for x in block.steps)


def repeated(block: Block, copies: int, address: int) -> bytes:
    """The copies as they must be at `address`, where each addresses the same data as the others."""
    origin, size = block.source.origin or IMAGE, len(block.code)
    # Code that takes an address within itself and jumps there means its own copy.
    aimed = [
        (step, step.data)
        for step in block.steps
        if step.data is not None and not (block.has_computed_flow and 0 <= step.data - origin <= size)
    ]
    body = bytearray(block.code * copies)
    for start in range(0, len(body), size) if aimed else ():
        for step, data in aimed:
            code = block.rules.aim(step.code, address + start + step.offset, data)
            if code is None:
                raise OpbenchError(f"what `{step.text}` addresses is out of its reach")
            body[start + step.offset : start + step.end] = code
    return bytes(body)


def evident_stride(block: Block, register: Register) -> int | None:
    """How far a pass moves the register. None if only a run can tell."""
    if any(step.flow is not Flow.NEXT and step.destination != step.end for step in block.steps):
        return None
    return block.addresses.advance(register)


def rewinding(block: Block, strides: Mapping[Register, int], copies: int) -> bytes:
    """Takes pointers back to where they started. Unlike a reload, it leaves their chains whole."""
    return b"".join(block.rules.advance(x, -stride * copies) or b"" for x, stride in strides.items())


def watching(block: Block, index: int, body: bytes) -> bytes:
    """The body, with a trap that is sprung unless a branch of its last copy is taken."""
    rules, branch = block.rules, block.steps[index]
    over_trap = rules.aim(branch.code, branch.offset, branch.end + len(rules.trap))
    assert over_trap
    kept = body[: len(body) - len(block.code) + branch.offset]
    # An earlier branch may land anywhere in what is left of the copy.
    rest, filler = len(block.code) - branch.end, rules.nop(len(rules.trap))
    return kept + over_trap + rules.trap + filler * -(-rest // len(filler))
