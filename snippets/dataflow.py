"""Which registers a block of code uses, by the model alone."""

from collections.abc import Iterable
from typing import NamedTuple

from opbench.targets.model import Instruction
from opbench.targets.registers import Register


class Usage(NamedTuple):
    touched_units: int
    live_units: int
    """What is read before the block has written it."""


def usage(code: Iterable[Instruction]) -> Usage:
    written = live = 0
    for form, values in dict.fromkeys(code):
        writes = 0
        for operand, value in zip(form.operands, values, strict=True):
            if isinstance(value, Register):
                if operand.reads:
                    live |= value.units & ~written
                if operand.writes:
                    writes |= value.units
        written |= writes
    return Usage(written | live, live)
