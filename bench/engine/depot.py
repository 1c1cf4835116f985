"""Keeps programs where the worker can reach them, and writes the calls that put one in its place."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opbench.bench.engine import arena
from opbench.bench.engine.exchange import Exchange
from opbench.bench.engine.program import Program
from opbench.targets import layout
from opbench.targets.values import filled

_MOST_BYTES = 6 << 20
"""Then it starts afresh, and the programs that are still under way are put in again."""
_RING_BYTES = 61 * layout.PAGE_BYTES
_FILLS = [layout.PAGE_BYTES << n for n in range((layout.DATA_BYTES // layout.PAGE_BYTES).bit_length() - 1)]
_ROW = struct.Struct("=6q")

Call = tuple[ArrayLike, ArrayLike, ArrayLike, ArrayLike]
"""Each word is the same for all entries of a batch, or an array with one for each."""


@dataclass(eq=False, slots=True)
class Staged:
    program: Program
    heads: tuple[bytes, ...]
    repeats: int
    """Of its block in a pass."""
    pass_cycles: float = 0
    """Roughly, or 0 until that is known."""
    stretch: int = 1
    warmed_stretch: int = 1
    saved_state: bytes = b""
    row: bytes = b""
    epoch: int = -1
    """Where its parts lie in the depot, and in which of the depot's fillings."""


class Depot:
    def __init__(self, exchange: Exchange, chance: np.random.Generator) -> None:
        self._exchange, self._harness, self._chance = exchange, exchange.runner.harness, chance
        self._epoch = self._place = 0
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._exchange.forget()
        self._epoch += 1
        self._states: dict[bytes, int] = {}
        self._pages: dict[bytes | None, int] = {None: 0}
        self._first_heads: dict[tuple[bytes, ...], int] = {}
        self._heads = np.empty((0, 2), np.int64)
        """Where each lies, and its size."""

    def _put(self, staged: Staged) -> bytes:
        keep, program, heads = self._exchange.keep, staged.program, staged.heads
        state, memory = program.state, program.memory or None
        if heads not in self._first_heads:
            self._first_heads[heads] = len(self._heads)
            self._heads = np.vstack((self._heads, [(keep(head), len(head)) for head in heads]))
        if state not in self._states:
            self._states[state] = keep(state)
        if memory and memory not in self._pages:
            self._pages[memory] = keep(filled(memory, layout.PAGE_BYTES))
        body = program.block * staged.repeats
        loop = self._harness.loop(body, program.touched_units, program.live_units)
        places = self._first_heads[heads], len(heads), keep(loop), len(loop), self._states[state]
        staged.epoch, staged.row = self._epoch, _ROW.pack(*places, self._pages[memory])
        return staged.row

    def set_up(self, batch: Sequence[Staged]) -> tuple[list[Call], NDArray[np.int64]]:
        """For each entry, the calls that put its code and inputs in place, and where the code will lie.

        Predictors remember code by its address, so visits at one could agree on an accident.
        """
        if self._exchange.kept_bytes > _MOST_BYTES:
            self._start_afresh()
        own, base, epoch = self._exchange.runner.addresses, self._exchange.base, self._epoch
        rows = b"".join([x.row if x.epoch == epoch else self._put(x) for x in batch])
        columns = np.frombuffer(rows, np.int64).reshape(len(batch), -1).T
        first_head, heads, loop_at, loop_size, state_at, page_at = columns
        head_at, head_size = self._heads[first_head + self._chance.integers(heads)].T
        room = ((head_size + loop_size) | (layout.PAGE_BYTES - 1)) + 1
        assert room.max() <= arena.CODE_BYTES - _RING_BYTES
        ends = self._place + room.cumsum()
        address, self._place = own.code + (ends - room) % _RING_BYTES, int(ends[-1]) % _RING_BYTES
        fills = page_at > 0
        calls: list[Call] = [
            (own.copy, address, base + head_at, head_size),
            (own.copy, address + head_size, base + loop_at, loop_size),
            *([(own.sync, address, address + head_size + loop_size, 0)] if own.sync else []),
            (own.copy, layout.STATE_IN, base + state_at, self._harness.state_bytes),
            (own.copy, layout.DATA, base + page_at, fills * layout.PAGE_BYTES),
            *((own.copy, layout.DATA + size, layout.DATA, fills * size) for size in _FILLS),
        ]
        return calls, address
