"""Finds the latencies that stand above those of a form's other widths, masks and element types."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from opbench.results.records.run import FormResult, LatencyKind, figure_name

_APART = 0.5


def suspects(results: Iterable[FormResult], family_of: Callable[[str], str]) -> dict[str, set[str]]:
    """Figures by form. They are worth trying in other shapes; their siblings never supply a value."""
    families: defaultdict[object, list[tuple[float, str, str]]] = defaultdict(list)
    for result in results:
        family = family_of(result.form)
        for figure in result.latency:
            if figure.stable and figure.kind is LatencyKind.EXACT and figure.cycles:
                name = figure_name(figure)
                families[family, name].append((figure.cycles, result.form, name))
    found: defaultdict[str, set[str]] = defaultdict(set)
    for members in families.values():
        least = min(members)[0]
        for cycles, form, name in members:
            if cycles > least + _APART:
                found[form].add(name)
    return found
