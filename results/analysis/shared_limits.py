"""The limits that all of a pass's instructions share: the ports, the issue width and the front end."""

import math
from collections import Counter
from collections.abc import Sequence

from opbench.results.analysis.chain_limits import DIGITS
from opbench.results.analysis.core_model import CoreModel, Cost
from opbench.results.analysis.core_structure import read_off
from opbench.results.records import structure
from opbench.results.records.dataflow import Dataflow
from opbench.results.records.snippet_records import Limit, LimitKind
from opbench.targets.plain_forms import Work

SCATTERED = "stores to different cache lines"
BLOCKED = "loads that their stores cannot forward to"
TAKEN_BRANCH, DELIVERY, DECODERS = "the taken branch", "the op cache's delivery", "the decoders"
_SLOWER = 1.03
"""The front end is a limit of its own if it is this much slower than the issue width."""


def costs_of(dataflow: Dataflow, core: CoreModel) -> list[Cost]:
    """For each instruction that runs. The first of a fused pair takes no slot."""
    costs = list(map(core.cost, dataflow.uses.values()))
    places, taken = list(dataflow.uses) if dataflow.pairs else [], -1
    for at, pair in dataflow.pairs:
        if at - 1 != taken and core.fuses(pair):
            first, taken = places.index(at - 1), at
            costs[first] = core.fused(dataflow.uses[at - 1], dataflow.uses[at])
    return costs


def shared_limits(dataflow: Dataflow, costs: Sequence[Cost], slots: float, core: CoreModel) -> list[Limit]:
    limits = [limit] if (limit := core.port_limit(sum([cost.load for cost in costs]))) else []
    if core.width:
        limits.append(Limit(LimitKind.WIDTH, round(slots / core.width, DIGITS), width=core.width))
    cycles, cause = front_end(slots, dataflow.size, dataflow.is_loop, core)
    if cycles > _SLOWER * slots / (core.width or math.inf):
        limits.append(Limit(LimitKind.FRONT_END, round(cycles, DIGITS), cause=cause))
    if (cycles := _scheduling(dataflow, costs, core)) > _SLOWER * max([x.cycles for x in limits], default=0):
        limits.append(Limit(LimitKind.SCHEDULER, round(cycles, DIGITS)))
    own: dict[str, float] = {}
    if dataflow.reloads and (blocked := core.structure.value(structure.BLOCKED_LOADS)):
        handovers = {x.link.instruction: x.handover for x in dataflow.waits() if x.handover}
        if count := sum(not x.is_covered for x in handovers.values()):
            own[BLOCKED] = count * blocked
    for use, cost in zip(dataflow.uses.values(), costs, strict=True):
        if cost.throughput:
            own[use.form] = own.get(use.form, 0) + cost.throughput
    if core.scattered_store and (runs := dataflow.store_runs()):
        pace = core.paces.get(Work.STORE, 0)
        own[SCATTERED] = sum(max(math.ceil(round(x * pace, 1)), core.scattered_store) for x in runs)
    if own:
        work = Counter(kind for cost in costs for kind in cost.work)
        paces = {kind.value: count * core.paces.get(kind, 0) for kind, count in work.items()} | own
        slowest = max(reversed(paces), key=lambda name: round(paces[name], 2))
        limits.append(Limit(LimitKind.THROUGHPUT, round(paces[slowest], DIGITS), form=slowest))
    return limits


def _scheduling(dataflow: Dataflow, costs: Sequence[Cost], core: CoreModel) -> float:
    """The integer units are never all kept busy by instructions that wait for each other."""
    count = waiting = made = 0
    for own, cost in zip(dataflow.footprints, costs, strict=True):
        if cost.is_integer:
            count, waiting, made = count + 1, waiting + bool(own.reads & made), made | own.writes
        else:
            made &= ~own.writes
    curve = core.structure.scheduling
    return count * read_off(curve, waiting / count) if waiting and curve else 0


def front_end(slots: float, size: int, is_loop: bool, core: CoreModel) -> tuple[float, str]:
    """The cycles that it needs for a pass of so many bytes, and why."""
    probes = core.structure
    if probes.decoding and slots > (probes.value(structure.OP_CACHE) or math.inf):
        return slots * read_off(probes.decoding, slots), DECODERS
    if is_loop and slots and (cycles := probes.loop(slots, size / slots)):
        return cycles, TAKEN_BRANCH
    delivered = slots * read_off(probes.delivery, size / slots) if probes.delivery and slots else 0
    rate = probes.value(structure.TAKEN_BRANCHES) if is_loop else None
    return (1 / rate, TAKEN_BRANCH) if rate and 1 / rate > delivered else (delivered, DELIVERY)
