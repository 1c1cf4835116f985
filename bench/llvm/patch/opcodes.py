"""The opcodes that a run says nothing of, and that a change to their class reaches all the same."""

import re
from collections import defaultdict
from collections.abc import Collection

from opbench.bench.llvm.source_model import SourceModel


def runnable(model: SourceModel) -> list[str]:
    """The opcodes that some CPU with the model has the features for."""
    records, features = model.schedule.records, model.processor.features
    lacking = {name.removeprefix("Feature") for name in records.of("SubtargetFeature").keys() - features}
    excluded = {verb + name for name in lacking for verb in ("Has", "Use")}
    excluded.update(records[model.processor.model]["UnsupportedFeatures"])
    unstated = model.checkout.backend.unstated_features
    patterns = [pattern for pattern, feature in unstated.items() if feature not in features]
    return [
        opcode
        for opcode, record in records.of("Instruction").items()
        if excluded.isdisjoint(record["Predicates"]) and not any(re.search(x, opcode) for x in patterns)
    ]


def twins(model: SourceModel, opcodes: Collection[str], measured: Collection[str]) -> dict[str, list[str]]:
    """Opcodes that are one to the CPU: the assembler makes ADDSSrr_Int, and the compiler ADDSSrr."""
    schedule = model.schedule
    families = defaultdict(list)
    for opcode in dict.fromkeys([*opcodes, *measured]):
        text = schedule.records[opcode]["AsmString"]
        families[text, schedule.overrides.get(opcode), *schedule.list_of(opcode)].append(opcode)
    found = defaultdict(list)
    for family in families.values():
        known = [opcode for opcode in family if opcode in measured]
        for opcode in (one for one in family if one not in measured):
            kin = (x for x in known if x.startswith(f"{opcode}_") or opcode.startswith(f"{x}_"))
            if first := next(kin, None):
                found[first].append(opcode)
    return dict(found)


def unmeasured(model: SourceModel, opcodes: Collection[str], known: Collection[str]) -> list[str]:
    """Those that an assembler can make, and that are not `known`."""
    records = model.schedule.records
    return [
        opcode
        for opcode in opcodes
        if not (opcode in known or records[opcode]["isPseudo"] or records[opcode]["isCodeGenOnly"])
    ]
