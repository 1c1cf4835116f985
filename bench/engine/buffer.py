"""Keeps programs where the workers can reach them, and writes the calls that put one in its place."""

import struct
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from opbench.bench.engine import arena
from opbench.bench.engine.exchange import Exchange
from opbench.bench.engine.program import Setup, Shape
from opbench.targets import layout
from opbench.targets.registers import Register
from opbench.targets.values import filled

_MOST_BYTES = 10 << 20
"""Then it starts afresh, and the programs that are still under way are put in again."""
_KEPT_FRAMES = 1024
_RING_BYTES = 61 * layout.PAGE_BYTES
_FILLS = [layout.PAGE_BYTES << n for n in range((layout.DATA_BYTES // layout.PAGE_BYTES).bit_length() - 1)]
_DOUBLINGS = 4
"""A body is kept as a part of itself, which is doubled so often in its place."""
_NEXT_HEAD = 5
"""Neighbouring ways in are much alike."""
_FRAME, _PLACE = struct.Struct("=10q"), struct.Struct("=2q")

Call = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]
"""Each word is the same for all entries of a batch, or an array with one for each."""


class Staged(Struct, eq=False, gc=False):
    block: bytes
    setup: Setup
    repeats: tuple[int, int]
    """Of its block, in a pass of the short and of the long run."""
    shape: Shape
    result: Register | None
    row: bytes = b""
    epoch: int = -1
    """Where its parts lie in the buffer, and in which of the buffer's fillings."""


class ProgramBuffer:
    def __init__(self, exchange: Exchange, fence: bytes) -> None:
        self._exchange, self._harness, self._fence = exchange, exchange.runner.harness, fence
        self._epoch = self._place = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._exchange.forget()
        self._epoch += 1
        self._keep_once = lru_cache(_KEPT_FRAMES)(self._exchange.keep)
        self._frame = lru_cache(_KEPT_FRAMES)(self._new_frame)
        self._first_heads: dict[tuple[tuple[bytes, ...], bytes], int] = {}
        self._heads = np.empty((0, 2), np.int64)
        """Where each lies, and its size."""

    def _new_frame(self, setup: Setup, block_bytes: int, repeats: tuple[int, int]) -> bytes:
        """Where all but the body lies."""
        keep, units = self._keep_once, (setup.touched_units, setup.live_units)
        # With the fence at the top, the loop's last branch is mispredicted while the chain still runs.
        fence = self._fence * bool(setup.bursts)
        if (kind := (heads := self._harness.heads(*units), fence)) not in self._first_heads:
            self._first_heads[kind] = len(self._heads)
            self._heads = np.vstack(
                (self._heads, [(keep(head + fence), len(head + fence)) for head in heads])
            )
        page = keep(filled(setup.memory, layout.PAGE_BYTES)) if setup.memory else 0
        places = [self._first_heads[kind], len(heads), keep(setup.state), page]
        for size in (block_bytes * count for count in repeats):
            tail = self._harness.tail(len(fence) + size, *units)
            places += size, keep(tail), len(tail)
        return _FRAME.pack(*places)

    def _put(self, staged: Staged) -> bytes:
        part = staged.block * -(-staged.repeats[1] >> _DOUBLINGS)
        place = _PLACE.pack(self._exchange.keep(part), len(part))
        staged.row = self._frame(staged.setup, len(staged.block), staged.repeats) + place
        staged.epoch = self._epoch
        return staged.row

    def set_up(
        self, batch: Sequence[Staged], takes: NDArray[np.intp] | int = 0
    ) -> tuple[list[Call], NDArray[np.int64], NDArray[np.int64]]:
        """For each entry, the calls that put it in place, and where its short and its long run will start.

        Predictors remember code by its address, so visits at one could agree on an accident. The way into a
        loop can set its rhythm, so each take has another, and every sweep the same ones.
        """
        if self._exchange.kept_bytes > _MOST_BYTES:
            self._start_afresh()
        own, base, epoch = self._exchange.runner.addresses, self._exchange.base, self._epoch
        rows = b"".join([x.row if x.epoch == epoch else self._put(x) for x in batch])
        first_head, heads, state, page, *sizes, part, done = (
            np.frombuffer(rows, np.int64).reshape(len(batch), -1).T
        )
        head, head_size = self._heads[first_head + takes * _NEXT_HEAD % heads].T
        is_burst = sizes[0] != sizes[3]  # A loop has the same code in both runs.
        parts = [
            (head_size * is_burst, sizes[0] * is_burst, sizes[1], sizes[2] * is_burst),
            (head_size, *sizes[3:]),
        ]
        rooms = [-((x[0] + x[1] + x[3]) // -layout.PAGE_BYTES) * layout.PAGE_BYTES for x in parts]
        room = rooms[0] + rooms[1]
        assert room.max() <= arena.CODE_BYTES - _RING_BYTES
        ends = self._place + room.cumsum()
        short, self._place = own.code + (ends - room) % _RING_BYTES, int(ends[-1]) % _RING_BYTES
        body = (long := short + rooms[0]) + head_size
        calls: list[Call] = [(own.copy, body, base + part, done)]
        for _ in range(_DOUBLINGS):
            calls.append((own.copy, body + done, body, more := np.minimum(done, sizes[3] - done)))
            done = done + more
        calls.append((own.copy, short + head_size, body, parts[0][1]))
        for start, (before, within, tail, after) in zip((short, long), parts, strict=True):
            calls.append((own.copy, start, base + head, before))
            calls.append((own.copy, start + before + within, base + tail, after))
        calls += [
            *([(own.sync, short, long + head_size + sizes[3] + sizes[5], 0)] if own.sync else []),
            (own.copy, layout.STATE_IN, base + state, self._harness.state_bytes),
            (own.copy, layout.DATA, base + page, (page > 0) * layout.PAGE_BYTES),
            *((own.copy, layout.DATA + size, layout.DATA, (page > 0) * size) for size in _FILLS),
        ]
        return calls, short, long
