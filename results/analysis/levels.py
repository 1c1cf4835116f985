"""Sorts noisy cycle counts into the few levels that they scatter around."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable

_SAME_CYCLES = 0.04
_SAME_SHARE = 0.05


def levels(values: Iterable[float]) -> dict[float, float]:
    """Map each value to its level. The commonest values become levels first, so none is cut in two."""
    distinct = Counter(values)
    counts: Counter[float] = Counter()
    for value, count in distinct.items():
        counts[_coarse(value)] += count
    centres: list[float] = []
    chosen: dict[float, float] = {}
    for value, _ in counts.most_common():
        at = bisect_left(centres, value)
        nearest = min(centres[max(at - 1, 0) : at + 1], key=lambda centre: abs(centre - value), default=None)
        if nearest is None or abs(nearest - value) > max(_SAME_CYCLES, _SAME_SHARE * nearest):
            insort(centres, nearest := value)
        chosen[value] = nearest
    return {value: chosen[_coarse(value)] for value in distinct}


def _coarse(value: float) -> float:
    return round(value, 2) if value < 10 else float(f"{value:.3g}")
