"""Finds the stable figures that may be accidents: most stand above those of a form's other widths, masks
and element types."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from opbench.bench.engine.thresholds import is_round
from opbench.bench.figures.throughput import TRAP_CYCLES
from opbench.bench.figures.timed_chain import BETTER, LATE
from opbench.results.records.run import Figure, FormResult, Latency, LatencyKind, figure_name

_SLOWER, _MUCH_SLOWER = 1.05, 2.1
"""A core that holds back runs at about half its speed at worst."""
_NEARLY_ONE = 0.9, 0.98
"""Cycles. No port gives such a throughput, but two loads a cycle do when held back, siblings and all."""
_FAR = 1.5
"""Cycles. An accident makes a chain's links start a cycle late, and more than that is another unit."""


def suspects(results: Iterable[FormResult], family_of: Callable[[str], str]) -> dict[str, set[str]]:
    """Figures by form. They are worth another look; their siblings never supply a value."""
    families: defaultdict[tuple[str, str], list[tuple[str, Figure]]] = defaultdict(list)
    for result in results:
        family = family_of(result.form)
        for figure in (*result.latency, *result.throughput):
            if figure.stable and figure.cycles:
                families[family, figure_name(figure)].append((result.form, figure))
    found: defaultdict[str, set[str]] = defaultdict(set)
    for (_, name), members in families.items():
        # A family may have hundreds of members, but few of them differ.
        unlike = {_essence(figure): figure for _, figure in members}
        least = min(figure.cycles or 0 for figure in unlike.values())
        apart = {
            essence
            for essence, figure in unlike.items()
            if (figure.cycles or 0) > _SLOWER * least
            and any(_stands_apart(figure, x) for x in unlike.values())
        }
        for form, figure in members:
            # A hypervisor, too, can keep another speed for a second or so.
            if (figure.cycles or 0) > TRAP_CYCLES or (apart and _essence(figure) in apart):
                found[form].add(name)
        if not isinstance(members[0][1], Latency):
            nearly_one = (form for form, x in members if _NEARLY_ONE[0] < (x.cycles or 0) < _NEARLY_ONE[1])
            for form in (*_above_their_twins(members), *nearly_one):
                found[form].add(name)
    return found


def _above_their_twins(members: Iterable[tuple[str, Figure]]) -> Iterator[str]:
    """Forms with the same operands seldom differ in throughput, so even a round one is in doubt."""
    twins: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for form, figure in members:
        twins[form.partition(" ")[2]][form] = figure.cycles or 0
    for cycles in twins.values():
        least = min(cycles.values())
        yield from (form for form in cycles if _SLOWER < cycles[form] / least < _MUCH_SLOWER)


def _essence(figure: Figure) -> Hashable:
    """All that `_stands_apart` looks at."""
    kind = figure.kind if isinstance(figure, Latency) else None
    return figure.cycles, kind, bool(figure.also), max(figure.also, default=0) > (figure.cycles or 0)


def _stands_apart(figure: Figure, sibling: Figure) -> bool:
    cycles, lower = figure.cycles or 0, sibling.cycles or 0
    if not (isinstance(figure, Latency) and isinstance(sibling, Latency)):
        return _SLOWER < cycles / lower < _MUCH_SLOWER and not is_round(cycles)
    # Bounds differ with their helpers, so only a second speed hints at an accident.
    if max(sibling.also, default=0) > lower or (figure.also and figure.kind is LatencyKind.AT_MOST):
        return max(lower + BETTER, _SLOWER * lower) < cycles < lower + _FAR
    return figure.kind is sibling.kind is LatencyKind.EXACT and LATE < cycles - lower < _FAR
