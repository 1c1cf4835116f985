"""Predicts a pass's time as the highest of its limits, and holds that against a measured time."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from opbench.results.analysis.chains import on_loops, slowest_chain
from opbench.results.analysis.core_model import NO_WAIT, CoreModel, Cost, Delay
from opbench.results.analysis.port_pressure import busiest
from opbench.results.records.snippet_records import Bound, Dataflow, Limit, LimitKind, Route, Use, Wait
from opbench.targets.plain_forms import Work

NO_PORTS = "run `opbench ports` to find out"
NO_PATH = "its path through the code was not followed"
NO_FIGURES = "the run has no figure for any of its instructions"
UNSTABLE = "its time is unstable"
SLOWER = "it is slower than its chains, its ports and the issue width explain"
FASTER = "it is faster than the figures of its forms allow"
PERHAPS_A_CHAIN = "perhaps a chain whose latency is not known exactly"
LACKING = "the known limits do not explain its time, and some of its forms have no ports"

_LEAST_SHARE, _MOST_SHARE = 0.87, 1.08
"""A limit explains a time if it is this share of it."""
_TIE = 0.03
"""Limits this close are equal, and the first is named."""
_SCATTERED = "stores to different cache lines"
_DIGITS = 3
_UNKNOWN_COST = Cost(1, None, 0, ())


def predicted(dataflow: Dataflow | None, core: CoreModel) -> Bound:
    if dataflow is None:
        return Bound(reason=NO_PATH)
    found = {at: core.cost(use) for at, use in dataflow.uses.items()}
    costs = [(dataflow.uses[at], cost or _UNKNOWN_COST) for at, cost in found.items()]
    chains, unknown = _chain_limits(dataflow, core)
    limits = (*chains, *_shared_limits(costs, core, dataflow))
    missing = (dataflow.uses[at].form for at, cost in found.items() if cost is None or at in unknown)
    bound = Bound(
        limits=limits,
        without_ports=tuple(
            dict.fromkeys(x.form for x, cost in costs if core.has_ports and cost.ports is None)
        ),
        missing=tuple(dict.fromkeys(missing)),
    )
    if not limits or not (chains or any(found.values())):
        return replace(bound, reason=NO_FIGURES)
    highest = _highest(limits)
    return replace(bound, cycles=max(limit.cycles for limit in limits), by=highest.kind, limit=highest)


def judged(bound: Bound, cycles: float | None, core: CoreModel) -> Bound:
    """Names a limit only if it accounts for the time that was measured. None stands for an unstable time."""
    if bound.reason == NO_PATH:
        return bound
    unnamed = replace(bound, by=None, limit=None)
    if not cycles:
        return replace(unnamed, reason=UNSTABLE)
    least, most = _LEAST_SHARE * cycles, _MOST_SHARE * cycles
    possible = [limit for limit in bound.limits if not limit.at_most or limit.cycles <= most]
    highest = max((limit.cycles for limit in possible), default=0)
    if highest > most:
        return replace(unnamed, reason=FASTER)
    if highest >= least:
        limit = _highest(possible)
        return replace(bound, by=limit.kind, limit=limit, reason=None)
    if len(possible) < len(bound.limits):
        return replace(unnamed, reason=PERHAPS_A_CHAIN)
    return replace(
        unnamed, reason=NO_PORTS if not core.has_ports else LACKING if bound.without_ports else SLOWER
    )


def _highest(limits: Sequence[Limit]) -> Limit:
    cycles = max(limit.cycles for limit in limits)
    return next(limit for limit in limits if limit.cycles >= cycles * (1 - _TIE))


def _chain_limits(dataflow: Dataflow, core: CoreModel) -> tuple[list[Limit], set[int]]:
    """The slowest chain by what each link is sure to take, and a slower one by what each may take.

    Also the instructions on a chain whose latencies the run lacks.
    """
    uses = dataflow.uses
    delays = {
        x: delay
        for x in on_loops(dataflow.waits)
        if (delay := core.delay(uses[x.link.instruction], x.link.input, x.link.output, x.route))
        is not NO_WAIT
    }
    for wait in on_loops(dataflow.waits) if dataflow.latencies else ():
        if wait.link.instruction in dataflow.latencies and wait.route not in (
            Route.CANCELLED,
            Route.OVERWRITTEN,
        ):
            delays[wait] = Delay(dataflow.latencies[wait.link.instruction], True)
    if not (waits := on_loops(tuple(delays))):
        return [], set()
    most = {wait: delay.cycles if (delay := delays[wait]) else 0 for wait in waits}
    least = {wait: delay.cycles if (delay := delays[wait]) and delay.is_sure else 0 for wait in waits}
    limits, floor = [], 0.0
    for at_most, latencies in [(False, least)] + [(True, most)] * (most != least):
        found = slowest_chain(latencies)
        if found and (cycles := round(found.cycles, _DIGITS)) > floor * _MOST_SHARE:
            limits.append(Limit(LimitKind.CHAIN, cycles, at_most, chain=found.chain))
            floor = cycles
    return limits, _unknown_links({wait: delays[wait] is None for wait in waits})


def _unknown_links(is_unknown: Mapping[Wait, bool]) -> set[int]:
    found = slowest_chain(is_unknown) if any(is_unknown.values()) else None
    return {wait.link.instruction for wait in found.waits if is_unknown[wait]} if found else set()


def _shared_limits(costs: Sequence[tuple[Use, Cost]], core: CoreModel, dataflow: Dataflow) -> Iterator[Limit]:
    uops: dict[int, int] = {}
    work: list[Work] = []
    own: dict[str, float] = {}
    for use, cost in costs:
        for ports, count in (cost.ports or {}).items():
            uops[ports] = uops.get(ports, 0) + count
        work += cost.work
        # A table's ports may be those of some of an instruction's µops only.
        if cost.throughput and (cost.ports is None or not core.has_ports):
            own[use.form] = own.get(use.form, 0) + cost.throughput
    cycles, ports = _busiest(frozenset(uops.items()))
    if ports:
        yield Limit(LimitKind.PORTS, round(cycles, _DIGITS), ports=core.port_names(ports))
    if core.width:
        slots = sum(cost.slots for _, cost in costs) - len(dataflow.fusing) * core.fuses
        yield Limit(LimitKind.WIDTH, round(slots / core.width, _DIGITS), width=core.width)
    if dataflow.store_runs and (pace := core.paces.get(Work.STORE)):
        own[_SCATTERED] = sum(math.ceil(round(count * pace, 1)) for count in dataflow.store_runs)
    if own:
        paces = {kind.value: count * core.paces.get(kind, 0) for kind, count in Counter(work).items()} | own
        slowest = max(reversed(paces), key=lambda name: round(paces[name], 2))
        yield Limit(LimitKind.THROUGHPUT, round(paces[slowest], _DIGITS), form=slowest)


@lru_cache(maxsize=1 << 12)
def _busiest(uops: frozenset[tuple[int, int]]) -> tuple[float, int]:
    return busiest(dict(uops))
