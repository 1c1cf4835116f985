"""How many passes a program's runs get, in a sweep and in the sandbox alike. Pure functions of arrays."""

import random

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine.rounds import Floats

PILOT = 1, 1, 4, 1, 4
"""The passes of the runs that show a program's pace."""
SLOW_CYCLES = 13
"""Instructions that take longer get a short body, or one pass would outlast a scrap of quiet."""
DENSE_CYCLES = 1.4
"""Code that takes longer than this for an instruction leaves its units too idle to be held back."""
LONGER, LONGEST = 8, 64
"""Dense code runs this many times longer, up to that, until two successive lengths agree."""
TOO_SHORT = 0.1
"""A loop that took under this share of its expected time was mostly its start, and shows nothing."""

_RUN_CYCLES = 3000
"""What a long run adds to a short one: a hundred steps of the timer, and yet a mere scrap of quiet."""
_SHORT_SHARE = 4
"""A short loop is a quarter of that."""
_BURST_LINKS, _BURST_CYCLES = 500, (1000, 4000)
"""The long bursts of a run have this many links more than the short ones, so far as that takes those cycles.
A run is off by some 15 cycles whatever its length."""
_LENGTHS = 0.75, 1.25
"""Of the usual run. Takes of one length could agree on a mere start-up, or on a rhythm of that length."""
_WIDEST = 8
_MISJUDGED = 0.8, 3
"""Outside these multiples of the pilot's pace, runs are sized anew. The pilot may have met a neighbour, and
some code slows down once a queue is full."""


def pace_of(cycles: Floats, instructions: Floats) -> Floats:
    """The cycles of a pass, from those of the pilot's runs."""
    short, long = np.minimum(cycles[:, 1], cycles[:, 3]), np.minimum(cycles[:, 2], cycles[:, 4])
    # Code is never faster than the issue width, though a coarse timer may say so.
    return np.asarray(np.maximum((long - short) / (PILOT[2] - PILOT[1]), instructions / _WIDEST))


def corrected(pace: Floats, seen: Floats) -> Floats:
    return np.where((seen > 0) & (seen < _MISJUDGED[0] * pace) | (seen > _MISJUDGED[1] * pace), seen, pace)


def leisure(programs: int) -> float:
    """A job of so many programs can afford this many times the bursts, which makes its latencies sharper."""
    return min(max(1000 / programs, 1), 5)


def passes_for(pace: Floats, length: Floats, links: Floats) -> NDArray[np.int64]:
    """Of the short and of the long run. `links` is what a long burst adds to a short one, or 0 for a loop."""
    chances = np.frombuffer(random.randbytes(len(pace)), np.uint8)  # NumPy's generators are slow to import.
    length = length * np.interp(chances, (0, 255), _LENGTHS)
    extra = np.ceil(_RUN_CYCLES * length / pace)
    short = np.ceil(extra / _SHORT_SHARE)
    # Both get the same, so that their fences cancel.
    bursts = np.ceil(np.clip(_BURST_LINKS / np.maximum(links, 1) * pace, *_BURST_CYCLES) * length / pace)
    return np.where(links > 0, bursts, (short, short + extra)).T.astype(np.int64)
