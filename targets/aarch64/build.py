"""Makes instructions from the names of their forms, and finds the other names of a register."""

from functools import cache

from opbench.targets import registry
from opbench.targets.llvm.idioms import fit, instantiate
from opbench.targets.model import Form, Instruction, Kind, Operand
from opbench.targets.registers import GENERAL, PREDICATE, VECTOR, Register, RegisterClass

INSTRUCTION_BYTES = 4

_TARGET = registry.load("aarch64")
REGISTERS = _TARGET.registers
SP, XZR, NZCV, LINK, FFR = (REGISTERS[name] for name in ("sp", "xzr", "nzcv", "x30", "ffr"))


@cache
def _form(name: str) -> tuple[Form, list[Operand]]:
    form = _TARGET.form(name)
    assert form, name
    return form, [o for o in form.operands if o.explicit and o.kind is not Kind.MEMORY and not o.tied_to]


def _class(form: str, operand: str = "op1") -> RegisterClass:
    registers = _form(form)[0].operand(operand).registers
    assert registers
    return registers


X = _class("mov reg64, reg64")
Q = _class("mov v.16b, v.16b")
Z = _class("mov z.d, z.d")
P = _class("ptrue p.b, pattern")
GOVERNING = _class("cmpeq p.b, p/z, z.b, imm", "op2")


def make(name: str, *values: Register | int) -> Instruction:
    """Takes a value for each written operand that is not tied, and a register under any of its names."""
    form, operands = _form(name)
    given: dict[str, Register | int | None] = {}
    for operand, value in zip(operands, values, strict=True):
        registers = operand.registers
        given[operand.name] = fit(value, registers) if registers and isinstance(value, Register) else value
    assert None not in given.values(), (name, values)
    return instantiate(form, given)


def reaches(name: str, displacement: int) -> bool:
    """Whether a form's last operand can take this value."""
    immediate = _form(name)[1][-1].immediate
    return bool(immediate and displacement in immediate.allowed)


def changed(instruction: Instruction, values: dict[str, Register | int]) -> Instruction:
    """The same instruction with other values for some operands, and for those tied to them."""
    pairs = zip(instruction.form.operands, instruction.values, strict=True)
    return instruction._replace(values=tuple(values.get(o.tied_to or o.name, value) for o, value in pairs))


def encode(*code: Instruction) -> bytes:
    words = [_TARGET.encode(instruction) for instruction in code]
    assert None not in words, code
    return b"".join(filter(None, words))


def set_address(register: Register, address: int) -> list[Instruction]:
    return [
        make("movz reg64, imm", register, address & 0xFFFF),
        make("movk reg64, imm, lsl imm", register, address >> 16, 16),
    ]


@cache
def members(register: Register) -> tuple[Register, ...]:
    """The whole registers that a list, a pair or a part stands for, by their numbers."""
    vectors = Z if register.name.startswith("z") else Q
    wholes = {GENERAL: (*X.registers, SP), VECTOR: vectors.registers, PREDICATE: P.registers}
    return tuple(whole for whole in wholes.get(register.file, (register,)) if whole.aliases(register))
