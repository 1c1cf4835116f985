"""A confined process that holds no Python, and the worker's handle on it.

Forking Python and running it in the fork takes milliseconds, most of them for copying pages. So the worker
hides its own memory from its forks. A sandbox has only the few routines that run scripts, and all its
work, even its own set-up, is a script that the worker writes into the memory that they share.
"""

import ctypes
import math
import mmap
import os
import resource
import select
import signal
import struct
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress

from opbench.bench.engine import arena
from opbench.bench.engine.script import CALL_BYTES, RESULT_BYTES, call
from opbench.bench.usercode.job import GUARD_DATA, GUARD_SLOTS, Confinement, Trap
from opbench.bench.usercode.spawner import Addresses, Spawner, ending_with_worker
from opbench.snippets.limits import lowered

PAGE = mmap.PAGESIZE
SHARED_BYTES = 48 << 20
"""Only the pages that are used take memory."""
GRACE_SECONDS = 1.0
"""How long after its alarm a sandbox is killed."""

_CAUGHT = (
    signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS,
    signal.SIGALRM,
)  # fmt: skip
_SIGNAL_STACK_BYTES, _STACK_BYTES = 1 << 18, 1 << 10
# The handler never returns, so its signal must not stay blocked. x86-64 still demands SA_RESTORER.
_SIGINFO_RESTORER_ONSTACK_NODEFER = 0x4 | 0x0400_0000 | 0x0800_0000 | 0x4000_0000
_PR_SET_DUMPABLE = 4
_FIXED = 0x10
_INFO, _WORDS = struct.Struct("i4xi4xQi"), struct.Struct("7Q")
_SLOT_BYTES = 8 * len(GUARD_SLOTS)
_libc = ctypes.CDLL(None, use_errno=True)


class EndedError(Exception):
    """The sandbox is gone, or its answer makes no sense."""

    def __init__(self, is_late: bool = False) -> None:
        self.is_late = is_late


def hide_from_forks() -> None:
    """All that is mapped now. What is mapped later is inherited."""
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if "[v" not in line]
    for start, end in ((int(a, 16), int(b, 16)) for a, b in spans):
        _libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTFORK)


def _words(*numbers: int) -> bytes:
    return struct.pack(f"{len(numbers)}Q", *numbers)


class Shared:
    """The routines, and the memory that the worker shares with one sandbox after another."""

    def __init__(self, rules: Confinement, sampler: int) -> None:
        self.rules, self.sampler = rules, sampler
        code = rules.routines
        addresses = arena.sealed_together([code.guard, code.copy, code.system_call, code.spawn])
        self.guard, self.copy, self._system_call, spawn = addresses
        self._memory = mmap.mmap(-1, SHARED_BYTES)
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        # The guard's code reaches its variables by their fixed addresses.
        arena.map_memory(PAGE, GUARD_DATA)
        flags = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS | _FIXED
        numbers = map(ctypes.c_long, (GUARD_DATA, PAGE, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0))
        if _libc.mmap(*numbers) != GUARD_DATA:
            raise OSError(f"cannot map shared memory: {os.strerror(ctypes.get_errno())}")
        self._slots = (ctypes.c_uint64 * len(GUARD_SLOTS)).from_address(GUARD_DATA)
        self._used = _SIGNAL_STACK_BYTES
        self.arming = self._arming()
        self._constants = self.get(self._base + _SIGNAL_STACK_BYTES, self._used - _SIGNAL_STACK_BYTES)
        self.top = self.reserve(_STACK_BYTES + CALL_BYTES) + _STACK_BYTES
        """Of a sandbox's stack. The first call that it makes lies here."""
        self._start = self._used
        self.spawner = Spawner(Addresses(sampler, self._system_call, spawn), rules.calls, self.top)
        self.descriptors = [x for x in map(int, os.listdir("/proc/self/fd")) if _is_open(x)]

    def _arming(self) -> bytes:
        """The part of a sandbox's set-up that is always the same."""
        handler = self.guard + self.rules.routines.handler_offset
        action = self.put(_words(handler, _SIGINFO_RESTORER_ONSTACK_NODEFER, 0, 0))
        calls = [
            *ending_with_worker(self.system_call),
            self.system_call("prctl", _PR_SET_DUMPABLE, 0),  # A core handler's pipe ignores RLIMIT_CORE.
            self.system_call("sigaltstack", self.put(_words(self._base, 0, _SIGNAL_STACK_BYTES))),
            *(self.system_call("rt_sigaction", number, action, 0, 8) for number in _CAUGHT),
        ]
        return b"".join(calls)

    def clear(self) -> None:
        """The last sandbox may have written anywhere, so nothing that lies here is used again."""
        ctypes.memset(GUARD_DATA, 0, _SLOT_BYTES)
        self._used = _SIGNAL_STACK_BYTES
        self.put(self._constants)
        self._used = self._start

    def reserve(self, size: int) -> int:
        start, self._used = self._used, self._used + size + -size % 16
        return self._base + start

    def put(self, data: bytes) -> int:
        start = self._used
        self._memory[start : start + len(data)] = data
        return self.reserve(len(data))

    def put_for_now(self, data: bytes) -> int:
        """Whatever is put here next overwrites it."""
        self._memory[self._used : self._used + len(data)] = data
        return self._base + self._used

    def write(self, address: int, data: bytes) -> None:
        self._memory[address - self._base : address - self._base + len(data)] = data

    def get(self, address: int, size: int) -> bytes:
        if not 0 <= (start := address - self._base) <= SHARED_BYTES - size:
            raise EndedError
        return self._memory[start : start + size]

    def call_words(self, name: str, *arguments: int) -> int:
        return self.put(_WORDS.pack(self.rules.calls[name], *arguments, *[0] * (6 - len(arguments))))

    def system_call(self, name: str, *arguments: int, expected: int = 0) -> bytes:
        """A call for a script, which stops there if the result is another."""
        return call(self._system_call, self.call_words(name, *arguments), expected)

    def copying(self, address: int, data: bytes) -> bytes:
        """A call that puts data, and zeros up to a multiple of 8 bytes, at an address of the sandbox."""
        data += bytes(-len(data) % 8)
        return call(self.copy, address, self.put(data), len(data))

    def last_error(self) -> str:
        """Of the system call at which a script stopped."""
        number = -self._slot(GUARD_SLOTS.result) % 2**64
        return os.strerror(number) if 0 < number < 4096 else "the kernel did something else"

    def take_trap(self) -> Trap | None:
        """What stopped the last call, if a signal did."""
        info, context = self._slot(GUARD_SLOTS.info), self._slot(GUARD_SLOTS.context)
        if not info:
            return None
        ctypes.memset(GUARD_DATA, 0, _SLOT_BYTES)
        number, code, address, call_number = _INFO.unpack(self.get(info, _INFO.size))
        pc = int.from_bytes(self.get(context + self.rules.pc_offset, 8), "little")
        return Trap(number, code, address, pc, -1, call_number, 0)

    def _slot(self, address: int) -> int:
        return int(self._slots[(address - GUARD_DATA) // 8])


def _is_open(descriptor: int) -> bool:
    with suppress(OSError):
        return bool(os.fstat(descriptor))
    return False


class Sandbox:
    """It starts with its first script, and answers each with a byte."""

    def __init__(self, shared: Shared, seconds: float) -> None:
        shared.clear()
        self.shared, self._seconds = shared, seconds
        self._deadline = time.monotonic() + seconds + GRACE_SECONDS
        self.pid = 0
        self.orders, self._ordering = os.pipe()
        self._answered, self.answers = os.pipe()
        self._open = [self.orders, self.answers, self._ordering, self._answered]
        self._demanded: Sequence[tuple[bytes, str]] = ()
        byte, self._left = shared.reserve(1), shared.reserve(3 * RESULT_BYTES)
        answering = shared.system_call("write", self.answers, byte, 1, expected=1)
        waiting = shared.system_call("read", self.orders, byte, 1, expected=1)
        self._turn = shared.put(bytes(CALL_BYTES) + answering + waiting)
        shared.write(shared.top, call(shared.sampler, self._turn, self._left, 3))

    def lend(self, descriptor: int) -> int:
        """A file that it inherits when it starts. The worker's copy is closed with the sandbox."""
        self._open.append(descriptor)
        return descriptor

    def limiting(self, memory: int) -> bytes:
        """The calls that arm the guard, close the worker's files, and limit its time and address space."""
        shared, micros = self.shared, math.ceil(self._seconds * 1e6)
        limits = {
            resource.RLIMIT_AS: SHARED_BYTES + memory,
            resource.RLIMIT_CPU: math.ceil(self._seconds + 2 * GRACE_SECONDS),
        }
        calls = [
            shared.system_call("close", x) for x in (*shared.descriptors, self._ordering, self._answered)
        ]
        for kind, value in limits.items():
            calls.append(
                shared.system_call("prlimit64", 0, kind, shared.put(_words(lowered(kind, value)) * 2))
            )
        alarm = shared.put(_words(0, 0, *divmod(micros, 10**6)))
        return b"".join([shared.arming, *calls, shared.system_call("setitimer", signal.ITIMER_REAL, alarm)])

    def demand(self, steps: Sequence[tuple[bytes, str]]) -> None:
        """Scripts that come before the next one and must not fail, each with what to say if it does."""
        self._demanded = steps

    def run(self, script: bytes) -> tuple["array[int]", int]:
        """The results, and how many calls were left if one of them failed. Raises EndedError and OSError."""
        steps, self._demanded = self._demanded, ()
        results, left = self._run(b"".join([*(step for step, _ in steps), script]))
        if (before := left - (count := len(script) // CALL_BYTES)) > 0:
            for step, problem in reversed(steps):
                if (before := before - len(step) // CALL_BYTES) <= 0:
                    raise OSError(problem.format(self.shared.last_error()))
        return results[len(results) - count :], left

    def _run(self, script: bytes) -> tuple["array[int]", int]:
        shared, count = self.shared, len(script) // CALL_BYTES
        start = shared.put_for_now(script)
        shared.write(self._turn, call(shared.sampler, start, start + len(script), count))
        if self.pid:
            try:
                os.write(self._ordering, b"!")
            except BrokenPipeError:
                raise EndedError from None
        else:
            self._start()
        if not select.select([self._answered], [], [], max(0.0, self._deadline - time.monotonic()))[0]:
            raise EndedError(is_late=True)
        if os.read(self._answered, 2) == b"":
            raise EndedError
        left = int.from_bytes(shared.get(self._left, RESULT_BYTES), "little")
        return array("q", shared.get(start + len(script), count * RESULT_BYTES)), min(left, count)

    def _start(self) -> None:
        self.pid = self.shared.spawner.spawn()
        os.close(self._open.pop(0))
        os.close(self._open.pop(0))

    def close(self) -> int:
        """The exit code."""
        status = 0
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        for descriptor in self._open:
            os.close(descriptor)
        return status
