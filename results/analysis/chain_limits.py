"""The limits that latencies set: a chain from pass to pass, and a long path that fills the window."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opbench.results.analysis.chains import TimedChain, on_loops, slowest_chain
from opbench.results.analysis.core_model import NO_WAIT, Certainty, CoreModel, Cost, Delay
from opbench.results.records import structure
from opbench.results.records.dataflow import Dataflow, Route, Wait
from opbench.results.records.snippet_records import Limit, LimitKind
from opbench.targets.footprints import carried_units
from opbench.targets.plain_forms import Work

DIGITS = 3
_APART = 1.08
"""A second chain is worth naming if it is this much slower."""
_TIE = 1.03
_IDLE = Route.CANCELLED, Route.OVERWRITTEN
_UNKNOWN = Delay(0, Certainty.ROUGH, 0)
_LEAST_FOR_A_WINDOW = 12
"""Instructions. Of fewer, a window holds so many passes that only a chain between them can fill it."""


class Chains(NamedTuple):
    limits: list[Limit]
    """The slowest by what each link is sure to take, and a slower one by what each may take."""
    latencies: Mapping[Wait, float]
    """Those that the last of them was found by."""
    slowest: TimedChain | None
    unknown: set[int]
    """The instructions on a chain whose latencies the run lacks."""


_NONE = Chains([], {}, None, set())


def _delays(dataflow: Dataflow, waits: Sequence[Wait], core: CoreModel) -> dict[Wait, Delay]:
    uses, given, bypasses, found = dataflow.uses, dataflow.latencies, core.structure.bypasses, {}
    for wait in waits:
        link = wait.link
        use = uses[link.instruction]
        if link.instruction in given and wait.route not in _IDLE:
            found[wait] = Delay(given[link.instruction], Certainty.EXACT, given[link.instruction])
        elif (delay := core.delay(use, link.input, link.output, wait.route, wait.handover)) is not NO_WAIT:
            if (
                delay
                and use.unit
                and not wait.handover
                and (extra := bypasses.get((uses[wait.producer].unit or "", use.unit)))
            ):
                delay = Delay(
                    delay.cycles + extra,
                    delay.certainty,
                    delay.when_full + extra,
                    delay.cause or "a bypass delay",
                )
            found[wait] = delay or _UNKNOWN
    return found


def chain_limits(
    dataflow: Dataflow, costs: Sequence[Cost], core: CoreModel, others: Sequence[Limit]
) -> Chains:
    pairs = zip(dataflow.footprints, costs, strict=True)
    if not dataflow.reloads and not carried_units(
        [(x.reads | x.idle * y.heeds_idle, x.writes) for x, y in pairs]
    ):
        return _NONE
    delays = _delays(dataflow, on_loops(dataflow.waits()), core)
    if not (waits := on_loops(tuple(delays))):
        return _NONE
    delays = {wait: delays[wait] for wait in waits}
    most = {wait: delay.cycles for wait, delay in delays.items()}
    slowest, is_full = slowest_chain(most), False
    if slowest and any(x.when_full > x.cycles for x in delays.values()) and _fills(slowest, others):
        most = {wait: delay.when_full for wait, delay in delays.items()}
        slowest, is_full = slowest_chain(most), True
    limits = [_limit(slowest, delays, is_full)] if slowest and slowest.cycles > 0 else []
    if limits and (limits[0].at_most or limits[0].is_rough):
        sure = slowest_chain(
            {x: most[x] * (delay.certainty is Certainty.EXACT) for x, delay in delays.items()}
        )
        if sure and sure.cycles > 0:
            floor = Limit(LimitKind.CHAIN, round(sure.cycles, DIGITS), chain=sure.chain)
            limits = [floor, *limits] if limits[0].cycles > floor.cycles * _APART else [floor]
    return Chains(
        limits, most, slowest, _unknown_links({x: delay is _UNKNOWN for x, delay in delays.items()})
    )


def _fills(chain: TimedChain, others: Sequence[Limit]) -> bool:
    """A chain fills the scheduler unless something holds its links back. The full width is never kept up."""
    return all(chain.cycles > x.cycles * (_TIE if x.width else 1 / _TIE) for x in others)


def _limit(found: TimedChain, delays: Mapping[Wait, Delay], is_full: bool) -> Limit:
    own = [delays[wait] for wait in found.waits]
    certainty = max(x.certainty for x in own if x is not _UNKNOWN)
    # A link with no figure counts as no time, so the sum is then no upper bound.
    is_rough = certainty is Certainty.ROUGH or (
        certainty is Certainty.AT_MOST and any(x is _UNKNOWN for x in own)
    )
    causes = [x.cause for x in own if x.cause]
    causes += ["a full scheduler"] * (is_full and any(x.when_full > x.cycles for x in own))
    return Limit(
        LimitKind.CHAIN,
        round(found.cycles, DIGITS),
        at_most=certainty is Certainty.AT_MOST and not is_rough,
        is_rough=is_rough,
        chain=found.chain,
        cause=" and ".join(dict.fromkeys(causes)) or None,
    )


def _unknown_links(is_unknown: Mapping[Wait, bool]) -> set[int]:
    found = slowest_chain(is_unknown) if any(is_unknown.values()) else None
    return {wait.link.instruction for wait in found.waits if is_unknown[wait]} if found else set()


def window_limit(dataflow: Dataflow, slots: float, core: CoreModel, others: float) -> Limit | None:
    """Passes overlap only as far as a buffer holds them. By Little's law, with one pass being worked on."""
    if slots < _LEAST_FOR_A_WINDOW or not (reorder_buffer := core.structure.value(structure.REORDER_BUFFER)):
        return None
    ready: dict[tuple[int, str], float] = {}
    starts: dict[int, float] = {}
    for wait, delay in _delays(dataflow, [x for x in dataflow.waits() if not x.passes], core).items():
        at, start = wait.link.instruction, ready.get((wait.producer, wait.output), 0)
        starts[at] = max(start, starts.get(at, 0))
        ready[at, wait.link.output] = max(start + delay.cycles, ready.get((at, wait.link.output), 0))
    if not (longest := max(ready.values(), default=0)):
        return None
    times = {structure.REORDER_BUFFER: longest * slots / (slots + reorder_buffer)}
    for work, name in (
        (Work.INTEGER, structure.INTEGER_SCHEDULERS),
        (Work.VECTOR, structure.VECTOR_SCHEDULERS),
    ):
        if size := core.structure.value(name):
            uses = ((dataflow.uses[at], start) for at, start in starts.items())
            waits = sorted(start for use, start in uses if work in use.work and not use.is_copy)
            # The next pass cannot even start until the scheduler has room for all that is left of this one.
            entered = waits[-int(size) - 1] if len(waits) > size else 0
            times[name] = max(sum(waits) / (size + sum(waits) / longest), entered)
    name = max(times, key=times.__getitem__)
    return (
        Limit(LimitKind.WINDOW, round(times[name], DIGITS), cause=name) if times[name] > others / 2 else None
    )
