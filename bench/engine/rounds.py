"""From the ticks of a batch's calls to a time for each round. Pure functions of arrays."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from opbench.bench.engine.calibration import Scale
from opbench.bench.engine.script import ROUNDS, ReferenceCalls, References, rounds

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
EMPTY, ADDS, MULTIPLIES, ISSUE, STORES = range(len(References._fields))

_CALLS = np.frombuffer(rounds(ReferenceCalls(b"ccc", b"--kk"), b"s", b"l"), "S1")
"""A letter for each call of a visit."""
VISIT_RESULTS = len(_CALLS)
_CLOCKS = np.flatnonzero(_CALLS == b"c").reshape(-1, ISSUE)
_CANARIES = np.flatnonzero(_CALLS == b"k").reshape(ROUNDS + 1, -1)
_RUNS = np.flatnonzero(_CALLS == b"l")[:, None] - (1, 0)

_SAME_READING = 1.5
"""Steps of the timer. Two runs of one length read a step apart, and a step is no whole number of ticks."""
_SAME_CLOCK = 0.02
"""Two chains that are left alone differ by less: the timer's step, averaged over a visit."""
_MULTIPLY_SLOWED = 0.25
"""Cycles. The multiplies' length is their ratio to the adds, rounded up, since adds are slowed the more."""
_NEARBY_VISITS = 17
_SAME_LOAD = 1.15
"""Visits whose canaries took so many times as long as another's were no more disturbed than it."""
_LONGEST_START = 60
"""Cycles that a run may take beyond an empty call and its instances: the registers' loads, the pipeline's
depth and the loop's last branch. Of 687 programs on Zen 4, all with one speed took under 55."""


class Rounds(NamedTuple):
    """Ticks, with a row for each visit."""

    clocks: Floats
    """By reading: the empty call, the adds and the multiplies."""
    canaries: Floats
    """By round, and once more to close the last: the fillers and the stores."""
    runs: Floats
    """By round: the short run, then the long one."""
    instances: Floats
    """In the short run, then in the long one."""
    starts: Floats
    """How many calls a run's ticks are the sum of; or 0 for bursts, whose fences are part of their start."""

    @classmethod
    def of_scripts(cls, results: ArrayLike, instances: ArrayLike, starts: ArrayLike = 1) -> "Rounds":
        """From the results of `script.rounds`, a row for each visit."""
        # With the visits innermost, NumPy sums and compares along the short axes many times as fast.
        ticks = np.asarray(np.transpose(results), np.float64, order="C")
        counts, calls = np.empty((ticks.shape[1], 2), order="F"), np.empty(ticks.shape[1])
        counts[:], calls[:] = instances, starts
        return cls(ticks[_CLOCKS.T].T, ticks[_CANARIES.T].T, ticks[_RUNS.T].T, counts, calls)


class Clocked(NamedTuple):
    """The same in core cycles."""

    canaries: Floats
    """By visit, round and canary: cycles for each instruction."""
    canary_step: Floats
    """The timer's step in the same unit, by canary."""
    times: Floats
    """By visit and round: cycles for an instance."""
    step: Floats
    """The timer's step in the same unit, by visit."""
    clocks_agree: Flags
    """By visit. If not, a neighbour was slowing one of the chains."""


def mean_where(values: Floats, weights: Flags | Floats) -> Floats:
    """Along the last axis. A mean sees between the timer's steps, as a median cannot."""
    with np.errstate(invalid="ignore"):
        return np.asarray((np.where(weights, values, 0) * weights).sum(axis=-1) / weights.sum(axis=-1))


def low_level(values: Floats, step: float | Floats, ignored: int = 0, share: float = 0) -> Floats:
    """Along the last axis: the mean of the readings as good as the lowest, or within that share of it."""
    at = min(ignored, values.shape[-1] - 1)
    lowest = np.partition(values, at)[..., at : at + 1] if at else values.min(axis=-1, keepdims=True)
    reach = np.maximum(_SAME_READING * step, share * lowest)
    return mean_where(values, (values >= lowest) & (values <= lowest + reach))


def clocked(batch: Rounds, scale: Scale, trusted: Rounds | None = None) -> Clocked:
    """`trusted` are rounds that no program could have forged, if the others may have been."""
    usual, multiply_cycles = _overhead_and_multiply((trusted or batch).clocks, scale)
    # A neighbour slows the empty call too, and a fine timer shows in which visits.
    least = batch.clocks[:, :, EMPTY].min(axis=1)
    overhead, counts = np.clip(usual, least - scale.step, least + scale.step), np.array(scale.instructions)
    if scale.is_counter:
        clock, agree = np.ones(len(least)), np.ones(len(least), bool)
    else:
        ticks = np.maximum(batch.clocks - overhead[:, None, None], 1)
        adds, multiplies = (low_level(ticks[:, :, x], scale.step) / counts[x] for x in (ADDS, MULTIPLIES))
        load = batch.canaries[:, ::ROUNDS].sum(axis=(1, 2))  # Those next to the chains.
        clock, agree = _clock(adds, multiplies / multiply_cycles, load)
    (few, many), (short, long) = batch.instances.T, batch.runs.T
    slope = ((long - short) / (many - few)).T
    steady = (long.T - _start_ticks(batch, slope, usual, scale)) / many[:, None]
    is_loop = batch.starts > 0
    return Clocked(
        canaries=np.maximum(batch.canaries - overhead[:, None, None], 1)
        / clock[:, None, None]
        / counts[ISSUE:],
        canary_step=scale.step / clock.min() / counts[ISSUE:],
        times=np.where(is_loop[:, None], steady, slope) / clock[:, None],
        step=scale.step / clock / (many - few * ~is_loop),
        clocks_agree=agree,
    )


def _overhead_and_multiply(clocks: Floats, scale: Scale) -> tuple[float, int]:
    """The ticks of a call that does nothing, and the cycles of a multiply."""
    readings = np.sort(clocks[:: 1 + len(clocks) // 128].reshape(-1, ISSUE), axis=0)
    overhead = float(low_level(readings[:, EMPTY], scale.step, len(readings) // 10))
    low = readings[len(readings) // 4]
    adds, multiplies = (max(low[x] - overhead, 1) / scale.instructions[x] for x in (ADDS, MULTIPLIES))
    return overhead, max(1, math.ceil(multiplies / adds - _MULTIPLY_SLOWED))


def _clock(adds: Floats, multiplies: Floats, load: Floats) -> tuple[Floats, Flags]:
    """Each visit's ticks a cycle: by the faster of its two chains, since a neighbour can only slow one.

    The visits around it that had the same frequency make that finer, but only the least disturbed:
    a neighbour may slow both chains by a hundredth, which passes for the same frequency.
    """
    agree = np.abs(adds / multiplies - 1) <= _SAME_CLOCK
    own = np.where(agree, (adds + multiplies) / 2, np.minimum(adds, multiplies))
    padded = np.full((2, len(own) + _NEARBY_VISITS - 1), np.nan)
    padded[:, _NEARBY_VISITS // 2 :][:, : len(own)] = np.where(agree, own, np.nan), load
    nearby, loads = sliding_window_view(padded, len(own), axis=1).transpose(0, 2, 1)
    is_same = np.abs(nearby / own[:, None] - 1) <= _SAME_CLOCK
    least = np.where(is_same, loads, np.inf).min(axis=1, keepdims=True)
    finer = mean_where(nearby, is_same & (loads <= _SAME_LOAD * least))
    return np.where(np.isnan(finer), own, finer), agree


def _start_ticks(batch: Rounds, slope: Floats, overhead: float, scale: Scale) -> Floats:
    """By visit and round: what a loop of no instances would take, by the line through both runs.

    Some code has two speeds, and changes at every run. That line is then flatter or steeper than either
    speed, and shows it by a start that cannot be. The batch's usual start then stands in.
    """
    calls = np.maximum(batch.starts, 1)[:, None]
    own = (batch.runs[:, :, 0] - slope * batch.instances[:, :1]) / calls - overhead
    possible = own.clip(0, _LONGEST_START * scale.ticks_per_cycle)
    loops = np.sort(possible[batch.starts > 0][:128], axis=None)
    usual = loops[len(loops) // 2] if len(loops) else 0
    return np.asarray((overhead + np.where(np.abs(own - possible) <= scale.step, possible, usual)) * calls)


def take_of(times: Floats, step: Floats, clean: Flags) -> tuple[Floats, Indices]:
    """For each row: the mean of the clean rounds that agree with the middle one, and how many those are."""
    counts = clean.sum(axis=1)
    middle = np.sort(np.where(clean, times, np.inf))[np.arange(len(times)), np.maximum(counts - 1, 0) // 2]
    # A time is the difference of two readings, and so may be off by a step in each.
    reach = 2 * step + _SAME_CLOCK * np.abs(middle)
    with np.errstate(invalid="ignore"):
        agreeing = clean & (np.abs(times - middle[:, None]) <= reach[:, None])
    return mean_where(times, agreeing), agreeing.sum(axis=1)
