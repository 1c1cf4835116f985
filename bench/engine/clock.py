"""Chooses between the calibrated clock and a cycle counter."""

from typing import NamedTuple

from opbench.bench.engine.counter import CYCLES, INSTRUCTIONS, RAW, CounterError, Event
from opbench.bench.engine.runner import Runner
from opbench.bench.host.identity import core_name
from opbench.bench.host.topology import default_cpu
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.uop_events import UOP_EVENTS

AUTO, CALIBRATED, COUNTER = CLOCKS = ("auto", "calibrated", "counter")

_AGREEMENT = 0.02
_SLOWEST_READING = 15e-6
"""Seconds. A hypervisor that takes longer to hand over two readings would slow a sweep severalfold."""


class Clock(NamedTuple):
    name: str
    reason: str
    retired: tuple[Event, ...] = ()
    """The events for retired instructions and then micro-operations, so far as they proved to work."""


def choose_clock(runner: Runner, wanted: str, cycles: Event = CYCLES) -> Clock:
    """Sets the runner to the clock that it returns."""
    if wanted not in CLOCKS:
        raise InputError(f"the clock is one of {', '.join(CLOCKS)}, not {wanted!r}")
    if wanted == CALIBRATED:
        return Clock(CALIBRATED, "it was asked for")
    try:
        per_cycle, seconds = runner.try_counter(cycles)
    except CounterError as error:
        if wanted == COUNTER:
            raise OpbenchError(
                f"there is no cycle counter: {error}. The calibrated clock needs none"
            ) from None
        return Clock(CALIBRATED, f"there is no cycle counter: {error}")
    reading = f"the cycle counter reads {per_cycle:.3f} for a cycle of the calibrated clock"
    if wanted == AUTO and abs(per_cycle - 1) > _AGREEMENT:
        return Clock(CALIBRATED, reading)
    if wanted == AUTO and seconds > _SLOWEST_READING:
        return Clock(CALIBRATED, f"the cycle counter takes {seconds * 1e6:.0f} µs to read")
    runner.use_counter(cycles)
    return Clock(COUNTER, reading, _retirement_events(runner))


def _retirement_events(runner: Runner) -> tuple[Event, ...]:
    """Each must count one for an instruction of the known chain, or it is not the event that we think."""
    code = UOP_EVENTS.get(core_name(default_cpu()))
    working = []
    for event in [INSTRUCTIONS, *([Event(RAW, code)] if code else [])]:
        try:
            if abs(runner.try_counter(event)[0] - 1) > _AGREEMENT:
                break
        except CounterError:
            break
        working.append(event)
    return tuple(working)
