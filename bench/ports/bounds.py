"""Says what bounds a snippet, from the stored ports and latencies of its forms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from opbench.bench.commands.options.run_options import warn
from opbench.bench.figures.renamer import FALSE_DEPENDENCY, ZERO_IDIOM
from opbench.bench.ports.chains import slowest_chain
from opbench.bench.ports.layout import names, uops_of
from opbench.bench.ports.model import Demand, busiest, total
from opbench.bench.ports.stored import StoredPorts, ports_from
from opbench.results.records.run import FormResult, Host, Latency, LatencyKind, Status
from opbench.results.records.snippet_records import Bound, Dataflow, Limit, LimitKind, SnippetResult, Wait
from opbench.results.store.store import Store
from opbench.snippets.subject import SAME_REGISTER
from opbench.targets.errors import OpbenchError

NO_PORTS = "run `opbench ports` to find out"
NO_PATH = "its path through the code was not followed"
UNSTABLE = "its time is unstable"
SLOWER = "it is slower than its chains, its ports and the issue width explain"
FASTER = "it is faster than the figures of its forms allow"
PERHAPS_A_CHAIN = "perhaps a chain whose latency is not known exactly"
LACKING = "the known limits do not explain its time, and some of its forms have no ports"

_LEAST_SHARE, _MOST_SHARE = 0.87, 1.08
"""A limit explains a time if it is this share of it."""
_TIE = 0.03
"""Limits this close are equal, and the first is named."""
_DIGITS = 2


def with_bounds(host: Host, results: Sequence[SnippetResult]) -> list[SnippetResult]:
    """No fault of the store stops it."""
    wanted = {x.form for result in results for x in result.instructions}
    try:
        with Store() as store:
            stored = StoredPorts(store, host)
            forms = stored.figures(wanted)
            for name, (_, old) in stored.forms(forms).items():
                forms[name] = ports_from(old, forms[name])
    except (OpbenchError, OSError) as error:
        warn(f"no bounds are shown: {error}")
        return list(results)
    width = stored.layout.width if stored.layout else None
    return [
        replace(x, bound=bound_of(x, forms, width)) if x.status is Status.MEASURED else x for x in results
    ]


def bound_of(result: SnippetResult, forms: Mapping[str, FormResult], width: int | None) -> Bound:
    if (dataflow := result.dataflow) is None:
        return Bound(reason=NO_PATH)
    ran = {
        at: _as_used(forms.get(x.form) or FormResult(form=x.form, status=Status.SKIPPED), at, dataflow)
        for at, x in enumerate(result.instructions)
        if not x.skipped
    }
    limits = list(_chain_limits({x: _latencies(ran[x.link.instruction], x) for x in dataflow.waits}))
    if not width:
        return _judged(Bound(limits=tuple(limits)), result, NO_PORTS)
    lacking = [form for form in ran.values() if form.ports is None]
    limits += [*_shared_limits(ran.values(), width), *_own_limit(lacking)]
    bound = Bound(limits=tuple(limits), without_ports=tuple(dict.fromkeys(form.form for form in lacking)))
    return _judged(bound, result, LACKING if lacking else SLOWER)


def _as_used(form: FormResult, at: int, dataflow: Dataflow) -> FormResult:
    """The figures that hold for the operands of one instruction."""
    if at in dataflow.cancelling and ZERO_IDIOM in form.traits:
        return replace(form, ports=(), issue_slots=1)
    if at not in dataflow.variants:
        return form
    variant = dataflow.variants[at]
    throughput = tuple(x for x in form.throughput if x.variant == variant)
    # Ports are found for the first variant, and another has them only if it is as fast.
    paces = [x.cycles or 0 for x in (*form.throughput[:1], *throughput)]
    is_alike = len(paces) == 2 and max(paces) <= min(paces) * _MOST_SHARE
    latency = tuple(x for x in form.latency if x.variant == variant)
    return replace(form, latency=latency, throughput=throughput, ports=form.ports if is_alike else None)


def _judged(bound: Bound, result: SnippetResult, why_slower: str) -> Bound:
    """Names the highest limit only if it accounts for the time that was measured."""
    if not result.stable or not result.cycles:
        return replace(bound, reason=UNSTABLE)
    least, most = _LEAST_SHARE * result.cycles, _MOST_SHARE * result.cycles
    sure = [limit for limit in bound.limits if not limit.at_most]
    highest = max((limit.cycles for limit in sure), default=0)
    if highest > most:
        return replace(bound, reason=FASTER)
    if highest >= least:
        return replace(bound, by=next(x.kind for x in sure if x.cycles >= highest * (1 - _TIE)))
    is_possible = any(limit.at_most and limit.cycles >= least for limit in bound.limits)
    return replace(bound, reason=PERHAPS_A_CHAIN if is_possible else why_slower)


def _latencies(form: FormResult, wait: Wait) -> list[Latency]:
    """One for each kind of value that it depends on."""
    return [
        figure
        for figure in form.latency
        if (figure.source, figure.destination) == (wait.link.input, wait.link.output)
        if figure.variant not in (SAME_REGISTER, FALSE_DEPENDENCY)
    ]


def _chain_limits(figures: Mapping[Wait, Sequence[Latency]]) -> Iterator[Limit]:
    """The slowest chain by what each link is sure to take, and a slower one by what each may take."""
    least, most = {}, {}
    for wait, cases in figures.items():
        if cases and all(x.kind is LatencyKind.INDEPENDENT for x in cases):
            continue
        sure = (x.cycles or 0 if x.kind is LatencyKind.EXACT and x.stable else 0 for x in cases)
        least[wait] = min(sure, default=0)
        most[wait] = max((x.cycles or 0 for x in cases), default=0)
    floor = 0.0
    for at_most, latencies in (False, least), (True, most):
        found = slowest_chain(latencies)
        if found and (cycles := round(found.cycles, _DIGITS)) > floor * _MOST_SHARE:
            yield Limit(LimitKind.CHAIN, cycles, at_most, chain=found.chain)
            floor = cycles


def _shared_limits(forms: Iterable[FormResult], width: int) -> Iterator[Limit]:
    demand = total(
        (Demand({}, 1) if x.ports is None else Demand(uops_of(x.ports), x.issue_slots or 1), 1) for x in forms
    )
    cycles, ports = busiest(demand.uops)
    if ports:
        yield Limit(LimitKind.PORTS, round(cycles, _DIGITS), ports=names(ports))
    yield Limit(LimitKind.WIDTH, round(demand.slots / width, _DIGITS), width=width)


def _own_limit(forms: Iterable[FormResult]) -> Iterator[Limit]:
    """A form that has no ports is still no faster than its own throughput."""
    cycles: defaultdict[str, float] = defaultdict(float)
    for form in forms:
        sure = (x.cycles or 0 if x.stable and not x.breaker and not x.note else 0 for x in form.throughput)
        cycles[form.form] += min(sure, default=0)
    if any(cycles.values()):
        slowest = max(cycles, key=cycles.__getitem__)
        yield Limit(LimitKind.THROUGHPUT, round(cycles[slowest], _DIGITS), form=slowest)
