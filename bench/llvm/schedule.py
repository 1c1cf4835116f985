"""One scheduling model as its source defines it: which writes each opcode has, and what each costs."""

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opbench.bench.llvm.records import Record, Records
from opbench.bench.llvm.resources import Resources, Use, Uses, merged


class Cost(NamedTuple):
    latency: int
    uses: Uses
    uops: int


@dataclass(frozen=True, slots=True)
class Definition:
    """A SchedWriteRes, a WriteRes, or a SchedAlias of one of those."""

    record: str
    cost: Cost
    alias_of: str | None = None


@dataclass(frozen=True, slots=True)
class Slot:
    """One entry of an opcode's list of writes, followed down to its definitions for one instruction."""

    write: str
    leaves: tuple[str, ...]
    """The writes whose costs add up to its own."""
    variants: tuple[str, ...] = ()
    """The SchedWriteVariants on the way."""
    chosen: tuple[str, ...] = ()
    """The writes that those selected."""
    is_guess: bool = False
    """A predicate on the way could not be decided, and was taken to be false."""


def in_sequence(costs: Sequence[Cost]) -> Cost:
    uses = costs[0].uses if len(costs) == 1 else merged(use for cost in costs for use in cost.uses)
    return Cost(sum(cost.latency for cost in costs), uses, sum(cost.uops for cost in costs))


def side_by_side(costs: Sequence[Cost]) -> Cost:
    """Each of an instruction's writes gives the latency of one output."""
    return in_sequence(costs)._replace(latency=max((cost.latency for cost in costs), default=0))


class Schedule:
    def __init__(self, records: Records, model: str) -> None:
        self.records, self.model = records, model
        self.resources = Resources(dict(self.own("ProcResourceKind")), records[model]["IssueWidth"])
        self.opcodes = sorted(records.of("Instruction"))
        latest_first = sorted(self.own("InstRW"), key=lambda one: _by_number(one[0]), reverse=True)
        self.overrides = {
            opcode: name for name, record in latest_first for opcode in self.members(record["Instrs"])
        }
        """For each opcode that has one, its InstRW. Of several, TableGen takes the first by name."""
        self.aliases = {
            record["MatchRW"]: (name, record["AliasRW"]) for name, record in self.own("SchedAlias")
        }
        """For a class, its SchedAlias and what that stands for."""
        self._advances = {record["ReadType"]: record for _, record in self.own("ReadAdvance")}
        named = [(name, name, x) for name, x in records.of("SchedReadWrite").items() if "ProcResources" in x]
        named += [(record["WriteType"], name, record) for name, record in self.own("WriteRes")]
        self.definitions = {
            write: Definition(name, _cost(record))
            for write, name, record in named
            if not record["Unsupported"]
            and all(one in self.resources.units for one in record["ProcResources"])
        }
        for write, (name, other) in self.aliases.items():
            self.definitions.pop(write, None)
            if other in self.definitions:
                self.definitions[write] = Definition(name, self.definitions[other].cost, other)
        advances = [*self._advances.values(), *(record for _, record in self.own("SchedReadWrite"))]
        self.forwarded = {write for record in advances for write in record.get("ValidWrites", ())}
        """The writes that a ReadAdvance names."""

    def own(self, kind: str) -> list[tuple[str, Record]]:
        """Some models, as the Cortex-A57's, name no model on the resources and writes in their files."""
        stem = self.records.place(self.model).file.removesuffix(".td")
        return [
            (name, record)
            for name, record in self.records.of(kind).items()
            if (model := record.get("SchedModel", "")) == self.model
            or (model is None and self.records.place(name).file.startswith(stem))
        ]

    def members(self, dag: Any) -> list[str]:
        """The opcodes of an InstRW's set."""
        if isinstance(dag, str):
            return [dag]
        operator, *arguments = dag
        sets = [self.matching(one) if operator == "instregex" else self.members(one) for one in arguments]
        if operator == "sub":
            return sorted(set(sets[0]).difference(*sets[1:]))
        return list(dict.fromkeys(opcode for one in sets for opcode in one))

    def matching(self, pattern: str) -> list[str]:
        """An instregex matches the start of a name. Its plain prefix saves trying 20,000 of them."""
        outside = pattern = pattern.removeprefix("^")
        while (simpler := re.sub(r"\([^()]*\)", "()", outside).replace("()", "\0")) != outside:
            outside = simpler
        prefix = "" if "|" in outside else re.split(r"\w?[?*{]|\W", outside)[0]
        start, end = (bisect.bisect_left(self.opcodes, prefix + last) for last in ("", "~"))
        return list(filter(re.compile(pattern).match, self.opcodes[start:end]))

    def list_of(self, opcode: str) -> list[str]:
        """Its writes and reads."""
        if opcode in self.overrides:
            return list(self.records[self.overrides[opcode]]["OperandReadWrites"])
        return list(self.records[opcode]["SchedRW"] or ())

    def dropped_reads(self, opcode: str) -> list[str]:
        """The reads that come after its load, if its InstRW has left them out."""
        own = [name for name in self.records[opcode]["SchedRW"] or () if not self.is_write(name)]
        cycles = self.advances(own)
        is_dropped = all(map(self.is_write, self.list_of(opcode)))
        return own if is_dropped and any(cycles) and min(cycles) >= 0 else []

    def is_write(self, name: str) -> bool:
        return "SchedWrite" in self.records[name]["!superclasses"]

    def slots(self, opcode: str, holds: Callable[[str], bool | None]) -> tuple[Slot, ...]:
        """`holds` decides a variant's predicate."""
        return tuple(self._slot(write, holds) for write in self.list_of(opcode) if self.is_write(write))

    def _slot(self, write: str, holds: Callable[[str], bool | None]) -> Slot:
        variants: list[str] = []
        chosen: list[str] = []
        answers: list[bool | None] = []

        def leaves(name: str) -> Iterator[str]:
            record = self.records[name]
            if name in self.aliases and name not in self.definitions:
                yield from leaves(self.aliases[name][1])
            elif "Variants" in record:
                for taken in map(self.records.__getitem__, record["Variants"]):
                    answers.append(holds(taken["Predicate"]))
                    if answers[-1]:
                        break
                variants.append(name)
                chosen.extend(taken["Selected"])
                yield from (leaf for part in taken["Selected"] for leaf in leaves(part))
            elif "Writes" in record and name not in self.aliases:
                yield from (leaf for part in record["Writes"] * record["Repeat"] for leaf in leaves(part))
            else:
                yield name

        return Slot(write, tuple(leaves(write)), tuple(variants), tuple(chosen), None in answers)

    def advances(self, entries: Sequence[str]) -> list[int]:
        """The cycles of each read in a list that holds whatever the write."""
        reads = (self.aliases.get(name, ("", name))[1] for name in entries if not self.is_write(name))
        found = (self._advances.get(read, self.records[read]) for read in reads)
        return [record["Cycles"] for record in found if "Cycles" in record and not record["ValidWrites"]]


def _by_number(name: str) -> str:
    """So that anonymous_9 comes before anonymous_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)


def _cost(record: Record) -> Cost:
    names = record["ProcResources"]
    cycles = record["ReleaseAtCycles"] or [1] * len(names)
    return Cost(record["Latency"], tuple(map(Use, names, cycles)), record["NumMicroOps"])
