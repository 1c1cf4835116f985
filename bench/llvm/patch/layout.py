"""Where a model's definitions stand in its files, and which of them can be edited safely."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

from opbench.bench.llvm.checkout import Checkout
from opbench.bench.llvm.patch.evidence import Axis, Obstacle
from opbench.bench.llvm.patch.statements import Span, Statement, TdFile
from opbench.bench.llvm.schedule import Schedule, Slot

FIELDS = {Axis.LATENCY: "Latency", Axis.THROUGHPUT: "ReleaseAtCycles", Axis.UOPS: "NumMicroOps"}

_ROLES = {
    "ports": r"list<ProcResourceKind> \w+",
    "cycles": r"list<int> \w+",
    "latency": r"int Lat(ency)?",
    "uops": r"int UOps",
    "load uops": r"int LoadUOps",
}


@dataclass(frozen=True)
class Multiclass:
    name: str
    roles: dict[str, int]
    """Which parameter gives what."""
    defaults: tuple[str, ...]


class Layout:
    def __init__(self, checkout: Checkout, schedule: Schedule) -> None:
        self._checkout, self._schedule, self._records = checkout, schedule, schedule.records
        self.file = cache(self._read)
        self.statement = cache(self._statement)
        self.multiclass = cache(self._multiclass)
        self.single_multiclass = cache(self._single_multiclass)
        kinds = ("WriteRes", "SchedReadWrite", "SchedAlias", "InstRW")
        self._made = defaultdict(list)
        for name in (name for kind in kinds for name in self._records.of(kind)):
            self._made[self._records.place(name)].append(name)
        self.folded: dict[str, str] = {}
        """For the write that a pair's `defm` names, the one with a load that it defines as well."""
        self.follows: dict[tuple[str, Axis], list[str]] = defaultdict(list)
        """The writes from which a write's value is computed."""
        writes = {one.record: write for write, one in schedule.definitions.items()}
        for write, definition in schedule.definitions.items():
            statement = self.statement(definition.record)
            leader = definition.alias_of
            if statement and statement.keyword == "defm":
                named = statement.file[statement.arguments[0]]
                if named != write and named in schedule.definitions:
                    leader, self.folded[named] = named, write
            for axis, field in FIELDS.items():
                if leader:
                    self.follows[write, axis].append(leader)
                elif statement:
                    mentioned = re.findall(rf"(\w+)\.{field}\b", statement.code)
                    self.follows[write, axis] += [writes[name] for name in mentioned if name in writes]

    def _read(self, name: str) -> TdFile:
        return TdFile(name, self._checkout.files[name].read_text("utf-8", "surrogateescape"))

    def _statement(self, record: str) -> Statement | None:
        """None for one that a loop or a multiclass repeats, or that is not the back end's own."""
        place = self._records.place(record)
        statement = (
            self.file(place.file).statement_at(place.line) if place.file in self._checkout.files else None
        )
        made = self._made[place]
        if not statement or len(made) > (2 if statement.keyword == "defm" else 1):
            return None
        models = {self._records[name].get("SchedModel") for name in made}
        return statement if models <= {self._schedule.model, None} else None

    def _multiclass(self, name: str) -> Multiclass | None:
        """None unless its parameters are plainly one write's ports, cycles, latency and µops."""
        for file in (self.file(one) for one in self._checkout.files if "Sched" in one):
            if head := re.search(rf"\bmulticlass {name}\s*<", file.code):
                parameters = [
                    " ".join(file[span].split()).partition("=") for span in file.items(head.end())[0]
                ]
                roles = [
                    (role, at)
                    for at, (declared, _, _) in enumerate(parameters)
                    for role, pattern in _ROLES.items()
                    if re.fullmatch(pattern, declared.strip())
                ]
                if len(dict(roles)) == len(roles) and dict(roles).keys() >= {
                    "ports",
                    "cycles",
                    "latency",
                    "uops",
                }:
                    return Multiclass(name, dict(roles), tuple(value.strip() for _, _, value in parameters))
        return None

    def _single_multiclass(self, pair: str) -> Multiclass | None:
        """The one with which the model defines a write alone."""
        used: Counter[str] = Counter()
        for definition in self._schedule.definitions.values():
            statement = self.statement(definition.record)
            is_alone = len(self._made[self._records.place(definition.record)]) == 1
            if statement and statement.keyword == "defm" and is_alone:
                used[statement.parent] += 1
        names = sorted(used, key=lambda name: (name != pair.removesuffix("Pair"), -used[name]))
        return next(filter(None, map(self.multiclass, names)), None)

    def can_mend(self, write: str) -> bool:
        definition = self._schedule.definitions[write]
        statement = self.statement(definition.record)
        if not statement:
            return False
        if definition.alias_of:
            return statement.parent == "SchedAlias" and definition.alias_of not in self._schedule.forwarded
        if statement.keyword == "defm":
            is_known = self.multiclass(statement.parent) and self.single_multiclass(statement.parent)
            return bool(is_known) and "=" not in statement.code
        return (
            statement.parent in ("WriteRes", "SchedWriteRes")
            and statement.file[statement.arguments[-1]][0] == "["
        )

    def obstacle_to_split(self, opcode: str, slot: Slot) -> Obstacle | None:
        definitions = self._schedule.definitions
        names = {slot.write, *slot.leaves, *(definitions[leaf].alias_of for leaf in slot.leaves)}
        if not names.isdisjoint(self._schedule.forwarded):
            return Obstacle.FORWARDED
        override = self._schedule.overrides.get(opcode)
        statement = self.statement(override) if override else None
        if override and not (statement and statement.parent == "InstRW"):
            return Obstacle.SOURCE
        if len(slot.variants) > 1 or (slot.variants and not self.branches(slot)):
            return Obstacle.SOURCE
        return None

    def branches(self, slot: Slot) -> list[Span]:
        """Where a slot's variant lists the chosen writes. Nowhere, if a sequence holds the variant."""
        statement = self.statement(slot.variants[0])
        if (
            not statement
            or "Writes" in self._records[slot.write]
            or self._records[slot.variants[0]]["Variadic"]
        ):
            return []
        listed = re.compile(r"\[\s*" + r"\s*,\s*".join(slot.chosen) + r"\s*\]")
        return [Span(*found.span()) for found in listed.finditer(statement.file.code, *statement.span)]
