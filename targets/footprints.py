"""What an instruction touches, as sets of the units of registers. They answer most questions at a glance."""

from collections.abc import Sequence

import msgspec


class Footprint(msgspec.Struct, frozen=True, gc=False):
    reads: int = 0
    idle: int = 0
    """Named, though their values cannot matter."""
    writes: int = 0
    addressing: int = 0
    """Those of `reads` that are part of an address."""
    loads: bool = False
    stores: bool = False


def carried_units(steps: Sequence[tuple[int, int]]) -> int:
    """Those that may depend on their own values of earlier passes, from what each step reads and writes."""
    carried = written = 0
    for reads, writes in steps:
        carried |= reads & ~written
        written |= writes
    carried &= written
    while tainted := carried:
        for reads, writes in steps:
            tainted = tainted | writes if reads & tainted else tainted & ~writes
        if carried & tainted == carried:
            break
        carried &= tainted
    return carried
