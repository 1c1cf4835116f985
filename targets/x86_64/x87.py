"""x87's helpers. Each leaves the stack as deep as it was, so that registers keep their names.

A snippet starts with st0 to st6 full and st7 empty, which leaves room for one push.
"""

from opbench.targets.idioms import Code, Scratch
from opbench.targets.model import Instruction
from opbench.targets.registers import FLAGS, GENERAL, Register
from opbench.targets.values import floating
from opbench.targets.x86_64 import registers as r
from opbench.targets.x86_64.build import make
from opbench.targets.x86_64.registers import X87, view

ONE = floating(1.0, 80)
TOP = r.REGISTERS["st0"]


def _deeper(register: Register, by: int) -> Register:
    return r.REGISTERS[f"st{(int(register.name[2]) + by) % 8}"]


def _on_top(register: Register, code: Code) -> Code:
    swap = [] if register is TOP else [make("fxch st0, st", TOP, register)]
    return [*swap, *code, *swap]


def copy(destination: Register, source: Register) -> Code:
    return [make("fld st", source), make("fstp st", _deeper(destination, 1))]


def move(destination: Register, source: Register, scratch: Scratch) -> Code | None:
    if destination.file == source.file:
        return copy(destination, source)
    if destination.file == FLAGS:
        return [make("fucomi st0, st", TOP, source)]
    if destination.file == GENERAL:
        return [make("fucomi st0, st", TOP, source), make("setp reg8", view(destination, 8))]
    if destination.file == X87 and source.file == GENERAL:
        # `test` clears the carry, so nothing is moved.
        wait = _on_top(destination, [make("fcmovb st0, st", TOP, TOP)])
        return [make("test reg64, reg64", view(source, 64), view(source, 64)), *wait]
    return None


def tie(destination: Register, source: Register) -> Code:
    moved = destination if source is TOP else source
    return [make("clc"), *_on_top(destination, [make("fcmovb st0, st", TOP, moved)])]


def delay(register: Register) -> Code:
    return _on_top(register, [make("fchs")] * 2)


def refill(pops: int, instance: Instruction, scratch: Scratch) -> Code:
    constant = scratch.constant(r.STACK, ONE)
    return [make("fld st", _deeper(constant, -missing)) for missing in range(pops, 0, -1)]


def drop_top(instance: Instruction, scratch: Scratch) -> Code:
    return [make("fstp st", TOP)]


def replace_top(instance: Instruction, scratch: Scratch) -> Code:
    """Keeps what was pushed, in place of the old top."""
    return [make("fstp st", _deeper(TOP, 1))]
