"""The system call filter, in classic BPF (see seccomp(2))."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterator
from functools import partial

from opbench.bench.usercode.job import Confinement

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _PC_LOW, _PC_HIGH, _FIRST_ARGUMENT = 0, 4, 8, 12, 16
_TRAP, _FAIL, _ALLOW = 0x0003_0000, 0x0005_0000 | errno.EPERM, 0x7FFF_0000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
# Without it, kernels before 5.16 disable speculative store bypass, which slows loads.
_FLAG_SPEC_ALLOW = 4
# What Python needs to allocate, to tell the time and to end. It holds no file but its own memory.
_HARMLESS = ("mmap", "munmap", "mremap", "brk", "clock_gettime", "exit_group")

_libc = ctypes.CDLL(None, use_errno=True)
_Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if true and if false, and a constant."""


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _trap_within(start: int, end: int) -> Iterator[_Instruction]:
    """A call from the snippet itself is always a mistake worth a message. This is not what confines it."""
    yield from ((_LOAD, 0, 0, _PC_HIGH), (_IF_EQUAL, 0, 4, start >> 32), (_LOAD, 0, 0, _PC_LOW))
    low = start % 2**32
    yield from ((_IF_AT_LEAST, 0, 2, low), (_IF_AT_LEAST, 1, 0, min(low + end - start, 2**32 - 1)))
    yield _RETURN, 0, 0, _TRAP


def _instructions(
    rules: Confinement, code: range, arguments: dict[str, tuple[int, ...]]
) -> Iterator[_Instruction]:
    # The 32-bit entries have another architecture. x32's numbers have bit 30 set, and match nothing below.
    yield from ((_LOAD, 0, 0, _ARCH), (_IF_EQUAL, 1, 0, rules.audit_arch), (_RETURN, 0, 0, _TRAP))
    yield from _trap_within(code.start, code.stop)
    for name, values in arguments.items():
        for value in values:
            yield from ((_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, 3, rules.calls[name]))
            yield from ((_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, value), (_RETURN, 0, 0, _ALLOW))
    yield _LOAD, 0, 0, _NUMBER
    for name in _HARMLESS:
        yield from ((_IF_EQUAL, 0, 1, rules.calls[name]), (_RETURN, 0, 0, _ALLOW))
    yield _RETURN, 0, 0, _FAIL


class Filter:
    """Built before the fork, where the work copies fewer pages."""

    def __init__(self, rules: Confinement, code: range, answer_descriptor: int) -> None:
        instructions = list(_instructions(rules, code, {**rules.guard_calls, "write": (answer_descriptor,)}))
        program = _Program(len(instructions), b"".join(struct.pack("HBBI", *x) for x in instructions))
        numbers = map(ctypes.c_long, (rules.calls["seccomp"], _SET_MODE_FILTER, _FLAG_SPEC_ALLOW))
        self._load = partial(_libc.syscall, *numbers, ctypes.byref(program))
        self._renounce = partial(_libc.prctl, *map(ctypes.c_long, (_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))

    def install(self) -> None:
        """Confines this process for good. Raises OSError if the kernel will not."""
        if self._renounce() or self._load():
            raise OSError(os.strerror(ctypes.get_errno()))
