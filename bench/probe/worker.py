"""The process that runs probes. Unlike the plain worker, it has memory and code of a program's own."""

import mmap
import re
import resource
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine import arena
from opbench.bench.engine.worker import Worker
from opbench.bench.host.topology import read_text
from opbench.bench.probe.program import MEMORY_BYTES, SMALL_PAGES_BYTES, Cell, Cursors, Cycle
from opbench.snippets.child import serve
from opbench.targets.layout import LINE_BYTES

_HUGE_PAGE, _CELLS_BYTES = 2 << 20, 4 << 20
_WORD = 8
_WINDOW_LINES, _WINDOW_VISITS = 2048, 4
"""A cycle keeps to 32 small pages for a while, so that the TLB stays out of its time. It reads only a part of
their lines before it leaves, or a prefetcher would guess the rest."""
_LANES = LINE_BYTES // _WORD
"""Cycles share lines, each with a word of its own."""


class _Region:
    def __init__(self, size: int, advice: int) -> None:
        self._map = mmap.mmap(-1, size + _HUGE_PAGE, mmap.MAP_PRIVATE)
        whole = np.frombuffer(self._map, np.int64)
        skipped = -whole.ctypes.data % _HUGE_PAGE
        self.words = whole[skipped // _WORD :][: size // _WORD]
        self.start: int = self.words.ctypes.data
        with suppress(OSError):  # A kernel without huge pages knows neither advice.
            self._map.madvise(advice, skipped, size)


class ProbeWorker(Worker):
    def __init__(self) -> None:
        self._cells, self._cells_used = _Region(_CELLS_BYTES, mmap.MADV_NOHUGEPAGE), 0
        self._lines_used, self._paged_cycles = [0] * _LANES, 0
        self._cycles: dict[Cycle, NDArray[np.int64]] = {}
        self._chance = np.random.default_rng()

    @cached_property
    def _memory(self) -> _Region:
        region = _Region(MEMORY_BYTES, mmap.MADV_HUGEPAGE)
        region.words[:: mmap.PAGESIZE // _WORD] = 1  # Pages that were never written are all one page.
        return region

    @cached_property
    def _small_pages(self) -> _Region:
        return _Region(SMALL_PAGES_BYTES, mmap.MADV_NOHUGEPAGE)

    def huge_share(self) -> float:
        """How much of the memory the kernel has put on huge pages."""
        size = self._memory.words.nbytes
        huge = re.search(r"AnonHugePages: *(\d+) kB", read_text("/proc/self/smaps_rollup") or "")
        return int(huge[1]) * 1024 / size if huge else 0

    def place(self, programs: Sequence[tuple[Cell, Sequence[bytes]]]) -> list[list[int]]:
        """For each, the address of its cell and then those of its pieces of code."""
        return [[self._cell(cell), *map(arena.sealed, pieces)] for cell, pieces in programs]

    def _cell(self, cell: Cell) -> int:
        start = self._cells_used + -self._cells_used % cell.size
        self._cells_used = start + cell.size
        words = self._cursors(cell.cursors) if cell.cursors else cell.words
        words = (self._memory.start, *words) if cell.has_memory else words
        self._cells.words.view(np.uint64)[start // _WORD :][: len(words)] = words
        return self._cells.start + start

    def _cursors(self, cursors: Cursors) -> Sequence[int]:
        cycle, count = cursors
        if cycle not in self._cycles:
            self._cycles[cycle] = self._link(cycle)
        places = (np.arange(count) * cycle.nodes // count + self._chance.integers(cycle.nodes)) % cycle.nodes
        return self._cycles[cycle][places].tolist()  # type: ignore[no-any-return]

    def _link(self, cycle: Cycle) -> NDArray[np.int64]:
        """Writes it, and returns its nodes' addresses in their order."""
        region = self._small_pages if cycle.is_paged else self._memory
        words = self._in_pages(cycle.nodes) if cycle.is_paged else self._in_lines(cycle.nodes)
        addresses = region.start + _WORD * words
        region.words[words] = np.roll(addresses, -1)
        return addresses

    def _in_lines(self, nodes: int) -> NDArray[np.int64]:
        firsts = self._chance.permutation(np.arange(0, nodes, _WINDOW_LINES))
        windows = self._chance.permuted(firsts[:, None] + np.arange(_WINDOW_LINES), axis=1)
        order = windows.reshape(len(firsts), _WINDOW_VISITS, -1).transpose(1, 0, 2).ravel()
        order = order[order < nodes]
        room = MEMORY_BYTES // LINE_BYTES - len(order)
        lane = next(lane for lane, used in enumerate(self._lines_used) if used <= room)
        first = self._lines_used[lane]
        self._lines_used[lane] += len(order) + -len(order) % (mmap.PAGESIZE // LINE_BYTES)
        return np.asarray((first + order) * _LANES + lane)

    def _in_pages(self, nodes: int) -> NDArray[np.int64]:
        """The lines spread over a cache's sets as adjacent ones do."""
        order = self._chance.permutation(nodes)
        shift, lane = divmod(self._paged_cycles, _LANES)
        self._paged_cycles += 1
        lines = mmap.PAGESIZE // LINE_BYTES
        return (order * lines + (order + shift) % lines) * _LANES + lane


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    serve(ProbeWorker().answer)
