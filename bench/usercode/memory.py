"""A snippet's memory: the blocks that it declares, and pages that appear where it goes."""

import ctypes
import mmap
import os
from functools import cache

from opbench.bench.engine.arena import address_of, c_function
from opbench.bench.engine.script import call
from opbench.bench.usercode.job import Stage
from opbench.targets.values import Content, filled

PAGE = mmap.PAGESIZE
OWN_PAGES = 12
"""The first pages are distinct, so that no store reaches a load that it would not reach in its program.
The rest are views of one page, so that a pointer that walks far still hits the cache."""

_COPY = c_function("memcpy")
_LOWEST = 0x1000
_MOST_PATCHED = 256
_FIXED_NOREPLACE = 0x10_0000
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_int64
_libc.mmap.argtypes = [ctypes.c_uint64, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_uint64, ctypes.c_size_t]
_libc.mprotect.argtypes = [ctypes.c_uint64, ctypes.c_size_t, ctypes.c_int]


def whole_pages(size: int) -> int:
    return size + -size % PAGE


def map_at(address: int, size: int, descriptor: int = -1, offset: int = 0) -> bool:
    flags = mmap.MAP_SHARED if descriptor >= 0 else mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    mapped = _libc.mmap(address, size, protection, flags | _FIXED_NOREPLACE, descriptor, offset)
    if mapped not in (address, -1):  # An old kernel or an emulator takes the address as a hint.
        _libc.munmap(mapped, size)
    return bool(mapped == address)


def make_executable(address: int, size: int) -> None:
    if _libc.mprotect(address, size, mmap.PROT_READ | mmap.PROT_EXEC):
        raise OSError(f"cannot map executable memory: {os.strerror(ctypes.get_errno())}")


@cache
def _page_of(content: Content) -> bytes:
    return filled(content, PAGE)


class Memory:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.pages = 0
        self._starting: list[tuple[int, bytes]] = []
        self._shared: dict[Content, int] = {}
        """Where in the file the one page with each content lies."""
        self._file = os.memfd_create("snippet")
        self._size = 0
        declared = sum(whole_pages(region.size) for region in stage.regions)
        os.ftruncate(self._file, declared + PAGE * (1 + len(set(stage.fill_by_offset.values()))))
        for size, content, addresses in stage.regions:
            for address in addresses:
                if not map_at(address, size, self._file, self._size):
                    raise OSError(
                        f"cannot map {size:,} bytes at {address:#x}: the address is taken or too low"
                    )
            ctypes.memmove(addresses[0], filled(content, size), size)
            self._size += whole_pages(size)

    @property
    def is_full(self) -> bool:
        return self.pages >= self._stage.most_pages

    def can_hold(self, address: int) -> bool:
        """Page 0 stays unmapped even for root, so that a null pointer is reported."""
        return max(_LOWEST, PAGE) <= address < 1 << 47

    def supply(self, address: int, content: Content) -> bool:
        """Maps the page of an address, if that can be done."""
        start = address - address % PAGE
        data = self._patched(start, _page_of(content))
        if self.pages < OWN_PAGES or (data != _page_of(content) and self.pages < _MOST_PATCHED):
            is_mapped, is_new = map_at(start, PAGE), True
        else:
            data, is_new = _page_of(content), content not in self._shared
            offset = self._shared.setdefault(content, self._size + PAGE * len(self._shared))
            is_mapped = map_at(start, PAGE, self._file, offset)
        if is_mapped:
            self.pages += 1
            self._starting += [(start, data)] * is_new
            ctypes.memmove(start, data, PAGE)
        return is_mapped

    def _patched(self, start: int, page: bytes) -> bytes:
        for address, data in self._stage.patches:
            first, last = max(address, start), min(address + len(data), start + PAGE)
            if first < last:
                page = page[: first - start] + data[first - address : last - address] + page[last - start :]
        return page

    def restoring_calls(self) -> bytes:
        """Every run starts alike, so it goes where the last one went."""
        return b"".join(call(_COPY, address, address_of(data), PAGE) for address, data in self._starting)
