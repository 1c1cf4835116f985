"""Chooses between the calibrated clock and a cycle counter."""

import math
import os
import time
from typing import NamedTuple

from opbench.bench.engine.counter import CYCLES, INSTRUCTIONS, RAW, CounterError, Event
from opbench.bench.engine.runner import IN_A_PASS
from opbench.bench.engine.sampler import Sampler
from opbench.bench.engine.script import call
from opbench.bench.host.identity import core_name
from opbench.targets.errors import InputError, OpbenchError
from opbench.targets.uop_events import UOP_EVENTS

AUTO, CALIBRATED, COUNTER = CLOCKS = ("auto", "calibrated", "counter")

_AGREEMENT = 0.02
_SLOWEST_READING = 3e-6
"""Seconds. Two readings that take longer, as a hypervisor's may, would outlast the runs between them."""
_PASSES, _RUNS = 500, 200


class Clock(NamedTuple):
    name: str
    reason: str
    retired: tuple[Event, ...] = ()
    """The events for retired instructions and then micro-operations, so far as they proved to work."""


def try_counter(sampler: Sampler, event: Event) -> tuple[float, float]:
    """Its count for one link of the known chain, and the seconds that counting adds to a call."""
    exchange, seconds = sampler.exchange, math.inf
    with exchange.counting(event):
        for _ in range(3):
            kernels = exchange.begin()
            started = time.perf_counter()
            exchange.run(exchange.put(call(kernels.empty, 1) * _RUNS))
            seconds = min(seconds, (time.perf_counter() - started) / _RUNS)
        script = (call(kernels.adds, _PASSES) + call(kernels.adds, 2 * _PASSES)) * 10
        counts = exchange.run(exchange.put(script))
    return float(counts[1::2].min() - counts[::2].min()) / _PASSES / IN_A_PASS.adds, seconds


def choose_clock(sampler: Sampler, wanted: str, cycles: Event = CYCLES) -> Clock:
    """Sets the sampler to the clock that it returns."""
    if wanted not in CLOCKS:
        raise InputError(f"the clock is one of {', '.join(CLOCKS)}, not {wanted!r}")
    if wanted == CALIBRATED:
        return Clock(CALIBRATED, "it was asked for")
    try:
        per_cycle, seconds = try_counter(sampler, cycles)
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
    sampler.use_counter(cycles)
    return Clock(COUNTER, reading, _retirement_events(sampler))


def _retirement_events(sampler: Sampler) -> tuple[Event, ...]:
    """Each must count one for an instruction of the known chain, or it is not the event that we think."""
    code = UOP_EVENTS.get(core_name(min(os.sched_getaffinity(sampler.runner.pid))))
    working = []
    for event in [INSTRUCTIONS, *([Event(RAW, code)] if code else [])]:
        try:
            if abs(try_counter(sampler, event)[0] - 1) > _AGREEMENT:
                break
        except CounterError:
            break
        working.append(event)
    return tuple(working)
