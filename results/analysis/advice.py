"""Says what to change: the limit after the highest, what reaching it takes, and each instruction's share."""

import math
from collections.abc import Mapping, Sequence
from operator import attrgetter

from opbench.results.analysis.chain_limits import DIGITS, Chains
from opbench.results.analysis.chains import TimedChain, on_loops, slowest_chain
from opbench.results.analysis.core_model import CoreModel, Cost
from opbench.results.analysis.port_pressure import spread
from opbench.results.analysis.shared_limits import BLOCKED, SCATTERED, TAKEN_BRANCH, front_end
from opbench.results.records.dataflow import Dataflow, Route, Wait
from opbench.results.records.snippet_records import Advice, Limit, LimitKind, Share
from opbench.targets.plain_forms import Work

_WORTH = 0.9
"""A limit above this share of the highest must be lifted with it."""
_MOST_CHAINS = 64
_MOST_COPIES = 8
_SLACK = 0.02
"""Of a count, so that the noise in two times does not round it up."""


def advice(
    dataflow: Dataflow, slots: float, core: CoreModel, limit: Limit, limits: Sequence[Limit], chains: Chains
) -> Advice | None:
    least = _WORTH * limit.cycles
    tied, lower = _chains_above(chains, least)
    others = [x for x in limits if not x.chain]
    if not (below := [x for x in (*lower, *others) if 0 < x.cycles < least]):
        return None
    following, others = max(below, key=attrgetter("cycles")), [x for x in others if x.cycles >= least]
    counts = [found for found in tied if _is_count(dataflow, found)]
    remedies = []
    if counts or any(x.cause == TAKEN_BRANCH for x in others):
        times, following = _unrolled(
            dataflow, slots, core, max((x.cycles for x in counts), default=0), following
        )
        remedies.append("unrolling it twice" if times == 2 else f"unrolling it {times} times")
    if (goal := following.cycles) >= least:
        return None
    # Ways round by the same registers are mended together, so only the slowest is named.
    slowest = {found.chain.through: found for found in reversed(tied) if found not in counts}
    sums = [found for found in slowest.values() if _is_sum(dataflow, found)]
    if sums:
        wanted = sum(_times(found.cycles, goal) for found in sums)
        remedies.append(f"{wanted} accumulators" + f" in place of {len(sums)}" * (len(sums) > 1))
    remedies += (
        _for_chain(dataflow, found, goal) for found in reversed(slowest.values()) if found not in sums
    )
    is_blocked = any(x.handover and not x.handover.is_covered for found in tied for x in found.waits)
    remedies += (
        _for_shared(x, goal)
        for x in others
        if x.cause != TAKEN_BRANCH and not (is_blocked and x.form == BLOCKED)
    )
    if not remedies:
        return None
    *firsts, last = list(dict.fromkeys(remedies))
    change = f"{', '.join(firsts)} and {last}" if firsts else last
    return Advice(following, f"{change} would make it {goal:.2f} a pass")


def _unrolled(
    dataflow: Dataflow, slots: float, core: CoreModel, count: float, following: Limit
) -> tuple[int, Limit]:
    """The fewest copies that do about as well as any, and their limit. A longer loop may be fed worse."""

    def limit(times: int) -> Limit:
        cycles, cause = front_end(times * slots, times * dataflow.size, dataflow.is_loop, core)
        own = Limit(LimitKind.FRONT_END, round(cycles / times, DIGITS), cause=cause)
        return own if own.cycles * _WORTH > following.cycles else following

    fewest = max(_times(count, following.cycles), 2)
    found = {times: limit(times) for times in range(fewest, max(fewest, _MOST_COPIES) + 1)}
    best = min(x.cycles for x in found.values())
    return next((times, x) for times, x in found.items() if x.cycles * _WORTH <= best)


def _chains_above(chains: Chains, least: float) -> tuple[list[TimedChain], list[Limit]]:
    """Those that are as slow as this, and then the next."""
    tied, found, latencies = list[TimedChain](), chains.slowest, chains.latencies
    while found and found.cycles >= least and len(tied) < _MOST_CHAINS:
        tied.append(found)
        cut = {wait for wait in found.waits if wait.passes}
        latencies = {x: latencies[x] for x in on_loops([x for x in latencies if x not in cut])}
        found = slowest_chain(latencies)
    is_known = found and found.cycles > 0
    return tied, [
        Limit(LimitKind.CHAIN, round(found.cycles, DIGITS), chain=found.chain)
    ] if found and is_known else []


def _times(cycles: float, goal: float) -> int:
    return math.ceil(cycles / goal * (1 - _SLACK))


def _real_waits(dataflow: Dataflow) -> list[Wait]:
    return [x for x in dataflow.waits() if x.route not in (Route.CANCELLED, Route.OVERWRITTEN)]


def _is_count(dataflow: Dataflow, chain: TimedChain) -> bool:
    """It adds the same in each pass, as a counter or a pointer does."""
    members = {wait.link.instruction for wait in chain.waits}
    if all(wait.route in (Route.POINTER, Route.STEPPED) for wait in chain.waits):
        return True
    is_fed = any(x.link.instruction in members and x.producer not in members for x in _real_waits(dataflow))
    uses = [dataflow.uses[at] for at in members]
    is_plain = all(Work.INTEGER in use.work and not use.memory for use in uses)
    return is_plain and not is_fed and _operation(dataflow, chain.waits) == "add"


def _is_sum(dataflow: Dataflow, chain: TimedChain) -> bool:
    """It gathers a total that nothing else reads on the way."""
    outputs = {(x.link.instruction, x.link.output) for x in chain.waits}
    members = {at for at, _ in outputs}
    readers = (x.link.instruction for x in _real_waits(dataflow) if (x.producer, x.output) in outputs)
    return bool(_operation(dataflow, chain.waits)) and members.issuperset(readers)


def _for_chain(dataflow: Dataflow, chain: TimedChain, goal: float) -> str:
    if any(
        wait.route is Route.ADDRESS and dataflow.uses[wait.link.instruction].memory for wait in chain.waits
    ):
        return f"interleaving {_times(chain.cycles, goal)} independent chains"
    carriers = ", ".join(dict.fromkeys(chain.chain.through))
    return f"taking {chain.cycles - goal:.2f} cycles off the chain through {carriers}"


def _operation(dataflow: Dataflow, waits: Sequence[Wait]) -> str | None:
    """The one thing that its links all do, if their order does not matter."""
    links = [
        (wait, use)
        for wait in waits
        if not ((use := dataflow.uses[wait.link.instruction]).is_copy and not use.memory)
    ]
    is_total = all(wait.link.input in use.sums[1:] and not wait.handover for wait, use in links)
    return links[0][1].sums[0] if is_total and len({use.sums[0] for _, use in links}) == 1 else None


def _for_shared(limit: Limit, goal: float) -> str:
    excess = limit.cycles - goal
    if limit.ports:
        count = math.ceil(excess * len(limit.ports) - _SLACK)
        return f"{count} fewer µop{'s' * (count > 1)} on {'/'.join(limit.ports)}"
    if limit.width:
        count = math.ceil(excess * limit.width - _SLACK)
        return f"{count} fewer instruction{'s' * (count > 1)}"
    if limit.form == SCATTERED:
        return "storing to one cache line after another"
    if limit.form == BLOCKED:
        return "loading only what one store has written"
    what = {
        LimitKind.SCHEDULER: "fewer integer instructions",
        LimitKind.WINDOW: "off the longest path through a pass",
        LimitKind.FRONT_END: "fewer instructions",
    }
    return f"{excess / limit.cycles:.0%} {what.get(limit.kind, f'fewer {limit.form}')}"


def shares(dataflow: Dataflow, costs: Sequence[Cost], core: CoreModel, chains: Chains) -> tuple[Share, ...]:
    latencies: dict[int, float] = {}
    for wait in chains.slowest.waits if chains.slowest and chains.limits else ():
        latencies[wait.link.instruction] = latencies.get(wait.link.instruction, 0) + chains.latencies[wait]
    totals: dict[int, float] = {}
    for ports, count in (pair for cost in costs for pair in (cost.ports or {}).items()):
        totals[ports] = totals.get(ports, 0) + count
    parts = spread(totals)

    def loads(own: Mapping[int, float]) -> dict[str, float]:
        found: dict[int, float] = {}
        for ports, count in own.items():
            for port, part in parts[ports].items():
                found[port] = found.get(port, 0) + count * part
        return dict(sorted((core.port_names(x)[0], round(n, DIGITS)) for x, n in found.items() if n >= 0.005))

    return tuple(
        Share(at, latencies.get(at), cost.slots, None if cost.ports is None else loads(cost.ports))
        for at, cost in zip(dataflow.uses, costs, strict=True)
    )
