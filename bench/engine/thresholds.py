"""Every number by which samples are judged. `tests/benchmarks/replay.py` tries them on recorded traces."""

from typing import NamedTuple

from opbench.targets.errors import InputError

# The clock

SAME_READING = 1.5
"""Steps of the timer. Two runs of one length read a step apart, and a step is no whole number of ticks."""
SAME_CLOCK = 0.015
"""Two chains that are left alone differ by less: the timer's step, averaged over a visit."""
MULTIPLY_SLOWED = 0.25
"""Cycles. The multiplies' length is their ratio to the adds, rounded up, since adds are slowed the more."""

# A round

LONGEST_START = 60
"""Cycles that a run may take beyond an empty call and its instances: the registers' loads, the pipeline's
depth and the loop's last branch. Of 687 programs on Zen 4, all with one speed took under 55."""

# The canaries

CANARY_MARGIN = 0.02
"""A clean reading lies within this and a step of the baseline: the clock of one visit is no better."""
GLANCE_MARGIN = 0.12
"""Likewise for a quick guess, which has single readings of the clock and the overhead."""
LOWEST_IGNORED = 2
"""So many of the lowest readings, or of the lowest levels, may be accidents."""
FREQUENCY_STEP = 0.05
"""A step of 100 MHz can make a reading so much too fast. The level must take in the true ones above it."""
LOW_LEVELS = 0.1
"""So large a share of the recent levels may have been drawn down by such readings all the same."""
CANARY_RANGE = (0.97, 1.07)
"""Of a whole number of instructions a cycle: the clock's error, and what the canary's own loop may cost."""
LEVELS_KEPT = 128
"""Batches, or about a second, for which a baseline lasts once the core has shown another."""

# A time

WHOLE_CYCLES, WHOLE_SHARE = 0.04, 0.01
"""A time this near a whole number is one: the timer's step and the clock's error leave no finer sight."""
LEAST_CYCLES = 0.5
"""Below this a tolerance stops shrinking, since the loop's own branch adds as much to each instance."""
ODD_EFFORT = 2
"""Accidents seldom give whole cycles or a whole rate, so any other time needs this many times the visits."""
STORE_EFFORT = 2
"""Likewise for code with stores, whose speed hangs on predictors that may settle either way."""
MOST_EFFORT = 8
"""After this many times the least visits, those that disagree are judged as they stand."""
COMMON_SHARE = 0.25
"""A speed that so many visits show comes again in the next run. The lowest such speed is the time."""
FASTER_SHARE = 0.2
"""If more visits than this were faster still, that speed might be the common one next time."""
ROUNDS_A_VISIT = 2
"""Clean rounds that a time needs, for each visit that it needs. One round is good to only 2%."""
LEAST_ROUNDS = 5
"""With fewer than this, a time that never settled is not stable when the wait for quiet ends."""
CLEAN_IN_A_BATCH = 8
"""No more of a program's clean visits count. They share a moment, physical pages and any sandbox, and a
core can keep one rhythm for all of that. So a time in any doubt rests on several batches."""
LONGEST_LONE = 5
"""Cycles. Above this, one visit is too likely to land on a whole number by chance."""
DENSE_CYCLES = 1.4
"""Code that takes longer than this for an instruction leaves its units too idle to be throttled."""
SMEAR = 1.25
"""Speeds that spread by this factor are those of code that had not settled when its run ended."""
MANY_SPEEDS = 8
"""Over runs of all lengths. Predictors give a few, and a core that holds back gave 16 to 60."""
STRETCHES = (12, 48)
"""Runs that are this many times as long as usual, about 15 and 60 µs, outlast a brief throttle."""
HEAVY_RATE = 0.6
"""Loads, stores and vector instructions a cycle. At its lowest, Zen 3's limit on current lets 1.5
through, and a neighbour may halve the rate that was seen."""
NEAR_MISSES = 32
"""After so many visits whose quiet was too short for such runs, the short runs must do."""
FLOOR_VISITS = 4
"""So many steady visits beside a neighbour make a floor, for a clean visit to vouch for."""
CHAIN_EFFORT, CHAIN_WAIT = 3, 48
"""With no clean visit, a chain's floor needs this many times the usual visits, out of at least so many,
so that a faster one would have shown."""
BOTH_CLOCKS_SLOWED = 0.03
"""In up to this share of visits a neighbour slows both clocks alike, and a chain reads below its floor."""
LONGEST_CHAIN = 20
"""Cycles. A neighbour that adds 5% to a longer chain takes it to the next whole number."""


class Precision(NamedTuple):
    visits: int
    """The least clean visits that a time needs."""
    tolerance: float
    """Visits that lie within this share of a speed show that speed."""
    patience: float
    """How many times longer than usual it waits for a quiet core."""


PRECISIONS = {
    "quick": Precision(2, 0.03, 0.5),
    "normal": Precision(3, 0.02, 1),
    "high": Precision(15, 0.01, 10),
}


def precision_named(name: str) -> Precision:
    if name not in PRECISIONS:
        raise InputError(f"the precision is one of {', '.join(PRECISIONS)}, not {name!r}")
    return PRECISIONS[name]


def is_whole(cycles: float, timed: float | None = None) -> bool:
    """`timed` is the time that it was derived from, if something was subtracted."""
    return abs(cycles - round(cycles)) <= WHOLE_CYCLES + WHOLE_SHARE * (cycles if timed is None else timed)


def is_round(cycles: float) -> bool:
    """Whole cycles, or whole instructions a cycle."""
    return cycles > 0 and is_whole(max(cycles, 1 / cycles))
