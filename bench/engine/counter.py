"""Performance counters through perf_event_open(2). Runs in the worker."""

import ctypes
import errno
import os
import struct
from collections.abc import Callable
from typing import NamedTuple

from opbench.bench.engine.arena import Kernel
from opbench.targets.errors import OpbenchError

HARDWARE, SOFTWARE, RAW = 0, 1, 4

_ATTRIBUTES = struct.Struct("<IIQQQQQ16x")
"""The first version of `perf_event_attr`: type, size, config, period, sample type, read format, flags."""
_TIME_ENABLED, _TIME_RUNNING = 1, 2
_PINNED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1 << 2, 1 << 5, 1 << 6
_CLOSE_ON_EXEC = 8
_READINGS = struct.Struct("<6Q")
_CAUSES = {
    errno.ENOENT: "this machine has no such counter, as is usual in a VM",
    errno.EACCES: "the kernel does not allow it (see /proc/sys/kernel/perf_event_paranoid)",
    errno.EPERM: "the kernel or the container does not allow it",
    errno.ENOSYS: "the kernel has no perf_event_open",
}
_libc = ctypes.CDLL(None, use_errno=True)
_AROUND = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_int64, ctypes.c_void_p)


class Event(NamedTuple):
    type: int
    config: int


CYCLES, INSTRUCTIONS = Event(HARDWARE, 0), Event(HARDWARE, 1)


class CounterError(OpbenchError):
    """There is no counter, or its reading cannot be believed. The message says which."""


class Counter:
    """Counts one event in this process's user mode."""

    def __init__(self, event: Event, call_number: int, around: int) -> None:
        """`around` is the address of the harness's `counting_code`."""
        flags = _PINNED | _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
        attributes = _ATTRIBUTES.pack(
            event.type, _ATTRIBUTES.size, event.config, 0, 0, _TIME_ENABLED | _TIME_RUNNING, flags
        )
        this_process_anywhere = map(ctypes.c_long, (0, -1, -1, _CLOSE_ON_EXEC))
        self._descriptor: int = _libc.syscall(
            ctypes.c_long(call_number), ctypes.create_string_buffer(attributes), *this_process_anywhere
        )
        if self._descriptor < 0:
            raise CounterError(_CAUSES.get(ctypes.get_errno()) or os.strerror(ctypes.get_errno()))
        self._around: Callable[[object, int, int, object], None] = _AROUND(around)

    def close(self) -> None:
        os.close(self._descriptor)

    def counting(self, kernel: Kernel) -> Kernel:
        """The same kernel, returning the count in place of timer ticks."""

        def counted(passes: int) -> int:
            readings = ctypes.create_string_buffer(_READINGS.size)
            self._around(kernel, passes, self._descriptor, readings)
            return difference(*_READINGS.unpack(readings))

        return counted


def difference(
    count: int, enabled: int, running: int, later: int, later_enabled: int, later_running: int
) -> int:
    """Of two readings. A count that was scaled up from part of the time would be a guess."""
    if later_enabled - enabled != later_running - running:
        raise CounterError(
            "the counter was multiplexed with another program's; --clock calibrated needs none"
        )
    if not enabled or later <= count:
        raise CounterError("the counter does not count")
    return later - count
