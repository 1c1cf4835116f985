"""Throughput blocks for instructions that cannot simply be repeated."""

import re

from opbench.targets import layout
from opbench.targets.aarch64.build import INSTRUCTION_BYTES, X, changed, make, set_address
from opbench.targets.idioms import Recipe, Scratch
from opbench.targets.model import Instruction, Role
from opbench.targets.registers import Register

_POINTERS = 4
_TURNS = 12
_OUTPUTS = 6
_LITERAL_ALIGNMENT = 16
MOPS_BYTES = 64


def _register(instance: Instruction, operand: str) -> Register:
    register = instance.value(operand)
    assert isinstance(register, Register)
    return register


def several_pointers(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    """One base with writeback would hold the copies to one a cycle, so several take turns."""
    operands = instance.form.operands
    base = next(operand.name for operand in operands if operand.role is Role.BASE)
    pointers = [scratch.temporary(X, f"pointer {number}") for number in range(_POINTERS)]
    code = [make("mov reg64, reg64", pointer, scratch.pointer(X)) for pointer in pointers]
    for index in range(_POINTERS * _TURNS):
        outputs: dict[str, Register | int] = {
            operand.name: scratch.temporary(operand.registers, f"{operand.name} {index % _OUTPUTS}")
            for operand in operands
            if operand.registers and operand.writes and operand.explicit and not operand.parent
        }
        code.append(changed(instance, outputs | {base: pointers[index % _POINTERS]}))
    return [Recipe(code, _POINTERS * _TURNS)]


def literal_loads(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    """Each copy loads the start of its block, since a fixed distance would be misaligned for most."""
    distances = range(0, -_LITERAL_ALIGNMENT, -INSTRUCTION_BYTES)
    return [Recipe([changed(instance, {"op2": distance}) for distance in distances], len(distances))]


def signer(key: str, pointer: Register, modifier: Register | None = None) -> Instruction:
    """`key` is `ia`, `ib`, `da` or `db`."""
    if modifier:
        return make(f"pac{key} reg64, reg64", pointer, modifier)
    return make(f"pac{key[0]}z{key[1]} reg64", pointer)


def authentications(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    """A pointer that was not signed makes a core with FEAT_FPAC fault."""
    pointer = instance.writes()[0]
    modifier = next((register for register in instance.reads() if register is not pointer), None)
    key = re.match(r"AUT([ID])Z?([AB])", instance.form.encoding.opcode)
    assert key
    fresh = make("mov reg64, reg64", pointer, scratch.pointer(X))
    return [Recipe([fresh, signer((key[1] + key[2]).lower(), pointer, modifier), instance], 1)]


def authenticated_loads(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    base = _register(instance, "op2.base")
    fresh = make("mov reg64, reg64", base, scratch.pointer(X))
    return [Recipe([fresh, signer(f"d{instance.form.mnemonic[-1]}", base), instance], 1)]


def memory_operation(instance: Instruction, scratch: Scratch) -> list[Recipe]:
    """A copy or a fill is always a prologue, a main part and an epilogue, on the same registers."""
    parts = re.fullmatch(r"(cpyf?|setg?)[pme](.*)", instance.form.name)
    assert parts
    *pointers, size = instance.writes()[: 3 if parts[1].startswith("cpy") else 2]
    code = [made for pair in zip(pointers, layout.POINTERS, strict=False) for made in set_address(*pair)]
    code.append(make("mov reg64, imm", size, MOPS_BYTES))
    registers = [*pointers, size, *([] if parts[1].startswith("cpy") else [_register(instance, "op3")])]
    return [Recipe([*code, *(make(f"{parts[1]}{stage}{parts[2]}", *registers) for stage in "pme")], 1)]
