"""The worker's memory: the blocks at fixed addresses, and room for code."""

import ctypes
import mmap
import os
from collections.abc import Sequence
from itertools import accumulate, cycle

from opbench.targets import layout
from opbench.targets.values import filled

SAMPLER = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64, ctypes.c_uint64)
CODE_BYTES = 1 << 22

_MAP_FIXED, _MAP_FIXED_NOREPLACE = 0x10, 0x10_0000
_FIXED_BLOCKS = (layout.DATA, layout.DATA_BYTES), (layout.STATE_IN, layout.HARNESS_BYTES)
_SETS, _SET_BYTES = 31, sum(size for _, size in _FIXED_BLOCKS)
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


def address_of(data: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(data), ctypes.c_void_p).value or 0


def c_function(name: str) -> int:
    return ctypes.cast(_libc[name], ctypes.c_void_p).value or 0


def sealed(code: bytes) -> int:
    """The kernel makes code fit to run when its page first becomes executable, so that must come last."""
    address = map_memory(len(code))
    ctypes.memmove(address, code, len(code))
    if _libc.mprotect(ctypes.c_void_p(address), ctypes.c_size_t(len(code)), mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(f"cannot map executable memory: {os.strerror(ctypes.get_errno())}")
    return address


def sealed_together(pieces: Sequence[bytes]) -> list[int]:
    """Their addresses. They end where a page does, so they share few sets of a cache with a program."""
    lines = [piece + bytes(-len(piece) % layout.LINE_BYTES) for piece in pieces]
    gap = bytes(-sum(map(len, lines)) % layout.PAGE_BYTES)
    start = sealed(gap + b"".join(lines)) + len(gap)
    return list(accumulate(map(len, lines[:-1]), initial=start))


def call_once(code: bytes, data: bytes) -> bytes:
    """Runs `void f(void *data)`."""
    block = ctypes.create_string_buffer(data, len(data))
    ctypes.CFUNCTYPE(None, ctypes.c_void_p)(sealed(code))(block)
    return block.raw


def map_fixed_blocks() -> None:
    for address, size in _FIXED_BLOCKS:
        map_memory(size, address)


class SpareFrames:
    """Other physical pages for the fixed blocks.

    Predictors go by physical addresses too: on Zen 3, one set of pages in 15 makes locked updates faster.
    """

    def __init__(self) -> None:
        self._file, self._offsets = os.memfd_create("frames"), cycle(range(0, _SETS * _SET_BYTES, _SET_BYTES))
        os.ftruncate(self._file, _SETS * _SET_BYTES)

    def swap(self) -> None:
        """The blocks then hold what was last written to that set."""
        offset = next(self._offsets)
        for address, size in _FIXED_BLOCKS:
            # The untimed runs touch the few pages of the harness that are used.
            flags = mmap.MAP_SHARED | _MAP_FIXED | mmap.MAP_POPULATE * (address == layout.DATA)
            if (
                _libc.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, self._file, offset)
                != address
            ):
                raise OSError(f"cannot map memory at {address:#x}: {os.strerror(ctypes.get_errno())}")
            offset += size


def write_inputs(state: bytes, memory: bytes | None) -> None:
    ctypes.memmove(layout.STATE_IN, state, len(state))
    if memory:
        ctypes.memmove(layout.DATA, filled(memory, layout.DATA_BYTES), layout.DATA_BYTES)


def read_saved_state(size: int) -> bytes:
    return ctypes.string_at(layout.STATE_OUT, size)
