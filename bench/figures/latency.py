"""One operand pair's latency: which chains it takes, and what their times say.

Every valid chain is an upper bound, so the lowest counts. But a chain that does not exist reads as the
form's throughput, and only a slowed one tells the two apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opbench.bench.engine.program import Doubt
from opbench.bench.figures.experiments import LEAST_CHAIN, Chain, Experiment, Experiments
from opbench.bench.figures.timings import WHOLE, Link, Timings, fraction
from opbench.results.records.run import LatencyKind
from opbench.snippets.compiled import PairKey, PairOutline, Shape
from opbench.snippets.snippet import Strategy

Stages = Iterator[Sequence[Experiment | str]]
"""Each stage is timed before the next is asked for. A string is the reason why there is no such code."""

DIFFERENT = 0.5
"""Cycles by which a latency must differ from another, to be a figure of its own."""
_PLAIN, _DISPLACED, _WIDE_RING = Shape(), Shape(displaced=True), Shape(ring=4)
_DELAYS = 2, 3, 4, 6, 8, 11, 15, 20, 27, 36
"""Each takes two cycles or more. More would not fit in a core's window, so could not overlap."""
_HELPER_CYCLES = 0.34
"""A generous guess at what a helper takes of a block's throughput."""
_MICROCODE_CYCLES = 0.9
_UNCHAINED = -0.5
"""Cycles. A link that is this much faster than its helpers does not wait for them."""
_BETTER = 0.12
"""Cycles by which a chain must beat a plainer one. It is small, so that luck in the choice changes little."""
_ROOM = 0.25
"""Cycles by which a plan errs towards one more chain, since it goes by the first timings."""
_LONG = 20.5
"""Cycles. In a longer latency, a cycle more or less is lost in the error."""


@dataclass(slots=True)
class Pair:
    """The chains that were asked for."""

    key: PairKey
    outline: PairOutline
    chains: list[Chain | str]
    """The plain one, and then others that may be faster."""
    slowed: Sequence[Chain | str] = ()
    slowest: Chain | None = None
    """With twice the delays, only to see whether the link still waits for them."""


class Found(NamedTuple):
    link: Link
    kind: LatencyKind
    doubt: Doubt | None

    @property
    def cycles(self) -> float:
        """With no dependency counted as none."""
        return 0 if self.kind is LatencyKind.INDEPENDENT else max(self.link.cycles, 0)


def plain_pair(experiments: Experiments, key: PairKey, outline: PairOutline) -> Pair:
    # With few places, loads may be held back for stores that they do not depend on.
    shapes = (_PLAIN, _DISPLACED) if outline.can_displace else (_PLAIN,)
    return Pair(key, outline, [experiments.chain(key, shape) for shape in shapes])


def follow_ups(
    experiments: Experiments, pair: Pair, timings: Timings, throughput: float, rival: float = 0
) -> Stages:
    """What the plain chain's time calls for. `rival` is the latency from its output to itself."""
    if not (plain := timings.link(pair.chains[0])):
        return
    about, others = plain.chain.about, list[Chain | str]()
    # Helpers that do not suit a form can only add time: by a change of domain, or by taking its port.
    has_choice = about.may_cross_domains or (about.helpers and fraction(plain.cycles) > WHOLE)
    if has_choice and plain.is_exact and plain.cycles > 1 + _ROOM:
        other = experiments.chain(pair.key, Shape(alternative=True))
        others += [other] * (isinstance(other, Chain) and other.code.block != about.code.block)
    if about.code.strategy is Strategy.ROTATION and 1 + _ROOM < plain.cycles < rival / 2 + _ROOM:
        others.append(experiments.chain(pair.key, _WIDE_RING))
    pair.chains += others
    margin = 0.1 + _ROOM * (about.code.instructions > about.code.instances)
    if experiments.outline.stalls or not _outlasts(plain, throughput, margin):
        pair.slowed = _slowed(experiments, pair.key, plain, timings)
        others += pair.slowed
    elif not (about.helpers or about.code.has_stores or pair.key.case.shared) and plain.cycles < _LONG:
        others.append(plain.chain.in_full_scheduler)
    if LEAST_CHAIN < plain.cycles < _LONG and fraction(plain.cycles) > 0.9 * WHOLE and not about.code.memory:
        others += plain.chain.windows
    yield others
    # The core's window may hold links that wait for nothing to about their delays' time, but not to twice.
    suspect = min(plain.cycles - DIFFERENT, 1 + DIFFERENT)
    if (slowed := timings.links(pair.slowed)) and _UNCHAINED <= (slow := _lowest(slowed)).cycles < suspect:
        longer = experiments.chain(pair.key, Shape(2 * slow.chain.delays + 1))
        pair.slowest = longer.roughly if isinstance(longer, Chain) else None
        yield [pair.slowest] if pair.slowest else []


def _outlasts(plain: Link, throughput: float, margin: float = 0) -> bool:
    """Whether only a chain of dependencies can account for its time."""
    code = plain.chain.code
    if plain.chain.about.transfers and plain.helpers < plain.chain.about.transfers:
        return False  # The front end may limit a store that is renamed.
    helpers = code.instructions / code.instances - 1
    # Helpers may not issue in the cycle of a microcoded form, and may wait for all of a slow one's µops.
    unchained = throughput + max(_HELPER_CYCLES * helpers, bool(helpers) and throughput >= _MICROCODE_CYCLES)
    is_slow = throughput >= 1.5 and plain.cycles <= 1.1 * throughput + margin
    return not is_slow and plain.cycles > LEAST_CHAIN and plain.timing.cycles > 1.1 * unchained + 0.1 + margin


def _slowed(experiments: Experiments, key: PairKey, plain: Link, timings: Timings) -> list[Chain | str]:
    # The delays must outlast the block even where they overlap. A fraction shows µops that take turns.
    wanted = 0.7 * max(plain.timing.cycles, plain.helpers + 1) + 0.75 + 2 * fraction(plain.cycles)
    if not (delays := next((count for count in _DELAYS if count >= wanted), None)):
        return ["it is too slow to be slowed"]
    first = experiments.chain(key, Shape(delays))
    has_choice = isinstance(first, Chain) and first.about.may_cross_domains and not first.about.is_bound
    return [first, experiments.chain(key, Shape(delays, alternative=True))] if has_choice else [first]


def _lowest(links: Sequence[Link]) -> Link:
    """Of those that are about as low, the one whose helpers are known, and then the first."""
    least = min(link.cycles for link in links)
    near = [link for link in links if link.cycles < least + _BETTER]
    return next((link for link in near if link.is_exact), near[0])


def latency_of(pair: Pair, timings: Timings, throughput: float) -> Found | None:
    """None if no chain could be timed."""
    if not (links := timings.links(pair.chains)):
        return None
    plain = links[0]
    if fraction(plain.cycles) > 0.9 * WHOLE:
        links[0] = _usual_link(plain, timings.links(plain.chain.windows))
    best = _lowest(links) if links[1:] else links[0]
    is_confirmed = round(best.cycles) == 1 or _outlasts(plain, throughput)
    if slowed := timings.links(pair.slowed):
        slow, links = _lowest(slowed), links + slowed + timings.links(filter(None, [pair.slowest]))
        for link in (slow, links[-1]):
            if link.cycles < _UNCHAINED - (link.helpers / 10 if link.chain is pair.slowest else 0):
                # It may run at any speed, so long as it always outruns its helpers.
                slowest = max(link.timing.also, default=0)
                is_sure = link.doubt is Doubt.SPEEDS and slowest < link.helpers + _UNCHAINED
                return Found(link, LatencyKind.INDEPENDENT, None if is_sure else link.doubt)
        # Delays that may be late leave a slowed chain a bound. It can still show that the plain one is too.
        is_confirmed |= slow.cycles < best.cycles + DIFFERENT
        if best.cycles < LEAST_CHAIN or slow.cycles < best.cycles - (DIFFERENT if slow.doubt else _BETTER):
            best, is_confirmed = slow, True
    doubt = Doubt.NEIGHBOUR if any(link.doubt is Doubt.NEIGHBOUR for link in links) else best.doubt
    return Found(best, LatencyKind.EXACT if best.is_exact and is_confirmed else LatencyKind.AT_MOST, doubt)


def _usual_link(mean: Link, windows: Sequence[Link]) -> Link:
    """A fraction may come of one odd link, or of µops that fill the scheduler. Short windows miss both."""
    if any(link.doubt is Doubt.NEIGHBOUR for link in windows):
        return mean._replace(doubt=Doubt.NEIGHBOUR)
    if len(windows) < 3:
        return mean
    low, usual, high = sorted(windows, key=lambda link: link.cycles)
    # Of windows that differ, the next sweep may find another in the middle.
    is_loose = high.cycles - low.cycles > 2 * WHOLE and abs(usual.cycles - mean.cycles) > _BETTER
    return usual._replace(doubt=usual.doubt or Doubt.SPEEDS) if is_loose else usual


def in_full_scheduler(pair: Pair, timings: Timings) -> Link | None:
    plain = pair.chains[0]
    return timings.link(plain.in_full_scheduler) if isinstance(plain, Chain) and not plain.probes else None
