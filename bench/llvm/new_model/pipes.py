"""The new model's resources: the run's ports, or its parent's if the run has too few."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from statistics import mode

from opbench.bench.llvm.new_model.limits import Limit, find_limits
from opbench.bench.llvm.new_model.naming import Names
from opbench.bench.llvm.new_model.observations import Judge
from opbench.bench.llvm.records import Record
from opbench.bench.llvm.resources import Resources, Use, Uses, merged
from opbench.bench.llvm.source_model import Placed, SourceModel
from opbench.results.analysis.port_names import believed_ports
from opbench.results.analysis.predictions import Prediction
from opbench.results.records.run import FormResult
from opbench.targets.llvm.backends import Job, mnemonic_of

Ports = frozenset[str]

_LEAST_FORMS = 3
"""That must use a set of ports, or a resource of the parent's, to say what it is."""
_LEAST_WITH_PORTS, _LEAST_PIPES = 0.4, 0.8
_MEMORY_SHARE = 0.85
"""A resource serves loads and stores if this many of the forms that use it are such."""
_LEAST_OVERLAP = 0.3
_EXAMPLES, _ALIKE_LETTERS = 4, 5
_FAMILIES = {
    Job.ADD: "ALU",
    Job.VECTOR_ADD: "FP",
    Job.LOAD: "Mem",
    Job.STORE: "Store",
    Job.VECTOR_STORE: "VecStore",
    Job.BRANCH: "Branch",
}


class Pipes:
    def __init__(
        self,
        parent: SourceModel,
        forms: Sequence[FormResult],
        placed: Mapping[str, Placed],
        predictions: Mapping[str, Prediction],
        names: Names,
        issue_width: int,
        judge: Judge,
    ) -> None:
        self._old, self._names = parent.schedule.resources, names
        self._named = {x.resource for one in parent.schedule.definitions.values() for x in one.cost.uses}
        """The parent's resources that some write has."""
        self.records: dict[str, Record] = {}
        self.remarks: dict[str, str] = {}
        """What the run shows of each resource."""
        self._of_ports: dict[Ports, str] = {}
        self._of_parent: dict[str, str] = {}
        self._users: dict[Ports | str, list[FormResult]] = defaultdict(list)
        """Of each set of ports, and of each of the parent's resources."""
        for form in forms:
            sets = {frozenset(use.ports) for use in believed_ports(form) or ()}
            used = dict(predictions[form.form].resources) if form.form in predictions else {}
            keys: list[Ports | str] = [*sorted(sets, key=sorted), *used]
            for one in keys:
                self._users[one].append(form)
        opcodes = {name: parent.tables.opcodes[one.opcode] for name, one in placed.items()}
        accessing = {name for name, opcode in opcodes.items() if opcode.loads or opcode.stores}
        self._accessing = {
            one
            for one, users in self._users.items()
            if sum(form.form in accessing for form in users) >= _MEMORY_SHARE * len(users)
        }
        by_name = {form.form: form for form in forms}
        jobs = {job: by_name[name] for job, name in parent.checkout.backend.jobs.items() if name in by_name}
        # A table may have the ports of vector forms alone.
        has_basics = all(believed_ports(jobs[job]) for job in (Job.ADD, Job.LOAD) if job in jobs)
        self.is_measured = has_basics and self._are_enough(forms)
        if self.is_measured:
            self._measure(jobs)
        else:
            self._inherit()
        self.memory = {
            *(name for ports, name in self._of_ports.items() if ports in self._accessing),
            *(
                name
                for old, name in self._of_parent.items()
                if old in self._accessing and name not in self._of_ports.values()
            ),
        }
        self.limits: dict[str, Limit] = {}
        ported = ((form, uses) for form in forms if (uses := self.uses_of(form)))
        for limit in find_limits(ported, Resources(dict(self.records), issue_width), self.memory, judge):
            self._add_limit(limit)
        self.resources = Resources(self.records, issue_width)

    def _are_enough(self, forms: Sequence[FormResult]) -> bool:
        """Whether the ports tell of the whole core, and not only of the part that a few forms use."""
        units = self._old.units
        reached = {pipe for old in self._named if self._users[old] for pipe in units[old]}
        is_whole = len(reached) >= _LEAST_PIPES * len({pipe for old in self._named for pipe in units[old]})
        return is_whole and sum(bool(believed_ports(x)) for x in forms) >= _LEAST_WITH_PORTS * len(forms) > 0

    def translated(self, uses: Iterable[Use]) -> Uses:
        """Two of the parent's that are one here, as an address unit and a load unit may be, count once."""
        cycles: dict[str, int] = {}
        for old, held in merged(uses):
            name = self._of_parent.get(old) or self._of_parent.setdefault(old, self._nearest(old))
            cycles[name] = max(cycles.get(name, 0), held)
        units = self.resources.units
        memory = self.memory.intersection(cycles) if self.is_measured else ()
        around = {name for name in memory if any(units[other] < units[name] for other in memory)}
        return tuple(Use(name, held) for name, held in cycles.items() if name not in around)

    def renamed(self, resource: str) -> str | None:
        """One of the parent's, if they are all kept."""
        return None if self.is_measured else self._of_parent[resource]

    def uses_of(self, form: FormResult) -> Uses | None:
        ports = believed_ports(form)
        if ports is None or any(frozenset(use.ports) not in self._of_ports for use in ports):
            return None
        return merged(Use(self._of_ports[frozenset(x.ports)], x.count * x.cycles) for x in ports)

    def _inherit(self) -> None:
        new = self._of_parent = {name: self._names.inherited(name) for name in self._old.records}
        for name, old in self._old.records.items():
            record = {"BufferSize": old["BufferSize"]}
            if "Resources" in old:
                record["Resources"] = [new[one] for one in dict.fromkeys(old["Resources"])]
            else:
                record |= {"NumUnits": old["NumUnits"], "Super": old["Super"] and new[old["Super"]]}
            self.records[new[name]] = record

    def _measure(self, jobs: Mapping[Job, FormResult]) -> None:
        counts = {x: len(users) for x, users in self._users.items() if isinstance(x, frozenset)}
        sets = sorted((x for x in counts if counts[x] >= _LEAST_FORMS), key=lambda x: (-counts[x], sorted(x)))
        doing = {job: [frozenset(x.ports) for x in believed_ports(form) or ()] for job, form in jobs.items()}
        families: dict[tuple[int, int], tuple[str, list[Ports]]] = {}
        for family in _overlapping(sets):
            done = [job for job in _FAMILIES if any(x in family for x in doing.get(job, ()))]
            title = "Port" if not done or {Job.ADD, Job.VECTOR_ADD} <= {*done} else _FAMILIES[done[0]]
            if not done:
                title = self._parents_title(family) or title
            rank = list(_FAMILIES).index(done[0]) if done else len(_FAMILIES)
            families[rank, len(families)] = title, family
        for _, (title, family) in sorted(families.items()):
            self._add_family(title, family)
        for ports, name in self._of_ports.items():
            examples = [str(job) for job in doing if ports in doing[job]] or [_examples(self._users[ports])]
            self.remarks[name] = f"Measured on {counts[ports]:,} forms: {', '.join(examples)} and others."
        for old in sorted(self._old.records, key=lambda one: -len(self._old.units[one])):
            if match := self._matching(old):
                self._of_parent[old] = match
        by_units = {self._old.units[old]: name for old, name in self._of_parent.items()}
        for old, units in self._old.units.items():
            if old not in self._of_parent and units in by_units:
                self._of_parent[old] = by_units[units]
            elif old in self._named.difference(self._of_parent):
                is_apart = all(units.isdisjoint(self._old.units[other]) for other in self._of_parent)
                if is_apart or len(self._users[old]) >= _LEAST_FORMS:
                    self._add_unseen(old)

    def _add_family(self, title: str, family: Sequence[Ports]) -> None:
        stem = self._names.free(self._names.prefix + title, are_numbered=True)
        whole = frozenset().union(*family)
        if len(family) == 1:
            self.records[stem] = _unit(len(whole))
            self._of_ports[whole] = stem
            return
        # Those of the commonest sets get neighbouring numbers.
        order = sorted(whole, key=lambda port: ([port not in one for one in family], port))
        digits = {port: f"{at:X}" for at, port in enumerate(order)}
        self.records |= {stem + digits[port]: _unit(1) for port in order}
        groups = list(family)
        # llvm-tblgen wants a group around any two that overlap.
        if any(a & b and not any(a | b <= c for c in family) for a, b in combinations(family, 2)):
            groups.append(whole)
        for ports in sorted(groups, key=lambda one: (-len(one), sorted(map(digits.__getitem__, one)))):
            members = [digits[port] for port in order if port in ports]
            name = stem + ("_" if len(whole) > 16 else "").join(members) * (ports != whole)
            if len(members) > 1:
                self.records[name] = {"Resources": [stem + x for x in members], "BufferSize": -1}
            if ports in family:
                self._of_ports[ports] = name
            else:
                self.remarks[name] = "Holds the groups that overlap."

    def _likeness(self, old: str, ports: Ports) -> float:
        """How well a set of ports stands for one of the parent's resources."""
        ours = {form.form: uses for form in self._users[old] if (uses := believed_ports(form))}
        shared = sum(form.form in ours for form in self._users[ports])
        if shared < _LEAST_FORMS:
            return 0.0
        if old not in self._accessing:
            is_like = ports not in self._accessing and shared >= _LEAST_OVERLAP * len(ours)
            # Of two sets that all its users take, it is the one that fewer others do.
            return is_like * (shared / len(ours) + 0.1 * shared / len(self._users[ports]))
        # Loads of some kinds keep to a part of the ports of loads.
        within = sum(any(ports.issuperset(use.ports) for use in uses) for uses in ours.values())
        return within / len(ours) + 0.5 * shared / len(self._users[ports]) - 0.01 * len(ports)

    def _matching(self, old: str) -> str | None:
        """A pipe stays within what the group around it has become."""
        units = self._old.units
        around = [x for x in self._of_parent if units[old] < units[x] and x not in self._old.queues]
        group = self._of_parent[min(around, key=lambda x: len(units[x]))] if around else None
        inside = next((ports for ports, name in self._of_ports.items() if name == group), None)
        likeness = {x: self._likeness(old, x) for x in self._of_ports if inside is None or x & inside}
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best and likeness[best]:
            return self._of_ports[best]
        return group if any(map(believed_ports, self._users[old])) else None

    def _parents_title(self, family: Sequence[Ports]) -> str | None:
        likeness = {old: self._likeness(old, family[0]) for old in self._old.records}
        best = max(likeness, key=likeness.__getitem__)
        return re.sub(r"\d+$", "", self._names.bare(best)) if likeness[best] else None

    def _add_unseen(self, old: str) -> None:
        """No port shows it, as with a divider. It stays, with as many units as its users' rate needs."""
        users, units = self._users[old], len(self._old.units[old])
        rates = [min(x.cycles or 1 for x in form.throughput) for form in users if form.throughput]
        needed = mode(round(1 / rate) for rate in rates) if rates else 0
        name = self._names.free(re.sub(r"\d+$", "", self._names.inherited(old, by_alias=True)))
        self.records[name] = _unit(max(units, needed))
        self._of_parent[old] = name
        origin = "Sized by the throughput of" if needed > units else "Inherited for"
        self.remarks[name] = (
            f"{origin} {_examples(users)}, whose ports were not found." if users else "Inherited."
        )

    def _add_limit(self, limit: Limit) -> None:
        beside = sorted(name.removeprefix(self._names.prefix) for name in limit.beside)
        name = self._names.free(f"{self._names.prefix}Limit{'_'.join(beside)}")
        self.records[name], self.limits[name] = _unit(limit.units), limit
        usual = mode(round(rate * limit.units) for rate in limit.rates) / limit.units
        self.remarks[name] = (
            f"This is no port. Measured: {len(limit.forms):,} forms, such as {_examples(limit.forms)}, are "
            f"slower than {' and '.join(beside)} would allow, at a throughput that no whole cycles there "
            f"give. Most take {usual:.2f} cycles, as on {limit.units} units."
        )

    def _nearest(self, old: str) -> str:
        """For one that hardly any form uses: the one of the parent's that has most of its pipes."""
        units = self._old.units
        return self._of_parent[
            max(self._of_parent, key=lambda x: len(units[x] & units[old]) / len(units[x] | units[old]))
        ]


def _unit(count: int) -> Record:
    return {"NumUnits": count, "Super": None, "BufferSize": -1}


def _overlapping(sets: Sequence[Ports]) -> list[list[Ports]]:
    families: list[list[Ports]] = []
    for ports in sets:
        joined = [family for family in families if any(ports & other for other in family)]
        members = {ports, *(one for family in joined for one in family)}
        families = [*(x for x in families if x not in joined), [one for one in sets if one in members]]
    return families


def _examples(forms: Iterable[FormResult]) -> str:
    kinds: dict[str, str] = {}
    for mnemonic, _ in Counter(mnemonic_of(form.form) for form in forms).most_common():
        kinds.setdefault(mnemonic[:_ALIKE_LETTERS], mnemonic)
    return ", ".join([*kinds.values()][:_EXAMPLES])
