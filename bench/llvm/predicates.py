"""Decides the predicates with which a model picks a variant, for one instruction."""

from opbench.bench.llvm.disassembly import McInst
from opbench.bench.llvm.records import Record, Records
from opbench.targets.llvm.backends import Backend


def holds(name: str, instruction: McInst, records: Records, backend: Backend) -> bool | None:
    """None if it is written in C++, or asks about an operand that is not known."""

    def test(name: str) -> bool | None:
        record = records[name]
        kinds = {name, *record["!superclasses"]}
        if kinds & {"MCTrue", "MCFalse", "CheckNonPortable"}:  # The last is about no machine code.
            return "MCTrue" in kinds
        if kinds & {"MCSchedPredicate", "MCReturnStatement", "CheckNot"}:
            inner = test(record["Pred"])
            return None if inner is None else inner != ("CheckNot" in kinds)
        if kinds & {"CheckAll", "CheckAny"}:
            answers, decisive = set(map(test, record["Predicates"])), "CheckAny" in kinds
            return decisive if decisive in answers else None if None in answers else not decisive
        if "CheckOpcode" in kinds:
            return instruction.opcode in record["ValidOpcodes"]
        if "TIIPredicate" in kinds:
            return test(record["Body"])
        if "MCOpcodeSwitchStatement" in kinds:
            cases = (records[case] for case in record["Cases"])
            taken = (case["CaseStmt"] for case in cases if instruction.opcode in case["Opcodes"])
            return test(next(taken, record["DefaultCase"]))
        return _operands_fit(record, kinds, instruction, backend) if instruction.operands else None

    return test(name)


def _operands_fit(record: Record, kinds: set[str], instruction: McInst, backend: Backend) -> bool | None:
    operands = dict(enumerate(instruction.operands))
    if "CheckSameRegOperand" in kinds:
        return operands.get(record["FirstIndex"], 0) == operands.get(record["SecondIndex"])
    if "OpIndex" not in record:
        return None
    value = operands.get(record["OpIndex"])
    if kinds & {"CheckIsRegOperand", "CheckIsImmOperand"}:
        return isinstance(value, str if "CheckIsRegOperand" in kinds else int)
    if not isinstance(value, int):
        return value == ("" if "CheckInvalidRegOperand" in kinds else record.get("Reg", False))
    if mapper := record.get("FunctionMapper"):
        if mapper not in backend.mappers:
            return None
        value = backend.mappers[mapper](value)
    if "CheckImmOperandSimple" in kinds:
        return bool(value)
    wanted = backend.constants.get(record.get("ImmVal", ""), record.get("ImmVal"))
    return (
        value == wanted
        if isinstance(wanted, int) and kinds & {"CheckImmOperand", "CheckImmOperand_s"}
        else None
    )
