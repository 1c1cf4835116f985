"""Which model a CPU has in LLVM, and which other CPUs have it too."""

import difflib
import re
from dataclasses import dataclass

from opbench.bench.llvm.names import common_start
from opbench.bench.llvm.records import Records
from opbench.targets.errors import InputError

_LEAST_SHARED_LETTERS = 4


@dataclass(frozen=True, slots=True)
class Processor:
    name: str
    model: str
    sharers: tuple[str, ...]
    """The other CPUs that have the same model."""
    lender: str | None
    """The CPU that the model was written for, if that is another."""
    features: frozenset[str]
    """Those of any CPU that has the model."""


def find_processor(records: Records, cpu: str) -> Processor:
    known = {record["Name"]: name for name, record in records.of("Processor").items()}
    aliases = {record["Name"]: record["Alias"] for record in records.of("ProcessorAlias").values()}
    cpu = aliases.get(cpu, cpu)
    if cpu not in known:
        nearest = ", ".join(difflib.get_close_matches(cpu, known, n=4, cutoff=0))
        raise InputError(
            f"this checkout knows no CPU {cpu!r}. Choose one with --llvm-cpu; the nearest: {nearest}"
        )
    model = records[known[cpu]]["SchedModel"]
    if not any(record["SchedModel"] == model for record in records.of("WriteRes").values()):
        raise InputError(f"LLVM has no model of the instructions of {cpu!r}. Choose a CPU with --llvm-cpu")
    users = [name for name, record in known.items() if records[record]["SchedModel"] == model]
    users.sort(key=lambda name: records.place(known[name]))
    # Nothing marks the CPU that a model is of, but the model is named after it, or else it comes first.
    likeness = {name: len(common_start([_letters(name), _letters(model)])) for name in users}
    best = max(likeness.values())
    owners = (
        [name for name in users if likeness[name] == best] if best >= _LEAST_SHARED_LETTERS else users[:1]
    )
    # One line may define a CPU under several names.
    is_owner = records.place(known[cpu]) in {records.place(known[name]) for name in owners}
    features: set[str] = set()
    waiting = [feature for name in users for feature in records[known[name]]["Features"]]
    while waiting:
        if (feature := waiting.pop()) not in features:
            features.add(feature)
            waiting += records[feature]["Implies"]
    sharers = tuple(name for name in users if name != cpu)
    return Processor(cpu, model, sharers, None if is_owner else owners[0], frozenset(features))


def _letters(name: str) -> str:
    return re.sub(r"\W|_", "", name.lower())
