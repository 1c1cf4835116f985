"""Decides the predicates with which a model picks a variant, for one instruction."""

from opbench.bench.llvm.disassembly import McInst
from opbench.bench.llvm.records import Record, Records
from opbench.targets.llvm.backends import Backend


def holds(name: str, instruction: McInst, records: Records, backend: Backend) -> bool:
    """One that is written in C++ is taken to be false, which leaves the default variant."""

    def test(name: str) -> bool:
        record = records[name]
        kinds = {name, *record["!superclasses"]}
        if kinds & {"MCTrue", "TruePred"}:
            return True
        if kinds & {"MCSchedPredicate", "MCReturnStatement", "CheckNot"}:
            return test(record["Pred"]) != ("CheckNot" in kinds)
        if kinds & {"CheckAll", "CheckAny"}:
            return (all if "CheckAll" in kinds else any)(map(test, record["Predicates"]))
        if "CheckOpcode" in kinds:
            return instruction.opcode in record["ValidOpcodes"]
        if "TIIPredicate" in kinds:
            return test(record["Body"])
        if "MCOpcodeSwitchStatement" in kinds:
            cases = (records[case] for case in record["Cases"])
            taken = (case["CaseStmt"] for case in cases if instruction.opcode in case["Opcodes"])
            return test(next(taken, record["DefaultCase"]))
        return _operands_fit(record, kinds, dict(enumerate(instruction.operands)), backend)

    return test(name)


def _operands_fit(
    record: Record, kinds: set[str], operands: dict[int, str | int | None], backend: Backend
) -> bool:
    if "CheckSameRegOperand" in kinds:
        first = operands.get(record["FirstIndex"])
        return first is not None and first == operands.get(record["SecondIndex"])
    value = operands.get(record.get("OpIndex", -1))
    if isinstance(value, str):
        wanted = "" if "CheckInvalidRegOperand" in kinds else record.get("Reg")
        return "CheckIsRegOperand" in kinds or value == wanted
    if value is None or "CheckIsImmOperand" in kinds:
        return value is not None
    if mapper := record.get("FunctionMapper"):
        if mapper not in backend.mappers:
            return False
        value = backend.mappers[mapper](value)
    if "CheckImmOperandSimple" in kinds:
        return bool(value)
    if kinds & {"CheckImmOperand", "CheckImmOperand_s"}:
        return bool(value == backend.constants.get(record["ImmVal"], record["ImmVal"]))
    if "CheckImmOperandRange" in kinds:
        return bool(record["StartVal"] <= value <= record["EndVal"])
    return False
