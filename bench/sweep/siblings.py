"""Finds the latencies that stand above those of a form's other widths, masks and element types."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable

from opbench.results.records.run import FormResult, Latency, LatencyKind, figure_name

_APART = 0.5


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
        least = min((x.cycles or 0 for _, x in members if _may_prompt(x)), default=math.inf)
        for form, figure in members:
            if (figure.cycles or 0) > least + _APART:
                found[form].add(figure_name(figure))
    return found


def _may_prompt(figure: Latency) -> bool:
    """Bounds differ with their helpers, so only one that was also seen higher hints at an accident."""
    return figure.kind is LatencyKind.EXACT or max(figure.also, default=0) > (figure.cycles or 0)
