"""AArch64's addresses, and the instructions that move pointers and indices, as sums."""

import re
from collections.abc import Mapping

from opbench.targets.aarch64.build import XZR
from opbench.targets.model import Instruction, Kind, Operand, Value
from opbench.targets.registers import Register
from opbench.targets.user_code import Sum, address_parts

_GENERAL = r"(?:reg\d\d|w?sp)"
_ADDITION = re.compile(rf"(add|sub)s? {_GENERAL}, {_GENERAL}, (?:reg\d\d|imm)(?:, (?:lsl|[su]xt[wx])\b.*)?")
_COPY = re.compile(rf"(?:mov|sxtw) {_GENERAL}, (?:{_GENERAL}|imm)")
_WHOLE_TRANSFER = re.compile(r"(ld|st)u?r(?:sw)? reg\d\d, \[.*")
# A shift or a step that the form fixes is in its name alone.
_FIXED_SHIFT = re.compile(r"(?:lsl|xt[wx]) #(\d+)")
_FIXED_STEP = re.compile(r"\], #(\d+)$")


def _sum(value: Value) -> Sum:
    if isinstance(value, Register):
        return Sum() if value.units == XZR.units else Sum(0, ((value, 1),))
    return Sum(value or 0)


def _plus(first: Sum, second: Sum) -> Sum:
    return Sum(first.constant + second.constant, first.terms + second.terms)


def _indexed(instruction: Instruction, memory: Operand) -> Sum:
    base, index, _, displacement = address_parts(instruction, memory)
    shift, step = (pattern.search(instruction.form.name) for pattern in (_FIXED_SHIFT, _FIXED_STEP))
    offset = _sum(index).times(1 << int(shift[1]) if shift else 1)
    return _plus(_plus(_sum(base), offset), Sum(int(step[1]) if step else displacement))


def address(instruction: Instruction, memory: Operand) -> Sum | None:
    base, _, _, displacement = address_parts(instruction, memory)
    if displacement and "mul vl" in instruction.form.name:
        return None
    return _sum(base) if instruction.form.encoding.post_indexed else _indexed(instruction, memory)


def tested(instruction: Instruction) -> Sum | None:
    form, values = instruction
    if form.mnemonic in ("cbz", "cbnz"):
        return _sum(values[0])
    if re.fullmatch(rf"cm[pn] {_GENERAL}, (?:reg\d\d|imm)", form.name):
        return _plus(_sum(values[0]), _sum(values[1]).times(-1 if form.mnemonic == "cmp" else 1))
    return sums(instruction).get("op1") if form.mnemonic in ("adds", "subs") else None


def sums(instruction: Instruction) -> Mapping[str, Sum]:
    form, values = instruction
    if found := _ADDITION.fullmatch(form.name):
        fixed = _FIXED_SHIFT.search(form.name)
        shift = int(fixed[1]) if fixed else _sum(values[3]).constant if "op4" in form.positions else 0
        sign = 1 if found[1] == "add" else -1
        return {"op1": _plus(_sum(values[1]), _sum(values[2]).times(sign << shift))}
    if _COPY.fullmatch(form.name):
        return {"op1": _sum(values[1])}
    if re.fullmatch(r"lsl reg\d\d, reg\d\d, imm", form.name):
        return {"op1": _sum(values[1]).times(1 << _sum(values[2]).constant)}
    memories = (x for x in form.operands if x.kind is Kind.MEMORY)
    outputs = {f"{x.name}.base": _indexed(instruction, x) for x in memories}
    if found := _WHOLE_TRANSFER.fullmatch(form.name):
        outputs |= {"op1": Sum(0, (("op2", 1),))} if found[1] == "ld" else {"op2": _sum(values[0])}
    return outputs
