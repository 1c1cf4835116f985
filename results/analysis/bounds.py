"""Predicts a pass's time as the highest of its limits, and holds that against a measured time."""

from collections.abc import Sequence
from enum import IntEnum

from msgspec.structs import replace

from opbench.results.analysis.advice import advice, shares
from opbench.results.analysis.chain_limits import DIGITS, chain_limits, window_limit
from opbench.results.analysis.core_model import UNKNOWN_COST, CoreModel
from opbench.results.analysis.shared_limits import costs_of, shared_limits
from opbench.results.records import structure
from opbench.results.records.dataflow import Dataflow
from opbench.results.records.snippet_records import Advice, Bound, Limit, LimitKind

NO_PORTS = "run `opbench ports` to find out"
NO_PROBE = "run `opbench probe` to find out"
NO_PATH = "its path through the code was not followed"
NO_FIGURES = "the run has no figure for any of its instructions"
UNSTABLE = "its time is unstable"
SLOWER = "it is slower than its chains, its ports and the front end explain"
FASTER = "it is faster than the figures of its forms allow"
PERHAPS_A_CHAIN = "perhaps a chain whose latency is not known exactly"
LACKING = "the known limits do not explain its time, and some of its forms have no ports"

_LEAST_SHARE, _MOST_SHARE = 0.87, 1.08
"""A limit explains a time if it is this share of it."""
_TIE = 0.03
"""Limits this close are equal, and the first is named."""


class Detail(IntEnum):
    """How much is wanted beside the limits. A loop always gets advice."""

    LIMITS = 0
    ADVICE = 1
    SHARES = 2


def predicted(dataflow: Dataflow | None, core: CoreModel, detail: Detail = Detail.ADVICE) -> Bound:
    if dataflow is None:
        return Bound(reason=NO_PATH)
    uses, costs = dataflow.uses, costs_of(dataflow, core)
    slots = sum([cost.slots for cost in costs])
    limits = shared_limits(dataflow, costs, slots, core)
    shared = max([limit.cycles for limit in limits], default=0)
    chains = chain_limits(dataflow, costs, core, limits)
    limits[:0] = chains.limits
    if window := window_limit(dataflow, slots, core, shared):
        limits.append(window)
    missing = without_ports = tuple[str, ...]()
    if chains.unknown or None in [cost.ports for cost in costs]:
        forms = [(at, use.form, cost) for (at, use), cost in zip(uses.items(), costs, strict=True)]
        missing = tuple({form: 0 for at, form, cost in forms if cost is UNKNOWN_COST or at in chains.unknown})
        without_ports = tuple({form: 0 for _, form, cost in forms if core.has_ports and cost.ports is None})
    if not limits or (missing and not chains.limits and all(cost is UNKNOWN_COST for cost in costs)):
        return Bound(reason=NO_FIGURES, limits=tuple(limits), without_ports=without_ports, missing=missing)
    highest, is_advised = _highest(limits), (detail or dataflow.is_loop) and not missing
    return Bound(
        by=highest.kind,
        limits=tuple(limits),
        without_ports=without_ports,
        missing=missing,
        cycles=max([limit.cycles for limit in limits]),
        limit=highest,
        next=advice(dataflow, slots, core, highest, limits, chains) if is_advised else None,
        explanation=shares(dataflow, costs, core, chains) if detail is Detail.SHARES else (),
    )


def judged(bound: Bound, cycles: float | None, core: CoreModel) -> Bound:
    """Names a limit only if it accounts for the time that was measured. None stands for an unstable time."""
    if bound.reason == NO_PATH:
        return bound
    unnamed = replace(bound, by=None, limit=None, next=None)
    if not cycles:
        return replace(unnamed, reason=UNSTABLE)
    least, most = _LEAST_SHARE * cycles, _MOST_SHARE * cycles
    possible = [limit for limit in bound.limits if limit.is_sure or limit.cycles <= most]
    highest = max((limit.cycles for limit in possible), default=0)
    if highest > most:
        return replace(unnamed, reason=FASTER)
    if highest >= least:
        limit = _highest(possible)
        return replace(
            bound, by=limit.kind, limit=limit, reason=None, next=bound.next if limit == bound.limit else None
        )
    if len(possible) < len(bound.limits):
        return replace(unnamed, reason=PERHAPS_A_CHAIN)
    if not core.has_ports or bound.without_ports:
        return replace(unnamed, reason=LACKING if core.has_ports else NO_PORTS)
    return replace(unnamed, reason=SLOWER if core.structure.delivery else NO_PROBE)


def mispredicted(one_way: Bound, surprises: float, cycles: float | None, core: CoreModel) -> Bound:
    """Of a loop whose branches go both ways. Their penalties add to the rest, so half of the time will do."""
    lost = round(surprises * (core.structure.value(structure.MISPREDICT_PENALTY) or 0), DIGITS)
    rest = one_way.cycles
    if not (cycles and rest and one_way.limit and rest < cycles / 2 <= lost <= _MOST_SHARE * cycles):
        return Bound(reason=NO_PATH)
    limit = Limit(LimitKind.MISPREDICTIONS, lost, is_rough=True)
    change = Advice(one_way.limit, f"branches that can be predicted would make it about {rest:.2f} a pass")
    return replace(
        one_way, by=limit.kind, limits=(limit, *one_way.limits), cycles=lost, limit=limit, next=change
    )


def _highest(limits: Sequence[Limit]) -> Limit:
    least = max([limit.cycles for limit in limits]) * (1 - _TIE)
    return next(limit for limit in limits if limit.cycles >= least)
