"""The estimator's second half: from a program's visits to its time. This alone says what is stable."""

import math
from bisect import bisect_right, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from opbench.bench.engine import thresholds as limit
from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.engine.script import ROUNDS
from opbench.bench.engine.thresholds import Precision, is_round, is_whole
from opbench.bench.engine.visits import Visit

_KEPT = 64
"""Of the visits beside a neighbour, only so many of the fastest are kept."""
_BETWEEN_ESTIMATES = 16
"""A floor with no clean visit to vouch for it is looked at after every so many visits."""


class Question(NamedTuple):
    """What the caller needs to know of a program's time. All are cycles for an instance."""

    below: float = -math.inf
    above: float = math.inf
    """Of a time outside these two, it is enough to know roughly."""
    chain_above: float = math.inf
    """Above this, only a chain of dependencies can be the limit, even with half the core."""
    effort: int = 1
    """How many times the usual visits it is worth."""
    is_seconded: bool = False
    """Other programs are timed for the same figure, and the fastest counts."""
    is_power_hungry: bool = False
    """If it is dense, even a round time may be that of a core which is holding back."""
    priority: int = 0
    """Where quiet is scarce, the lowest get it first. Those below 0 need not have it to themselves."""

    def is_rough(self, cycles: float) -> bool:
        return not self.below <= cycles <= self.above


class Steady(NamedTuple):
    """The time of a visit whose rounds agree, whatever the canaries say."""

    cycles: float
    rounds: int


Speed = Visit | Steady


class Floors(NamedTuple):
    """Of the fastest visits, clean or not. Each list is in order of time."""

    steady: list[Steady]
    rough: list[float]
    ceilings: list[float]


@dataclass(slots=True)
class Evidence:
    """A program's visits so far."""

    has_stores: bool
    clean: list[Visit] = field(default_factory=list)
    """In order of time."""
    visits: int = 0
    near_misses: int = 0
    """Visits that met some quiet, but too little for a run."""
    steady_visits: int = 0
    least_steady: float = math.inf
    _unsorted: list[Visit] = field(default_factory=list)
    _floors: Floors | None = None

    @property
    def accidents(self) -> int:
        """How many of the fastest visits beside a neighbour may only seem so."""
        return min(int(limit.BOTH_CLOCKS_SLOWED * self.visits), _KEPT // 2)

    def floors(self) -> Floors:
        """They are sorted only when asked for, since on a quiet core most times need none."""
        floors = self._floors = self._floors or Floors([], [], [])
        if unsorted := self._unsorted:
            floors.steady.extend([Steady(x.steady, ROUNDS) for x in unsorted if not math.isnan(x.steady)])
            floors.rough.extend([x.rough for x in unsorted])
            floors.ceilings.extend([x.ceiling for x in unsorted])
            for times in floors:
                times.sort()
                del times[_KEPT:]
            unsorted.clear()
        return floors

    def add_batch(self, visits: Iterable[Visit]) -> bool:
        """Whether they are worth another estimate."""
        clean, is_changed = self.clean, False
        most = len(clean) + limit.CLEAN_IN_A_BATCH
        for visit in visits:
            self.visits += 1
            self._unsorted.append(visit)
            if (steady := visit.steady) == steady:  # It is no NaN.
                self.steady_visits += 1
                self.least_steady = min(self.least_steady, steady)
                is_changed |= bool(clean) or self.steady_visits <= limit.FLOOR_VISITS
            if visit.rounds:
                insort(clean, visit)
                is_changed = True
                if len(clean) == most:
                    break
            else:
                self.near_misses += visit.met_quiet
                is_changed |= self.visits % _BETWEEN_ESTIMATES == 0
        if len(self._unsorted) > _KEPT:
            self.floors()
        return is_changed


def estimate(
    evidence: Evidence, question: Question, precision: Precision, is_quiet_scarce: bool = True
) -> Timing | None:
    """None while more visits could still help. Where quiet is scarce, fewer clean visits will do."""
    clean = evidence.clean
    # A neighbour cannot make code much faster, so a low time needs no quiet.
    if evidence.least_steady < question.below:
        low = evidence.floors().steady[evidence.accidents :][:2]
        if len(low) == 2 and low[1].cycles < question.below:
            return _timing(low)
    is_above = len(clean) >= 2 - is_quiet_scarce and clean[0].cycles > question.above
    if is_above and sum([x.rounds for x in clean[:2]]) > 2:
        return _timing(clean[:2])
    least = max(2, precision.visits - is_quiet_scarce) * question.effort
    if len(clean) >= least and (timing := _from_clean(evidence, least, precision.tolerance)):
        return timing
    if not is_quiet_scarce:
        return None
    is_lone = len(clean) == 1 and clean[0].rounds == ROUNDS and not evidence.has_stores
    is_lone = is_lone and clean[0].cycles < limit.LONGEST_LONE and is_round(clean[0].cycles)
    if is_lone and question.is_seconded and least == 2:
        return _timing(clean)
    if timing := _from_floor(evidence, least // 2 + evidence.has_stores, precision):
        return timing
    if may_be_chain(evidence, question) and evidence.visits >= limit.CHAIN_WAIT:
        needed = precision.visits * question.effort * limit.CHAIN_EFFORT
        return _from_chain(evidence, question.chain_above, needed, precision.tolerance)
    return None


def may_be_chain(evidence: Evidence, question: Question) -> bool:
    """Whether its time could be had beside a neighbour, which can make a chain through memory faster."""
    return question.chain_above < limit.LONGEST_CHAIN and not evidence.has_stores


def last_estimate(evidence: Evidence, precision: Precision) -> Timing:
    """When there will be no more visits. A few that agree will then do for any time."""
    clean = evidence.clean
    level = _lowest_level(clean, 1, precision.tolerance)[1]
    if len(level) >= max(precision.visits - 1, 2, (1 - limit.COMMON_SHARE) * len(clean)):
        timing = _timing(level)
        if timing.samples >= limit.LEAST_ROUNDS and timing.cycles > 0:
            return _with_others(timing, clean, level, precision.tolerance)
    return guess(evidence)


def guess(evidence: Evidence) -> Timing:
    """For a program that is put aside unsettled."""
    rough = evidence.floors().rough[: 1 + evidence.visits // 2]
    return _timing(evidence.clean or [Steady(x, 0) for x in rough], Doubt.NEIGHBOUR)


def may_be_unsettled(timing: Timing, instructions: float, question: Question) -> bool:
    """Whether longer runs are worth a try. `instructions` is for an instance.

    A core that suddenly draws much current may hold back for some microseconds, at random, and the
    predictors of loads and stores may take as long to settle.
    """
    if question.is_rough(timing.cycles) or timing.doubt not in (None, Doubt.SPEEDS):
        return False
    may_be_held = _is_dense(timing, instructions) and (
        question.is_power_hungry or not is_round(timing.cycles)
    )
    return timing.doubt is Doubt.SPEEDS or _is_smeared(timing, 2) or may_be_held


def doubted_if_held(timing: Timing, instructions: float) -> Timing:
    """Where longer runs did not settle dense code, the commonest of its many speeds is a matter of luck."""
    is_odd = _is_dense(timing, instructions) and not is_round(timing.cycles)
    is_held = is_odd and not timing.doubt and _is_smeared(timing, limit.MANY_SPEEDS)
    return replace(timing, doubt=Doubt.SPEEDS) if is_held else timing


def _is_dense(timing: Timing, instructions: float) -> bool:
    return timing.cycles < limit.DENSE_CYCLES * instructions


def _is_smeared(timing: Timing, speeds: int) -> bool:
    return len(timing.also) >= speeds and max(timing.also) > limit.SMEAR * min(timing.cycles, *timing.also)


def better_of(short: Timing, long: Timing, tolerance: float) -> Timing:
    """Of its times in runs of two lengths. Without quiet for the long ones, they show only a bound."""
    is_faster = long.cycles < short.cycles - _reach(short.cycles, tolerance)
    if long.doubt is Doubt.NEIGHBOUR:
        return replace(short, doubt=long.doubt) if is_faster else short
    best, other = (long, short) if is_faster and (not long.doubt or short.doubt) else (short, long)
    if abs(other.cycles - best.cycles) <= _reach(best.cycles, tolerance):
        return replace(
            other if best.doubt and not other.doubt else best, also=tuple(sorted({*best.also, *other.also}))
        )
    return replace(best, also=tuple(sorted({*best.also, other.cycles, *other.also})))


def _from_clean(evidence: Evidence, least: int, tolerance: float) -> Timing | None:
    clean, needed = evidence.clean, least * (limit.STORE_EFFORT if evidence.has_stores else 1)
    if len(clean) < needed:
        return None
    most = least * limit.MOST_EFFORT
    start, level = _lowest_level(clean, max(2, limit.COMMON_SHARE * len(clean)), tolerance)
    # A visit that was slower may have been interrupted. One that was faster calls for more.
    is_clear = not start and len(level) >= (1 - limit.COMMON_SHARE) * len(clean)
    timing = _timing(level) if level and (is_clear or len(clean) >= most) else None
    if timing and is_clear:
        is_tight = level[-1].cycles - level[0].cycles <= _reach(timing.cycles, tolerance)
        needed *= 1 if is_tight and is_round(timing.cycles) else limit.ODD_EFFORT
        if len(level) >= needed and timing.samples >= needed * limit.ROUNDS_A_VISIT:
            return _with_others(timing, clean, level, tolerance)
    if len(clean) < most:
        return None
    if timing and timing.cycles > 0 and start <= limit.FASTER_SHARE * len(clean):
        return _with_others(timing, clean, level, tolerance)
    return _with_others(_timing(clean, Doubt.SPEEDS), clean, (), tolerance)


def _from_floor(evidence: Evidence, least: int, precision: Precision) -> Timing | None:
    """Visits beside a neighbour give the time, once clean ones show that it cannot move their floor."""
    clean, tolerance = evidence.clean, precision.tolerance
    if len(clean) < least or evidence.steady_visits < limit.FLOOR_VISITS + len(clean):
        return None
    start, level = _lowest_level(evidence.floors().steady, limit.FLOOR_VISITS + len(clean), tolerance)
    if not level or start > evidence.accidents:
        return None
    timing = _timing(level)
    is_same = all(abs(x.cycles - timing.cycles) <= _reach(timing.cycles, tolerance) for x in clean)
    is_vouched = is_same and sum(x.rounds for x in clean) >= least * limit.ROUNDS_A_VISIT
    return timing if is_vouched and is_round(timing.cycles) else None


def _from_chain(evidence: Evidence, chain_above: float, needed: int, tolerance: float) -> Timing | None:
    """A neighbour can delay a chain's links but not hurry them, so a floor at a whole number is its time."""
    if evidence.steady_visits < needed:
        return None
    steady, _, ceilings = evidence.floors()
    start, level = _lowest_level(steady, needed, tolerance)
    if not level or start > evidence.accidents:
        return None
    timing, ceiling = _timing(level), ceilings[limit.LOWEST_IGNORED + evidence.accidents]
    is_floor = ceiling >= timing.cycles - _reach(timing.cycles, tolerance)
    is_chain = chain_above < timing.cycles < limit.LONGEST_CHAIN
    # Some chains keep another rhythm beside a neighbour, which one clean visit is enough to show.
    is_same = all(
        abs(x.cycles - timing.cycles) <= _reach(timing.cycles, tolerance) for x in evidence.clean[:1]
    )
    is_sound = is_floor and is_chain and is_same and is_whole(timing.cycles)
    return replace(timing, beside_neighbour=True) if is_sound else None


def _reach(cycles: float, tolerance: float) -> float:
    return tolerance * max(cycles, limit.LEAST_CYCLES)


def _lowest_level(speeds: Sequence[Speed], members: float, tolerance: float) -> tuple[int, Sequence[Speed]]:
    """The fastest visits that agree and are so many, and how many lie below them."""
    for start, speed in enumerate(speeds):
        end = bisect_right(speeds, (speed.cycles + 2 * _reach(speed.cycles, tolerance), math.inf))
        if end - start >= members:
            if end == len(speeds):
                return start, speeds[start:]
            # The window began at the lowest of them, so it is centred before it is cut.
            middle = speeds[(start + end) // 2].cycles
            end = max(end, bisect_right(speeds, (middle + _reach(middle, tolerance), math.inf)))
            return start, speeds[start:end]
    return len(speeds), ()


def _timing(speeds: Sequence[Speed], doubt: Doubt | None = None) -> Timing:
    outer = len(speeds) // 5
    inner = speeds[outer : len(speeds) - outer]
    total = weights = 0.0
    for speed in inner:
        total += speed.cycles * (weight := speed.rounds or 1)
        weights += weight
    spread = (inner[-1].cycles - inner[0].cycles) / 2
    return Timing(total / weights, spread, sum([x.rounds for x in speeds]), doubt)


def _with_others(timing: Timing, speeds: Sequence[Speed], level: Sequence[Speed], tolerance: float) -> Timing:
    """A speed counts if two rounds show it, since one alone may have been interrupted."""
    if len(level) == len(speeds):
        return timing
    groups: list[list[Speed]] = []
    for speed in (x for x in speeds if x not in level):
        if not groups or speed.cycles > groups[-1][0].cycles + 2 * _reach(speed.cycles, tolerance):
            groups.append([])
        groups[-1].append(speed)
    others = (_timing(group) for group in groups)
    also = tuple(other.cycles for other in others if other.samples >= limit.ROUNDS_A_VISIT)
    return Timing(timing.cycles, timing.spread, timing.samples, timing.doubt, also)
