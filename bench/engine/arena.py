"""The worker's memory: the blocks at fixed addresses, and room for code."""

import ctypes
import mmap
import os
from collections.abc import Callable

from opbench.targets import layout
from opbench.targets.values import filled

Kernel = Callable[[int], int]
"""Generated code: takes the number of passes, and returns timer ticks."""

_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64)
_RING_BYTES = 61 * layout.PAGE_BYTES
_MAP_FIXED_NOREPLACE = 0x10_0000
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


def map_memory(size: int, address: int = 0, executable: bool = False) -> int:
    protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC * executable
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED_NOREPLACE * bool(address)
    mapped: int = _libc.mmap(address, size, protection, flags, -1, 0)
    if mapped == ctypes.c_void_p(-1).value or (address and mapped != address):
        what = "executable memory" if executable else f"memory at {address:#x}"
        raise OSError(f"cannot map {what}: {os.strerror(ctypes.get_errno())}")
    return mapped


class CodeBuffer:
    def __init__(self, size: int, sync: Callable[[int, int], None] | None = None) -> None:
        self._size, self._sync = size, sync
        self.address = map_memory(size, executable=True)

    def write(self, code: bytes) -> int:
        if len(code) > self._size:
            raise OSError(f"the code is larger than {self._size} bytes")
        return _place(self.address, code, self._sync)

    def kernel(self, code: bytes) -> Kernel:
        return _KERNEL(self.write(code))


class CodeRing:
    """Puts each piece of code on other pages than the last few."""

    def __init__(self, size: int, sync: Callable[[int, int], None] | None = None) -> None:
        self._size, self._sync, self._offset = size, sync, 0
        self._start = map_memory(size, executable=True)

    def kernel(self, code: bytes) -> Kernel:
        if len(code) > self._size:
            raise OSError(f"the code is larger than {self._size} bytes")
        if self._offset + len(code) > min(self._size, _RING_BYTES):
            self._offset = 0
        address = self._start + self._offset
        self._offset += len(code) + -len(code) % layout.PAGE_BYTES
        return _KERNEL(_place(address, code, self._sync))


def _place(address: int, code: bytes, sync: Callable[[int, int], None] | None) -> int:
    ctypes.memmove(address, code, len(code))
    if sync:
        sync(address, address + len(code))
    return address


def _sealed(code: bytes) -> int:
    """The kernel makes code fit to run when its page first becomes executable, so that must come last."""
    address = map_memory(len(code))
    ctypes.memmove(address, code, len(code))
    if _libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(f"cannot map executable memory: {os.strerror(ctypes.get_errno())}")
    return address


def call_once(code: bytes, data: bytes) -> bytes:
    """Runs `void f(void *data)`."""
    block = ctypes.create_string_buffer(data, len(data))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(_sealed(code))(block)
    return block.raw


def synchronizer(code: bytes) -> Callable[[int, int], None] | None:
    if not code:
        return None
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(_sealed(code))


def map_fixed_blocks() -> None:
    map_memory(layout.DATA_BYTES, layout.DATA)
    map_memory(layout.HARNESS_BYTES, layout.STATE_IN)


def write_inputs(state: bytes, memory: bytes | None) -> None:
    ctypes.memmove(layout.STATE_IN, state, len(state))
    if memory:
        ctypes.memmove(layout.DATA, filled(memory, layout.DATA_BYTES), layout.DATA_BYTES)


def read_saved_state(size: int) -> bytes:
    return ctypes.string_at(layout.STATE_OUT, size)
