"""Starts sandboxes as children of the worker.

A fork walks every mapping of its parent, even those that it does not inherit, and Python has some two
hundred. So the worker forks only once. That copy has no Python, and forks each sandbox in its stead.
"""

import ctypes
import os
import signal
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from opbench.bench.engine import arena
from opbench.bench.engine.script import CALL_BYTES, RESULT_BYTES, call

_CLONE_FILES, _CLONE_PARENT = 0x400, 0x8000
_PR_SET_PDEATHSIG = 1
_STACK_BYTES, _OWN_BYTES = 1 << 10, 1 << 12
_WORDS, _PID = struct.Struct("7Q"), struct.Struct("q")


class Addresses(NamedTuple):
    """Of the routines that run a script, make a system call, and fork."""

    sampler: int
    system_call: int
    spawn: int


def ending_with_worker(system_call: Callable[..., bytes]) -> list[bytes]:
    return [
        system_call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL),
        system_call("getppid", expected=os.getpid()),
    ]


class Spawner:
    """The copy is not confined, so its stack and its script lie in memory that no sandbox shares."""

    def __init__(self, routines: Addresses, numbers: Mapping[str, int], top: int) -> None:
        """`top` is that of each sandbox's stack."""
        self._routines, self._numbers = routines, numbers
        self._fork = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64)(routines.spawn)
        self._next = arena.map_memory(_OWN_BYTES) + _STACK_BYTES
        own_top, results = self._put(bytes(CALL_BYTES)), self._put(bytes(8 * RESULT_BYTES))
        (orders, self._ordering), (self._answered, answers) = os.pipe(), os.pipe()
        script = [
            *ending_with_worker(self._system_call),
            self._system_call("read", orders, results, 1, expected=1),
            call(routines.spawn, self._words("clone", _CLONE_PARENT | signal.SIGCHLD, top)),
        ]
        pid = results + RESULT_BYTES * (len(script) - 1)
        script.append(self._system_call("write", answers, pid, _PID.size, expected=_PID.size))
        turn = call(routines.sampler, self._put(b"".join(script)), results, len(script))
        ctypes.memmove(own_top, turn, len(turn))
        self._directly = self._words("clone", signal.SIGCHLD, top)
        # It shares the worker's open files, to hand them on. QEMU's user mode refuses that.
        self._pid = self._fork(self._words("clone", _CLONE_FILES | signal.SIGCHLD, own_top))
        self._cpus = os.sched_getaffinity(0)

    def _put(self, data: bytes) -> int:
        ctypes.memmove(address := self._next, data, len(data))
        self._next += len(data) + -len(data) % 16
        return address

    def _words(self, name: str, *arguments: int) -> int:
        return self._put(_WORDS.pack(self._numbers[name], *arguments, *[0] * (6 - len(arguments))))

    def _system_call(self, name: str, *arguments: int, expected: int = 0) -> bytes:
        return call(self._routines.system_call, self._words(name, *arguments), expected)

    def spawn(self) -> int:
        """The new process's id. Raises OSError."""
        if (pid := self._through_copy() if self._pid > 0 else self._fork(self._directly)) < 0:
            raise OSError(f"cannot start a process: {os.strerror(-pid)}")
        return pid

    def _through_copy(self) -> int:
        if (cpus := os.sched_getaffinity(0)) != self._cpus:
            os.sched_setaffinity(self._pid, cpus)
            self._cpus = cpus
        os.write(self._ordering, b"!")
        return int(_PID.unpack(os.read(self._answered, _PID.size))[0])
