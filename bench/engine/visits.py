"""The estimator's first half: from raw rounds to a time for each visit. Pure functions of arrays."""

import math
import statistics
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine import thresholds as limit
from opbench.bench.engine.rounds import ADDS, EMPTY, ISSUE, MULTIPLIES, STORES, Floats, Rounds
from opbench.bench.engine.scale import Scale

Flags = NDArray[np.bool_]
_CALIBRATING_VISITS = 64


class Level(NamedTuple):
    """The canaries' cycles for each instruction."""

    issue: float
    stores: float


class Calibration(NamedTuple):
    """What holds for a whole batch."""

    overhead: float
    """The ticks of a call that does nothing."""
    multiply_cycles: int
    ticks_per_cycle: float
    """Roughly."""


class Clocked(NamedTuple):
    """Rounds in core cycles."""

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

    def part(self, rows: NDArray[np.intp]) -> "Clocked":
        return Clocked(
            self.canaries[rows], self.canary_step, self.times[rows], self.step[rows], self.clocks_agree[rows]
        )


class Visit(NamedTuple):
    cycles: float
    rounds: int
    """Those that agree with each other and have clean canaries on both sides: their mean, and how many."""
    steady: float
    """The mean of all its rounds, if they agree and so do the clocks. Otherwise NaN."""
    rough: float
    """The middle one of all its rounds."""
    ceiling: float
    """Its fastest round, and all that the timer's steps could have taken off that."""
    met_quiet: bool
    """The canaries were clean at some point, if not on both sides of a run."""


_new_visit = partial(tuple.__new__, Visit)
"""`Visit._make` without its Python frame, which a sweep would enter a million times."""


def _mean_where(values: Floats, chosen: Flags) -> Floats:
    """Along the last axis. A mean sees between the timer's steps, as a median cannot."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(chosen, values, 0).sum(axis=-1) / chosen.sum(axis=-1))


def _low_level(values: Floats, step: float | Floats, ignored: int = 0, share: float = 0) -> Floats:
    """Along the last axis: the mean of the readings as good as the lowest, or within that share of it."""
    at = min(ignored, values.shape[-1] - 1)
    lowest = np.partition(values, at)[..., at : at + 1] if at else values.min(axis=-1, keepdims=True)
    reach = np.maximum(limit.SAME_READING * step, share * lowest)
    return _mean_where(values, (values >= lowest) & (values <= lowest + reach))


def calibrate(rounds: Rounds, scale: Scale) -> Calibration:
    # A few hundred readings tell as much as thousands.
    references = rounds.references[:: 1 + len(rounds.references) // _CALIBRATING_VISITS]
    empties, counts = references[:, :, EMPTY].ravel(), scale.instructions
    overhead = float(_low_level(empties, scale.step, len(empties) // 10))
    adds, multiplies = (
        max(float(np.sort(references[:, :, x], axis=None)[len(empties) // 4]) - overhead, 1) / counts[x]
        for x in (ADDS, MULTIPLIES)
    )
    cycles = max(1, math.ceil(multiplies / adds - limit.MULTIPLY_SLOWED))
    return Calibration(overhead, cycles, 1.0 if scale.is_counter else min(adds, multiplies / cycles))


def clocked(rounds: Rounds, scale: Scale, calibration: Calibration) -> Clocked:
    """Each visit's clock is the faster of its two chains, since a neighbour can only slow a chain."""
    # A neighbour slows the empty call too, and a fine timer shows in which visits.
    least = rounds.references[:, :, EMPTY].min(axis=1)
    overhead = np.clip(calibration.overhead, least - scale.step, least + scale.step)
    counts, ticks = np.array(scale.instructions), np.maximum(rounds.references - overhead[:, None, None], 1)
    if scale.is_counter:
        clock, agree = np.ones(len(ticks)), np.ones(len(ticks), bool)
    else:
        adds, multiplies = (_low_level(ticks[:, :, x], scale.step) / counts[x] for x in (ADDS, MULTIPLIES))
        multiplies /= calibration.multiply_cycles
        agree = np.abs(adds / multiplies - 1) <= limit.SAME_CLOCK
        clock = np.where(agree, (adds + multiplies) / 2, np.minimum(adds, multiplies))
    unit = 1 / (clock * rounds.instances[:, 1])
    return Clocked(
        canaries=ticks[:, :, ISSUE:] / clock[:, None, None] / counts[ISSUE:],
        canary_step=scale.step / calibration.ticks_per_cycle / counts[ISSUE : STORES + 1],
        times=(rounds.runs[:, :, 1] - _start_ticks(rounds, scale.step, calibration)) * unit[:, None],
        step=scale.step * unit,
        clocks_agree=agree,
    )


def _start_ticks(rounds: Rounds, step: float, calibration: Calibration) -> Floats:
    """By visit and round: what a run of no instances would take, by the line through both runs.

    Some code has two speeds, and changes at every run. That line is then flatter or steeper than either
    speed, and shows it by a start that cannot be. The batch's usual start then stands in.
    """
    few, many = rounds.instances.T[:, :, None]
    start = (rounds.runs[:, :, 0] * many - rounds.runs[:, :, 1] * few) / (many - few)
    own = start / rounds.starts[:, None] - calibration.overhead
    possible = own.clip(0, limit.LONGEST_START * calibration.ticks_per_cycle)
    usual = np.sort(possible[:: 1 + len(possible) // _CALIBRATING_VISITS], axis=None)
    likely = np.where(np.abs(own - possible) <= step, possible, usual[len(usual) // 2])
    return np.asarray((calibration.overhead + likely) * rounds.starts[:, None])


def quiet_level(samples: Clocked, least_rate: int, has_whole_rates: bool) -> Level | None:
    """The canaries at their fastest, if a core without a neighbour could run them so.

    A neighbour that never leaves is told by a rate that is too low, or is no whole number.
    """
    # No clock is read after a visit's last canaries, so a rise in frequency would make those seem fast.
    readings = samples.canaries.T[:, :-1, samples.clocks_agree].reshape(2, -1)
    if not readings.size:
        return None
    steps = samples.canary_step[:, None]
    level = Level(*_low_level(readings, steps, limit.LOWEST_IGNORED, limit.FREQUENCY_STEP).tolist())
    low, high = limit.CANARY_RANGE
    is_whole = all(low <= cycles * round(1 / cycles) <= high for cycles in level)
    return level if level.issue * least_rate <= high and (is_whole or not has_whole_rates) else None


def baseline(levels: Sequence[Level]) -> Level | None:
    """The best of the recent levels, but for a few that may be accidents."""
    at = max(min(limit.LOWEST_IGNORED, len(levels) // 3), int(limit.LOW_LEVELS * len(levels)))
    return Level(*(sorted(cycles)[at] for cycles in zip(*levels, strict=True))) if levels else None


def clean_canaries(samples: Clocked, quiet: Level | None) -> Flags:
    """By visit and round. A canary that is too fast shows a slowed clock, so it is not clean either."""
    if not quiet:
        return np.zeros(samples.canaries.shape[:2], bool)
    level = np.array(quiet)
    margin = limit.CANARY_MARGIN * level + samples.canary_step
    return np.asarray((np.abs(samples.canaries - level) <= margin).all(axis=2))


def is_quiet(readings: Sequence[Sequence[int]], scale: Scale, multiply_cycles: int, quiet: Level) -> bool:
    """A quick guess, from a few readings of each reference kernel. It makes no round clean."""
    overhead, counts = min(readings[EMPTY]), scale.instructions
    clock = (min(readings[MULTIPLIES]) - overhead) / counts[MULTIPLIES] / multiply_cycles
    return all(
        statistics.median(readings[x]) - overhead <= (1 + limit.GLANCE_MARGIN) * cycles * counts[x] * clock
        for x, cycles in zip((ISSUE, STORES), quiet, strict=True)
    )


def clean_rounds(canaries: Flags) -> Flags:
    return canaries[:, :-1] & canaries[:, 1:]


def visits(samples: Clocked, canaries: Flags) -> list[Visit]:
    clean = clean_rounds(canaries)
    # A time is the difference of two readings, and so may be off by a step in each.
    times, reach = samples.times, 2 * samples.step[:, None] + limit.SAME_CLOCK * np.abs(samples.times)
    counts, rows = clean.sum(axis=1), np.arange(len(times))
    middle = np.sort(np.where(clean, times, np.inf))[rows, np.maximum(counts - 1, 0) // 2]
    agreeing = clean & (np.abs(times - middle[:, None]) <= reach)
    rough = np.sort(times)[:, (times.shape[1] - 1) // 2]
    is_steady = samples.clocks_agree & (np.abs(times - rough[:, None]) <= reach).all(axis=1)
    columns = (
        _mean_where(times, agreeing),
        agreeing.sum(axis=1),
        np.where(is_steady, times.mean(axis=1), np.nan),
        rough,
        times.min(axis=1) + 2 * samples.step,
        canaries.any(axis=1),
    )
    return list(map(_new_visit, zip(*(column.tolist() for column in columns), strict=True)))
