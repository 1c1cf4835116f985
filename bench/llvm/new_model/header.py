"""The start of the new file: the machine model, its resources and its queues."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opbench.bench.llvm import structure
from opbench.bench.llvm.new_model.classes import Classes
from opbench.bench.llvm.new_model.naming import Names
from opbench.bench.llvm.new_model.pipes import Pipes
from opbench.bench.llvm.new_model.spelling import comment, filled, heading, listed
from opbench.bench.llvm.patch.statements import TdFile
from opbench.bench.llvm.records import Record
from opbench.bench.llvm.resources import Use
from opbench.bench.llvm.source_model import SourceModel
from opbench.results.analysis.model_structure import Part
from opbench.results.records.structure import ISSUE_WIDTH, MISPREDICT_PENALTY, REORDER_BUFFER
from opbench.targets.llvm.backends import Job

_MEASURED_FIELDS = {
    "IssueWidth": ISSUE_WIDTH,
    "MicroOpBufferSize": REORDER_BUFFER,
    "LoadLatency": structure.LOAD_LATENCY,
    "MispredictPenalty": MISPREDICT_PENALTY,
}
_TUNED_FIELDS = {"LoopMicroOpBufferSize": -1, "HighLatency": -1, "PostRAScheduler": 0, "EnableIntervals": 0}
"""Each with its default."""
_QUEUE_JOBS = {"LoadQueue": Job.LOAD, "StoreQueue": Job.STORE}
VECTOR_LOAD_FIELD = "VecLoadLatency"


class Value(NamedTuple):
    number: int | None
    remark: str


def value_of(part: Part) -> Value:
    """What the new model takes for a part of its parent's structure."""
    old = None if part.model is None else round(part.model)
    note = f": {part.note}" * bool(part.note)
    if part.measured is None:
        reason = f"`{part.command}` measures it" if part.command and not part.note else part.note
        return Value(old, f"Inherited: {reason}." if reason else "Inherited.")
    measured, limit = round(part.measured), {"≤": "at most", "≥": "at least"}.get(part.bound)
    if not limit:
        return Value(measured, f"Measured{note}.")
    if old is not None and (old <= measured if part.bound == "≤" else old >= measured):
        return Value(old, f"Inherited, and measured to be {limit} {measured}{note}.")
    return Value(measured, f"Measured to be {limit} this{note}.")


class Header:
    def __init__(
        self, parent: SourceModel, parts: Mapping[str, Part], names: Names, pipes: Pipes, classes: Classes
    ) -> None:
        self._parent, self._schedule = parent, parent.schedule
        self._names, self._pipes, self._classes = names, pipes, classes
        self._values = {name: value_of(part) for name, part in parts.items()}
        self._parts = parts
        self.loads = {self._values[structure.LOAD_LATENCY].number: f"{names.model}.LoadLatency"}
        """The field that has each latency of a load."""
        reads = [self._values[x] for x in parent.checkout.backend.load_reads if x in parts]
        vector = {x.number: x for x in reversed(reads) if x.number not in self.loads}
        self._vector_load = next(iter(vector.values())) if len(vector) == 1 else None
        if self._vector_load:
            self.loads[self._vector_load.number] = f"{names.model}.{VECTOR_LOAD_FIELD}"

    def machine_model(self) -> str:
        old = self._schedule.records[self._schedule.model]
        lines = [f"def {self._names.model} : SchedMachineModel {{"]
        for field, name in _MEASURED_FIELDS.items():
            number, remark = self._values[name]
            if number is not None:
                lines += [comment(remark, "  "), f"  let {field} = {number};"]
            if field == "LoadLatency" and (load := self._vector_load):
                lines += [comment(load.remark, "  "), f"  int {VECTOR_LOAD_FIELD} = {load.number};"]
        lines += ["", comment("Inherited: these steer the compiler, and are no facts of the core.", "  ")]
        lines += [
            f"  let {x} = {old[x]};" for x, default in _TUNED_FIELDS.items() if old.get(x, default) != default
        ]
        lines.append(f"  let CompleteModel = {old['CompleteModel']};")
        if old["UnsupportedFeatures"]:
            remark = "Inherited. It only exempts opcodes from CompleteModel."
            lines += ["", comment(remark, "  "), self._unsupported(old["UnsupportedFeatures"])]
        return "\n".join([*lines, "}"])

    def _unsupported(self, features: list[str]) -> str:
        """In the parent's own words, which name whole families that later releases add to."""
        place = self._schedule.records.place(self._schedule.model)
        file = TdFile(place.file, self._parent.checkout.files[place.file].read_text("utf-8", "replace"))
        start = file.code.find("UnsupportedFeatures")
        if start < 0:
            return filled("  let UnsupportedFeatures = [", list(dict.fromkeys(features)), "];", 4)
        return file.text[file.text.rfind("\n", 0, start) + 1 : file.code.index(";", start) + 1]

    def resources(self) -> Iterator[str]:
        records = {name: dict(record) for name, record in self._pipes.records.items()}
        sizes: dict[str, str] = {}
        for job, name in structure.SCHEDULERS.items():
            self._buffer(name, job, records, sizes)
        queues = [
            f"def {self._names.free(self._names.prefix + kind)} : {kind}<{resource}>;"
            for kind, name in structure.MEMORY_QUEUES.items()
            if (resource := self._buffer(name, _QUEUE_JOBS[kind], records, sizes))
        ]
        origin = (
            "Each unit is a port that timing tells from the others. The numbers are not the vendor's."
            if self._pipes.is_measured
            else "All are inherited: `opbench ports` measures them."
        )
        yield heading("Execution resources", origin)
        block: list[str] = []
        for name in _in_order(records):
            remark = self._pipes.remarks.get(name)
            text = _resource(name, records[name], sizes.get(name, "Inherited."))
            if (
                remark
                and "Resources" not in records[name]
                and records[name]["NumUnits"] == 1
                and name[-1].isdecimal()
                and "\n" not in text
            ):
                block += [comment(remark), text]
                continue
            if block and (remark or "\n" in text):
                yield "\n".join(block)
                block = []
            if remark or "\n" in text:
                yield "\n".join(filter(None, (remark and comment(remark), text)))
            else:
                block.append(text)
        yield from filter(None, ["\n".join(block)])
        if rest := [*filter(None, ["\n".join(queues)]), *self._retirement(), *self._register_files()]:
            yield heading("Queues and register files")
            yield from rest

    def _buffer(self, name: str, job: Job, records: dict[str, Record], sizes: dict[str, str]) -> str | None:
        """Gives a resource the size of a queue, and returns its name."""
        (size, remark), source = self._values[name], self._parts[name].source
        resource = source and self._pipes.renamed(source.name)
        if not resource:
            is_memory = job in _QUEUE_JOBS.values()
            used = [x.resource for x in self._classes.uses_for(job)]
            resource = next((x for x in reversed(used) if (x in self._pipes.memory) == is_memory), None)
        if source and not resource:
            resource = self._pipes.translated([Use(source.name, 1)])[0].resource
        if not (resource and size):
            return None
        if resource in sizes and job not in _QUEUE_JOBS.values():
            return None  # One scheduler takes both kinds.
        if resource in sizes:
            members = records[resource].get("Resources", [resource])
            resource = self._names.free(self._names.prefix + job.name.title())
            records[resource] = {"Resources": members}
        records[resource]["BufferSize"] = size
        sizes[resource] = f"{name.capitalize()}. {remark}"
        return resource

    def _retirement(self) -> Iterator[str]:
        width = self._pipes.resources.issue_width
        for _, old in self._schedule.own("RetireControlUnit"):
            rate = old["MaxRetirePerCycle"]
            is_raised = 0 < rate < width
            remark = "is not measured, and is at least the issue width" if is_raised else "is inherited"
            arguments = f"{self._names.model}.MicroOpBufferSize, {width if is_raised else rate}"
            name = self._names.free(f"{self._names.prefix}RCU")
            remark = comment(f"The rate of retirement {remark}.")
            yield f"{remark}\ndef {name} : RetireControlUnit<{arguments}>;"

    def _register_files(self) -> Iterator[str]:
        old_files = dict(self._schedule.own("RegisterFile"))
        kinds = zip(structure.REGISTER_FILES, self._parent.checkout.backend.register_classes, strict=True)
        for name, register_class in kinds:
            (size, remark), source = self._values[name], self._parts[name].source
            if source and source.name in old_files:
                yield self._register_file(source.name, old_files.pop(source.name), size, remark)
            elif size and not source:
                title = self._names.free(f"{self._names.prefix}{name.split()[0].title()}PRF")
                yield f"{comment(remark)}\ndef {title} : RegisterFile<{size}, [{register_class}]>;"
        for name, old in old_files.items():
            yield self._register_file(name, old, old["NumPhysRegs"], "Inherited.")

    def _register_file(self, name: str, old: Record, size: int | None, remark: str) -> str:
        arguments = [
            str(size),
            *(listed(old[field]) for field in ("RegClasses", "RegCosts", "AllowMoveElimination")),
            *(str(old[field]) for field in ("MaxMovesEliminatedPerCycle", "AllowZeroMoveEliminationOnly")),
        ]
        head = f"def {self._names.free(self._names.inherited(name))} : RegisterFile<"
        remark = f"The size is {remark[0].lower()}{remark[1:]} The other arguments are inherited."
        return f"{comment(remark)}\n{filled(head, arguments, '>;')}"


def _in_order(records: Mapping[str, Record]) -> list[str]:
    """Each after those that it names."""
    found: dict[str, None] = {}

    def add(name: str) -> None:
        for other in filter(None, (*records[name].get("Resources", ()), records[name].get("Super"))):
            add(other)
        found[name] = None

    for name in records:
        add(name)
    return list(found)


def _resource(name: str, record: Record, size_remark: str) -> str:
    size = record["BufferSize"]
    tail = ";" if size < 0 else " {"
    if "Resources" in record:
        text = filled(f"def {name} : ProcResGroup<[", record["Resources"], f"]>{tail}")
    else:
        text = f"def {name} : ProcResource<{record['NumUnits']}>{tail}"
    if record.get("Super"):
        text = f"let Super = {record['Super']} in\n{text}"
    return text if size < 0 else f"{text}\n{comment(size_remark, '  ')}\n  let BufferSize = {size};\n}}"
