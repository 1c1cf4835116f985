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
        for at in form.read_positions:
            if isinstance(register := values[at], Register):
                live |= register.units & ~written
        for at in form.written_positions:
            if isinstance(register := values[at], Register):
                written |= register.units
    return Usage(written | live, live)
