"""Finds the latencies that stand above those of a form's other widths, masks and element types."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from opbench.results.records.run import FormResult, Latency, LatencyKind, figure_name

_APART, _FAR = 0.5, 1.5
"""Cycles. An accident makes a chain's links start a cycle late, and more than that is another unit."""


def suspects(results: Iterable[FormResult], family_of: Callable[[str], str]) -> dict[str, set[str]]:
    """Figures by form. They are worth trying in other shapes; their siblings never supply a value."""
    families: defaultdict[object, list[tuple[str, Latency]]] = defaultdict(list)
    for result in results:
        family = family_of(result.form)
        for figure in result.latency:
            if figure.stable and figure.cycles:
                families[family, figure_name(figure), figure.kind].append((result.form, figure))
    found: defaultdict[str, set[str]] = defaultdict(set)
    for members in families.values():
        lower = {round(x.cycles or 0, 1) for _, x in members if _may_prompt(x)}
        for form, figure in members:
            if any(_APART < (figure.cycles or 0) - cycles < _FAR for cycles in lower):
                found[form].add(figure_name(figure))
    return found


def _may_prompt(figure: Latency) -> bool:
    """Bounds differ with their helpers, so only one that was also seen higher hints at an accident."""
    return figure.kind is LatencyKind.EXACT or max(figure.also, default=0) > (figure.cycles or 0)
