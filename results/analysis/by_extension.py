"""Sums up a comparison of two unlike CPUs, in which thousands of figures differ."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from opbench.results.records.text import LEAST_FOR_RATIO


class Judged(NamedTuple):
    extension: str | None
    figure: str
    change: str
    """`slower`, `same` or `faster`."""
    before: float
    after: float


class Summary(NamedTuple):
    extension: str
    slower: int
    same: int
    faster: int
    latency: float | None
    """The geometric mean of after / before."""
    throughput: float | None


def by_extension(figures: Iterable[Judged]) -> tuple[Summary, ...]:
    """`all`, and then each extension, those with most figures first."""
    groups: dict[str, list[Judged]] = defaultdict(list)
    for one in figures:
        groups["all"].append(one)
        groups[one.extension or "unknown"].append(one)
    return tuple(_summary(*group) for group in sorted(groups.items(), key=lambda group: -len(group[1])))


def _summary(extension: str, figures: list[Judged]) -> Summary:
    def mean_ratio(kind: str) -> float | None:
        timed = (
            x for x in figures if x.figure.startswith(kind) and min(x.before, x.after) >= LEAST_FOR_RATIO
        )
        logs = [math.log(x.after / x.before) for x in timed]
        return round(math.exp(fmean(logs)), 3) if logs else None

    counts = Counter(one.change for one in figures)
    changes = counts["slower"], counts["same"], counts["faster"]
    return Summary(extension, *changes, mean_ratio("latency"), mean_ratio("throughput"))
