"""A snippet's memory: the blocks that it declares, and pages that appear where it goes."""

import mmap
import os
import random
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from opbench.bench.engine.script import CALL_BYTES, call
from opbench.bench.usercode.job import Stage
from opbench.bench.usercode.sandbox import PAGE, Sandbox, Shared
from opbench.snippets.sources.source import Patch, Pool
from opbench.targets.values import Content, filled

TAKEN = "the address is taken or too low"

_LOWEST = 0x1000
_MOST_PATCHED = 256
_LEAP = 613
"""Steps through a pool from one run to the next: a prime, and more than a run reads."""
_MOST_WARMED = 256 << 20
_FIXED_NOREPLACE = 0x10_0000
_NO_FILE = 2**64 - 1


def whole_pages(size: int) -> int:
    return size + -size % PAGE


def mapping_call(
    shared: Shared, address: int, size: int, descriptor: int = _NO_FILE, offset: int = 0
) -> bytes:
    """It fails too where an old kernel or an emulator takes the address as a hint, and chooses another."""
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS if descriptor == _NO_FILE else mmap.MAP_SHARED
    flags |= mmap.MAP_POPULATE | _FIXED_NOREPLACE
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    return shared.system_call("mmap", address, size, protection, flags, descriptor, offset, expected=address)


@lru_cache(maxsize=64)
def _page_of(content: Content) -> bytes:
    return filled(content, PAGE)


def _page_at(start: int, fill: Content | Pool) -> bytes:
    if not isinstance(fill, Pool):
        return _page_of(fill)
    offset = (start - fill.origin) % len(fill.data)
    page = fill.data[offset : offset + PAGE]
    return page + filled(fill.data[:PAGE], PAGE - len(page))


class _FreshPage(NamedTuple):
    start: int
    pool: Pool
    source: int
    """Where the pool lies in the shared memory."""


class Memory:
    """Made before the sandbox starts, which inherits its files."""

    def __init__(self, sandbox: Sandbox, stage: Stage) -> None:
        self._shared, self._stage, self._lend = sandbox.shared, stage, sandbox.lend
        self.declared_bytes = sum(whole_pages(x.size) * len(x.addresses) for x in stage.regions)
        self._pages: set[int] = set()
        self._restoring = b""
        self._fresh: list[_FreshPage] = []
        self._shift = random.getrandbits(24)
        self._pools: dict[int, int] = {}
        self._views: dict[bytes, int] = {}
        """Where in the file the one page with each content lies."""
        self._size = sum(whole_pages(region.size) for region in stage.regions if not region.path)

    def mapping(self) -> Iterator[tuple[bytes, str]]:
        """The calls that map what it declares, each with what to say if it fails."""
        if not self._stage.regions and self._stage.most_pages <= self._stage.own_pages:
            return
        shared, used = self._shared, 0
        self._file = own = self._lend(os.memfd_create("snippet"))
        os.ftruncate(own, self._size + PAGE * self._stage.most_pages)
        for size, content, addresses, path in self._stage.regions:
            file, offset = own, used
            if path:
                file, offset = self._lend(os.open(path, os.O_RDWR)), 0
            else:
                os.pwrite(own, filled(content, size), used)
                used += whole_pages(size)
            for address in addresses:
                # A page's first store takes an assist, and so does every masked one that stores nothing.
                pages = range(address, address + size, PAGE)
                calls = [mapping_call(shared, address, size, file, offset)]
                calls += (call(shared.copy, page, page, 8) for page in pages)
                if path and size <= _MOST_WARMED:
                    scratch = shared.reserve(PAGE)
                    calls += (call(shared.copy, scratch, page, PAGE) for page in pages)
                yield b"".join(calls), f"cannot map {size:,} bytes at {address:#x}: {TAKEN}"

    @property
    def is_full(self) -> bool:
        return len(self._pages) >= self._stage.most_pages

    def can_hold(self, address: int) -> bool:
        """Page 0 stays unmapped even for root, so that a null pointer is reported."""
        return max(_LOWEST, PAGE) <= address < 1 << 47

    def supplying(self, address: int, fill: Content | Pool) -> bytes:
        """The calls that map the page of an address, and write to it."""
        shared, start = self._shared, address - address % PAGE
        if start in self._pages:
            return b""
        data, patches = _page_at(start, fill), list(self._patches(start))
        if len(self._pages) < self._stage.own_pages or (patches and len(self._pages) < _MOST_PATCHED):
            mapping, is_new = mapping_call(shared, start, PAGE), True
            for offset, part in patches:
                data = data[:offset] + part + data[offset + len(part) :]
        else:
            is_new = data not in self._views
            offset = self._views.setdefault(data, self._size + PAGE * len(self._views))
            mapping = mapping_call(shared, start, PAGE, self._file, offset)
        self._pages.add(start)
        filling = shared.copying(start, data) if is_new else b""
        if is_new and isinstance(fill, Pool) and fill.step and all(len(x.data) < PAGE for x in patches):
            self._keep_fresh(start, fill, data, patches)
        elif fill.is_restored if isinstance(fill, Pool) else self._stage.has_stores:
            self._restoring += filling
        return mapping + filling

    def _keep_fresh(self, start: int, pool: Pool, page: bytes, patches: list[Patch]) -> None:
        if id(pool.data) not in self._pools:
            self._pools[id(pool.data)] = self._shared.put(pool.data + filled(pool.data[:PAGE], PAGE))
        self._fresh.append(_FreshPage(start, pool, self._pools[id(pool.data)]))
        for offset, part in patches:
            first, end = offset - offset % 8, offset + len(part)
            self._restoring += self._shared.copying(start + first, page[first : end + -end % 8])

    @property
    def has_fresh_data(self) -> bool:
        return bool(self._fresh)

    @property
    def restoring_calls(self) -> int:
        return len(self._fresh) + len(self._restoring) // CALL_BYTES

    def restoring(self) -> bytes:
        """The calls that undo the last run's stores, and bring new data where a run could learn the old."""
        if not self._fresh:
            return self._restoring
        self._shift += _LEAP
        copy, shift = self._shared.copy, self._shift
        return (
            b"".join(
                call(copy, start, source + (start - pool.origin + shift * pool.step) % len(pool.data), PAGE)
                for start, pool, source in self._fresh
            )
            + self._restoring
        )

    def _patches(self, start: int) -> Iterator[Patch]:
        """The parts that lie in a page, by their offsets."""
        for address, data in self._stage.patches:
            first, last = max(address, start), min(address + len(data), start + PAGE)
            if first < last:
                yield Patch(first - start, data[first - address : last - address])
