"""A snippet's memory: the blocks that it declares, and pages that appear where it goes."""

import mmap
import os
from collections.abc import Iterator
from functools import lru_cache

from opbench.bench.usercode.job import Stage
from opbench.bench.usercode.sandbox import PAGE, Shared
from opbench.targets.values import Content, filled

OWN_PAGES = 12
"""The first pages are distinct, so that no store reaches a load that it would not reach in its program.
The rest are views of one page, so that a pointer that walks far still hits the cache."""
TAKEN = "the address is taken or too low"

_LOWEST = 0x1000
_MOST_PATCHED = 256
_FIXED_NOREPLACE = 0x10_0000
_NO_FILE = 2**64 - 1


def whole_pages(size: int) -> int:
    return size + -size % PAGE


def mapping_call(
    shared: Shared, address: int, size: int, descriptor: int = _NO_FILE, offset: int = 0
) -> bytes:
    """It fails too where an old kernel or an emulator takes the address as a hint, and chooses another."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    flags = (flags if descriptor == _NO_FILE else mmap.MAP_SHARED) | _FIXED_NOREPLACE
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    return shared.system_call("mmap", address, size, protection, flags, descriptor, offset, expected=address)


@lru_cache(maxsize=64)
def _page_of(content: Content) -> bytes:
    return filled(content, PAGE)


class Memory:
    """Made before the sandbox starts, which inherits its file."""

    def __init__(self, shared: Shared, stage: Stage) -> None:
        self._shared, self._stage = shared, stage
        self.pages = 0
        self.restoring_calls = b""
        """Every run starts alike, so it goes where the last one went."""
        self.declared_bytes = sum(whole_pages(x.size) * len(x.addresses) for x in stage.regions)
        self._views: dict[Content, int] = {}
        """Where in the file the one page with each content lies."""
        self._file = os.memfd_create("snippet")
        self._size = sum(whole_pages(region.size) for region in stage.regions)

    def close(self) -> None:
        os.close(self._file)

    def mapping(self) -> Iterator[tuple[bytes, str]]:
        """The calls that map what it declares, each with what to say if it fails."""
        offset = 0
        os.ftruncate(self._file, self._size + PAGE * (1 + len(self._stage.fill_by_offset)))
        for size, content, addresses in self._stage.regions:
            os.pwrite(self._file, filled(content, size), offset)
            for address in addresses:
                problem = f"cannot map {size:,} bytes at {address:#x}: {TAKEN}"
                yield mapping_call(self._shared, address, size, self._file, offset), problem
            offset += whole_pages(size)

    @property
    def is_full(self) -> bool:
        return self.pages >= self._stage.most_pages

    def can_hold(self, address: int) -> bool:
        """Page 0 stays unmapped even for root, so that a null pointer is reported."""
        return max(_LOWEST, PAGE) <= address < 1 << 47

    def supplying(self, address: int, content: Content) -> bytes:
        """The call that maps the page of an address. `restoring_calls` then fills it."""
        start = address - address % PAGE
        data = self._patched(start, _page_of(content))
        if self.pages < OWN_PAGES or (data != _page_of(content) and self.pages < _MOST_PATCHED):
            mapping, is_new = mapping_call(self._shared, start, PAGE), True
        else:
            data, is_new = _page_of(content), content not in self._views
            offset = self._views.setdefault(content, self._size + PAGE * len(self._views))
            mapping = mapping_call(self._shared, start, PAGE, self._file, offset)
        self.pages += 1
        if is_new:
            self.restoring_calls += self._shared.copying(start, data)
        return mapping

    def _patched(self, start: int, page: bytes) -> bytes:
        for address, data in self._stage.patches:
            first, last = max(address, start), min(address + len(data), start + PAGE)
            if first < last:
                page = page[: first - start] + data[first - address : last - address] + page[last - start :]
        return page
