"""Calls code that may fault, and comes back to tell how."""

import ctypes
import os
import signal
import struct

from opbench.bench.engine import arena
from opbench.bench.usercode.job import GUARD_DATA, GUARD_SLOTS, Confinement, Stage, Trap
from opbench.bench.usercode.memory import PAGE

_CAUGHT = (
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGILL,
    signal.SIGFPE,
    signal.SIGTRAP,
    signal.SIGSYS,
    signal.SIGALRM,
)
_STACK_BYTES = 1 << 18
# The handler never returns, so its signal must not stay blocked.
_SIGINFO_ONSTACK_NODEFER = 0x4 | 0x0800_0000 | 0x4000_0000
_ACTION = struct.Struct("Q128xIQ")
_SIGNAL_STACK = struct.Struct("QiQ")
_INFO = struct.Struct("i4xi4xQi")
_libc = ctypes.CDLL(None, use_errno=True)


def _word_at(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


class Guard:
    """Made once, before any fork. A process that has armed it can no longer be told of its own faults."""

    def __init__(self, rules: Confinement) -> None:
        self._rules = rules
        arena.map_memory(PAGE, GUARD_DATA)
        self._stack = arena.map_memory(_STACK_BYTES)
        self.address = arena.sealed(rules.guard)
        """Of a function that takes the passes and a kernel's address, and gives -1 after a fault."""

    def set_segments(self, stage: Stage) -> None:
        ctypes.c_int64.from_address(GUARD_SLOTS.shift).value = stage.thread_shift
        for call in stage.segment_calls:
            if _libc.syscall(*map(ctypes.c_long, call)):
                raise OSError(f"cannot set a segment's base: {os.strerror(ctypes.get_errno())}")

    def arm(self) -> None:
        action = _ACTION.pack(self.address + self._rules.handler_offset, _SIGINFO_ONSTACK_NODEFER, 0)
        failed = _libc.sigaltstack(_SIGNAL_STACK.pack(self._stack, 0, _STACK_BYTES), None)
        if failed or any(_libc.sigaction(int(number), action, None) for number in _CAUGHT):
            raise OSError(f"cannot catch faults: {os.strerror(ctypes.get_errno())}")
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def take_trap(self) -> Trap | None:
        """What stopped the last call, if anything did."""
        slot = ctypes.c_uint64.from_address(GUARD_SLOTS.info)
        info, slot.value = slot.value, 0
        if not info:
            return None
        number, code, address, call = _INFO.unpack(ctypes.string_at(info, _INFO.size))
        pc = _word_at(_word_at(GUARD_SLOTS.context) + self._rules.pc_offset)
        return Trap(number, code, address, pc, -1, call, 0)
