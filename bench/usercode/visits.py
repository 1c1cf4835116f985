"""Times a snippet several more times, with longer runs, since one visit can rest on an accident."""

from collections.abc import Callable
from contextlib import suppress

from opbench.bench.engine.timer import DISAGREEING, LONG_STRETCH, Timing, unrepeatable
from opbench.bench.usercode.job import TrapError
from opbench.bench.usercode.runner import OutOfTimeError

_VISITS = 6


def confirm(
    first: Timing, again: Callable[[int], Timing], stretch: int, tolerance: float
) -> tuple[Timing, str | None]:
    """The lowest time that several visits gave, and the doubt about it. `again` takes a stretch."""
    if (doubt := first.doubt(tolerance)) not in (None, DISAGREEING):
        return first, doubt
    visits, length = [first], LONG_STRETCH
    with suppress(OutOfTimeError):
        for _ in range(_VISITS):
            try:
                timing = again(length)
            except TrapError:
                timing = None
            if timing and not timing.drift:
                visits.append(timing)
            else:
                length = stretch  # Its values last only so long.
    stable = sorted((x for x in visits if not x.doubt(tolerance)), key=lambda x: x.cycles)
    if not stable or len(visits) == 1:
        return first, doubt
    lowest = [x for x in stable if x.cycles - stable[0].cycles <= tolerance * max(stable[0].cycles, 1)]
    if len(lowest) > 1:
        return lowest[len(lowest) // 2], None
    times = [x.cycles for x in visits]
    return stable[len(stable) // 2], unrepeatable(min(times), max(times))
