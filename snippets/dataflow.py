"""Which registers a block of code uses, by the model alone."""

from collections.abc import Iterable
from typing import NamedTuple

from opbench.targets.model import Instruction


class Usage(NamedTuple):
    touched_units: int
    live_units: int
    """What is read before the block has written it."""


def usage(code: Iterable[Instruction]) -> Usage:
    written = live = 0
    for instruction in dict.fromkeys(code):
        for register in instruction.reads():
            live |= register.units & ~written
        for register in instruction.writes():
            written |= register.units
    return Usage(written | live, live)
