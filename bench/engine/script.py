"""Scripts: lists of C calls, which the harness's sampler makes one after another with no Python between."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

CALL_BYTES, RESULT_BYTES = 32, 8
ROUNDS = 4
"""In a visit. Each is the canaries, a short run and a long one; the canaries also come last."""

_CALL = struct.Struct("<4Q")


def call(function: int, first: int = 0, second: int = 0, third: int = 0) -> bytes:
    return _CALL.pack(function, first, second, third)


def calls_of(script: bytes) -> Iterator[tuple[int, int, int, int]]:
    return _CALL.iter_unpack(script)


class References(NamedTuple):
    """Something of each reference kernel, in the order in which a visit runs them."""

    empty: int
    """Does nothing, so its time is the overhead of the others."""
    adds: int
    multiplies: int
    """The two clocks: chains of known length."""
    issue: int
    stores: int
    """The two canaries: a neighbour takes issue slots, or if it is stalled, its half of the store queue."""


class ReferenceCalls(NamedTuple):
    clocks: bytes
    """The empty call and the two chains."""
    canaries: bytes
    """Both untimed, since a large program pushes them out of the caches, and then both timed."""


def rounds(references: ReferenceCalls, short: bytes, long: bytes) -> bytes:
    """A visit's calls. Untimed runs must come before them, to fill the caches and train the predictors."""
    clocks, canaries = references
    return clocks + (canaries + short + long) * ROUNDS + canaries + clocks
