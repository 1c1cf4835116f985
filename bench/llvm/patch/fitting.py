"""Finds the least change to a write's resources that gives a measured throughput."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.patch.evidence import Axis, Evidence
from opbench.bench.llvm.resources import Use, Uses, merged
from opbench.bench.llvm.source_model import SourceModel
from opbench.results.analysis.port_names import PortNames

_SLOW_CYCLES = 10
_MEMORY_SHARE = 0.85
"""A resource serves loads and stores if this many of the opcodes that use it are such."""


class Fitter:
    def __init__(self, model: SourceModel, ports: PortNames, evidence: Iterable[Evidence]) -> None:
        schedule = model.schedule
        self._resources, self._units, self._ports = schedule.resources, schedule.resources.units, ports
        users: Counter[str] = Counter()
        accessing: Counter[str] = Counter()
        for name, opcode in model.tables.opcodes.items():
            leaves = (leaf for slot in schedule.slots(name, lambda _: False) for leaf in slot.leaves)
            costs = (schedule.definitions[leaf].cost for leaf in leaves if leaf in schedule.definitions)
            for resource in {use.resource for cost in costs for use in cost.uses}:
                users[resource] += 1
                accessing[resource] += opcode.loads or opcode.stores
        self._users = users
        self._memory = {name for name, count in users.items() if accessing[name] >= _MEMORY_SHARE * count}
        self._popularity: Counter[frozenset[str]] = Counter()
        for name, count in users.items():
            self._popularity[self._units[name]] += count
        accesses = defaultdict(list)
        for one in evidence:
            for port_use in one.form.ports or ():
                accesses[port_use.ports].append(one.prediction.loads or one.prediction.stores)
        self._memory_ports = {x for x, some in accesses.items() if sum(some) >= _MEMORY_SHARE * len(some)}

    def fit(self, own: Uses, others: Uses, uops: int, evidence: Evidence, is_shared: bool) -> Uses | None:
        """What to put in place of `own`. The instruction's other writes add `others`."""
        candidates = list(self._candidates(own, others, evidence))
        # Plain loads may share the write, and they must keep their load.
        if not is_shared and evidence.prediction.loads and evidence.prediction.stores:
            candidates += self._candidates(self._accessing_once(own, others), others, evidence)
        candidates = [uses for uses in candidates if not self.contradicts(own, uses, evidence)]
        figures = [(uses, self._resources.throughput(uses + others, uops)) for uses in candidates]
        tests = evidence.supports, evidence.is_approached
        return next(
            (uses for test in tests for uses, figure in figures if test(Axis.THROUGHPUT, figure)), None
        )

    def contradicts(self, old: Uses, new: Uses, evidence: Evidence) -> bool:
        """Whether a change would give a form its throughput on other ports than it runs on."""
        ports = evidence.form.ports
        if not new:
            return bool(old) and ports != ()
        changed = [use for use in new if use not in old and use.resource not in self._memory]
        if ports is None:
            # Where a search for ports gave up, a guess must not pass for one of its findings.
            return bool(evidence.form.ports_reason) and any(x.resource not in dict(old) for x in changed)
        widths = {len(use.ports) for use in ports if use.ports not in self._memory_ports}
        # A unit behind a port, such as a divider, shows in no port.
        lone = {use.resource for use in old if len(self._units[use.resource]) == 1}
        return any(len(self._units[x.resource]) not in widths and x.resource not in lone for x in changed)

    def _candidates(self, own: Uses, others: Uses, evidence: Evidence) -> Iterator[Uses]:
        wanted = evidence.wanted[Axis.THROUGHPUT]
        if measured := self._from_ports(own, others, evidence):
            yield measured
        for start in (own, merged(own)):
            uses = tuple(self._relieved(use, evidence, wanted) for use in start)
            yield uses
            # The units that do the work come before those that load and store, and the busiest first.
            working = [use for use in uses if use.resource not in self._memory] or uses
            for at in map(uses.index, sorted(working, key=self._resources.pressure, reverse=True)):
                units, rest = self._units[uses[at].resource], (*uses[:at], *uses[at + 1 :], *others)
                shared = sum(use.cycles for use in rest if self._units[use.resource] <= units)
                # A whole throughput is likelier than the last digit of a slow one.
                for total in (
                    round(wanted) * len(units) * (wanted > _SLOW_CYCLES),
                    round(wanted * len(units)),
                ):
                    if total > shared:
                        yield (*uses[:at], uses[at]._replace(cycles=total - shared), *uses[at + 1 :])
        if not others and evidence.form.ports == ():
            yield ()

    def _accessing_once(self, own: Uses, others: Uses) -> Uses:
        """Some cores load from and store to one address in a single slot, where the model counts two."""
        kept = list(merged(own))
        for use in sorted(kept, key=self._resources.pressure):
            rest = (one.resource for one in (*kept, *others) if one is not use)
            shared = (self._resources.charged(use.resource) & self._resources.charged(one) for one in rest)
            if use.resource in self._memory and any(some - self._resources.queues for some in shared):
                kept.remove(use)
        return tuple(kept)

    def _relieved(self, use: Use, evidence: Evidence, wanted: float) -> Use:
        """With fewer cycles, or else more units, if it alone makes the form slower than it is."""

        def fits(one: Use) -> bool:
            pressure = self._resources.pressure(one)
            return pressure <= wanted or evidence.is_near(pressure, wanted)

        cycles = max(round(wanted * len(self._units[use.resource])), 1)
        options = [use, *(use._replace(cycles=fewer) for fewer in (cycles, cycles - 1) if fewer)]
        # A move that is often eliminated is faster than its ports allow, and still runs on no others.
        known = self._ports.units_of(evidence.form)
        if not (known and self._units[use.resource] in known) and not evidence.may_be_eliminated:
            options += [Use(resource, 1) for resource in self._wider(use.resource)]
        return next(filter(fits, options), use)

    def _wider(self, name: str) -> list[str]:
        groups = [one for one, units in self._units.items() if units > self._units[name]]
        return sorted(
            (
                one
                for one in groups
                if one not in self._resources.queues and self._popularity[self._units[one]]
            ),
            key=lambda one: (
                len(self._units[one]),
                -self._popularity[self._units[one]],
                -len(common_start([one, name])),
                -self._users[one],
            ),
        )

    def _from_ports(self, own: Uses, others: Uses, evidence: Evidence) -> Uses | None:
        """The resources that the measured ports stand for, and those of `own` that no port shows."""
        measured = self._ports.units_of(evidence.form)
        if not measured:
            return None
        for use in others:
            measured[self._units[use.resource]] -= use.cycles
        uses = []
        for use in own:
            units = self._units[use.resource]
            if measured[units] > 0:
                uses.append(use._replace(cycles=measured.pop(units)))
            elif use.resource in self._memory or units.isdisjoint(self._ports.seen_units):
                uses.append(use)
        for units, cycles in (+measured).items():
            names = [name for name, theirs in self._units.items() if theirs == units]
            # Groups of the same pipes are named for their work, as Zn3FPFMisc0123 and Zn3FPVAdd0123 are.
            likeness = {
                one: max([0, *(len(common_start([one, use.resource])) for use in own)]) for one in names
            }
            uses.append(Use(max(names, key=lambda one: (likeness[one], self._users[one])), cycles))
        return tuple(uses)
