"""The system call filter, in classic BPF (see seccomp(2))."""

import errno
import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from opbench.bench.usercode.sandbox import Sandbox

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _PC_LOW, _PC_HIGH, _FIRST_ARGUMENT = 0, 4, 8, 12, 16
_TRAP, _FAIL, _ALLOW = 0x0003_0000, 0x0005_0000 | errno.EPERM, 0x7FFF_0000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_FLAG_SPEC_ALLOW = 4
FLAGS_TO_TRY = _FLAG_SPEC_ALLOW, 0
"""Without the flag, kernels before 5.16 disable speculative store bypass. But gVisor refuses it."""
_INSTRUCTION = struct.Struct("HBBI")

_Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if true and if false, and a constant."""


def _trap_within(start: int, end: int) -> Iterator[_Instruction]:
    """A call from the snippet itself is always a mistake worth a message. This is not what confines it."""
    yield from ((_LOAD, 0, 0, _PC_HIGH), (_IF_EQUAL, 0, 4, start >> 32), (_LOAD, 0, 0, _PC_LOW))
    low = start % 2**32
    yield from ((_IF_AT_LEAST, 0, 2, low), (_IF_AT_LEAST, 1, 0, min(low + end - start, 2**32 - 1)))
    yield _RETURN, 0, 0, _TRAP


@lru_cache(maxsize=64)
def program(audit_arch: int, code: range, allowed: tuple[tuple[int, int | None], ...]) -> bytes:
    """`allowed` has calls by number, each with the one value that its first argument may have, if any."""
    # The 32-bit entries have another architecture. x32's numbers have bit 30 set, and match nothing below.
    found = [(_LOAD, 0, 0, _ARCH), (_IF_EQUAL, 1, 0, audit_arch), (_RETURN, 0, 0, _TRAP)]
    found += _trap_within(code.start, code.stop)
    for number, value in allowed:
        argument = [] if value is None else [(_LOAD, 0, 0, _FIRST_ARGUMENT), (_IF_EQUAL, 0, 1, value)]
        found += [(_LOAD, 0, 0, _NUMBER), (_IF_EQUAL, 0, len(argument) + 1, number), *argument]
        found.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(_INSTRUCTION.pack(*x) for x in [*found, (_RETURN, 0, 0, _FAIL)])


def allowed_calls(calls: Mapping[str, int], orders: int, answers: int) -> tuple[tuple[int, int | None], ...]:
    """A sandbox can take orders, answer, map a page and end."""
    allowed = {"read": orders, "write": answers, "mmap": None, "exit_group": None}
    return tuple((calls[name], argument) for name, argument in allowed.items())


def installing(sandbox: Sandbox, code: range, flags: int | None) -> bytes:
    """The calls that confine it for good. None stands for a host that has no filter."""
    if flags is None:
        return b""
    shared, rules = sandbox.shared, sandbox.shared.rules
    found = program(rules.audit_arch, code, allowed_calls(rules.calls, sandbox.orders, sandbox.answers))
    described = shared.put(struct.pack("HP", len(found) // _INSTRUCTION.size, shared.put(found)))
    renouncing = shared.system_call("prctl", _PR_SET_NO_NEW_PRIVS, 1)
    return renouncing + shared.system_call("seccomp", _SET_MODE_FILTER, flags, described)


def store_bypass(pid: int) -> str | None:
    """What the kernel says of speculative store bypass in a process, if anything."""
    with suppress(OSError):
        found = re.search(r"^Speculation_Store_Bypass:\s*(.*)", Path(f"/proc/{pid}/status").read_text(), re.M)
        return found[1] if found else None
    return None
