"""The estimator's second half: from a program's visits to its time. This alone says what is stable."""

import math
from bisect import bisect_right, insort
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from operator import mul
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
    priority: int = 0
    """Where quiet is scarce, the lowest get it first. Those below 0 need not have it to themselves."""

    def is_rough(self, cycles: float) -> bool:
        return not self.below <= cycles <= self.above


class Speed(NamedTuple):
    """A visit's time."""

    cycles: float
    rounds: int


@dataclass(slots=True)
class Evidence:
    """A program's visits so far. Each list is in order of time."""

    has_stores: bool
    clean: list[Speed] = field(default_factory=list)
    steady: list[Speed] = field(default_factory=list)
    rough: list[float] = field(default_factory=list)
    ceilings: list[float] = field(default_factory=list)
    visits: int = 0
    near_misses: int = 0
    """Visits that met some quiet, but too little for a run."""

    @property
    def accidents(self) -> int:
        """How many of the fastest visits beside a neighbour may only seem so."""
        return min(int(limit.BOTH_CLOCKS_SLOWED * self.visits), _KEPT // 2)

    def add_batch(self, visits: Iterable[Visit], rounds: int) -> bool:
        """Whether they are worth another estimate."""
        is_changed, most = False, len(self.clean) + limit.CLEAN_IN_A_BATCH
        for visit in visits:
            if len(self.clean) < most:
                is_changed |= self.add(visit, rounds)
        return is_changed

    def add(self, visit: Visit, rounds: int) -> bool:
        """Whether it is worth another estimate."""
        clean_rounds, clean, steady, rough, ceiling, met_quiet = visit
        self.visits += 1
        insort(self.rough, rough)
        insort(self.ceilings, ceiling)
        if clean_rounds:
            insort(self.clean, Speed(clean, clean_rounds))
        else:
            self.near_misses += met_quiet
        if is_steady := not math.isnan(steady):
            insort(self.steady, Speed(steady, rounds))
        if self.visits > _KEPT:
            del self.rough[_KEPT:], self.steady[_KEPT:], self.ceilings[_KEPT:]
        is_early = len(self.steady) <= limit.FLOOR_VISITS or bool(self.clean)
        return clean_rounds > 0 or (is_steady and is_early) or self.visits % _BETWEEN_ESTIMATES == 0


def estimate(
    evidence: Evidence, question: Question, precision: Precision, is_quiet_scarce: bool = True
) -> Timing | None:
    """None while more visits could still help. Where quiet is scarce, fewer clean visits will do."""
    clean, steady = evidence.clean, evidence.steady
    # A neighbour cannot make code much faster, so a low time needs no quiet.
    if len(low := steady[evidence.accidents :][:2]) == 2 and low[1].cycles < question.below:
        return _timing(low)
    above = [] if not clean or clean[0].cycles <= question.above else clean[:2]
    if len(above) >= 2 - is_quiet_scarce and sum(x.rounds for x in above) > 2:
        return _timing(above)
    least = max(2, precision.visits - is_quiet_scarce) * question.effort
    if timing := _from_clean(evidence, least, precision.tolerance):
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
    speeds = evidence.clean or [Speed(x, 0) for x in evidence.rough[: 1 + evidence.visits // 2]]
    return _timing(speeds, Doubt.NEIGHBOUR)


def may_be_unsettled(timing: Timing, instructions: float, question: Question) -> bool:
    """Whether longer runs are worth a try. `instructions` is for an instance.

    A core that suddenly draws much current may hold back for some microseconds, at random, and the
    predictors of loads and stores may take as long to settle.
    """
    if question.is_rough(timing.cycles) or timing.doubt not in (None, Doubt.SPEEDS):
        return False
    is_dense = timing.cycles < limit.DENSE_CYCLES * instructions
    is_smeared = len(timing.also) > 1 and max(timing.also) > limit.SMEAR * min(timing.cycles, *timing.also)
    return timing.doubt is Doubt.SPEEDS or is_smeared or (is_dense and not is_round(timing.cycles))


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
    timing = _timing(level) if level else None
    if timing:
        is_tight = level[-1].cycles - level[0].cycles <= _reach(timing.cycles, tolerance)
        needed *= 1 if is_tight and is_round(timing.cycles) else limit.ODD_EFFORT
        # A visit that was slower may have been interrupted. One that was faster calls for more.
        is_clear = not start and len(level) >= max(needed, (1 - limit.COMMON_SHARE) * len(clean))
        if is_clear and timing.samples >= needed * limit.ROUNDS_A_VISIT:
            return _with_others(timing, clean, level, tolerance)
    if len(clean) < most:
        return None
    if timing and timing.cycles > 0 and start <= limit.FASTER_SHARE * len(clean):
        return _with_others(timing, clean, level, tolerance)
    return _with_others(_timing(clean, Doubt.SPEEDS), clean, (), tolerance)


def _from_floor(evidence: Evidence, least: int, precision: Precision) -> Timing | None:
    """Visits beside a neighbour give the time, once clean ones show that it cannot move their floor."""
    clean, tolerance = evidence.clean, precision.tolerance
    if len(clean) < least or len(evidence.steady) < limit.FLOOR_VISITS + len(clean):
        return None
    start, level = _lowest_level(evidence.steady, limit.FLOOR_VISITS + len(clean), tolerance)
    if not level or start > evidence.accidents:
        return None
    timing = _timing(level)
    is_same = all(abs(x.cycles - timing.cycles) <= _reach(timing.cycles, tolerance) for x in clean)
    is_vouched = is_same and sum(x.rounds for x in clean) >= least * limit.ROUNDS_A_VISIT
    return timing if is_vouched and is_round(timing.cycles) else None


def _from_chain(evidence: Evidence, chain_above: float, needed: int, tolerance: float) -> Timing | None:
    """A neighbour can delay a chain's links but not hurry them, so a floor at a whole number is its time."""
    if len(evidence.steady) < needed:
        return None
    start, level = _lowest_level(evidence.steady, needed, tolerance)
    if not level or start > evidence.accidents:
        return None
    timing, ceiling = _timing(level), evidence.ceilings[limit.LOWEST_IGNORED + evidence.accidents]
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
    for start, (cycles, _) in enumerate(speeds):
        end = bisect_right(speeds, (cycles + 2 * _reach(cycles, tolerance), math.inf))
        if end - start >= members:
            # The window began at the lowest of them, so it is centred before it is cut.
            middle = speeds[(start + end) // 2].cycles
            end = max(end, bisect_right(speeds, (middle + _reach(middle, tolerance), math.inf)))
            return start, speeds[start:end]
    return len(speeds), ()


def _timing(speeds: Sequence[Speed], doubt: Doubt | None = None) -> Timing:
    outer = len(speeds) // 5
    inner = speeds[outer : len(speeds) - outer]
    times, rounds = zip(*inner, strict=True)
    weights = rounds if all(rounds) else [1] * len(rounds)
    cycles = sum(map(mul, times, weights)) / sum(weights)
    return Timing(cycles, (times[-1] - times[0]) / 2, sum([x.rounds for x in speeds]), doubt)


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
