"""The x86-64 instructions that move pointers and indices, as sums."""

from collections.abc import Callable, Mapping

from opbench.targets.model import Instruction, Kind, Operand
from opbench.targets.registers import GENERAL, Register
from opbench.targets.user_code import Sum
from opbench.targets.x86_64.registers import REGISTERS

_RSP, _RBP, _RAX = (REGISTERS[name] for name in ("rsp", "rbp", "rax"))
_SIGNS = {"add": 1, "sub": -1, "inc": 1, "dec": -1}
_ARITHMETIC = {"mov", "movsxd", "lea", "xor", "shl", "imul", "neg", *_SIGNS}


def sums(
    instruction: Instruction, address: Callable[[Instruction, Operand], Sum | None]
) -> Mapping[str, Sum]:
    form = instruction.form
    mnemonic = form.mnemonic
    if mnemonic == "cdqe":
        return {"rax": Sum(0, ((_RAX, 1),))}
    if mnemonic == "leave":
        return {"rsp": Sum(8, ((_RBP, 1),))}
    if mnemonic not in _ARITHMETIC and mnemonic not in ("push", "pop"):
        return {}
    explicit = [x for x in form.operands if x.explicit and not x.parent]
    if mnemonic == "lea":
        total = address(instruction, explicit[1])
        return {"op1": total} if total and _value(instruction, explicit[0]) else {}
    values = [_value(instruction, operand) for operand in explicit]
    if mnemonic in ("push", "pop"):
        size = form.operand("[rsp]").bits // 8
        if mnemonic == "push":
            return {"rsp": Sum(-size, ((_RSP, 1),))} | ({"[rsp]": values[0]} if values[0] else {})
        is_own = instruction.values[0] is _RSP
        return {} if is_own else {"rsp": Sum(size, ((_RSP, 1),)), "op1": Sum(0, (("[rsp]", 1),))}
    known = [value for value in values if value]
    total = _result(mnemonic, known) if len(known) == len(values) else None
    return {"op1": total} if total else {}


def tested(instruction: Instruction) -> Sum | None:
    mnemonic = instruction.form.mnemonic
    if mnemonic not in (*_SIGNS, "cmp", "test"):
        return None
    explicit = [x for x in instruction.form.operands if x.explicit and not x.parent]
    values = [value for operand in explicit if (value := _value(instruction, operand))]
    if len(values) != len(explicit):
        return None
    if mnemonic == "test":
        return values[0] if values[0] == values[1] else None
    return _result(mnemonic.replace("cmp", "sub"), values)


def _value(instruction: Instruction, operand: Operand) -> Sum | None:
    """None for what is too narrow to hold an index."""
    value = instruction.value(operand.name)
    if isinstance(value, int):
        return Sum(value)
    if isinstance(value, Register):
        return Sum(0, ((value, 1),)) if value.file == GENERAL and value.bits >= 32 else None
    return Sum(0, ((operand.name, 1),)) if operand.kind is Kind.MEMORY and operand.bits >= 32 else None


def _result(mnemonic: str, values: list[Sum]) -> Sum | None:
    first, last = values[0], values[-1]
    if mnemonic in ("mov", "movsxd"):
        return last
    if mnemonic in _SIGNS:
        step = (last if len(values) > 1 else Sum(1)).times(_SIGNS[mnemonic])
        return Sum(step.constant, first.terms + step.terms)
    if mnemonic == "neg":
        return first.times(-1)
    if mnemonic == "xor":
        return Sum() if first == last else None
    if last.terms:
        return None
    return values[-2].times(last.constant if mnemonic == "imul" else 1 << last.constant % 64)
