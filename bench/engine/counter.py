"""Performance counters through perf_event_open(2)."""

import ctypes
import errno
import os
import struct
from typing import NamedTuple

from opbench.targets.errors import OpbenchError

HARDWARE, SOFTWARE, RAW = 0, 1, 4
READING_WORDS = 3
"""What read(2) gives: the count, and for how long the counter was enabled and running."""

_ATTRIBUTES = struct.Struct("<IIQQQQQ16x")
"""The first version of `perf_event_attr`: type, size, config, period, sample type, read format, flags."""
_TIME_ENABLED, _TIME_RUNNING = 1, 2
_PINNED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 2, 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8
_UNIT_SHIFT = 32
"""PERF_PMU_TYPE_SHIFT of linux/perf_event.h."""
_CAUSES = {
    errno.ENOENT: "this machine has no such counter, as is usual in a VM",
    errno.EACCES: "the kernel does not allow it (see /proc/sys/kernel/perf_event_paranoid)",
    errno.EPERM: "the kernel or the container does not allow it",
    errno.ENOSYS: "the kernel has no perf_event_open",
}
_libc = ctypes.CDLL(None, use_errno=True)


class Event(NamedTuple):
    type: int
    config: int


CYCLES, INSTRUCTIONS = Event(HARDWARE, 0), Event(HARDWARE, 1)


class CounterError(OpbenchError):
    """There is no counter, or its reading cannot be believed. The message says which."""


def event_on(event: Event, cpu: int) -> Event:
    """Among cores of several kinds, an event that names no unit counts on one kind only."""
    from opbench.bench.host import topology  # A worker that counts nothing starts without it.

    if event.type == SOFTWARE or (folder := topology.counter_unit(cpu)) is None:
        return event
    unit = int(topology.read_text(folder / "type") or 0)
    if event.type == RAW:
        return Event(unit, event.config)
    # Arm's units take a generic event only since Linux 6.6, and their own numbers always.
    name = {CYCLES: "cpu_cycles", INSTRUCTIONS: "inst_retired"}.get(event)
    if name and (own := topology.read_text(folder / "events" / name)):
        return Event(unit, int(own.removeprefix("event="), 16))
    return Event(event.type, unit << _UNIT_SHIFT | event.config)


def open_counter(event: Event, call_number: int) -> int:
    """The descriptor of a counter of that event in this process's user mode, on its kind of core."""
    event = event_on(event, min(os.sched_getaffinity(0)))
    flags = _PINNED | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
    attributes = _ATTRIBUTES.pack(
        event.type, _ATTRIBUTES.size, event.config, 0, 0, _TIME_ENABLED | _TIME_RUNNING, flags
    )
    this_process_anywhere = map(ctypes.c_long, (0, -1, -1, _CLOSE_ON_EXEC))
    descriptor: int = _libc.syscall(
        ctypes.c_long(call_number), ctypes.create_string_buffer(attributes), *this_process_anywhere
    )
    if descriptor < 0:
        raise CounterError(_CAUSES.get(ctypes.get_errno()) or os.strerror(ctypes.get_errno()))
    return descriptor
