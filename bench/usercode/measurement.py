"""What comes of timing a user's code, and how long its runs should be."""

from collections.abc import Mapping
from typing import NamedTuple

from opbench.bench.engine.program import Timing
from opbench.snippets.blocks.block import Block
from opbench.snippets.blocks.seeds import Seeds
from opbench.snippets.blocks.streams import Place
from opbench.snippets.blocks.typed_seeds import Typed
from opbench.targets.layout import LINE_BYTES, PAGE_BYTES

RANDOM_PASSES = 4096
"""A run of this many passes has nearly the same share of mispredictions as the next."""
_CACHED_BYTES = 24 << 10
"""How much a run may walk through. With the stack and a small table, it fits any first-level cache."""
_NEAR_BYTES = 32 * PAGE_BYTES
_WINDOW_BYTES = 128 << 10
"""Of a working set, a run takes at least this much, so that prefetching is under way for most of it."""


class Measurement(NamedTuple):
    block: Block
    """As it ran, with its `steps`, `dependencies` and `chains`."""
    timing: Timing
    """For one pass."""
    notes: tuple[str, ...]
    seeds: Seeds
    typed: Typed | None
    """None if it ran on no typed data."""
    by_data: tuple[tuple[str, Timing], ...] = ()
    surprises: float = 0
    """How many branches a pass of a loop go the way that is rarer for them."""


def cached_passes(strides: Mapping[Place, int]) -> int | None:
    """How many passes stay within the first-level cache and TLB. None if nothing walks."""
    streams: dict[object, list[Place]] = {}
    for place in strides:
        streams.setdefault((place.address.terms, round(place.address.constant / _CACHED_BYTES)), []).append(
            place
        )
    walked = touched = 0
    for places in streams.values():
        walked += (stride := max(abs(strides[x]) for x in places))
        touched += min(stride, LINE_BYTES * len({x.address.constant // LINE_BYTES for x in places}))
    return min(_CACHED_BYTES // touched, _NEAR_BYTES // walked) if walked else None


def window_passes(typed: Typed) -> int:
    walked = sum({x.address.terms: abs(stride) for x, stride in typed.strides.items()}.values())
    return min(_WINDOW_BYTES // walked + 1, 4 * RANDOM_PASSES)
