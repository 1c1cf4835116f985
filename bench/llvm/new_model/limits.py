"""Throughputs that many forms share, and that no whole number of cycles on their ports gives."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from opbench.bench.llvm.new_model.observations import Judge, Range
from opbench.bench.llvm.resources import Resources, Uses
from opbench.results.records.run import FormResult

ACCESS_CYCLES = 1.05
"""Up to this throughput, it may be its load or store that holds a form up."""
_LEAST_FORMS = 50
"""A resource that no port shows must earn its place."""
_UNITS = range(2, 9)
_NEARLY_ALL = 0.9


class Limit(NamedTuple):
    beside: frozenset[str]
    """The resources that do the work of its forms."""
    units: int
    forms: list[FormResult]
    rates: list[float]


def find_limits(
    ported: Iterable[tuple[FormResult, Uses]], resources: Resources, memory: Collection[str], judge: Judge
) -> Iterator[Limit]:
    def fits(rate: float, units: int) -> bool:
        return not judge.rate(Range(rate, rate, rate), round(round(rate * units) / units, 2))

    misfits = defaultdict(list)
    for form, uses in ported:
        rate = min((x.cycles for x in form.throughput if x.cycles and x.stable and not x.breaker), default=0)
        held = [use.resource for use in uses if rate <= ACCESS_CYCLES or use.resource not in memory]
        is_slower = rate > resources.throughput(uses, 1)
        if is_slower and not any(fits(rate, len(resources.units[name])) for name in held):
            misfits[frozenset(dict(uses)).difference(memory)].append((form, rate))
    for beside, some in misfits.items():
        suited = {units: [(form, rate) for form, rate in some if fits(rate, units)] for units in _UNITS}
        most = max(map(len, suited.values()))
        # Enough units would fit any rate, and mean nothing.
        units, found = next(item for item in suited.items() if len(item[1]) >= _NEARLY_ALL * most)
        if beside and len(found) >= _LEAST_FORMS:
            yield Limit(beside, units, [form for form, _ in found], [rate for _, rate in found])
