"""The new file's reads, classes and overrides."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from opbench.bench.llvm.new_model import spelling
from opbench.bench.llvm.new_model.classes import Classes, Load
from opbench.bench.llvm.new_model.naming import Names, tells_purpose
from opbench.bench.llvm.new_model.predicate_text import Predicates
from opbench.bench.llvm.new_model.remarks import Remarks
from opbench.bench.llvm.new_model.spelling import comment, filled, heading, listed
from opbench.bench.llvm.new_model.writes import (
    Chain,
    Entries,
    Entry,
    Named,
    Own,
    Read,
    Shared,
    Variant,
    Writes,
    mapped,
    within,
)
from opbench.bench.llvm.patch.statements import bumped
from opbench.bench.llvm.resources import merged
from opbench.bench.llvm.schedule import Cost
from opbench.bench.llvm.source_model import SourceModel

_LEAST_PAIRS = 3

_SINGLE = """\
multiclass {name}<SchedWrite SchedRW, list<ProcResourceKind> ExePorts,
{pad}int Lat, list<int> Res, int UOps> {{
  def : WriteRes<SchedRW, ExePorts> {{
    let Latency = Lat;
    let ReleaseAtCycles = Res;
    let NumMicroOps = UOps;
  }}
}}"""
_PAIR = """\
multiclass {name}<{kind} SchedRW,
{pad}list<ProcResourceKind> ExePorts, int Lat,
{pad}list<int> Res, int UOps, int LoadUOps = 0> {{
  defm : {single}<SchedRW, ExePorts, Lat, Res, UOps>;
  defm : {single}<SchedRW.Folded, !listconcat({ports}, ExePorts),
{inner}!add(Lat, {latency}),
{inner}!listconcat({cycles}, Res), !add(UOps, LoadUOps)>;
}}"""


class Body:
    def __init__(
        self,
        parent: SourceModel,
        names: Names,
        writes: Writes,
        classes: Classes,
        lists: Mapping[str, Entries],
        remarks: Remarks,
        predicates: Predicates,
        loads: Mapping[int | None, str],
        advances: Mapping[str, int],
    ) -> None:
        """`loads` has the header's field for each latency of a load."""
        self._parent, self._schedule, self._records = parent, parent.schedule, parent.schedule.records
        self._names, self._writes, self._classes = names, writes, classes
        self._remarks, self._predicates, self._loads, self._advances = remarks, predicates, loads, advances
        self._single = names.free(f"{names.prefix}WriteRes")
        self._defined: dict[Entry, str] = {}
        self._unwritten: list[str] = []
        self._overrides: dict[Entries, list[str]] = defaultdict(list)
        for opcode, entries in lists.items():
            self._overrides[entries].append(opcode)
        self._users: dict[Entry, list[str]] = defaultdict(list)
        self._origins: dict[Entry, set[str]] = defaultdict(set)
        self._load_of: dict[Entry, set[int]] = defaultdict(set)
        for entries, opcodes in self._overrides.items():
            load = max([0, *(advances.get(x.name, 0) for x in entries if isinstance(x, Read))])
            for entry in within(entries):
                self._users[entry] += opcodes
                self._load_of[entry].add(load if parent.tables.opcodes[opcodes[0]].loads else 0)
        for entry in within(entry for entries in lists.values() for entry in entries):
            if isinstance(entry, Own):
                self._origins[entry].add(entry.origin)

    def reads(self, remarks: Mapping[str, str]) -> Iterator[str]:
        """`remarks` are on those that a run can measure."""
        lines = defaultdict(list)
        for _, record in self._schedule.own("ReadAdvance"):
            read = record["ReadType"]
            cycles = self._advances.get(read, record["Cycles"])
            arguments = [read, self._loads.get(cycles, str(cycles)) if read in remarks else str(cycles)]
            valid = [listed(self._forwarded(record))] if record["ValidWrites"] else []
            tail = " { let Unsupported = 1; }" if record["Unsupported"] else ";"
            lines[remarks.get(read, "Inherited.")].append(
                filled("def : ReadAdvance<", arguments + valid, f">{tail}")
            )
        if lines:
            yield heading("Operands that are read late")
            yield from self._flushed()
            yield from ("\n".join([comment(remark), *some]) for remark, some in lines.items())

    def classes(self) -> Iterator[str]:
        shapes = Counter(load for name, load in self._classes.loads.items() if self._is_pair(name))
        pairs = {}
        yield heading("Classes", "Each has the value that most of its measured forms have.")
        yield _SINGLE.format(name=self._single, pad=" " * len(f"multiclass {self._single}<"))
        for shape in sorted(x for x, count in shapes.items() if count >= _LEAST_PAIRS):
            pairs[shape] = self._names.free(f"{self._single}{'Vec' if shape.is_vector else 'Int'}Pair")
            yield self._pair_multiclass(pairs[shape], shape)
        block: list[str] = []
        last = None
        for name in self._writes.classes:
            if name in self._classes.folded.values():
                continue
            place = self._records.place(name)
            if block and (place.file, place.line - 1) != last and place != last:
                yield "\n".join(block)
                block = []
            last, twin = place, self._classes.folded.get(name)
            load = self._classes.loads.get(name)
            if twin and load in pairs and self._is_pair(name):
                extra = self._classes.cost(Shared(twin)).uops - self._classes.cost(Shared(name)).uops
                arguments = self._arguments(name, 0) + f", /*LoadUOps=*/{extra}" * bool(extra)
                block.append(
                    f"defm : {pairs[load]}<{arguments}>; // {self._remarks.on(Shared(name), Shared(twin))}"
                )
                continue
            for one in filter(None, (name, twin)):
                if one in self._writes.classes:
                    line = self._class(one, load.latency if load and one == twin else 0)
                    if definitions := self._flushed():
                        yield from filter(None, ("\n".join(block), "\n".join([*definitions, line])))
                        block = []
                    else:
                        block.append(line)
        yield from filter(None, ["\n".join(block)])

    def _is_pair(self, name: str) -> bool:
        plain, twin = Shared(name), Shared(self._classes.folded[name])
        entries = (
            self._writes.classes.get(x.write) == x and self._classes.is_supported(x) for x in (plain, twin)
        )
        if not all(entries):
            return False
        load, cost, folded = self._classes.loads[name], self._classes.cost(plain), self._classes.cost(twin)
        is_sum = dict(folded.uses) == dict(merged(load.uses + cost.uses))
        return is_sum and folded.latency == cost.latency + load.latency

    def _pair_multiclass(self, name: str, load: Load) -> str:
        some = next(iter(self._classes.folded))
        text = _PAIR.format(
            name=name,
            kind=self._records[some]["!superclasses"][-1],
            single=self._single,
            pad=" " * len(f"multiclass {name}<"),
            inner=" " * len(f"  defm : {self._single}<"),
            ports=listed(use.resource for use in load.uses),
            cycles=listed(use.cycles for use in load.uses),
            latency=self._loads.get(load.latency, load.latency),
        )
        kind = "a vector" if load.is_vector else "an integer"
        return f"// A class, and its twin that folds {kind} load.\n{text}"

    def _class(self, name: str, load: int) -> str:
        entry = self._writes.classes[name]
        if isinstance(entry, Named):
            return f"def : SchedAlias<{name}, {self._name(mapped(entry.meaning, self._classes.settled))}>;"
        if not self._classes.is_supported(Shared(name)):
            return f"def : WriteRes<{name}, []> {{ let Unsupported = 1; }} // Inherited."
        return f"defm : {self._single}<{self._arguments(name, load)}>; // {self._remarks.on(Shared(name))}"

    def _arguments(self, name: str, load: int) -> str:
        cost = self._classes.cost(Shared(name))
        resources, cycles = (listed(use[at] for use in cost.uses) for at in (0, 1))
        return f"{name}, {resources}, {self._latency(cost, load)}, {cycles}, {cost.uops}"

    def _latency(self, cost: Cost, load: int) -> str:
        is_named = load and load in self._loads and cost.latency >= load
        return bumped(self._loads[load], cost.latency - load) if is_named else str(cost.latency)

    def overrides(self) -> Iterator[str]:
        """In the order of the classes that they are exceptions to."""
        order = {name: at for at, name in enumerate(self._writes.classes)}
        order |= {twin: order[name] for name, twin in self._classes.folded.items()}

        def home(opcodes: Sequence[str]) -> tuple[int, str]:
            classes = (
                [x.write for x in within(self._writes.default(one)) if isinstance(x, Shared)]
                for one in opcodes
            )
            usual = Counter(some[0] if some else "" for some in classes).most_common(1)[0][0]
            return order.get(usual, len(order)), opcodes[0]

        yield heading("Overrides", "These instructions differ from their class, or have none.")
        for entries, opcodes in sorted(self._overrides.items(), key=lambda item: home(item[1])):
            text = spelling.override([*map(self._name, entries)], opcodes, self._parent.tables.opcodes)
            title = self._remarks.mnemonics(opcodes) or "Inherited: none of these was measured"
            yield "\n".join([comment(f"{title}."), *self._flushed(), text])

    def _flushed(self) -> list[str]:
        found, self._unwritten = self._unwritten, []
        return found

    def _forwarded(self, record: Mapping[str, list[str]]) -> list[str]:
        entries = (
            mapped(self._writes.entry(write), self._classes.settled) for write in record["ValidWrites"]
        )
        return list(map(self._name, entries))

    def _name(self, entry: Entry) -> str:
        """What it needs is defined on the way."""
        if isinstance(entry, Named):
            return entry.name
        if isinstance(entry, Shared | Read):
            name = entry.write if isinstance(entry, Shared) else entry.name
            if name not in self._writes.local:
                return name
        if entry not in self._defined:
            self._defined[entry], text = self._definition(entry)
            self._unwritten += [*self._predicates.definitions(), text]
        return self._defined[entry]

    def _definition(self, entry: Shared | Own | Variant | Chain | Read) -> tuple[str, str]:
        if isinstance(entry, Shared | Own):
            return self._write(entry)
        if isinstance(entry, Read):
            record, name = self._records[entry.name], self._inherited(entry.name)
            valid = [listed(self._forwarded(record))] if record["ValidWrites"] else []
            text = filled(f"def {name} : SchedReadAdvance<", [str(record["Cycles"]), *valid], ">;", 4)
            return name, f"// Inherited.\n{text}"
        if isinstance(entry, Chain):
            parts, name = [*map(self._name, entry.parts)], self._inherited(entry.origin)
            return name, filled(f"def {name} : WriteSequence<[", parts, "]>;")
        branches = [
            f"  SchedVar<{self._predicates.spelled(test)}, {listed(map(self._name, selected))}>"
            for test, selected in entry.branches
        ]
        kind = "Read" if entry.is_read else "Write"
        name = self._names.variant(entry.origin, kind, self._users[entry])
        tail = " { let Variadic = 1; }" if entry.is_variadic else ";"
        return name, f"def {name} : Sched{kind}Variant<[\n" + ",\n".join(branches) + f"\n]>{tail}"

    def _inherited(self, name: str) -> str:
        return self._names.free(self._names.inherited(name))

    def _write(self, leaf: Shared | Own) -> tuple[str, str]:
        cost = self._classes.cost(leaf)
        origins = {leaf.write} if isinstance(leaf, Shared) else self._origins.get(leaf, {leaf.origin})
        # The parent's name says what it is for, so it does not suit one that other instructions have as well.
        is_reused = "" in origins and cost.uses
        origins = set() if is_reused else {x for x in origins if x and tells_purpose(x)}
        if len(origins) == 1:
            name = self._inherited(origins.pop())
        else:
            name = self._names.write(cost, self._users[leaf])
        loads = self._load_of[leaf]
        cycles = [use.cycles for use in cost.uses]
        lines = [
            filled(f"def {name} : SchedWriteRes<[", [use.resource for use in cost.uses] or [""], "]> {", 4),
            comment(self._remarks.on(leaf), "  "),
            f"  let Latency = {self._latency(cost, min(loads) if len(loads) == 1 else 0)};",
            *[f"  let ReleaseAtCycles = {listed(cycles)};"] * any(held != 1 for held in cycles),
            *[f"  let NumMicroOps = {cost.uops};"] * (cost.uops != 1),
        ]
        return name, "\n".join([*lines, "}"])
