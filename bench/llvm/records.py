"""The records of `llvm-tblgen -dump-json` that bear on scheduling."""

from typing import Any, NamedTuple

import msgspec

KEPT = {
    "Instruction": ("SchedRW", "Predicates", "AsmString", "isPseudo", "isCodeGenOnly"),
    "SubtargetFeature": ("Implies",),
    "Processor": ("Name", "SchedModel", "Features", "TuneFeatures"),
    **dict.fromkeys(("ProcessorAlias", "SchedMachineModel", "ProcResourceKind", "SchedReadWrite"), ()),
    **dict.fromkeys(("WriteRes", "ReadAdvance", "SchedAlias", "InstRW", "SchedVar"), ()),
    **dict.fromkeys(("SchedPredicateBase", "MCInstPredicate", "MCStatement", "MCOpcodeSwitchCase"), ()),
    **dict.fromkeys(("RegisterFile", "RetireControlUnit", "MemoryQueue"), ()),
    **dict.fromkeys(("STIPredicate", "InstructionEquivalenceClass"), ()),
}
"""The classes whose records are kept, each with the fields to keep if not all. The whole is 140 MB."""

Record = dict[str, Any]
"""Fields by name. Another record is given by its name, and a DAG as a list that starts with its operator."""


class Place(NamedTuple):
    file: str
    line: int


class Records:
    def __init__(self, abridged: str) -> None:
        self._members, self._records = msgspec.json.decode(
            abridged, type=tuple[dict[str, list[str]], dict[str, Record]]
        )

    def __getitem__(self, name: str) -> Record:
        return self._records[name]

    def of(self, kind: str) -> dict[str, Record]:
        return {name: self._records[name] for name in self._members[kind]}

    def place(self, name: str) -> Place:
        """For a record that a multiclass makes, the `defm` that asks for it."""
        file, _, line = self._records[name]["!locs"][-1].rpartition(":")
        return Place(file, int(line))


def abridge(dump: bytes) -> bytes:
    everything = msgspec.json.decode(dump, type=dict[str, msgspec.Raw])
    instances = msgspec.json.decode(everything["!instanceof"])
    members = {kind: instances.get(kind, []) for kind in KEPT}
    kept = {}
    for kind, fields in KEPT.items():
        for name in members[kind]:
            record = msgspec.json.decode(everything[name], type=dict[str, msgspec.Raw])
            names = ("!locs", *fields) if fields else record.keys() - {"!fields", "!name"}
            kept[name] = {field: _plain(msgspec.json.decode(record[field])) for field in names}
    return msgspec.json.encode((members, kept))


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value["kind"] == "dag":
        return [_plain(value["operator"]), *(_plain(argument) for argument, _ in value["args"])]
    return value["printable"]
