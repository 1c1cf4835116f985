"""A model's execution resources, and the throughput that a use of them allows."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opbench.bench.llvm.generated import reciprocal_throughput
from opbench.bench.llvm.records import Record


class Use(NamedTuple):
    resource: str
    cycles: int


Uses = tuple[Use, ...]


def merged(uses: Iterable[Use], less: Iterable[Use] = ()) -> Uses:
    """With each resource once, and without the cycles of `less`."""
    cycles: Counter[str] = Counter()
    for use in uses:
        cycles[use.resource] += use.cycles
    for use in less:
        cycles[use.resource] -= use.cycles
    return tuple(Use(*item) for item in cycles.items() if item[1] > 0)


class Resources:
    def __init__(self, found: Mapping[str, Record], issue_width: int) -> None:
        """`found` has the model's ProcResources and ProcResGroups."""
        self.records, self.issue_width = found, issue_width
        members = {name: frozenset(record.get("Resources", [name])) for name, record in found.items()}
        self.units = {
            name: frozenset(f"{one}.{copy}" for one in group for copy in range(found[one]["NumUnits"]))
            for name, group in members.items()
        }
        """Each resource's pipes."""
        self.queues = {name for name, x in found.items() if "Resources" in x and x["BufferSize"] > 0}
        """The groups that stand for a scheduler, and that no instruction names."""
        self._charged = {name: {name} for name in found}
        for name, record in found.items():
            groups = (other for other in found if "Resources" in found[other])
            self._charged[name] |= {group for group in groups if members[name] <= members[group]}
            while record.get("Super"):
                self._charged[name].add(record["Super"])
                record = found[record["Super"]]

    def throughput(self, uses: Iterable[Use], uops: int) -> float:
        """A use is also charged to each group that holds its resource."""
        cycles: Counter[str] = Counter()
        for use in uses:
            for name in self._charged[use.resource]:
                cycles[name] += use.cycles
        pressures = (total / len(self.units[name]) for name, total in cycles.items())
        return reciprocal_throughput(pressures, uops, self.issue_width)

    def charged(self, name: str) -> set[str]:
        """A resource, and all that a use of it takes a share of."""
        return self._charged[name]

    def pressure(self, use: Use) -> float:
        return use.cycles / len(self.units[use.resource])
